#include "tests/gpu/uvm/rig.h"

#include <unistd.h>

flashstore_uvm_options simulated_options(void)
{
    return (flashstore_uvm_options){.struct_size = sizeof(flashstore_uvm_options),
                                    .touch = simulated_touch,
                                    .witness = block_at(0),
                                    .keys = simulated_keys};
}

flashstore_uvm *start_client(void)
{
    simulated_driver_start(1);
    flashstore_uvm_options options = simulated_options();
    flashstore_uvm *uvm;
    assert_ok(uvm_client_open(&simulated.machine, &options, &uvm));
    return uvm;
}

void stop_client(flashstore_uvm *uvm)
{
    flashstore_uvm_close(uvm);
    simulated_driver_stop();
}

subject open_subject(fixture *test, flashstore_uvm *uvm, const char *name, uint8_t *data,
                     size_t size, uint32_t uses)
{
    subject opened = {test, name, open_lineage(test, name), data, size};
    assert_ok(flashstore_uvm_region_add(
        uvm, opened.lineage, &(flashstore_region){.name = "data", .base = data, .size = size},
        uses));
    return opened;
}

uint64_t save_exactly(const subject *saved)
{
    assert_ok(
        restore_data(saved->test, saved->name, save(saved->lineage), saved->data, saved->size));
    return flashstore_lineage_stats(saved->lineage)->scanned_bytes;
}

bool fell_back(const subject *saved)
{
    return flashstore_lineage_region_stats(saved->lineage, "data")->fell_back;
}

void wait_until_ready(const flashstore_checkpoint *checkpoint)
{
    while (!flashstore_checkpoint_ready(checkpoint))
        usleep(1000);
}
