// The product of two blocks that are in the cache, one patch of the result at a time.
#pragma once

#include <array>
#include <bit>
#include <functional>
#include <utility>

#include "simulator/products/packing.h"

namespace waferloom::products {

/// The most terms that are summed in registers, in one chain whose rounding error grows with its length.
inline constexpr int64_t kLongestTermRun = 128;
/// The most terms of a packed block, and its floats.
inline constexpr int64_t kDeepestBlock = 384;
inline constexpr int64_t kBlockFloats = 48 << 10;
/// Shorter runs of terms are not worth reading in place, nor searching for zeros.
inline constexpr int64_t kShortestTermRun = 32;

/// Terms, counted within their block, that lie side by side in each row of the left matrix.
struct TermRun {
  Interval terms;
  /// Term t lies at `shift + t`.
  int64_t shift;
};

struct LeftBlock {
  const float* data;
  Interval rows;
  /// Null in a copy, whose rows are `rowFloats` apart.
  const int64_t* rowOffsets;
  int64_t rowFloats;
  std::array<TermRun, kDeepestBlock / kShortestTermRun + 2> runs;
  size_t runCount;

  void addRun(Interval terms, int64_t shift) {
    const int64_t length = ceilDiv(terms.size(), ceilDiv(terms.size(), kLongestTermRun));
    for (int64_t term = terms.begin; term < terms.end; term += length)
      runs[runCount++] = {{term, std::min(terms.end, term + length)}, shift};
  }
  bool isOneStretch() const {
    return std::ranges::count(runs.begin(), runs.begin() + runCount, runs[0].shift, &TermRun::shift) ==
           static_cast<int64_t>(runCount);
  }

  const float* startOf(int64_t row) const {
    return data + (rowOffsets != nullptr ? rowOffsets[row] : (row - rows.begin) * rowFloats);
  }
};

/// Panels of a few columns, each with its rows one after the other.
struct RightBlock {
  const float* panels;
  int64_t depth;
  Interval columns;
};

/// Gathers the bits of floats, less their signs, in a loop that is vectorised.
template <typename Gather>
uint32_t gatherMagnitudes(const float* values, int64_t count, const Gather& gather) {
  uint32_t gathered = 0;
  for (int64_t i = 0; i < count; ++i) gathered = gather(gathered, std::bit_cast<uint32_t>(values[i]) << 1U);
  return gathered;
}

inline bool areZero(const float* values, int64_t count) { return gatherMagnitudes(values, count, std::bit_or()) == 0; }

inline bool areFinite(const float* values, int64_t count) {
  constexpr uint32_t kInfinity = 0xff000000;
  return gatherMagnitudes(values, count, [](uint32_t a, uint32_t b) { return std::max(a, b); }) < kInfinity;
}

/// A patch is `Rows` rows of two vectors.
///
/// Leading and trailing terms in which one factor is all zeros are left out, as half of those behind a causal mask are.
/// That changes no bit, as long as the other factor is finite.
template <int Lanes, int Rows>
class Patches {
 public:
  static constexpr int64_t kWidth = int64_t{2} * Lanes;

  Patches(const LeftBlock& left, const RightBlock& right, const Matrix& result, bool adds, Lookahead& lookahead)
      : left_(left),
        right_(right),
        result_(result),
        adds_(adds),
        lookahead_(lookahead),
        panelCount_(ceilDiv(right.columns.size(), kWidth)),
        skipsZeros_(left.isOneStretch() && right.depth >= kShortestTermRun && right.depth % kTermsAtOnce == 0) {}

  void multiply() {
    lookahead_.spreadOver(ceilDiv(left_.rows.size(), Rows) * panelCount_);
    if (skipsZeros_) trimPanels();
    for (Interval rows = rowsFrom(left_.rows.begin); !rows.empty(); rows = rowsFrom(rows.end)) {
      if (rows.size() > 4) {
        multiplyRows<Rows>(rows);
      } else if (rows.size() > 2) {
        multiplyRows<4>(rows);
      } else {
        multiplyRows<2>(rows);
      }
    }
  }

 private:
  using Lane = Floats<Lanes>;
  static constexpr int64_t kTermsAtOnce = 8;

  /// Two rows have too few sums to hide an addition's latency, so the last eight go as two fours.
  Interval rowsFrom(int64_t row) const {
    const int64_t rest = left_.rows.end - row;
    return {row, row + (rest > Rows && rest <= 8 ? 4 : std::min<int64_t>(rest, Rows))};
  }

  const float* panelAt(int64_t panel, int64_t term) const {
    return right_.panels + (panel * right_.depth + term) * kWidth;
  }

  template <typename AreZero>
  Interval trimmed(const AreZero& areZeroFrom) const {
    Interval terms = {0, right_.depth};
    while (!terms.empty() && areZeroFrom(terms.begin)) terms.begin += kTermsAtOnce;
    while (!terms.empty() && areZeroFrom(terms.end - kTermsAtOnce)) terms.end -= kTermsAtOnce;
    return terms;
  }

  void trimPanels() {
    bool isTrimmed = false;
    for (int64_t panel = 0; panel < panelCount_; ++panel) {
      const Interval terms =
          trimmed([&](int64_t term) { return areZero(panelAt(panel, term), kTermsAtOnce * kWidth); });
      panelTerms_[panel] = {static_cast<int16_t>(terms.begin), static_cast<int16_t>(terms.end)};
      isTrimmed |= terms.size() < right_.depth;
    }
    for (int64_t row = left_.rows.begin; isTrimmed && skipsZeros_ && row < left_.rows.end; ++row)
      skipsZeros_ = areFinite(left_.startOf(row) + left_.runs[0].shift, right_.depth);
  }

  Interval trimRows(std::span<const float* const> starts) {
    const Interval terms = trimmed([&](int64_t term) {
      return std::ranges::all_of(
          starts, [&](const float* start) { return areZero(start + left_.runs[0].shift + term, kTermsAtOnce); });
    });
    if (terms.size() < right_.depth && !std::exchange(isRightChecked_, true))
      skipsZeros_ = areFinite(right_.panels, panelCount_ * right_.depth * kWidth);
    return terms;
  }

  template <int Height>
  void multiplyRows(Interval rows) {
    std::array<const float*, Height> starts;
    for (int i = 0; i < Height; ++i) starts[i] = left_.startOf(std::min(rows.begin + i, rows.end - 1));
    const Interval rowTerms = skipsZeros_ ? trimRows(starts) : Interval();
    const int64_t* rowOffsets = result_.rows.offsets.data() + rows.begin;
    // A division for each patch would show where the terms are few.
    int64_t inRun = right_.columns.begin % result_.columns.run;
    for (int64_t panel = 0; panel < panelCount_; ++panel) {
      const int64_t column = right_.columns.begin + panel * kWidth;
      const int64_t* columnOffsets = result_.columns.offsets.data() + column;
      const int64_t width = std::min(kWidth, right_.columns.end - column);
      const bool isWhole = width == kWidth && rows.size() == Height && inRun + kWidth <= result_.columns.run;
      for (inRun += kWidth; inRun >= result_.columns.run;) inRun -= result_.columns.run;
      alignas(64) std::array<float, Height * kWidth> aside;
      std::array<float*, Height> patch;
      for (int i = 0; i < Height; ++i)
        patch[i] = isWhole ? result_.data + rowOffsets[i] + columnOffsets[0] : &aside[i * kWidth];

      lookahead_.fetchSome();
      const Interval terms =
          skipsZeros_ ? rowTerms & Interval{panelTerms_[panel][0], panelTerms_[panel][1]} : Interval{0, right_.depth};
#pragma GCC unroll 8
      for (const float* row : patch) {
        __builtin_prefetch(row, 1);
        __builtin_prefetch(row + kWidth - 1, 1);
      }
      for (size_t i = 0; i < left_.runCount; ++i) {
        const Interval some = left_.runs[i].terms & terms;
        const int64_t shift = left_.runs[i].shift;
        multiplyPatch<Height>(starts, {shift + some.begin, shift + some.end}, panelAt(panel, some.begin), patch,
                              i > 0 || (isWhole && adds_));
      }
      for (int64_t i = 0; !isWhole && i < rows.size(); ++i)
        for (int64_t j = 0; j < width; ++j) {
          float& element = result_.data[rowOffsets[i] + columnOffsets[j]];
          element = adds_ ? element + patch[i][j] : patch[i][j];
        }
    }
  }

  template <int Height>
  static void multiplyPatch(const std::array<const float*, Height>& starts, Interval run, const float* panel,
                            const std::array<float*, Height>& patch, bool adds) {
    constexpr int64_t kFloatsAhead = 256;
    // NOLINTNEXTLINE(*-avoid-c-arrays): a template argument would lose the vector's attributes.
    typename Lane::Vector sums[Height][2] = {};
#pragma GCC unroll 4
    for (int64_t term = run.begin; term < run.end; ++term, panel += kWidth) {
      for (int64_t line = 0; line < kWidth; line += kLineFloats) __builtin_prefetch(panel + kFloatsAhead + line);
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

  const LeftBlock& left_;
  RightBlock right_;
  const Matrix& result_;
  bool adds_;
  Lookahead& lookahead_;
  int64_t panelCount_;
  bool skipsZeros_;
  bool isRightChecked_ = false;
  /// Where each panel's terms begin and end, without the zeros.
  std::array<std::array<int16_t, 2>, kBlockFloats / kShortestTermRun / kWidth> panelTerms_;
};

}  // namespace waferloom::products
