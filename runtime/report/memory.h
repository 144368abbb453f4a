// What the placed program keeps in SRAM, and when.
#pragma once

#include "runtime/report/layouts.h"
#include "runtime/report/listing.h"

namespace waferloom {

/// `Staging` is a copy in another layout, or a partial result that is about to be combined.
enum class TensorKind : unsigned char { Activation, Gradient, Weight, Staging };

class MemoryPlan {
 public:
  explicit MemoryPlan(const Program& program);

  TensorKind kindOf(BufferId buffer) const { return kinds_[program_.wholeOf(buffer)]; }
  /// Their indices in `tensors`, without those that are not in SRAM.
  std::vector<int> numbersOf(const std::vector<BufferId>& buffers) const;
  /// At the instruction where the tiles that are alive weigh most. Of a pipeline, in its fullest stage.
  const std::vector<BufferId>& aliveAtPeak() const { return aliveAtPeak_; }

  /// The report's `tensors`, and its `sram`.
  Json describeTensors(LayoutTable& layouts) const;
  Json describeSram() const;

 private:
  const Program& program_;
  std::vector<TensorKind> kinds_;
  std::vector<Interval> lives_;
  std::vector<BufferId> tensors_;
  int64_t peakPosition_ = 0;
  std::vector<BufferId> aliveAtPeak_;
};

/// All named tensors in external memory, and the temporaries there at their peak.
double externalBytes(std::span<const Program> programs);

}  // namespace waferloom
