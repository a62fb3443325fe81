/* One application at a site, with the handles that it has opened so far. */
#ifndef TESTS_LIBFLASHSTORE_SWEEPS_SCENE_H
#define TESTS_LIBFLASHSTORE_SWEEPS_SCENE_H

#include "tests/libflashstore/copy_engine.h"
#include "tests/libflashstore/sweeps/kv_engine.h"
#include "tests/libflashstore/sweeps/site.h"

typedef struct scene {
    const site *where;
    const subject *memory;
    uint64_t regions[GROUP_RANKS]; /* of DATA_BYTES each, in that memory */
    copy_engine *engine;
    flashstore_ciphertext_source source;
    flashstore_tracking tracking;
    flashstore_encoding encoding;
    uint8_t bitmap;
    /* The parts that have been saved. They outlast the handles. */
    flashstore_part parts[GROUP_RANKS];
    uint8_t part_bytes[GROUP_RANKS][1024];

    flashstore *stores[STORE_COUNT];
    flashstore_lineage *lineages[RECOVERED][GROUP_RANKS];
    kv_engine kv;
} scene;

/* It must not move until it ends. */
void scene_begin(scene *self, const site *where, const subject *memory);
void scene_close_handles(scene *self);
void scene_end(scene *self);

/* These open what is not open yet. A store is created if there is none. */
flashstore_status scene_open_store(scene *self, store_role store);
flashstore_status scene_open_lineage(scene *self, lineage_role lineage, uint32_t rank);
flashstore_status scene_open_cache(scene *self);

/* Opens the lineage, and gives its memory that version. */
flashstore_status scene_compute(scene *self, lineage_role lineage, uint64_t version, uint32_t rank);

/* The same for all its ranks, and then saves them. */
flashstore_status scene_save(scene *self, lineage_role lineage, uint64_t version);

#endif
