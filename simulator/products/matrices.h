// Products of matrices whose rows and columns are each several dimensions of a tensor.
//
// A BLAS takes one stride for each side. Anything else would have to be copied first, and an operand that many tasks
// share would be packed again by each. Here the packing reads any strides, and can be done ahead.
#pragma once

#include <cstdint>
#include <span>

namespace waferloom {

/// The rows or the columns of a matrix.
struct MatrixSide {
  /// Of each, in floats.
  std::span<const int64_t> offsets;
  /// They come in runs of this many neighbours in memory.
  int64_t run = 1;

  int64_t count() const { return std::ssize(offsets); }
  bool areNeighbours(int64_t first, int64_t length) const { return first % run + length <= run; }
};

/// Element (i, j) is `data[rows.offsets[i] + columns.offsets[j]]`.
struct Matrix {
  float* data = nullptr;
  MatrixSide rows;
  MatrixSide columns;
};

/// The same code, compiled for vectors of one width. Bits depend on whether the host fuses multiply and add.
struct MatrixKernels {
  /// Sets `result` to the product, or with `adds` adds that to it. `packed` is all of `right` packed, or null.
  void (*multiply)(const Matrix& left, const Matrix& right, const float* packed, const Matrix& result, bool adds);
  /// A matrix is packed in blocks, which may be done at the same time.
  int64_t (*blockCount)(const Matrix& right);
  void (*pack)(const Matrix& right, int64_t block, float* packed);
};

/// The room that packing takes, with any kernels.
int64_t packedFloats(const Matrix& right);

/// Those that this host can run, the fastest first.
std::span<const MatrixKernels> hostMatrixKernels();

}  // namespace waferloom
