#pragma once

#include "passes/cost/reduce_cycles.h"
#include "passes/pe/builder.h"
#include "passes/pe/placed_tensor.h"

namespace waferloom::pe {

struct ReduceOptions {
  std::array<int, 2> colors = {0, 1};
  /// By default, the cheapest for each line.
  std::optional<ReduceAlgorithm> algorithm;
  /// Leaves the identity in what was sent, so that the buffer still adds up to the same tensor.
  bool keepsPartial = false;

  bool operator==(const ReduceOptions&) const = default;
};

/// The member of a line to which `member`, which is not the first, sends its sum.
int64_t parentOf(ReduceAlgorithm algorithm, int64_t member, int64_t memberCount);

/// Chooses the options of each of a program's reduces.
class ReduceChoices {
 public:
  /// By default each reduce takes the cheapest algorithm. `program` must outlive this.
  explicit ReduceChoices(const waferloom::Program& program, std::optional<ReduceAlgorithm> algorithm = {});

  ReduceOptions of(BufferId partial) const;
  /// `loop` is the one around the movement, if any.
  ReduceOptions of(const Movement& movement, const Loop* loop) const;

 private:
  const waferloom::Program& program_;
  std::optional<ReduceAlgorithm> algorithm_;
  std::vector<int> readerCounts_;
};

/// Combines partial results in place, along the rows and then the columns, into the first PE that holds each element.
/// Afterwards `tensor` has only those holders.
void reduceInPlace(Builder& builder, PlacedTensor& tensor, const Wafer& wafer, const ReduceOptions& options);

}  // namespace waferloom::pe
