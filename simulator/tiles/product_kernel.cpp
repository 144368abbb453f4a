// Sorts the dimensions of an einsum into the rows, columns and terms of a matrix product, and loops over the rest.

#include <algorithm>

#include "simulator/products/matrices.h"
#include "simulator/tiles/kernels.h"
#include "simulator/tiles/loop_nest.h"
#include "support/parallel_for.h"

namespace waferloom {
namespace {

class MatrixProducts {
 public:
  enum Operand : unsigned char { Left, Right, Result };

  /// It borrows the thread's tables, so a thread can have only one at a time.
  MatrixProducts(const Box& box, std::span<const View> views, size_t packedInput)
      : views_({views[1 - packedInput], views[packedInput], views[Result]}), batches_(box, views_) {
    Side rows, columns, terms;
    for (int dim = 0; dim < kMaxRank; ++dim) {
      const Level level = batches_.levelOf(dim);
      if (level.extent == 1) continue;
      if (level.strides[Result] == 0) {
        terms.add(level);
      } else if (level.strides[Right] == 0) {
        rows.add(level);
      } else if (level.strides[Left] == 0) {
        columns.add(level);
      } else {
        batches_.keep(level);
      }
    }
    // The left matrix may be read in place, and the result is written in place.
    rows.sortAlong(Left);
    terms.sortAlong(Left);
    columns.sortAlong(Result);
    thread_local std::array<std::vector<int64_t>, 6> tables;
    matrices_[Left] = {nullptr, rows.of(Left, tables[0]), terms.of(Left, tables[1])};
    matrices_[Right] = {nullptr, terms.of(Right, tables[2]), columns.of(Right, tables[3])};
    matrices_[Result] = {nullptr, rows.of(Result, tables[4]), columns.of(Result, tables[5])};
  }

  template <typename Visit>
  void forEach(const Visit& visit) const {
    batches_.run(0, [&](const auto& addresses) {
      std::array matrices = matrices_;
      for (const Operand operand : {Left, Right, Result}) matrices[operand].data = at<float>(addresses[operand]);
      visit(matrices[Left], matrices[Right], matrices[Result]);
    });
  }

  const Matrix& right() const { return matrices_[Right]; }

 private:
  using Level = LoopNest<3>::Level;

  class Side {
   public:
    void add(const Level& level) { levels_[count_++] = level; }

    void sortAlong(Operand operand) {
      const auto strideOf = [&](const Level& level) { return level.strides[operand]; };
      for (auto* next = levels_.begin(); next != levels_.begin() + count_; ++next)
        std::rotate(std::ranges::upper_bound(levels_.begin(), next, strideOf(*next), {}, strideOf), next, next + 1);
    }

    MatrixSide of(Operand operand, std::vector<int64_t>& table) const {
      const auto strideOf = [&](const Level& level) { return level.strides[operand] / int64_t{sizeof(float)}; };
      int64_t count = 1;
      for (const Level& level : levels_) count *= level.extent;
      // The table only grows, and its first level has a loop of its own: this is done for every piece.
      if (std::ssize(table) < count) table.resize(count);
      const std::span offsets = std::span(table).first(count);
      const Level first = levels_.front();
      for (int64_t step = 0; step < first.extent; ++step) offsets[step] = step * strideOf(first);
      int64_t run = strideOf(first) == 1 ? first.extent : 1;
      for (int64_t inner = first.extent; const Level level : std::span(levels_).subspan(1)) {
        if (run == inner && strideOf(level) == inner) run *= level.extent;
        for (int64_t step = 1; step < level.extent; ++step)
          for (int64_t i = 0; i < inner; ++i) offsets[step * inner + i] = offsets[i] + step * strideOf(level);
        inner *= level.extent;
      }
      return {offsets, run};
    }

   private:
    /// From the innermost. Those beyond `count_` have a single step.
    std::array<Level, kMaxRank> levels_;
    size_t count_ = 0;
  };

  std::array<View, 3> views_;
  LoopNest<3> batches_;
  std::array<Matrix, 3> matrices_;
};

}  // namespace

size_t packedInputOf(const Computation& product, const Dims& resultOrder) {
  for (const int position : resultOrder) {
    const int dim = product.einsum.outputs[0][position];
    const bool isInSecond = contains(product.einsum.inputs[1], dim);
    if (product.extents[dim] > 1 && isInSecond != contains(product.einsum.inputs[0], dim)) return isInSecond ? 1 : 0;
  }
  return 1;
}

void runProduct(const Box& box, std::span<const View> views, const ProductOptions& options) {
  MatrixProducts(box, views, options.packedInput)
      .forEach([&](const Matrix& left, const Matrix& right, const Matrix& result) {
        hostMatrixKernels().front().multiply(left, right, options.packed, result, options.adds);
      });
}

void packProduct(const Box& box, std::span<const View> views, size_t packedInput, float* packed) {
  MatrixProducts(box, views, packedInput).forEach([&](const Matrix&, const Matrix& right, const Matrix&) {
    const MatrixKernels& kernels = hostMatrixKernels().front();
    parallelFor(kernels.blockCount(right), [&](int64_t block) { kernels.pack(right, block, packed); });
  });
}

int64_t packedBytes(const Box& box, std::span<const View> views, size_t packedInput) {
  return packedFloats(MatrixProducts(box, views, packedInput).right()) * int64_t{sizeof(float)};
}

}  // namespace waferloom
