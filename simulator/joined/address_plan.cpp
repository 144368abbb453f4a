#include "simulator/joined/address_plan.h"

#include <algorithm>
#include <limits>
#include <map>

#include "simulator/host_pages.h"
#include "support/arithmetic.h"

namespace waferloom::joined {
namespace {

/// Whole cache lines, and a few more, so that equal tensors do not fall into the same sets of the cache.
int64_t paddedBytes(int64_t bytes) {
  return roundUp(bytes, kCacheLineBytes) + (bytes % kSmallPageBytes == 0 ? 5 * kCacheLineBytes : 0);
}

class Heap {
 public:
  /// The tightest gap, or else the top.
  int64_t take(int64_t bytes) {
    const auto tightest = std::ranges::min_element(
        gaps_, {}, [&](const auto& gap) { return std::pair(gap.second - gap.first < bytes, gap.second - gap.first); });
    const auto [begin, end] = *tightest;
    gaps_.erase(tightest);
    if (begin + bytes < end) gaps_[begin + bytes] = end;
    peakBytes_ = std::max(peakBytes_, begin + bytes);
    return begin;
  }

  void giveBack(Interval block) {
    if (const auto above = gaps_.extract(block.end)) block.end = above.mapped();
    const auto next = gaps_.lower_bound(block.begin);
    const bool continues = next != gaps_.begin() && std::prev(next)->second == block.begin;
    gaps_[continues ? std::prev(next)->first : block.begin] = block.end;
  }

  int64_t peakBytes() const { return peakBytes_; }

 private:
  /// From where each begins to where it ends.
  std::map<int64_t, int64_t> gaps_ = {{0, std::numeric_limits<int64_t>::max()}};
  int64_t peakBytes_ = 0;
};

}  // namespace

int64_t AddressPlan::assign() {
  std::ranges::stable_sort(requests_, {},
                           [](const Request& each) { return std::pair(each.life.begin, -each.life.end); });
  Heap heap;
  std::multimap<int64_t, Interval> heldUntil;
  for (const auto& [bytes, life, offset] : requests_) {
    for (; !heldUntil.empty() && heldUntil.begin()->first <= life.begin; heldUntil.erase(heldUntil.begin()))
      heap.giveBack(heldUntil.begin()->second);
    *offset = heap.take(paddedBytes(bytes));
    heldUntil.emplace(life.end, Interval{*offset, *offset + paddedBytes(bytes)});
  }
  return heap.peakBytes();
}

}  // namespace waferloom::joined
