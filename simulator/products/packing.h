// Bringing parts of a matrix into the cache, and into the order in which they are used.
#pragma once

#include <algorithm>
#include <vector>

#include "ir/program/layout.h"
#include "simulator/host_pages.h"
#include "simulator/products/matrices.h"
#include "support/arithmetic.h"

namespace waferloom::products {

inline constexpr int64_t kLineFloats = kCacheLineBytes / sizeof(float);

template <int Lanes>
struct Floats {
  using Vector [[gnu::vector_size(Lanes * sizeof(float)), gnu::aligned(alignof(float)), gnu::may_alias]] = float;
  // NOLINTNEXTLINE(readability-non-const-parameter): it is written through the result.
  static Vector& at(float* address) { return *reinterpret_cast<Vector*>(address); }
  static const Vector& at(const float* address) { return *reinterpret_cast<const Vector*>(address); }
};

/// Turns 8 runs of 8 floats, which begin at `source + starts[i]`, into columns.
inline void transposeEight(const float* source, const int64_t* starts, float* destination, int64_t rowFloats) {
  using Eight = Floats<8>;
  // NOLINTBEGIN(*-avoid-c-arrays): a template argument would lose the vector's attributes.
  Eight::Vector runs[8];
  Eight::Vector mixed[8];
  // NOLINTEND(*-avoid-c-arrays)
#pragma GCC unroll 8
  for (int i = 0; i < 8; ++i) runs[i] = Eight::at(source + starts[i]);
#pragma GCC unroll 4
  for (int i = 0; i < 8; i += 2) {
    mixed[i] = __builtin_shufflevector(runs[i], runs[i + 1], 0, 8, 1, 9, 4, 12, 5, 13);
    mixed[i + 1] = __builtin_shufflevector(runs[i], runs[i + 1], 2, 10, 3, 11, 6, 14, 7, 15);
  }
#pragma GCC unroll 4
  for (int i = 0; i < 8; i += 2) {
    const int pair = i / 4 * 4 + i / 2 % 2;
    runs[i] = __builtin_shufflevector(mixed[pair], mixed[pair + 2], 0, 1, 8, 9, 4, 5, 12, 13);
    runs[i + 1] = __builtin_shufflevector(mixed[pair], mixed[pair + 2], 2, 3, 10, 11, 6, 7, 14, 15);
  }
#pragma GCC unroll 4
  for (int i = 0; i < 4; ++i) {
    Eight::at(destination + i * rowFloats) = __builtin_shufflevector(runs[i], runs[i + 4], 0, 1, 2, 3, 8, 9, 10, 11);
    Eight::at(destination + (i + 4) * rowFloats) =
        __builtin_shufflevector(runs[i], runs[i + 4], 4, 5, 6, 7, 12, 13, 14, 15);
  }
}

/// Copies part of a matrix in squares of 8, each of which goes to `place(row, column)`, counted within the part.
template <typename Place>
void copySquares(const Matrix& matrix, Interval rows, Interval columns, int64_t rowFloats, const Place& place) {
  const int64_t* rowOffsets = matrix.rows.offsets.data();
  const int64_t* columnOffsets = matrix.columns.offsets.data();
  const bool rowsAreRuns = matrix.columns.areNeighbours(columns.begin, columns.size());
  const bool columnsAreRuns = matrix.rows.areNeighbours(rows.begin, rows.size());
  const auto copySquare = [&](int64_t row, int64_t column) {
    float* square = place(row - rows.begin, column - columns.begin);
    const int64_t height = std::min<int64_t>(8, rows.end - row);
    const int64_t width = std::min<int64_t>(8, columns.end - column);
    if (width == 8 && (rowsAreRuns || (!columnsAreRuns && matrix.columns.areNeighbours(column, 8)))) {
      for (int64_t i = 0; i < height; ++i)
        Floats<8>::at(square + i * rowFloats) =
            Floats<8>::at(matrix.data + rowOffsets[row + i] + columnOffsets[column]);
    } else if (width == 8 && height == 8 && (columnsAreRuns || matrix.rows.areNeighbours(row, 8))) {
      transposeEight(matrix.data + rowOffsets[row], columnOffsets + column, square, rowFloats);
    } else {
      for (int64_t i = 0; i < height; ++i)
        for (int64_t j = 0; j < width; ++j)
          square[i * rowFloats + j] = matrix.data[rowOffsets[row + i] + columnOffsets[column + j]];
    }
  };
  // Along the source's runs, while the next eight of them are fetched.
  const auto sweep = [&](Interval across, const int64_t* acrossOffsets, Interval along, const int64_t* alongOffsets,
                         const auto& copy) {
    for (int64_t i = across.begin; i < across.end; i += 8)
      for (int64_t j = along.begin; j < along.end; j += 8) {
        if ((j - along.begin) % kLineFloats == 0)
          for (int64_t next = i + 8; next < std::min(i + 16, across.end); ++next)
            __builtin_prefetch(matrix.data + acrossOffsets[next] + alongOffsets[j]);
        copy(i, j);
      }
  };
  if (matrix.columns.run >= matrix.rows.run) return sweep(rows, rowOffsets, columns, columnOffsets, copySquare);
  sweep(columns, columnOffsets, rows, rowOffsets, [&](int64_t column, int64_t row) { copySquare(row, column); });
}

/// The cache lines that the next blocks will be copied from. They are fetched a few at a time while the present ones
/// are multiplied, since a copy by itself would wait for each.
class Lookahead {
 public:
  void add(const Matrix& matrix, Interval rows, Interval columns) {
    const bool runsAlongRows = matrix.columns.run >= matrix.rows.run;
    const MatrixSide& along = runsAlongRows ? matrix.columns : matrix.rows;
    const MatrixSide& across = runsAlongRows ? matrix.rows : matrix.columns;
    if (!runsAlongRows) std::swap(rows, columns);
    for (int64_t i = rows.begin; along.run >= kLineFloats && i < rows.end; ++i)
      for (int64_t j = columns.begin; j < columns.end; j += kLineFloats)
        lines_.push_back(matrix.data + across.offsets[i] + along.offsets[j]);
  }

  void spreadOver(int64_t calls) {
    constexpr int64_t kMostAtOnce = 24;
    linesPerCall_ = std::min(ceilDiv(std::ssize(lines_), calls), kMostAtOnce);
  }

  void fetchSome() {
    for (const size_t end = std::min(lines_.size(), fetched_ + linesPerCall_); fetched_ < end; ++fetched_)
      __builtin_prefetch(lines_[fetched_], 0, 2);
  }

  void clear() {
    lines_.clear();
    fetched_ = 0;
  }

 private:
  std::vector<const float*> lines_;
  size_t fetched_ = 0;
  size_t linesPerCall_ = 0;
};

}  // namespace waferloom::products
