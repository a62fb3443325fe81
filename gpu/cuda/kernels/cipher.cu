/* Encrypts or decrypts pages in place, and computes their tags. */
#include "gpu/cuda/kernels/segments.h"

KERNEL(CIPHER_THREADS, 1) prepare_keys(prepare_arguments arguments)
{
    const uint32_t warps_for_key = GCM_POWERS / WARP_THREADS;
    aes_view aes = fill_tables();
    FOR_EACH_WARP(warp, arguments.key_count * warps_for_key)
    {
        size_t key = warp / warps_for_key;
        gcm_prepare(aes, &arguments.keys[2 * key],
                    warp % warps_for_key * WARP_THREADS + thread_in_warp(),
                    &arguments.prepared[key]);
    }
}

KERNEL(CIPHER_THREADS, 1) cipher_pages(cipher_arguments arguments)
{
    aes_view aes = fill_tables();
    FOR_EACH_WARP(warp, arguments.segments.unit_count)
    {
        cipher_segment(aes, &arguments, find_unit(arguments.segments, warp), arguments.sealing);
    }
}
