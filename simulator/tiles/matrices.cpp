// The usual blocking: a patch of the result in registers, a few rows of the left matrix in the first cache, and a packed
// block of the right one in the second. Everything is inlined into one entry point for each instruction set.
#include "simulator/tiles/matrices.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <memory>
#include <vector>

#include "ir/program/layout.h"
#include "support/arithmetic.h"

namespace waferloom {
namespace {

/// The most terms that are summed in registers, and the floats of a packed block.
constexpr int64_t kDeepestBlock = 384;
constexpr int64_t kBlockFloats = 48 << 10;
/// Of the left matrix, where that has to be copied.
constexpr int64_t kCopiedRows = 528;
/// Shorter runs of terms are not worth reading in place.
constexpr int64_t kShortestTermRun = 32;
constexpr int64_t kWidestPanel = 32;
constexpr int64_t kLineFloats = 16;

template <int Lanes>
struct Floats {
  using Vector [[gnu::vector_size(Lanes * sizeof(float)), gnu::aligned(alignof(float)), gnu::may_alias]] = float;
  static Vector& at(float* address) { return *reinterpret_cast<Vector*>(address); }
  static const Vector& at(const float* address) { return *reinterpret_cast<const Vector*>(address); }
};

struct alignas(kLineFloats * sizeof(float)) Workspace {
  std::array<float, kBlockFloats> right;
  std::array<float, kCopiedRows * kDeepestBlock> left;
};

Workspace& threadWorkspace() {
  thread_local const auto kWorkspace = std::make_unique_for_overwrite<Workspace>();
  return *kWorkspace;
}

/// Turns 8 runs of 8 floats, which begin at `source + starts[i]`, into columns.
void transposeEight(const float* source, const int64_t* starts, float* destination, int64_t rowFloats) {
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
        Floats<8>::at(square + i * rowFloats) = Floats<8>::at(matrix.data + rowOffsets[row + i] + columnOffsets[column]);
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

/// A patch is `Rows` rows of two vectors. A panel is as wide, and holds its rows one after the other.
template <int Lanes, int Rows>
class Blocking {
 public:
  static int64_t blockCount(const Matrix& right) {
    const Blocks blocks(right);
    return ceilDiv(blocks.terms, blocks.depth) * ceilDiv(blocks.columns, blocks.width);
  }

  static void pack(const Matrix& right, int64_t block, float* packed) {
    const Blocks blocks(right);
    const int64_t across = ceilDiv(blocks.columns, blocks.width);
    const Interval terms = blocks.termsFrom(block / across * blocks.depth);
    const Interval columns = blocks.columnsFrom(block % across * blocks.width);
    packBlock(right, terms, columns, packed + blocks.startOf(terms, columns));
  }

  static void multiply(const Matrix& left, const Matrix& right, const float* packed, const Matrix& result, bool adds) {
    Workspace& workspace = threadWorkspace();
    const Blocks blocks(right);
    const bool isReadInPlace = left.columns.run >= std::min(kShortestTermRun, blocks.terms);
    const int64_t rowCount = left.rows.count();
    const int64_t height = isReadInPlace ? rowCount : roundUp(ceilDiv(rowCount, ceilDiv(rowCount, kCopiedRows)), 24);
    for (int64_t row = 0; row < rowCount; row += height)
      for (int64_t term = 0; term < blocks.terms; term += blocks.depth) {
        const Interval terms = blocks.termsFrom(term);
        const Interval rows = {row, std::min(rowCount, row + height)};
        const LeftBlock factors = isReadInPlace ? inPlace(left, rows, terms) : copied(left, rows, terms, workspace);
        for (int64_t column = 0; column < blocks.columns; column += blocks.width) {
          const Interval columns = blocks.columnsFrom(column);
          if (packed == nullptr) packBlock(right, terms, columns, workspace.right.data());
          const float* panels = packed != nullptr ? packed + blocks.startOf(terms, columns) : workspace.right.data();
          multiplyBlocks(factors, {panels, terms.size(), columns, adds || term > 0}, result);
        }
      }
  }

 private:
  static constexpr int64_t kPanelWidth = int64_t{2} * Lanes;
  using Lane = Floats<Lanes>;
  using RowStarts = std::array<const float*, Rows>;

  /// How the right matrix is divided: into equal blocks, so that none is much smaller than the others.
  struct Blocks {
    explicit Blocks(const Matrix& right)
        : terms(right.rows.count()),
          columns(right.columns.count()),
          depth(roundUp(ceilDiv(terms, ceilDiv(terms, kDeepestBlock)), 8)),
          width(roundUp(ceilDiv(columns, ceilDiv(columns, kBlockFloats / depth / kPanelWidth * kPanelWidth)),
                        kPanelWidth)) {}

    Interval termsFrom(int64_t term) const { return {term, std::min(terms, term + depth)}; }
    Interval columnsFrom(int64_t column) const { return {column, std::min(columns, column + width)}; }
    /// Where a block begins if all are packed.
    int64_t startOf(Interval someTerms, Interval someColumns) const {
      return someTerms.begin * roundUp(columns, kPanelWidth) + someColumns.begin * someTerms.size();
    }

    int64_t terms;
    int64_t columns;
    int64_t depth;
    int64_t width;
  };

  struct LeftBlock {
    const float* data;
    Interval rows;
    /// Null in a copy, whose rows are `rowFloats` apart.
    const int64_t* rowOffsets;
    int64_t rowFloats;
    /// The terms lie at these offsets in each row.
    std::array<Interval, kDeepestBlock / kShortestTermRun + 2> runs;
    size_t runCount;

    const float* startOf(int64_t row) const {
      return data + (rowOffsets != nullptr ? rowOffsets[row] : (row - rows.begin) * rowFloats);
    }
  };

  struct RightBlock {
    const float* panels;
    int64_t depth;
    Interval columns;
    bool adds;
  };

  static LeftBlock inPlace(const Matrix& left, Interval rows, Interval terms) {
    LeftBlock block = {left.data, rows, left.rows.offsets.data()};
    for (int64_t term = terms.begin; term < terms.end;) {
      const int64_t length = std::min(terms.end - term, left.columns.run - term % left.columns.run);
      block.runs[block.runCount++] = {left.columns.offsets[term], left.columns.offsets[term] + length};
      term += length;
    }
    return block;
  }

  static LeftBlock copied(const Matrix& left, Interval rows, Interval terms, Workspace& workspace) {
    float* copy = workspace.left.data();
    const int64_t rowFloats = roundUp(terms.size(), 8);
    copySquares(left, rows, terms, rowFloats, [&](int64_t i, int64_t j) { return copy + i * rowFloats + j; });
    return {copy, rows, nullptr, rowFloats, {Interval{0, terms.size()}}, 1};
  }

  static void packBlock(const Matrix& right, Interval terms, Interval columns, float* panels) {
    const int64_t panelFloats = terms.size() * kPanelWidth;
    // What pads the last panel is never stored, but a stray subnormal would slow it down.
    if (columns.size() % kPanelWidth != 0)
      std::fill_n(panels + columns.size() / kPanelWidth * panelFloats, panelFloats, 0.0F);
    copySquares(right, terms, columns, kPanelWidth, [&](uint64_t row, uint64_t column) {
      return panels + column / kPanelWidth * panelFloats + row * kPanelWidth + column % kPanelWidth;
    });
  }

  static void multiplyBlocks(const LeftBlock& left, const RightBlock& right, const Matrix& result) {
    for (int64_t row = left.rows.begin; row < left.rows.end; row += Rows) {
      const Interval rows = {row, std::min(row + Rows, left.rows.end)};
      if (rows.size() > 4) {
        multiplyRows<Rows>(left, right, result, rows);
      } else if (rows.size() > 2) {
        multiplyRows<4>(left, right, result, rows);
      } else {
        multiplyRows<2>(left, right, result, rows);
      }
    }
  }

  template <int Height>
  static void multiplyRows(const LeftBlock& left, const RightBlock& block, const Matrix& result, Interval rows) {
    RowStarts starts;
    for (int i = 0; i < Height; ++i) starts[i] = left.startOf(std::min(rows.begin + i, rows.end - 1));
    const int64_t* rowOffsets = result.rows.offsets.data() + rows.begin;
    const float* panel = block.panels;
    for (int64_t column = block.columns.begin; column < block.columns.end; column += kPanelWidth) {
      const int64_t* columnOffsets = result.columns.offsets.data() + column;
      const int64_t width = std::min(kPanelWidth, block.columns.end - column);
      const bool isWhole = width == kPanelWidth && rows.size() == Height && result.columns.areNeighbours(column, width);
      alignas(64) std::array<float, Height * kPanelWidth> aside;
      std::array<float*, Height> patch;
      for (int i = 0; i < Height; ++i)
        patch[i] = isWhole ? result.data + rowOffsets[i] + columnOffsets[0] : &aside[i * kPanelWidth];
      multiplyPatch<Height>(starts, std::span(left.runs).first(left.runCount), panel, patch, isWhole && block.adds);
      panel += block.depth * kPanelWidth;
      for (int64_t i = 0; !isWhole && i < rows.size(); ++i)
        for (int64_t j = 0; j < width; ++j) {
          float& element = result.data[rowOffsets[i] + columnOffsets[j]];
          element = block.adds ? element + patch[i][j] : patch[i][j];
        }
    }
  }

  template <int Height>
  static void multiplyPatch(const RowStarts& starts, std::span<const Interval> runs, const float* panel,
                            const std::array<float*, Height>& patch, bool adds) {
    constexpr int64_t kFloatsAhead = 256;
    // NOLINTNEXTLINE(*-avoid-c-arrays): as above.
    typename Lane::Vector sums[Height][2] = {};
#pragma GCC unroll 8
    for (const float* row : patch) {
      __builtin_prefetch(row, 1);
      __builtin_prefetch(row + kPanelWidth - 1, 1);
    }
    for (const Interval run : runs)
#pragma GCC unroll 4
    for (int64_t term = run.begin; term < run.end; ++term, panel += kPanelWidth) {
      for (int64_t line = 0; line < kPanelWidth; line += kLineFloats) __builtin_prefetch(panel + kFloatsAhead + line);
      const typename Lane::Vector first = Lane::at(panel);
      const typename Lane::Vector second = Lane::at(panel + Lanes);
#pragma GCC unroll 8
      for (int i = 0; i < Height; ++i) {
        sums[i][0] += starts[i][term] * first;
        sums[i][1] += starts[i][term] * second;
      }
    }
#pragma GCC unroll 8
    for (int i = 0; i < Height; ++i) {
      Lane::at(patch[i]) = adds ? Lane::at(patch[i]) + sums[i][0] : sums[i][0];
      Lane::at(patch[i] + Lanes) = adds ? Lane::at(patch[i] + Lanes) + sums[i][1] : sums[i][1];
    }
  }
};

/// `Function`, with all that it calls, compiled for each instruction set.
template <auto Function, typename... Arguments>
[[gnu::flatten]] void onAnyHost(Arguments... arguments) {
  Function(arguments...);
}

#ifdef __x86_64__
template <auto Function, typename... Arguments>
[[gnu::flatten, gnu::target("avx2,fma")]] void withAvx2(Arguments... arguments) {
  Function(arguments...);
}

template <auto Function, typename... Arguments>
[[gnu::flatten, gnu::target("avx512f,avx512vl,fma")]] void withAvx512(Arguments... arguments) {
  Function(arguments...);
}
#endif

}  // namespace

int64_t packedFloats(const Matrix& right) { return right.rows.count() * roundUp(right.columns.count(), kWidestPanel); }

std::span<const MatrixKernels> hostMatrixKernels() {
  static const std::vector<MatrixKernels> kKernels = [] {
    std::vector<MatrixKernels> kernels;
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx512vl"))
      kernels.push_back({withAvx512<Blocking<16, 8>::multiply>, Blocking<16, 8>::blockCount, withAvx512<Blocking<16, 8>::pack>});
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
      kernels.push_back({withAvx2<Blocking<8, 6>::multiply>, Blocking<8, 6>::blockCount, withAvx2<Blocking<8, 6>::pack>});
#endif
    kernels.push_back({onAnyHost<Blocking<4, 6>::multiply>, Blocking<4, 6>::blockCount, onAnyHost<Blocking<4, 6>::pack>});
    return kernels;
  }();
  return kKernels;
}

}  // namespace waferloom
