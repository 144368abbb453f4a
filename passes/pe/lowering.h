// From a grid program to what each PE and router does. docs/cycle-engine.md describes the result.
#pragma once

#include <deque>
#include <set>

#include "passes/pe/lanes.h"
#include "passes/pe/reduce.h"

namespace waferloom::pe {

/// For messages.
std::string placeOf(const Origin& origin, const waferloom::Program& grid);
/// Its PEs, or off the wafer the first port.
Rectangle callersOf(const Kernel& kernel);
/// Its buffers and kernels, with a place for each of its ops.
Program withoutCode(const waferloom::Program& grid);

/// Lowers a grid program instruction by instruction. Library kernels add code of their own in between.
class Lowering {
 public:
  /// `program` must have its addresses, and outlive this. By default each reduce takes the cheapest algorithm.
  Lowering(const waferloom::Program& program, const Wafer& wafer, std::optional<ReduceAlgorithm> algorithm = {});

  /// Of the program's own instructions.
  void lower(const waferloom::Instruction& instruction, int64_t iteration = 0);
  /// The first half of a `grid.reduce`, which leaves the result in the first PE of each line.
  void reduce(BufferId partial);

  Builder& builder() { return builder_; }
  Program finish() && { return std::move(builder_).finish(); }

 private:
  struct Arrival {
    Rectangle pes;
    int64_t moment;
  };

  void lower(const Kernel& kernel, const waferloom::Instruction& instruction, int64_t iteration);
  void lower(const Movement& movement, const waferloom::Instruction& instruction, int64_t iteration);
  void lower(const waferloom::Wait& wait, const waferloom::Instruction& instruction, int64_t iteration);
  void lower(const Loop& loop, const waferloom::Instruction& instruction, int64_t iteration);
  void lower(const waferloom::Repeat& repeat, const waferloom::Instruction& instruction, int64_t iteration);
  void lower(const Phase& /*marker*/, const waferloom::Instruction& /*instruction*/, int64_t /*iteration*/) {}
  void lower(const Parallel& parallel, const waferloom::Instruction& instruction, int64_t iteration);

  /// The kernel's number among those that code may call. One whose operands change with the round gets a new one.
  int numberOf(const Kernel& kernel);
  BufferId fixedAtThisRound(BufferId buffer);
  /// For a buffer with copies, a plain one that is this round's copy. Any other stands for itself.
  BufferId copyInThisRound(BufferId buffer);
  /// Ports run side by side. This makes them all finish first if one might still touch what `instruction` will.
  void orderExternalAccesses(const waferloom::Instruction& instruction);

  const waferloom::Program& program_;
  const Wafer& wafer_;
  ReduceChoices reduces_;
  Builder builder_;
  std::map<const Kernel*, int> kernelNumbers_;
  std::map<std::pair<BufferId, int64_t>, BufferId> copies_;

  Lanes lanes_;
  const Loop* loop_ = nullptr;
  Rounds rounds_;
  std::map<BufferId, std::deque<Arrival>> arrivals_;
  /// Since the last barrier. A tensor in external memory goes by its name, or else by its number.
  using ExternalTensor = std::variant<std::string, BufferId>;
  std::set<ExternalTensor> externalReads_;
  std::map<ExternalTensor, const waferloom::Instruction*> externalWrites_;
};

Program lower(const waferloom::Program& program, const Wafer& wafer, std::optional<ReduceAlgorithm> algorithm = {});

}  // namespace waferloom::pe
