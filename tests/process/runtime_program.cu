// A program on the CUDA runtime, shared or static, that knows nothing of checkpoints. A thread
// keeps adding one to memory of each kind: by launches, and by a graph that it captures anew now
// and then. For each line of its input it checks every word against the count of steps.
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <iostream>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#define MUST(call) must(call, #call)

static void must(cudaError_t error, const char *what)
{
    if (error != cudaSuccess) {
        std::cout << "failed: " << what << ": " << cudaGetErrorString(error) << std::endl;
        std::_Exit(EXIT_FAILURE);
    }
}

struct buffer {
    unsigned *words;
    unsigned count;
};

static std::vector<buffer> buffers;
static std::mutex lock;
static std::atomic<bool> is_wanted;
static unsigned steps;
static cudaStream_t stream;

__global__ void advance(buffer self, bool starts)
{
    for (unsigned i = blockIdx.x * blockDim.x + threadIdx.x; i < self.count; i += 64 * 256)
        self.words[i] = starts ? i * 2654435761u : self.words[i] + 1;
}

static void launch(bool starts)
{
    for (const buffer &each : buffers)
        advance<<<64, 256, 0, stream>>>(each, starts);
    MUST(cudaGetLastError());
}

static void move_first_buffer()
{
    buffer moved = buffers[0];
    MUST(cudaMalloc(&moved.words, moved.count * 4));
    MUST(
        cudaMemcpyAsync(moved.words, buffers[0].words, moved.count * 4, cudaMemcpyDefault, stream));
    MUST(cudaFree(buffers[0].words));
    buffers[0] = moved;
}

static void work()
{
    for (cudaGraphExec_t replay = nullptr;;) {
        while (is_wanted)
            std::this_thread::yield();
        std::lock_guard<std::mutex> held(lock);
        if (steps % 200 == 0) {
            move_first_buffer();
            cudaGraph_t graph;
            MUST(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
            launch(false);
            std::this_thread::sleep_for(std::chrono::milliseconds(20));
            MUST(cudaStreamEndCapture(stream, &graph));
            if (replay)
                MUST(cudaGraphExecDestroy(replay));
            MUST(cudaGraphInstantiate(&replay, graph, 0));
            MUST(cudaGraphDestroy(graph));
        }
        if (steps++ % 2)
            launch(false);
        else
            MUST(cudaGraphLaunch(replay, stream));
    }
}

static bool holds_steps(const buffer &self)
{
    std::vector<unsigned> words(self.count);
    MUST(cudaStreamSynchronize(stream));
    MUST(cudaMemcpy(words.data(), self.words, self.count * 4, cudaMemcpyDefault));
    for (unsigned i = 0; i < self.count; i++)
        if (words[i] != i * 2654435761u + steps)
            return false;
    return true;
}

int main()
{
    // What was allocated before a reset must go with it.
    void *before_reset;
    MUST(cudaMalloc(&before_reset, 1 << 30));
    MUST(cudaDeviceReset());

    MUST(cudaStreamCreate(&stream));
    buffers = {{nullptr, 4 << 20},
               {nullptr, (16 << 20) + 1},
               {nullptr, 100},
               {nullptr, 1 << 20},
               {nullptr, 1000}};
    for (int i = 0; i < 3; i++)
        MUST(cudaMalloc(&buffers[i].words, buffers[i].count * 4));
    MUST(cudaMallocAsync(&buffers[3].words, buffers[3].count * 4, stream));
    MUST(cudaMallocHost(&buffers[4].words, buffers[4].count * 4));
    launch(true);
    std::thread(work).detach();
    std::cout << "ready" << std::endl;
    for (std::string line; std::getline(std::cin, line) && line != "exit";) {
        is_wanted = true;
        std::lock_guard<std::mutex> held(lock);
        is_wanted = false;
        bool is_right = true;
        for (const buffer &each : buffers)
            is_right &= holds_steps(each);
        std::cout << (is_right ? "ok" : "failed: a word is wrong") << std::endl;
    }
    std::_Exit(EXIT_SUCCESS);
}
