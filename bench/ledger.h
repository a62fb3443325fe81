/* State whose pages are rewritten many times, and the record of what each should hold. */
#ifndef BENCH_LEDGER_H
#define BENCH_LEDGER_H

#include "platform/platform.h"

/* All of a new state is as fill() writes it with this. */
#define LEDGER_FIRST_SEED 1

typedef struct ledger {
    const platform *platform;
    span state;
    uint32_t last_seed;
    uint32_t *seeds;      /* of each page's last write */
    uint32_t *kept_seeds; /* the same, as of ledger_keep() */
} ledger;

/* Allocates the state and fills it. */
ledger ledger_create(const platform *on, uint64_t size);
void ledger_destroy(ledger *self);

/* Queues a write to these whole pages, of bytes that no page has held before. */
void ledger_write(ledger *self, const uint32_t *pages, size_t count);

/* Remembers what the state holds now, and goes back to expecting that. Neither touches the state.
 */
void ledger_keep(ledger *self);
void ledger_go_back(ledger *self);

/* Ends the process unless every byte is as recorded. */
void ledger_verify(const ledger *self);

/* Poisons the state, and makes sure that the comparison then rejects every word of it. */
void ledger_erase(const ledger *self);

#endif
