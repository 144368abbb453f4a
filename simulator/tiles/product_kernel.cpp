// Finds the largest matrix product inside an einsum over strided tiles, and loops over the rest.
#include <mkl_cblas.h>
#include <mkl_service.h>

#include <algorithm>
#include <utility>

#include "simulator/external_memory.h"
#include "simulator/tiles/kernels.h"
#include "simulator/tiles/loop_nest.h"
#include "simulator/tiles/transfer.h"
#include "support/error.h"

namespace waferloom {
namespace {

using ProductNest = LoopNest<3>;
constexpr int64_t kFloatBytes = sizeof(float);

struct Matrix {
  int64_t address;
  int64_t rows;
  int64_t columns;
  int64_t rowStride;
  int64_t columnStride;

  Matrix transposed() const { return {address, columns, rows, columnStride, rowStride}; }
  bool isRowMajor() const {
    return (columns == 1 || columnStride == kFloatBytes) && (rows == 1 || rowStride >= columns * kFloatBytes);
  }
  int64_t leadingDimension() const { return rows == 1 ? columns : rowStride / kFloatBytes; }
  View view() const { return {address, {rowStride, columnStride}}; }
  Box box() const { return Box::whole({rows, columns}); }
};

/// The matrix itself if a BLAS can take it, or else a row-major copy.
class Packed {
 public:
  Packed(const Matrix& matrix, bool mayBeTransposed) : matrix_(matrix) {
    if (matrix.isRowMajor() || (mayBeTransposed && matrix.transposed().isRowMajor())) return;
    storage_ = allocateBytes(matrix.rows * matrix.columns * kFloatBytes);
    matrix_ = {addressOf(storage_.get()), matrix.rows, matrix.columns, matrix.columns * kFloatBytes, kFloatBytes};
    copy(matrix.box(), matrix.view(), matrix_.view(), ElementType::Float32);
  }

  CBLAS_TRANSPOSE order() const { return matrix_.isRowMajor() ? CblasNoTrans : CblasTrans; }
  float* data() const { return at<float>(matrix_.address); }
  int64_t leadingDimension() const {
    return (matrix_.isRowMajor() ? matrix_ : matrix_.transposed()).leadingDimension();
  }

  void copyBackTo(const Matrix& original) const {
    if (storage_) copy(original.box(), matrix_.view(), original.view(), ElementType::Float32);
  }

 private:
  Matrix matrix_;
  std::shared_ptr<std::byte> storage_;
};

/// The engine's tasks are the parallelism. The caller's setting is put back, since libtorch shares it.
class SingleBlasThread {
 public:
  SingleBlasThread() = default;
  ~SingleBlasThread() { mkl_set_num_threads_local(callerThreads_); }
  SingleBlasThread(const SingleBlasThread&) = delete;
  SingleBlasThread& operator=(const SingleBlasThread&) = delete;

 private:
  int callerThreads_ = mkl_set_num_threads_local(1);
};

MKL_INT toBlasInt(int64_t count) {
  if (!std::in_range<MKL_INT>(count)) fail(Status::Unsupported, "a matrix side of {} is too long for the BLAS", count);
  return static_cast<MKL_INT>(count);
}

void multiplyAdd(const Matrix& left, const Matrix& right, const Matrix& result) {
  if (!result.isRowMajor() && result.transposed().isRowMajor()) {
    multiplyAdd(right.transposed(), left.transposed(), result.transposed());
    return;
  }
  const Packed a(left, /*mayBeTransposed=*/true);
  const Packed b(right, /*mayBeTransposed=*/true);
  const Packed c(result, /*mayBeTransposed=*/false);
  cblas_sgemm(CblasRowMajor, a.order(), b.order(), toBlasInt(result.rows), toBlasInt(result.columns),
              toBlasInt(left.columns), 1, a.data(), toBlasInt(a.leadingDimension()), b.data(),
              toBlasInt(b.leadingDimension()), 1, c.data(), toBlasInt(c.leadingDimension()));
  c.copyBackTo(result);
}

/// Takes out of `levels` the longest run that all operands but `absent` step through as one dimension, preferring a
/// run that is contiguous in one of them.
ProductNest::Level takeMatrixSide(std::span<ProductNest::Level> levels, size_t absent) {
  const auto moves = [&](const ProductNest::Level& level) {
    return level.extent > 1 && level.strides[absent] == 0 && std::ranges::count(level.strides, 0) == 1;
  };
  for (ProductNest::Level& inner : levels) {
    const auto continuesInner = [&](const auto& outer) { return moves(outer) && ProductNest::continues(outer, inner); };
    while (moves(inner)) {
      const auto outer = std::ranges::find_if(levels, continuesInner);
      if (outer == levels.end()) break;
      inner.extent *= std::exchange(*outer, {}).extent;
    }
  }
  const auto merit = [&](const ProductNest::Level& level) {
    return std::tuple(moves(level), std::ranges::count(level.strides, kFloatBytes) > 0, level.extent);
  };
  ProductNest::Level& best = *std::ranges::max_element(levels, {}, merit);
  return moves(best) ? std::exchange(best, {}) : ProductNest::Level();
}

}  // namespace

void runProduct(const Box& box, std::span<const View> views) {
  enum Operand : unsigned char { Left, Right, Result };
  ProductNest nest(box, views);
  std::array<ProductNest::Level, kMaxRank> levels;
  for (int dim = 0; dim < kMaxRank; ++dim) levels[dim] = nest.levelOf(kMaxRank - 1 - dim);
  const ProductNest::Level m = takeMatrixSide(levels, Right);
  const ProductNest::Level n = takeMatrixSide(levels, Left);
  const ProductNest::Level k = takeMatrixSide(levels, Result);
  for (const ProductNest::Level& level : levels) nest.wrap(level);

  const SingleBlasThread singleThread;
  nest.run(0, [&](const auto& addresses) {
    const auto matrix = [&](Operand operand, const ProductNest::Level& rows, const ProductNest::Level& columns) {
      return Matrix{addresses[operand], rows.extent, columns.extent, rows.strides[operand], columns.strides[operand]};
    };
    multiplyAdd(matrix(Left, m, k), matrix(Right, k, n), matrix(Result, m, n));
  });
}

}  // namespace waferloom
