// C = A·B by tiles in shared memory. A block of 16 × 16 threads computes a 64 × 64 tile of C, and
// each thread 4 × 4 entries of it. C is row-major; A and B have any strides.

constexpr int TILE = 64, DEPTH = 16, SIDE = 16, OWN = TILE / SIDE;

template <class Real> using Tile = Real[DEPTH][TILE + 1];

// tile[p][i] = matrix[first + i, top + p], or 0 outside it. Neighbouring threads read along
// whichever axis is contiguous.
template <class Real>
INLINE void load(Tile<Real> &tile, const Real *matrix, Index stride_i, Index stride_p, Index first,
                 Index size, Index top, Index k)
{
#pragma unroll
    for (int round = 0; round < TILE * DEPTH / (SIDE * SIDE); round++) {
        int item = round * SIDE * SIDE + threadIdx.x;
        int i = stride_p == 1 ? item / DEPTH : item % TILE;
        int p = stride_p == 1 ? item % DEPTH : item / TILE;
        bool inside = first + i < size && top + p < k;
        tile[p][i] = inside ? matrix[(first + i) * stride_i + (top + p) * stride_p] : 0;
    }
}

template <class Real>
INLINE void tiled(const Real *a, Index a_row, Index a_column, const Real *b, Index b_row,
                  Index b_column, Real *c, Index m, Index n, Index k)
{
    Tile<Real> *tiles = (Tile<Real> *)shared;
    Index across = (n + TILE - 1) / TILE;
    Index row = blockIdx.x / across * TILE, column = blockIdx.x % across * TILE;
    int y = threadIdx.x / SIDE, x = threadIdx.x % SIDE;
    Real sums[OWN][OWN] = {};
    for (Index top = 0; top < k; top += DEPTH) {
        load<Real>(tiles[0], a, a_row, a_column, row, m, top, k);
        load<Real>(tiles[1], b, b_column, b_row, column, n, top, k);
        __syncthreads();
#pragma unroll
        for (int p = 0; p < DEPTH; p++)
#pragma unroll
            for (int i = 0; i < OWN; i++)
#pragma unroll
                for (int j = 0; j < OWN; j++)
                    sums[i][j] += tiles[0][p][y + i * SIDE] * tiles[1][p][x + j * SIDE];
        __syncthreads();
    }
#pragma unroll
    for (int i = 0; i < OWN; i++)
#pragma unroll
        for (int j = 0; j < OWN; j++)
            if (row + y + i * SIDE < m && column + x + j * SIDE < n)
                c[(row + y + i * SIDE) * n + column + x + j * SIDE] = sums[i][j];
}

#define TILED(name, Real) \
    KERNEL name(const Real *a, Index a_row, Index a_column, const Real *b, Index b_row, \
                Index b_column, Real *c, Index m, Index n, Index k) \
    { \
        tiled(a, a_row, a_column, b, b_row, b_column, c, m, n, k); \
    }
TILED(tiled_float32, float)
TILED(tiled_float64, double)

KERNEL hold(Index cycles)
{
    for (Index start = clock64(); clock64() - start < cycles;) continue;
}
