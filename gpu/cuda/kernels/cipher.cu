/* Encrypts or decrypts pages in place, and computes their tags. */
#include "gpu/cuda/kernels/warps.h"

extern __shared__ aes_tables shared_tables[];

MATH_FUNCTION aes_view fill_tables(void)
{
    for (uint32_t row = threadIdx.x; row < AES_TABLE_ROWS; row += blockDim.x)
        aes_fill_row(shared_tables, row);
    __syncthreads();
    return aes_view_for(shared_tables, thread_in_warp());
}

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

MATH_FUNCTION quad xor_threads(quad own)
{
    UNROLLED
    for (int i = 0; i < 4; i++)
        own.words[i] = __reduce_xor_sync(WHOLE_WARP, own.words[i]);
    return own;
}

KERNEL(CIPHER_THREADS, 1) cipher_pages(cipher_arguments arguments)
{
    aes_view aes = fill_tables();
    FOR_EACH_WARP(warp, arguments.segments.unit_count)
    {
        work_unit segment = find_unit(arguments.segments, warp);
        const batch_page *described = &arguments.pages[segment.item];
        const uint32_t *nonce = (const uint32_t *)described->nonce;
        gcm_page page = {&arguments.keys[described->key],
                         (quad *)(arguments.buffer + described->offset),
                         described->length,
                         {nonce[0], nonce[1], nonce[2]}};

        quad sum = xor_threads(
            gcm_transform(aes, &page, segment.place, thread_in_warp(), arguments.sealing));
        quad share = gcm_share(aes, &page, segment.place, sum);
        if (thread_in_warp() == 0) {
            UNROLLED
            for (int i = 0; i < 4; i++)
                atomicXor(&arguments.tags[segment.item].words[i], share.words[i]);
        }
    }
}
