#include <gmock/gmock.h>

#include <cmath>
#include <random>

#include "simulator/products/blocking.h"

namespace waferloom::testing {
namespace {

/// Also the blocking for 512-bit vectors, in whatever instructions this build has.
std::vector<MatrixKernels> allMatrixKernels() {
  using Widest = products::Blocking<16, 8>;
  std::vector<MatrixKernels> kernels = {{Widest::multiply, Widest::blockCount, Widest::pack}};
  std::ranges::copy(hostMatrixKernels(), std::back_inserter(kernels));
  return kernels;
}

/// Small whole numbers, so that every sum is exact in any order. One side is stored in runs, with gaps between them.
class StoredMatrix {
 public:
  StoredMatrix(int64_t rows, int64_t columns, std::mt19937& generator) : rows_(rows), columns_(columns) {
    const bool isTransposed = generator() % 2 == 0;
    std::vector<int64_t>& inner = isTransposed ? rows_ : columns_;
    std::vector<int64_t>& outer = isTransposed ? columns_ : rows_;
    const int64_t run = std::array<int64_t, 6>{1, 3, 8, 40, 1000, 1000}[generator() % 6];
    for (int64_t i = 0; i < std::ssize(inner); ++i) inner[i] = i + i / run;
    for (int64_t i = 0; i < std::ssize(outer); ++i) outer[i] = i * (inner.back() + 2);
    values_.resize(rows_.back() + columns_.back() + 1);
    for (float& value : values_) value = static_cast<float>(generator() % 7) - 3;
    matrix_ = {values_.data(), {rows_, isTransposed ? run : 1}, {columns_, isTransposed ? 1 : run}};
  }

  const Matrix& matrix() const { return matrix_; }
  const std::vector<float>& values() const { return values_; }
  int64_t offsetOf(int64_t row, int64_t column) const { return rows_[row] + columns_[column]; }
  float& at(int64_t row, int64_t column) { return values_[offsetOf(row, column)]; }

  void clearBeyondDiagonal(bool above) {
    for (int64_t row = 0; row < std::ssize(rows_); ++row)
      for (int64_t column = 0; column < std::ssize(columns_); ++column)
        if (above ? column > row : column < row) at(row, column) = 0;
  }

 private:
  std::vector<int64_t> rows_;
  std::vector<int64_t> columns_;
  std::vector<float> values_;
  Matrix matrix_;
};

/// Also checks that the gaps in the result stay as they are.
void expectPlainProduct(StoredMatrix& left, StoredMatrix& right, std::mt19937& generator) {
  const int64_t rows = left.matrix().rows.count();
  const int64_t columns = right.matrix().columns.count();
  const bool adds = generator() % 2 == 0;
  const bool packsAhead = generator() % 2 == 0;
  const StoredMatrix result(rows, columns, generator);
  std::vector<float> expected = result.values();
  for (int64_t row = 0; row < rows; ++row)
    for (int64_t column = 0; column < columns; ++column) {
      float& sum = expected[result.offsetOf(row, column)];
      if (!adds) sum = 0;
      for (int64_t term = 0; term < right.matrix().rows.count(); ++term)
        sum += left.at(row, term) * right.at(term, column);
    }

  for (const MatrixKernels& kernels : allMatrixKernels()) {
    std::vector<float> packed(packedFloats(right.matrix()));
    for (int64_t block = 0; block < kernels.blockCount(right.matrix()); ++block)
      kernels.pack(right.matrix(), block, packed.data());
    std::vector<float> actual = result.values();
    kernels.multiply(left.matrix(), right.matrix(), packsAhead ? packed.data() : nullptr,
                     {actual.data(), result.matrix().rows, result.matrix().columns}, adds);
    ASSERT_TRUE(std::ranges::equal(actual, expected,
                                   [](float a, float b) { return a == b || (std::isnan(a) && std::isnan(b)); }));
  }
}

TEST(MatrixProducts, AreRightForAnySizesAndStrides) {
  // Each side in turn is longer than a block.
  constexpr std::array<std::array<int64_t, 3>, 5> kLargest = {
      {{20, 50, 40}, {20, 50, 40}, {1200, 20, 20}, {14, 900, 40}, {8, 400, 300}}};
  for (unsigned seed = 0; seed < 150; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 generator(seed);
    std::array<int64_t, 3> sides = kLargest[seed % kLargest.size()];
    for (int64_t& side : sides) side = std::uniform_int_distribution<int64_t>(1, side)(generator);
    StoredMatrix left(sides[0], sides[1], generator);
    StoredMatrix right(sides[1], sides[2], generator);
    expectPlainProduct(left, right, generator);
  }
}

TEST(MatrixProducts, SkippingZerosChangesNothingAndHidesNoInfinity) {
  constexpr int64_t kSide = 48;
  for (unsigned seed = 0; seed < 120; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 generator(seed);
    StoredMatrix left(kSide, kSide, generator);
    StoredMatrix right(kSide, kSide, generator);
    if (seed % 3 != 0) left.clearBeyondDiagonal(generator() % 2 == 0);
    if (seed % 3 != 1) right.clearBeyondDiagonal(generator() % 2 == 0);
    const auto anywhere = [&] { return static_cast<int64_t>(generator() % kSide); };
    if (seed % 4 < 2) (seed % 4 == 0 ? left : right).at(anywhere(), anywhere()) = seed % 8 < 4 ? INFINITY : NAN;
    expectPlainProduct(left, right, generator);
  }
}

}  // namespace
}  // namespace waferloom::testing
