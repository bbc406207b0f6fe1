// Copies chosen rows of a dense or CSR matrix into a panel of type T, a thread for each row.
//
// A panel holds `lanes` features of every row, then the next `lanes` of every row, and so on. With
// as many lanes as features it is an ordinary matrix. Its `count` rows may be more than the `n`
// chosen: the last is then repeated. `norms` gets the squared lengths of the rows as rounded.

typedef long long Index;

template <class Source>
__device__ void gather(const Source* X, Index row_stride, Index column_stride, Index width,
                       const double* centre, const Index* rows, Index n, Index count, Index lanes,
                       T* panel, T* norms) {
    const Index i = (Index)blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= count) return;
    const Source* row = X + rows[i < n ? i : n - 1] * row_stride;
    double norm = 0;
    for (Index first = 0; first < width; first += lanes) {
        T* pack = panel + first * count + i * lanes;
        for (Index k = first; k < first + lanes; k++) {
            const T value = k < width ? T(row[k * column_stride] - centre[k]) : T(0);
            pack[k - first] = value;
            norm += (double)value * value;
        }
    }
    norms[i] = T(norm);
}

extern "C" __global__ void from_float32(const float* X, Index row_stride, Index column_stride,
                                        Index width, const double* centre, const Index* rows,
                                        Index n, Index count, Index lanes, T* panel, T* norms) {
    gather(X, row_stride, column_stride, width, centre, rows, n, count, lanes, panel, norms);
}

extern "C" __global__ void from_float64(const double* X, Index row_stride, Index column_stride,
                                        Index width, const double* centre, const Index* rows,
                                        Index n, Index count, Index lanes, T* panel, T* norms) {
    gather(X, row_stride, column_stride, width, centre, rows, n, count, lanes, panel, norms);
}

// The panel must hold zeros, and a row no feature twice.
extern "C" __global__ void from_csr(const double* values, const int* features, const Index* starts,
                                    const Index* rows, Index n, Index count, Index lanes, T* panel,
                                    T* norms) {
    const Index i = (Index)blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= count) return;
    const Index row = rows[i < n ? i : n - 1];
    double norm = 0;
    for (Index p = starts[row]; p < starts[row + 1]; p++) {
        const int k = features[p], lane = k % (int)lanes;
        const T value = T(values[p]);
        panel[(k - lane) * count + i * lanes + lane] = value;
        norm += (double)value * value;
    }
    norms[i] = T(norm);
}
