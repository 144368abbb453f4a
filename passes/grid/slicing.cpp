#include "passes/grid/slicing.h"

#include "support/arithmetic.h"

namespace waferloom {
namespace {

/// Each dimension that is whole in every PE by itself, and then within the earlier ones that go together with it.
std::vector<Slice> possibleCuts(const Einsum& einsum, const Layout& placement) {
  const std::vector<Dims> operands = einsum.subscripts();
  std::vector<Slice> cuts;
  Dims whole;
  for (const int dim : allDims(einsum.rank())) {
    if (placement.splits(dim)) continue;
    Slice nested = {.dim = dim};
    for (const int outer : whole)
      if (std::ranges::all_of(operands, [&](const Dims& dims) { return contains(dims, outer) == contains(dims, dim); }))
        nested.within.push_back(outer);
    cuts.push_back({.dim = dim});
    if (!nested.within.empty()) cuts.push_back(std::move(nested));
    whole.push_back(dim);
  }
  return cuts;
}

/// The largest size such that all tiles up to it take `roomBytes` at most.
int64_t largestWithin(const std::vector<StagedShape>& tiles, int64_t roomBytes) {
  int64_t largest = 0;
  for (const StagedShape& tile : tiles) {
    int64_t bytes = 0;
    for (const StagedShape& other : tiles) bytes += other.bytes <= tile.bytes ? other.bytes : 0;
    if (bytes <= roomBytes) largest = std::max(largest, tile.bytes);
  }
  return largest;
}

}  // namespace

Slicing chooseSlicing(const Computation& work, const Layout& placement, const std::vector<StagedShape>& tiles,
                      int64_t budgetBytes) {
  Slicing chosen;
  for (const StagedShape& tile : tiles) chosen.stagedBytes += tile.bytes;
  const int64_t wholeBytes = chosen.stagedBytes;
  if (wholeBytes <= budgetBytes) return chosen;

  const int64_t largestWhole = largestWithin(tiles, budgetBytes / 2);
  std::pair<int64_t, int64_t> best = {wholeBytes, 1};
  for (Slice& cut : possibleCuts(work.einsum, placement)) {
    const int64_t extent = work.extents[cut.dim];
    const int64_t indices = cut.count(work.extents);
    int64_t uncutBytes = wholeBytes;
    int64_t bytesPerIndex = 0;
    for (const StagedShape& tile : tiles) {
      if (tile.bytes <= largestWhole || !contains(tile.subscripts, cut.dim)) continue;
      uncutBytes -= tile.bytes;
      bytesPerIndex += ceilDiv(tile.bytes, indices) * tile.slots;
    }
    if (bytesPerIndex == 0) continue;
    // Tiles that cannot be cut may exceed the budget by themselves; that is no reason for slices of one.
    const int64_t allowance = std::max(budgetBytes - uncutBytes, budgetBytes / 4);
    cut.size = ceilDiv(extent, ceilDiv(extent, std::max<int64_t>(1, allowance / bytesPerIndex)));
    const int64_t bytes = uncutBytes + cut.size * bytesPerIndex;
    if (const std::pair score(std::max(bytes, budgetBytes), cut.count(work.extents)); score < best) {
      best = score;
      chosen = {std::move(cut), bytes, largestWhole};
    }
  }
  return chosen;
}

}  // namespace waferloom
