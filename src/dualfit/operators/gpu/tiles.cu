// Kernel values of two panels (see rows.cu), which `sums` multiplies without storing them.
//
// source.py defines T, the tile's ROWS and COLUMNS, the MEASURES that are summed over the features,
// and the FORMULA that makes a value of them. A thread keeps one tile in registers. The 32 threads
// of a warp take neighbouring rows and the same columns, so every load is contiguous or shared.
// The warps of a block take the same rows and different columns.
//
// No thread talks to another. So every sum has a fixed order, and a loop over the threads on a
// processor computes what a GPU does.

typedef long long Index;

constexpr int WARP = 32, LANES = 16 / sizeof(T);
struct alignas(16) Pack { T at[LANES]; };

enum Measure { PRODUCT, MINIMUM, SQUARED_DIFFERENCE, ABSOLUTE_DIFFERENCE, CHI_SQUARED };

// Each term is 0 where both sides are, as they are in a panel's padding.
__device__ inline T with_term(Measure measure, T sum, T x, T z) {
    const T d = x - z;
    switch (measure) {
        case PRODUCT: return fma(x, z, sum);
        case MINIMUM: return sum + fmin(x, z);
        case SQUARED_DIFFERENCE: return fma(d, d, sum);
        case ABSOLUTE_DIFFERENCE: return sum + fabs(d);
        default: return sum + d * d / (x + z > 0 ? x + z : T(1));
    }
}

// The squared distance, from an inner product and the two squared lengths.
__device__ inline T expanded(T product, T xx, T zz) {
    return fmax(fma(T(-2), product, xx + zz), T(0));
}

// In float32 the GPU has an instruction for exp2. In float64 exp is as fast, and rounds once less.
__device__ inline float decay(float distance, float gamma) {
    return exp2(distance * (gamma * -1.44269504f));
}
__device__ inline double decay(double distance, double gamma) { return exp(distance * -gamma); }

// For nu = p + 1/2, by Horner's rule. Beyond 800 the exponential is 0, and z must not be infinite.
__device__ inline T matern(T square, T gamma, int p) {
    const T z = fmin(sqrt(square * gamma), T(800)), falling = decay(z, T(1));
    T value = falling;
    for (int k = p - 1; k >= 0; k--)
        value = fma(z * (T(2 * (p - k)) / T((2 * p - k) * (k + 1))), value, falling);
    return value;
}

__device__ inline T power(T base, Index degree) {
    T value = 1;
    for (; degree > 0; degree >>= 1, base *= base)
        if (degree & 1) value *= base;
    return value;
}

__device__ inline T cosine(T product, T xx, T zz) {
    const T lengths = sqrt(xx) * sqrt(zz);
    return lengths > 0 ? product / lengths : T(0);
}

// Calls use(r, j, value) for row `first + r * WARP` and each column j of that `part`.
// Both panels are whole tiles: `height` is a multiple of WARP * ROWS, and `length` of COLUMNS.
template <class Use>
__device__ inline void sweep(const Pack* __restrict__ X, const T* __restrict__ x_norms,
                             Index height, const Pack* __restrict__ Z,
                             const T* __restrict__ z_norms, Index length, Index m, Index packs,
                             Index span, const T* __restrict__ c, Index first, Index part,
                             Use use) {
    constexpr Measure measures[] = {MEASURES};
    constexpr int KINDS = sizeof(measures) / sizeof(Measure);
    const Index end = (part + 1) * span < m ? (part + 1) * span : m;
    for (Index start = part * span; start < end; start += COLUMNS) {
        T tile[COLUMNS][ROWS][KINDS] = {};
        const Pack *left = X + first, *right = Z + start;
#pragma unroll 1
        for (int p = 0; p < (int)packs; p++, left += height, right += length) {
            Pack x[ROWS];
#pragma unroll
            for (int r = 0; r < ROWS; r++) x[r] = left[r * WARP];
#pragma unroll
            for (int j = 0; j < COLUMNS; j++) {
                const Pack z = right[j];
#pragma unroll
                for (int r = 0; r < ROWS; r++)
#pragma unroll
                    for (int k = 0; k < LANES; k++)
#pragma unroll
                        for (int q = 0; q < KINDS; q++)
                            tile[j][r][q] =
                                with_term(measures[q], tile[j][r][q], x[r].at[k], z.at[k]);
            }
        }
#pragma unroll
        for (int j = 0; j < COLUMNS; j++) {
            if (start + j >= end) break;
#pragma unroll
            for (int r = 0; r < ROWS; r++) {
                const T* s = tile[j][r];
                [[maybe_unused]] const T xx = x_norms[first + r * WARP], zz = z_norms[start + j];
                use(r, start + j, FORMULA);
            }
        }
        use.next_tile();
    }
}

__device__ inline Index first_row() { return (Index)blockIdx.x * WARP * ROWS + threadIdx.x % WARP; }
__device__ inline Index own_part() { return (blockIdx.y * blockDim.x + threadIdx.x) / WARP; }

// A tile's terms are summed in T, and the tiles in float64.
struct Add {
    const T* weights;
    double* totals;
    T recent[ROWS];
    __device__ void operator()(int r, Index j, T value) {
        recent[r] = fma(weights[j], value, recent[r]);
    }
    __device__ void next_tile() {
#pragma unroll
        for (int r = 0; r < ROWS; r++) totals[r] += recent[r], recent[r] = 0;
    }
};

struct Store {
    T* out;
    Index n, first;
    __device__ void operator()(int r, Index j, T value) {
        if (first + r * WARP < n) out[j * n + first + r * WARP] = value;
    }
    __device__ void next_tile() {}
};

// out[part, i] = the sum of weights[j] * k(x_i, z_j) over that part's `span` of columns.
extern "C" __global__ void sums(const Pack* X, const T* x_norms, Index height, Index n,
                                const Pack* Z, const T* z_norms, Index length, Index m, Index packs,
                                Index span, const T* constants, const T* weights, double* out) {
    const Index first = first_row(), part = own_part();
    double totals[ROWS] = {};
    sweep(X, x_norms, height, Z, z_norms, length, m, packs, span, constants, first, part,
          Add{weights, totals, {}});
#pragma unroll
    for (int r = 0; r < ROWS; r++)
        if (first + r * WARP < n) out[part * n + first + r * WARP] = totals[r];
}

// out[j, i] = k(x_i, z_j)
extern "C" __global__ void values(const Pack* X, const T* x_norms, Index height, Index n,
                                  const Pack* Z, const T* z_norms, Index length, Index m,
                                  Index packs, Index span, const T* constants, T* out) {
    const Index first = first_row();
    sweep(X, x_norms, height, Z, z_norms, length, m, packs, span, constants, first, own_part(),
          Store{out, n, first});
}
