#pragma once

#include "simulator/joined/address_plan.h"
#include "simulator/joined/group.h"
#include "simulator/routine_call.h"
#include "simulator/tiles/kernels.h"

namespace waferloom::joined {

/// Where things lie during one run.
struct Memory {
  /// Of each tensor that is not local to a group.
  std::vector<int64_t> addresses;
  int64_t arena = 0;
  /// Each thread has its own, for the local tensors of the piece in hand.
  int64_t scratch = 0;
  int64_t scratchBytes = 0;
  Rounds rounds;
};

/// One group, ready to run.
class GroupStep {
 public:
  /// `routines` are the dataflow's, compiled.
  GroupStep(const Dataflow& flow, std::span<const Interval> lives, const Group& group,
            std::span<const RoutineFunction> routines);

  const Group& group() const { return group_; }

  /// Asks for its partial results and packed matrices. It must not move before they are assigned.
  void requestRoom(AddressPlan& arena, Interval life);
  int64_t scratchBytes() const { return scratchBytes_; }
  /// Those that it does not keep to itself.
  std::vector<TensorId> sharedTensors() const;

  /// Sums have a fixed order, whichever threads take the tasks.
  void run(const Memory& memory) const;

 private:
  struct Place {
    const Operand* operand;
    /// In the coordinates of the iteration space, from the start of the tensor; of a local one, from the scratch.
    View view;
    bool isLocal = false;
    /// For an output that several pieces add to: it is cleared before them, and each further lane has a dense copy.
    bool isSummed = false;
    View partialView;
    int64_t partialBytes = 0;
  };

  struct Member {
    const Op* op;
    std::vector<Place> places;
    RoutineFunction routine = nullptr;
    size_t packedInput = 0;
    /// Where in the arena that is packed ahead.
    std::optional<int64_t> packedOffset;
  };
  using Views = std::array<View, kMaxOperands>;

  static View viewOf(const Place& place, const Memory& memory, int64_t lane);
  static Views viewsOf(const Member& member, const Box& box, const Memory& memory, int64_t lane);
  Box boxOf(size_t member, int64_t freePiece, int64_t summedPiece) const;

  void packAhead(size_t member, const Memory& memory) const;
  void clearSummed(const Member& member, const Place& place, const Memory& memory) const;
  void runPiece(const Member& member, const Box& box, const Memory& memory, int64_t lane) const;
  void combineLanes(const Member& member, const Place& place, const Memory& memory) const;

  const Dataflow& flow_;
  Group group_;
  std::vector<Member> members_;
  int64_t scratchBytes_ = 0;
};

}  // namespace waferloom::joined
