/* A client of FLASH's patched nvidia-uvm driver, for managed memory. The driver tells which 2 MiB
 * blocks a GPU wrote, and hands over what a confidential GPU's copy engine encrypted.
 *
 * Caveats
 * - It has run only against a simulated driver.
 * - The driver's calls need CAP_SYS_ADMIN and act on every process of the machine. Nothing else in
 *   the library makes them. Open one client on a machine.
 * - Only a GPU's writes are known to be tracked. Give the CPU's to flashstore_mark().
 * - A page that migrates while the driver reads it can come back with other bytes under a good tag.
 *   During a save or checkpoint, keep ciphertext regions from being evicted or used by the CPU. */
#ifndef FLASHSTORE_UVM_H
#define FLASHSTORE_UVM_H

#include <flashstore/lineage.h>
#include <flashstore/sys/ciphertext_source.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct flashstore_uvm flashstore_uvm;

/* Makes a GPU write to the 4 bytes at `word` without changing them, as atomicCAS(word, 0, 0) does,
 * and waits for that. */
typedef flashstore_status flashstore_uvm_touch_fn(void *context, void *word);

/* Gives the bundles, from GPU to CPU, of every channel under a key version: at most `capacity`. It
 * is asked after each read, so the key may have rotated since. */
typedef flashstore_status flashstore_uvm_keys_fn(void *context, uint32_t version,
                                                 flashstore_key_bundle *bundles, size_t capacity,
                                                 size_t *count);

/* Its functions are called from any thread, `keys` from several at once. They fail with
 * flashstore_fail(), and must not call into the library otherwise. */
typedef struct flashstore_uvm_options {
    size_t struct_size;
    void *context;
    /* For FLASHSTORE_UVM_DIRTY. The driver does not say when it fails to track, so the client makes
     * writes of its own and looks for them. `witness` is 2 MiB of managed memory, at a multiple of
     * that, which nothing else uses. */
    flashstore_uvm_touch_fn *touch;
    void *witness;
    /* For FLASHSTORE_UVM_CIPHERTEXT. */
    flashstore_uvm_keys_fn *keys;
    uint8_t gpu_uuid[16]; /* Default: the first GPU that the process uses. */
    /* Saves the CPU a pass over the ciphertext. But if `keys` leaves out a channel, the save may
     * then succeed, and only restore and verify refuse it. */
    bool check_first_tag_only;
} flashstore_uvm_options;

/* Opens /dev/nvidia-uvm. With a witness it starts tracking, and checks that this works.
 * FLASHSTORE_UNSUPPORTED if the driver is not the patched one. */
FLASHSTORE_CHECKED flashstore_status flashstore_uvm_open(const flashstore_uvm_options *options,
                                                         flashstore_uvm **uvm);

/* The client, which uses the witness and the context, lasts until its regions are gone too. Then it
 * ends tracking. */
FLASHSTORE_API void flashstore_uvm_close(flashstore_uvm *uvm);

typedef enum flashstore_uvm_use {
    FLASHSTORE_UVM_DIRTY = 1,     /* the driver is the region's dirty source */
    FLASHSTORE_UVM_CIPHERTEXT = 2 /* and, or only, its ciphertext source */
} flashstore_uvm_use;

/* flashstore_region_add(), for managed memory, with the sources that the bits of `uses` name.
 * Like that, it is for one thread at a time on a lineage. */
FLASHSTORE_CHECKED flashstore_status flashstore_uvm_region_add(flashstore_uvm *uvm,
                                                               flashstore_lineage *lineage,
                                                               const flashstore_region *region,
                                                               uint32_t uses);

/* Optional: takes the driver's marks and write-protects anew, as a cut does. Until it returns,
 * nothing may write to any of the client's regions, of any lineage, and no write may be queued.
 *
 * Call it before a checkpoint begins, or during pre-copy: the cut then reads only what was written
 * after it, and not all since the last cut. A failure loses no write, and says why tracking fails.
 */
FLASHSTORE_CHECKED flashstore_status flashstore_uvm_protect(flashstore_uvm *uvm);

#ifdef __cplusplus
}
#endif

#ifndef FLASHSTORE_NO_WRAPPERS
#include <flashstore/sizes.h>

/* clang-format off */
FLASHSTORE_WRAP(flashstore_uvm_open, (const flashstore_uvm_options *options, flashstore_uvm **uvm),
    (options, uvm), FLASHSTORE_INPUT(flashstore_uvm_options, options))
#define flashstore_uvm_open flashstore_uvm_open_sized
FLASHSTORE_WRAP(flashstore_uvm_region_add,
    (flashstore_uvm *uvm, flashstore_lineage *lineage, const flashstore_region *region,
     uint32_t uses),
    (uvm, lineage, region, uses), FLASHSTORE_REGION_INPUT(region))
#define flashstore_uvm_region_add flashstore_uvm_region_add_sized
/* clang-format on */
#endif

#endif
