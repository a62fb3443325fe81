/* What untrusted storage could do to the store in the current folder. */
#ifndef DEMO_MISCHIEF_H
#define DEMO_MISCHIEF_H

#define STORE_FOLDER "store"
#define KV_STORE_FOLDER "kv-store"

/* Keeps a copy of the store as it is now. */
void mischief_keep_copy(void);

/* Flips one bit in a pack that is newer than the copy. */
void mischief_flip_bit(void);

/* Flips one bit in a pack of the KV tier. */
void mischief_flip_kv_bit(void);

/* Puts the copy in the store's place. */
void mischief_roll_back(void);

#endif
