// What every CUDA source of the solvers begins with: complex arithmetic, and an FFT that a kernel
// can call between its loads and its stores, so that a transform costs no pass over memory.

typedef long long Index;
struct alignas(16) Complex { double re, im; };

#define INLINE static __device__ __forceinline__
#define KERNEL extern "C" __global__ void

INLINE Complex operator+(Complex a, Complex b) { return {a.re + b.re, a.im + b.im}; }
INLINE Complex operator-(Complex a, Complex b) { return {a.re - b.re, a.im - b.im}; }
INLINE Complex operator*(double a, Complex b) { return {a * b.re, a * b.im}; }
INLINE Complex operator*(Complex a, Complex b)
{
    return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}
INLINE Complex conj(Complex a) { return {a.re, -a.im}; }
INLINE Complex times_i(Complex a) { return {-a.im, a.re}; }

INLINE Index thread_number() { return (Index)blockIdx.x * blockDim.x + threadIdx.x; }

constexpr int FORWARD = -1, INVERSE = 1;

// The DFT of v[0], v[GAP], ... v[(R − 1)·GAP], in place.
template <int R, int GAP, int SIGN> INLINE void butterfly(Complex *v)
{
    if constexpr (R > 1) {
        butterfly<R / 2, 2 * GAP, SIGN>(v);
        butterfly<R / 2, 2 * GAP, SIGN>(v + GAP);
        Complex out[R];
#pragma unroll
        for (int k = 0; k < R / 2; k++) {
            Complex even = v[2 * k * GAP], odd = v[(2 * k + 1) * GAP];
            int eighths = 8 * k / R;
            if (eighths & 2) odd = SIGN * times_i(odd);
            if (eighths & 1) odd = 0.70710678118654752440 * (odd + SIGN * times_i(odd));
            out[k] = even + odd;
            out[k + R / 2] = even - odd;
        }
#pragma unroll
        for (int k = 0; k < R; k++) v[k * GAP] = out[k];
    }
}

// One line's part of shared memory. LINES lines are interleaved, and a gap after every eighth
// element keeps the threads of a warp in different banks.
template <int LINES> struct Scratch {
    Complex *first;
    __device__ __forceinline__ Complex &operator[](int i) const { return first[(i + i / 8) * LINES]; }
};

// Stockham's unscaled transform of a line of N points, a power of two from 8 up, by N/8 threads.
// Before and after, thread t holds point t + j·N/8 in v[j]. roots[k] is exp(−2πik/N). All threads
// of the block must call it.
template <int N, int SIGN, int DONE = 1, class Shared>
INLINE void fft(Complex (&v)[8], int t, Shared scratch, const Complex *__restrict__ roots)
{
    constexpr int THREADS = N / 8, R = N / DONE < 8 ? N / DONE : 8, GAP = 8 / R;
#pragma unroll
    for (int m = 0; m < GAP; m++) {
        if constexpr (DONE > 1) {
            Complex root = roots[(t + m * THREADS) % DONE * (N / (DONE * R))];
            if (SIGN == INVERSE) root = conj(root);
            Complex power = root;
#pragma unroll
            for (int r = 1; r < R; r++, power = power * root) v[m + r * GAP] = v[m + r * GAP] * power;
        }
        butterfly<R, GAP, SIGN>(v + m);
    }
    if constexpr (DONE * R < N) {
        __syncthreads();
#pragma unroll
        for (int r = 0; r < 8; r++) scratch[t / DONE * DONE * 8 + t % DONE + r * DONE] = v[r];
        __syncthreads();
#pragma unroll
        for (int j = 0; j < 8; j++) v[j] = scratch[t + j * THREADS];
        fft<N, SIGN, DONE * 8>(v, t, scratch, roots);
    }
}

extern __shared__ Complex shared[];

// A thread's place in a block that transforms LINES neighbouring columns of N points.
template <int N, int LINES> struct Column {
    int t = threadIdx.x / LINES;
    Index number = (Index)blockIdx.x * LINES + threadIdx.x % LINES;
    Scratch<LINES> scratch = {shared + threadIdx.x % LINES};
    __device__ __forceinline__ int point(int j) const { return t + j * (N / 8); }
};
