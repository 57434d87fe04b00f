// The GPU's fused loops. Macros: NX, NY and NZ; and for fft = fused, which needs powers of two,
// X_LINES, the lines that a block transforms along x, and X_BLOCKS, the blocks that should fit on a
// multiprocessor, and the like for y and z.

constexpr int HALF = NZ / 2 + 1;

// The scheme's two lines, for one mode. `cubed` is unscaled, and w = 1 + |k|².
INLINE void advance(Complex &v, Complex &dv, Complex cubed, double w, double per_dt2)
{
    dv = dv + 1 / (per_dt2 + w / 4) * (1.0 / NX / NY / NZ * cubed - w * v);
    v = v + dv;
}

// Two points for each thread, which makes its accesses 16 bytes wide.
KERNEL cube(Index pairs, double *u, Index points)
{
    Index i = thread_number();
    if (2 * i + 1 < points) {
        Complex two = ((Complex *)u)[i];
        ((Complex *)u)[i] = {two.re * two.re * two.re, two.im * two.im * two.im};
    } else if (i < pairs) {
        u[2 * i] *= u[2 * i] * u[2 * i];
    }
}

// w_yz is 1 + ky² + kz², for each column.
KERNEL update(Index items, const Complex *work, Complex *v, Complex *dv, const double *kx2,
              const double *w_yz, Index columns, double per_dt2)
{
    Index i = thread_number();
    if (i >= items) return;
    Complex level = v[i], change = dv[i];
    advance(level, change, work[i], kx2[i / columns] + w_yz[i % columns], per_dt2);
    v[i] = level;
    dv[i] = change;
}

#ifdef X_LINES

constexpr int TOGETHER = 4;

// The transform along x, the update and the inverse: six passes over memory, in place of nine.
KERNEL __launch_bounds__(NX / 8 * X_LINES, X_BLOCKS)
    update_lines(const Complex *__restrict__ roots, Complex *__restrict__ work,
                 Complex *__restrict__ v, Complex *__restrict__ dv,
                 const double *__restrict__ kx2, const double *__restrict__ w_yz, Index columns,
                 double per_dt2)
{
    Column<NX, X_LINES> line;
    // A thread past the last column repeats it and stores nothing: it must reach the barriers.
    bool stores = line.number < columns;
    Index column = stores ? line.number : columns - 1;
    Complex f[8];
#pragma unroll
    for (int j = 0; j < 8; j++) f[j] = work[line.point(j) * columns + column];
    fft<NX, FORWARD>(f, line.t, line.scratch, roots);
#pragma unroll
    for (int first = 0; first < 8; first += TOGETHER) {
        // Loads come in groups, ahead of the stores that the compiler dare not move them past.
        Complex level[TOGETHER], change[TOGETHER];
#pragma unroll
        for (int i = 0; i < TOGETHER; i++) {
            level[i] = v[line.point(first + i) * columns + column];
            change[i] = dv[line.point(first + i) * columns + column];
        }
#pragma unroll
        for (int i = 0; i < TOGETHER; i++) {
            int point = line.point(first + i);
            advance(level[i], change[i], f[first + i], kx2[point] + w_yz[column], per_dt2);
            f[first + i] = level[i];
            if (!stores) continue;
            v[point * columns + column] = level[i];
            dv[point * columns + column] = change[i];
        }
    }
    fft<NX, INVERSE>(f, line.t, line.scratch, roots);
#pragma unroll
    for (int j = 0; j < 8; j++)
        if (stores) work[line.point(j) * columns + column] = f[j];
}

template <int SIGN> INLINE void along_y(const Complex *roots, Complex *work, Index columns)
{
    Column<NY, Y_LINES> line;
    bool stores = line.number < columns;
    Index column = stores ? line.number : columns - 1;
    work += column / HALF * NY * HALF + column % HALF;
    Complex f[8];
#pragma unroll
    for (int j = 0; j < 8; j++) f[j] = work[line.point(j) * HALF];
    fft<NY, SIGN>(f, line.t, line.scratch, roots);
#pragma unroll
    for (int j = 0; j < 8; j++)
        if (stores) work[line.point(j) * HALF] = f[j];
}

KERNEL __launch_bounds__(NY / 8 * Y_LINES, Y_BLOCKS)
    forward_y(const Complex *roots, Complex *work, Index columns)
{
    along_y<FORWARD>(roots, work, columns);
}

KERNEL __launch_bounds__(NY / 8 * Y_LINES, Y_BLOCKS)
    inverse_y(const Complex *roots, Complex *work, Index columns)
{
    along_y<INVERSE>(roots, work, columns);
}

// The inverse along z, the cube and the transform: two passes, in place of six, and u itself never
// reaches memory. Two real lines a and b travel as one complex line, a + i·b.
KERNEL __launch_bounds__(NZ / 8 * Z_LINES, Z_BLOCKS)
    cube_lines(const Complex *__restrict__ roots, Complex *work, Index pairs)
{
    constexpr int THREADS = NZ / 8;
    int t = threadIdx.x % THREADS, slot = threadIdx.x / THREADS;
    Index pair = (Index)blockIdx.x * Z_LINES + slot;
    bool stores = pair < pairs;
    Complex *a = work + 2 * HALF * (stores ? pair : pairs - 1), *b = a + HALF;
    Scratch<1> scratch = {shared + slot * (NZ + NZ / 8)};

    Complex f[8];
#pragma unroll
    for (int j = 0; j < 8; j++) {
        int i = t + j * THREADS, k = j < 4 ? i : NZ - i;
        Complex of_a = a[k], of_b = b[k];
        if (j % 4 == 0 && t == 0) of_a.im = of_b.im = 0;
        f[j] = j < 4 ? of_a + times_i(of_b) : conj(of_a) + times_i(conj(of_b));
    }
    fft<NZ, INVERSE>(f, t, scratch, roots);
#pragma unroll
    for (int j = 0; j < 8; j++) f[j] = {f[j].re * f[j].re * f[j].re, f[j].im * f[j].im * f[j].im};
    fft<NZ, FORWARD>(f, t, scratch, roots);

    __syncthreads();
#pragma unroll
    for (int j = 4; j < 8; j++) scratch[t + j * THREADS] = f[j];
    __syncthreads();
#pragma unroll
    for (int j = 0; j <= 4; j++) {
        int k = t + j * THREADS;
        if (k >= HALF || !stores) continue;
        Complex mirror = conj(k ? scratch[NZ - k] : f[0]);
        a[k] = 0.5 * (f[j] + mirror);
        b[k] = 0.5 * times_i(mirror - f[j]);
    }
}

#endif
