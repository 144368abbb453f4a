// Decides which tensors give up their SRAM, and whether each is then computed again or waits in external memory.
#pragma once

#include <cstdint>
#include <vector>

namespace waferloom {

/// Steps in the order in which they run, and the tensors in SRAM between them.
struct Schedule {
  struct Tensor {
    int64_t bytes = 0;
    /// To external memory, or back.
    double transferCycles = 0;
    int writer = 0;
  };
  struct Step {
    std::vector<int> inputs;
    std::vector<int> outputs;
    /// Those that it reads from external memory, or writes there, bit by bit. They are in neither list above.
    std::vector<int> streamedInputs;
    std::vector<int> streamedOutputs;
    /// What it needs beyond its tensors while it runs.
    int64_t scratchBytes = 0;
    double cycles = 0;
  };

  std::vector<Tensor> tensors;
  std::vector<Step> steps;
};

struct ScheduledAction {
  enum class Kind : unsigned char {
    /// A step's turn in the schedule.
    Run,
    /// The same step once more, for the sake of `tensors`.
    Rerun,
    /// A tensor has left for external memory by now.
    Spill,
    /// It sets off on its way back.
    Fetch,
  };
  Kind kind = Kind::Run;
  /// A step for the first two kinds, and a tensor for the others.
  int subject = 0;
  std::vector<int> tensors;
};

/// Keeps within the budget wherever each step by itself does. A spill counts as `spillPrice` times its transfer.
std::vector<ScheduledAction> planEvictions(const Schedule& schedule, int64_t budgetBytes, double spillPrice);

}  // namespace waferloom
