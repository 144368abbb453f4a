// The usual blocking: a patch of the result in registers, a few rows of the left matrix in the first cache, and a
// packed block of the right one in the second.
#pragma once

#include <memory>

#include "simulator/products/patches.h"

namespace waferloom::products {

/// Of the left matrix at a time, where that has to be copied.
inline constexpr int64_t kCopiedRows = 528;

struct alignas(kLineFloats * sizeof(float)) Workspace {
  std::array<float, kBlockFloats> right;
  std::array<float, kCopiedRows * kDeepestBlock> left;
  Lookahead lookahead;
};

inline Workspace& threadWorkspace() {
  thread_local const auto kWorkspace = std::make_unique_for_overwrite<Workspace>();
  return *kWorkspace;
}

template <int Lanes, int Rows>
class Blocking {
 public:
  static constexpr int64_t kPanelWidth = Patches<Lanes, Rows>::kWidth;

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
    const int64_t height = isReadInPlace ? rowCount : roundUp(ceilDiv(rowCount, ceilDiv(rowCount, kCopiedRows)), Rows);
    for (int64_t row = 0; row < rowCount; row += height)
      for (int64_t term = 0; term < blocks.terms; term += blocks.depth) {
        const Interval terms = blocks.termsFrom(term);
        const Interval rows = {row, std::min(rowCount, row + height)};
        const LeftBlock factors = isReadInPlace ? inPlace(left, rows, terms) : copied(left, rows, terms, workspace);
        for (int64_t column = 0; column < blocks.columns; column += blocks.width) {
          const Interval columns = blocks.columnsFrom(column);
          if (packed == nullptr) packBlock(right, terms, columns, workspace.right.data());
          const float* panels = packed != nullptr ? packed + blocks.startOf(terms, columns) : workspace.right.data();

          Lookahead& lookahead = workspace.lookahead;
          lookahead.clear();
          const bool isLast = columns.end == blocks.columns;
          if (packed == nullptr)
            lookahead.add(right, isLast ? blocks.termsFrom(terms.end) : terms,
                          blocks.columnsFrom(isLast ? 0 : columns.end));
          if (isLast && !isReadInPlace) lookahead.add(left, rows, blocks.termsFrom(terms.end));
          Patches<Lanes, Rows>(factors, {panels, terms.size(), columns}, result, adds || term > 0, lookahead)
              .multiply();
        }
      }
  }

 private:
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

  static LeftBlock inPlace(const Matrix& left, Interval rows, Interval terms) {
    LeftBlock block = {left.data, rows, left.rows.offsets.data()};
    for (int64_t term = terms.begin; term < terms.end;) {
      const int64_t length = std::min(terms.end - term, left.columns.run - term % left.columns.run);
      const int64_t first = term - terms.begin;
      block.addRun({first, first + length}, left.columns.offsets[term] - first);
      term += length;
    }
    return block;
  }

  static LeftBlock copied(const Matrix& left, Interval rows, Interval terms, Workspace& workspace) {
    float* copy = workspace.left.data();
    const int64_t rowFloats = roundUp(terms.size(), 8);
    copySquares(left, rows, terms, rowFloats, [&](int64_t i, int64_t j) { return copy + i * rowFloats + j; });
    LeftBlock block = {copy, rows, nullptr, rowFloats};
    block.addRun({0, terms.size()}, 0);
    return block;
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
};

}  // namespace waferloom::products
