/* What this build and this machine can do. */
#ifndef FLASHSTORE_SYSTEM_H
#define FLASHSTORE_SYSTEM_H

#include <flashstore/status.h>

#define FLASHSTORE_VERSION "0.2.0"

#ifdef __cplusplus
extern "C" {
#endif

/* The library's version, which can be newer than the header's. */
FLASHSTORE_API const char *flashstore_version(void);

/* By the driver's own word, for the whole machine. This is no attestation. */
typedef enum flashstore_confidential_mode {
    FLASHSTORE_CONFIDENTIAL_UNKNOWN = 0, /* NVML is missing, or cannot say */
    FLASHSTORE_CONFIDENTIAL_OFF = 1,
    FLASHSTORE_CONFIDENTIAL_ON = 2,   /* protected PCIe too */
    FLASHSTORE_CONFIDENTIAL_DEBUG = 3 /* on, but open to developer tools, or only simulated */
} flashstore_confidential_mode;

typedef struct flashstore_system_info {
    size_t struct_size;
    const char *storage_backends;   /* those built in, separated by spaces */
    const char *authority_backends; /* likewise */
    const char *host_hash;          /* the BLAKE3 in use: "avx512", "avx2", "neon" or "portable" */
    uint32_t threads;               /* the default number */
    uint32_t gpu_count;
    bool cuda_built;
    char gpu_problem[199];        /* why gpu_count is 0, or empty */
    char io_uring_problem[200];   /* why files fall back to threads, or empty */
    char default_authority[4096]; /* where it is; empty if there is no telling */
    flashstore_confidential_mode confidential_mode;
    char confidential_problem[196]; /* why that is not FLASHSTORE_CONFIDENTIAL_ON, or empty */
    char authority_problem[512];    /* what is wrong with the default's name or secret, or empty */
} flashstore_system_info;

/* Starts the CUDA driver and NVML, if they are there. */
FLASHSTORE_CHECKED flashstore_status flashstore_describe_system(flashstore_system_info *info);

/* The same, with `authority` in place of the default. It is written as in flashstore_options. */
FLASHSTORE_CHECKED flashstore_status flashstore_describe_system_with(const char *authority,
                                                                     flashstore_system_info *info);

typedef struct flashstore_gpu_info {
    size_t struct_size;
    char name[256];
    uint64_t memory_bytes;
    uint32_t compute_capability; /* 90 for sm_90; flashstore needs 80 or more */
    uint32_t multiprocessors;
    uint32_t driver_cuda_version; /* 13000 for 13.0 */
} flashstore_gpu_info;

/* `gpu` is a CUDA device number. */
FLASHSTORE_CHECKED flashstore_status flashstore_describe_gpu(uint32_t gpu,
                                                             flashstore_gpu_info *info);

#ifdef __cplusplus
}
#endif

#ifndef FLASHSTORE_NO_WRAPPERS
#include <flashstore/sizes.h>

/* clang-format off */
FLASHSTORE_WRAP(flashstore_describe_system, (flashstore_system_info *info),
    (info), FLASHSTORE_OUTPUT(info))
#define flashstore_describe_system flashstore_describe_system_sized
FLASHSTORE_WRAP(flashstore_describe_system_with,
    (const char *authority, flashstore_system_info *info),
    (authority, info), FLASHSTORE_OUTPUT(info))
#define flashstore_describe_system_with flashstore_describe_system_with_sized
FLASHSTORE_WRAP(flashstore_describe_gpu, (uint32_t gpu, flashstore_gpu_info *info),
    (gpu, info), FLASHSTORE_OUTPUT(info))
#define flashstore_describe_gpu flashstore_describe_gpu_sized
/* clang-format on */
#endif

#endif
