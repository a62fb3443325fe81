#include "tests/libflashstore/trainer.h"

#include "libflashstore/checkpoint/lineage.h"

trainer trainer_open(fixture *test, const char *name, size_t size, flashstore_encoding encoding)
{
    trainer self = {test, name, size, seeded_bytes(size, 0), encoding, .seed = size};
    weights_fill(self.data, size, ENCODING_BFLOAT16, 1);
    trainer_restart(&self);
    return self;
}

void trainer_close(trainer *self)
{
    flashstore_lineage_close(self->lineage);
    for (size_t i = 0; i < MOST_GENERATIONS; i++)
        free(self->saved[i]);
    free(self->data);
}

void trainer_restart(trainer *self)
{
    flashstore_lineage_close(self->lineage);
    self->lineage = open_lineage(self->test, self->name);
    assert_ok(flashstore_lineage_encode(self->lineage, &self->encoding));
    assert_ok(flashstore_region_add(self->lineage,
                                    &(flashstore_region){.name = "data",
                                                         .base = self->data,
                                                         .size = self->size,
                                                         .element = FLASHSTORE_ELEMENT_BFLOAT16}));
    self->lineage->encoding.next_check_ns = UINT64_MAX;
}

void trainer_check_bases(trainer *self)
{
    self->lineage->encoding.next_check_ns = 0;
}

void trainer_step(trainer *self)
{
    weights_change(self->data, self->size, 2, self->size / 200, seeded_next(&self->seed));
}

uint64_t trainer_note(trainer *self, uint64_t generation)
{
    require(generation < MOST_GENERATIONS && !self->saved[generation]);
    self->saved[generation] = memcpy(seeded_bytes(self->size, 0), self->data, self->size);
    return flashstore_lineage_stats(self->lineage)->storage_bytes;
}

uint64_t trainer_save(trainer *self)
{
    return trainer_note(self, save(self->lineage));
}

uint64_t trainer_step_and_save(trainer *self)
{
    trainer_step(self);
    return trainer_save(self);
}

flashstore_status trainer_restore(const trainer *self, uint64_t generation)
{
    return restore_data(self->test, self->name, generation, self->saved[generation], self->size);
}

void trainer_check(const trainer *self, flashstore *store)
{
    flashstore_listing *listing;
    assert_ok(flashstore_list(store, self->name, &listing));
    const flashstore_snapshot_info *info;
    for (size_t i = 0; (info = flashstore_listing_at(listing, i)); i++)
        assert_region_holds(store, self->name, info->generation, "data",
                            self->saved[info->generation], self->size);
    flashstore_listing_close(listing);
}
