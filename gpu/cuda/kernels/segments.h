/* A warp's share of the cipher: one segment of a page, in place. */
#ifndef GPU_CUDA_KERNELS_SEGMENTS_H
#define GPU_CUDA_KERNELS_SEGMENTS_H

#include "gpu/cuda/kernels/warps.h"

extern __shared__ aes_tables shared_tables[];

MATH_FUNCTION aes_view fill_tables(void)
{
    for (uint32_t row = threadIdx.x; row < AES_TABLE_ROWS; row += blockDim.x)
        aes_fill_row(shared_tables, row);
    __syncthreads();
    return aes_view_for(shared_tables, thread_in_warp());
}

MATH_FUNCTION quad xor_threads(quad own)
{
    UNROLLED
    for (int i = 0; i < 4; i++)
        own.words[i] = __reduce_xor_sync(WHOLE_WARP, own.words[i]);
    return own;
}

/* Encrypts or decrypts the segment, and adds its share to the page's tag. */
MATH_FUNCTION void cipher_segment(aes_view aes, const cipher_arguments *arguments,
                                  work_unit segment, bool sealing)
{
    const batch_page *described = &arguments->pages[segment.item];
    const uint32_t *nonce = (const uint32_t *)described->nonce;
    gcm_page page = {&arguments->keys[described->key],
                     (quad *)(arguments->buffer + described->offset),
                     described->length,
                     {nonce[0], nonce[1], nonce[2]}};

    quad sum = xor_threads(gcm_transform(aes, &page, segment.place, thread_in_warp(), sealing));
    quad share = gcm_share(aes, &page, segment.place, sum);
    if (thread_in_warp() == 0) {
        UNROLLED
        for (int i = 0; i < 4; i++)
            atomicXor(&arguments->tags[segment.item].words[i], share.words[i]);
    }
}

#endif
