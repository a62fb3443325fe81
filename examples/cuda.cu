/* Saves GPU memory, changes a little, saves again, and goes back to the first snapshot.
 *
 *     nvcc cuda.cu $(pkg-config --cflags --libs flashstore) -o cuda && ./cuda /tmp/my-store */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include <flashstore/flashstore.h>

static void check(flashstore_status status)
{
    if (status != FLASHSTORE_OK) {
        fprintf(stderr, "%s\n", flashstore_error_message());
        exit(EXIT_FAILURE);
    }
}

static void check(cudaError_t error)
{
    if (error != cudaSuccess) {
        fprintf(stderr, "CUDA: %s\n", cudaGetErrorString(error));
        exit(EXIT_FAILURE);
    }
}

static __global__ void count_from(uint32_t *weights, uint32_t start)
{
    uint32_t i = blockIdx.x * blockDim.x + threadIdx.x;
    weights[i] = start + i;
}

int main(int argc, char **argv)
{
    const uint32_t count = 4 << 20;
    static uint32_t copy[count];
    uint32_t *weights;
    check(cudaMalloc(&weights, sizeof copy));

    flashstore *store;
    flashstore_lineage *lineage;
    flashstore_region region = {};
    region.name = "weights";
    region.base = weights;
    region.size = sizeof copy;
    check(flashstore_open(argc > 1 ? argv[1] : "memory://", NULL, &store));
    check(flashstore_lineage_open(store, "example", &lineage));
    check(flashstore_region_add(lineage, &region));

    /* A save waits for the kernels that are queued. */
    uint64_t first;
    count_from<<<count / 256, 256>>>(weights, 0);
    check(flashstore_save(lineage, NULL, &first));
    count_from<<<1, 256>>>(weights, 1000);
    check(flashstore_save(lineage, NULL, NULL));
    printf("the second save stored %" PRIu64 " of %zu bytes\n",
           flashstore_lineage_stats(lineage)->moved_bytes, sizeof copy);

    check(cudaMemset(weights, 0, sizeof copy));
    check(flashstore_restore(lineage, first, NULL));
    check(cudaMemcpy(copy, weights, sizeof copy, cudaMemcpyDeviceToHost));
    bool same = true;
    for (uint32_t i = 0; i < count; i++)
        same &= copy[i] == i;
    printf("generation %" PRIu64 " came back %s\n", first, same ? "intact" : "WRONG");

    flashstore_lineage_close(lineage);
    flashstore_close(store);
    check(cudaFree(weights));
    return same ? EXIT_SUCCESS : EXIT_FAILURE;
}
