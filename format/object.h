/* Objects' names, and the references by which one object, or the root, authenticates another. */
#ifndef FORMAT_OBJECT_H
#define FORMAT_OBJECT_H

#include "format/cursor.h"

enum {
    FORMAT_VERSION = 2, /* the newest; every earlier one is read */
    CATALOG_COPIES = 2,
    REFERENCE_BYTES = 80,
    AUTHORITY_ID_BYTES = 8
};

/* Far above any object that is written, and far below an overflow. */
#define MAX_SECTION_BYTES (UINT64_C(1) << 36)

typedef enum object_kind {
    OBJECT_PACK = 1,
    OBJECT_MANIFEST = 2,
    OBJECT_CATALOG = 3,
    OBJECT_RESERVE = 4,
    LAST_STORED_KIND = OBJECT_RESERVE,
    OBJECT_PART = 5, /* sealed like the others, but handed to the caller */
    OBJECT_INDEX = 6 /* stored, but only a cache: no root leads to it */
} object_kind;

typedef struct object_id {
    uint8_t authority[AUTHORITY_ID_BYTES];
    uint64_t sequence; /* of the root that its writer had read */
    uint8_t random[16];
} object_id;

/* An object is its data, which only a pack and an index object have, and then its tail. Zeroed,
 * this refers to nothing.
 */
typedef struct object_reference {
    object_id id;
    uint64_t data_bytes;
    uint64_t tail_bytes;
    uint8_t tail_hash[32];
} object_reference;

typedef struct object_name {
    char text[96];
} object_name;

/* The prefix of a kind's names, such as "packs/". */
const char *object_folder(object_kind kind);

/* How many times an object of this kind is stored, each under a name of its own. */
unsigned object_copies(object_kind kind);

/* Returns `prefix`, of at most 28 bytes, followed by the id. */
object_name object_name_after(const char *prefix, const object_id *id);

/* Parses the id that object_name_after() wrote after its prefix. */
object_id object_id_parse(const char *text);

/* Whether `name` is `pattern`, where a '0' stands for any hexadecimal digit. */
bool object_name_matches(const char *name, const object_name *pattern);

object_name object_name_of(object_kind kind, const object_id *id, unsigned copy);

/* Whether object_name_of() could have made `name`, for this kind. */
bool object_name_is_ours(object_kind kind, const char *name);

/* The id in a name that is ours. */
object_id object_id_of(object_kind kind, const object_name *name);

/* A catalog is blank if its store has never held a snapshot. Its id says so, and so do its name and
 * the root that refers to it. */
void catalog_id_make_blank(object_id *id);
bool catalog_id_is_blank(const object_id *id);

void object_id_encode(encoder *out, const object_id *id);
object_id object_id_decode(decoder *in);

static inline bool reference_is_null(const object_reference *reference)
{
    return reference->tail_bytes == 0;
}

static inline uint64_t reference_object_bytes(const object_reference *reference)
{
    return reference->data_bytes + reference->tail_bytes;
}

/* For sorting and searching ids, or structs that start with one. */
int compare_object_ids(const void *a, const void *b);

bool object_id_equal(const object_id *a, const object_id *b);
bool reference_equal(const object_reference *a, const object_reference *b);
void reference_encode(encoder *out, const object_reference *reference);
object_reference reference_decode(decoder *in);

/* Zeroed, it is empty. `items` is the caller's to free. */
typedef struct reference_list {
    object_reference *items;
    size_t count;
    size_t capacity;
} reference_list;

MUST_CHECK flashstore_status reference_list_add(reference_list *list,
                                                const object_reference *reference);

#endif
