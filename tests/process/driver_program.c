/* A program that knows nothing of checkpoints, for the real driver or the simulated one. It gets
 * memory in each way that the driver has. A thread keeps writing to all of it and keeps freeing and
 * allocating more, and checks each time that the GPU holds what it wrote last.
 *
 * It answers each line of its input: "check", "capture", "end capture", "managed", "free managed",
 * "swap", "share", "share small", "rest", "hoard", "let go", "serve" or "exit". */
#include <cuda.h>
#include <dlfcn.h>
#include <netinet/in.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MIB ((size_t)1 << 20)

#define MUST(call) must((call) == CUDA_SUCCESS, #call)

enum {
    LINKED,
    LOOKED_UP,
    HANDED_OUT,
    SMALL,
    SEGMENTS,
    PASSING,
    SWAPPED,
    BUFFER_COUNT
};

typedef struct buffer {
    CUdeviceptr address;
    size_t size;
    uint64_t *expected;
} buffer;

static buffer buffers[BUFFER_COUNT];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static CUcontext context;
static uint64_t steps;
static int is_resting; /* the thread allocates no more */

static void must(int is_so, const char *what)
{
    if (!is_so) {
        printf("failed: %s\n", what);
        exit(EXIT_FAILURE);
    }
}

/* The simulator copies within one mapping at a time. */
static void fill(buffer *self, size_t size)
{
    static uint64_t next = 1;
    free(self->expected);
    self->size = size;
    self->expected = malloc(size);
    must(self->expected != NULL, "malloc");
    for (size_t i = 0; i < size / 8; i++)
        self->expected[i] = next++ * UINT64_C(0x9e3779b97f4a7c15);
    for (size_t offset = 0; offset < size; offset += MIB)
        MUST(cuMemcpyHtoD(self->address + offset, (char *)self->expected + offset,
                          size - offset < MIB ? size - offset : MIB));
}

static void allocate(buffer *self, size_t size, __typeof__(cuMemAlloc) *function)
{
    if (self->address)
        MUST(cuMemFree(self->address));
    MUST(function(&self->address, size));
    fill(self, size);
}

/* The first handle is released once it is mapped, and the second kept. */
static void map_segments(buffer *self)
{
    const CUmemLocation gpu = {.type = CU_MEM_LOCATION_TYPE_DEVICE};
    const CUmemAllocationProp properties = {.type = CU_MEM_ALLOCATION_TYPE_PINNED, .location = gpu};
    MUST(cuMemAddressReserve(&self->address, 8 * MIB, 0, 0, 0));
    for (size_t i = 0; i < 2; i++) {
        CUmemGenericAllocationHandle handle;
        MUST(cuMemCreate(&handle, 2 * MIB, &properties, 0));
        MUST(cuMemMap(self->address + i * 2 * MIB, 2 * MIB, 0, handle, 0));
        if (i == 0)
            MUST(cuMemRelease(handle));
    }
    MUST(cuMemSetAccess(self->address, 4 * MIB,
                        &(CUmemAccessDesc){gpu, CU_MEM_ACCESS_FLAGS_PROT_READWRITE}, 1));
    fill(self, 4 * MIB);
}

static void check(const buffer *self)
{
    static char piece[MIB];
    for (size_t offset = 0; offset < self->size; offset += MIB) {
        size_t size = self->size - offset < MIB ? self->size - offset : MIB;
        MUST(cuMemcpyDtoH(piece, self->address + offset, size));
        must(memcmp(piece, (char *)self->expected + offset, size) == 0, "the bytes are the same");
    }
}

static void *work(void *unused)
{
    MUST(cuCtxSetCurrent(context));
    for (;; usleep(200)) {
        pthread_mutex_lock(&lock);
        buffer *self = &buffers[++steps % BUFFER_COUNT];
        uint64_t found, *word = &self->expected[steps % 512];
        CUdeviceptr address = self->address + steps % 512 * 8;
        MUST(cuMemcpyDtoH(&found, address, 8));
        must(found == *word, "a word is the same");
        *word += steps;
        MUST(cuMemcpyHtoD(address, word, 8));
        if (steps % 100 == 0 && !is_resting) {
            check(&buffers[PASSING]);
            allocate(&buffers[PASSING], 2 * MIB + steps % 3 * 8, cuMemAlloc);
        }
        pthread_mutex_unlock(&lock);
    }
    return unused;
}

/* Takes every descriptor that it can get, as a busy server does, or closes those again. */
static void hoard(int takes)
{
    static int taken[4096], count;
    while (takes && count < 4096 && (taken[count] = dup(STDIN_FILENO)) >= 0)
        count++;
    while (!takes && count > 0)
        close(taken[--count]);
}

static void *accept_all(void *listener)
{
    for (;;)
        if (accept((int)(intptr_t)listener, NULL, NULL) < 0)
            usleep(1000);
    return NULL;
}

/* Prints its port on loopback, and keeps every connection that it gets there. */
static void serve(void)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t length = sizeof address;
    intptr_t listener = socket(AF_INET, SOCK_STREAM, 0);
    must(bind((int)listener, (struct sockaddr *)&address, length) == 0 &&
             listen((int)listener, 512) == 0 &&
             getsockname((int)listener, (struct sockaddr *)&address, &length) == 0 &&
             pthread_create(&(pthread_t){0}, NULL, accept_all, (void *)listener) == 0,
         "listening");
    printf("%d\n", ntohs(address.sin_port));
}

static void answer(const char *line, CUstream stream)
{
    static CUdeviceptr managed;
    if (strcmp(line, "capture\n") == 0) {
        pthread_mutex_lock(&lock);
        MUST(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_RELAXED));
    } else if (strcmp(line, "end capture\n") == 0) {
        MUST(cuStreamEndCapture(stream, &(CUgraph){NULL}));
        pthread_mutex_unlock(&lock);
    } else if (strcmp(line, "managed\n") == 0) {
        MUST(cuMemAllocManaged(&managed, 4096, CU_MEM_ATTACH_GLOBAL));
    } else if (strcmp(line, "free managed\n") == 0) {
        MUST(cuMemFree(managed));
    } else if (strcmp(line, "share\n") == 0) {
        must(cuIpcGetMemHandle(&(CUipcMemHandle){{0}}, buffers[LINKED].address) ==
                 CUDA_ERROR_NOT_SUPPORTED,
             "sharing is refused");
    } else if (strcmp(line, "share small\n") == 0) {
        MUST(cuIpcGetMemHandle(&(CUipcMemHandle){{0}}, buffers[SMALL].address));
    } else if (strcmp(line, "hoard\n") == 0 || strcmp(line, "let go\n") == 0) {
        hoard(*line == 'h');
    } else if (strcmp(line, "serve\n") == 0) {
        serve();
    } else {
        pthread_mutex_lock(&lock);
        is_resting |= strcmp(line, "rest\n") == 0;
        /* Two of these do not fit the simulated GPU. */
        if (strcmp(line, "swap\n") == 0)
            allocate(&buffers[SWAPPED], 64 * MIB, cuMemAlloc);
        for (int i = 0; i < BUFFER_COUNT; i++)
            check(&buffers[i]);
        pthread_mutex_unlock(&lock);
    }
}

int main(void)
{
    setvbuf(stdout, NULL, _IOLBF, 0);
    MUST(cuInit(0));
    MUST(cuDevicePrimaryCtxRetain(&context, 0));
    MUST(cuCtxSetCurrent(context));
    void *library = dlopen("libcuda.so.1", RTLD_NOW), *handed_out = NULL;
    __typeof__(cuGetProcAddress) *get_address = dlsym(library, "cuGetProcAddress_v2");
    MUST(get_address("cuMemAlloc", &handed_out, CUDA_VERSION, 0, NULL));
    allocate(&buffers[LINKED], 4 * MIB, cuMemAlloc);
    allocate(&buffers[LOOKED_UP], 3 * MIB + 8, dlsym(library, "cuMemAlloc_v2"));
    allocate(&buffers[HANDED_OUT], 4 * MIB, handed_out);
    allocate(&buffers[SMALL], 8192, cuMemAlloc);
    allocate(&buffers[PASSING], 2 * MIB, cuMemAlloc);
    allocate(&buffers[SWAPPED], 2 * MIB, cuMemAlloc);
    map_segments(&buffers[SEGMENTS]);

    CUstream stream;
    MUST(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    must(pthread_create(&(pthread_t){0}, NULL, work, NULL) == 0, "pthread_create");
    puts("ready");
    for (char line[64]; fgets(line, sizeof line, stdin) && strcmp(line, "exit\n") != 0;) {
        answer(line, stream);
        puts("ok");
    }
    pthread_mutex_lock(&lock);
    return EXIT_SUCCESS;
}
