/* The tests that every device must pass. */
#ifndef TESTS_GPU_SUITE_DEVICE_SUITE_H
#define TESTS_GPU_SUITE_DEVICE_SUITE_H

#include "gpu/device.h"

/* A device, opened with suite_id_key(), and the application's ways to its memory. */
typedef struct subject {
    device *device;
    uint64_t (*allocate)(size_t size);
    void (*release)(uint64_t address);
    void (*write)(uint64_t address, const void *bytes, size_t size);
    void (*read)(uint64_t address, void *bytes, size_t size);
} subject;

secret_key suite_id_key(void);

/* The host device, which lasts as long as the program. */
const subject *host_subject(void);

/* Returns how many tests failed. */
int run_device_suite(const subject *tested);

#endif
