// Runs CUDA kernels on the CPU: a block at a time, each thread a coroutine that yields at barriers.
#include <ucontext.h>

#include <cmath>
#include <cstring>
#include <functional>
#include <utility>
#include <vector>

#define __global__
#define __device__
#define __shared__
#define __forceinline__ inline
#define __launch_bounds__(...)

static struct { unsigned x; } threadIdx, blockIdx, blockDim;
static ucontext_t scheduler, threads[1024];
static std::function<void()> body;
static unsigned finished;

static void __syncthreads() { swapcontext(&threads[threadIdx.x], &scheduler); }
static long long clock64() { static long long cycles; return cycles += 1 << 20; }

static void run_block()
{
    static std::vector<char> stacks(1024 << 15);
    for (unsigned t = 0; t < blockDim.x; t++) {
        getcontext(&threads[t]);
        threads[t].uc_stack = {&stacks[t << 15], 0, 1 << 15};
        threads[t].uc_link = &scheduler;
        makecontext(&threads[t], [] { body(); finished++; }, 0);
    }
    for (finished = 0; !finished;)
        for (threadIdx.x = 0; threadIdx.x < blockDim.x; threadIdx.x++)
            swapcontext(&scheduler, &threads[threadIdx.x]);
    if (finished != blockDim.x) __builtin_trap();  // some threads skipped a barrier
}

// Every argument is eight bytes: a pointer, a long long or a double.
template <class... A, size_t... I>
static void call(void (*kernel)(A...), char *words, std::index_sequence<I...>)
{
    static_assert(((sizeof(A) == 8) && ...));
    kernel(*(A *)(words + 8 * I)...);
}

template <class... A>
static int launch(void (*kernel)(A...), int blocks, int width, bool barriers, char *words, int count)
{
    if (count != sizeof...(A)) return 1;
    body = [&] { call(kernel, words, std::index_sequence_for<A...>()); };
    blockDim.x = width;
    for (blockIdx.x = 0; blockIdx.x < blocks; blockIdx.x++) {
        if (barriers) run_block();
        else for (threadIdx.x = 0; threadIdx.x < width; threadIdx.x++) body();
    }
    return 0;
}
