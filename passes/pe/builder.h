#pragma once

#include <deque>
#include <map>
#include <unordered_map>
#include <utility>
#include <vector>

#include "ir/program/pe_program.h"
#include "passes/pe/cells.h"

namespace waferloom::pe {

/// The PEs at `along` on `axis`, and at `across` on the other.
Rectangle strip(int axis, Interval along, Interval across);
inline Interval only(int64_t position) { return {position, position + 1}; }
inline Memory memoryOf(BufferId buffer, int64_t begin, int64_t count, int64_t step = 1) {
  return {buffer, {{begin, begin + (count - 1) * step + 1, step}}};
}

/// Writes a program a rectangle at a time. PEs that have been told the same are kept once, so the cost follows the
/// number of different PEs, not the size of the wafer.
class Builder {
 public:
  /// What a PE has been told so far.
  struct Draft {
    std::vector<int> instructions;
    std::map<int, std::vector<RouteStep>> routes;
    /// One bit for each microthread that has not been waited for.
    unsigned busyMicrothreads = 0;
    /// For each microthread, the `moment` at which it was last started.
    std::array<int64_t, kMicrothreads> startedAt = {};

    /// Its part in the exchange that is being planned.
    std::vector<Span> sent;
    std::vector<Span> received;
    int64_t relayedWavelets = 0;
  };

  /// `program` has all but its routes and code.
  explicit Builder(Program program);

  const Program& program() const { return program_; }
  /// To add buffers and kernels to.
  waferloom::Program& local() { return program_.local; }
  /// For the instructions that follow.
  void setPlace(int place) {
    place_ = place;
    ++moment_;
  }
  /// Counts the calls of `setPlace`.
  int64_t moment() const { return moment_; }

  /// Calls `change` once for each different draft in the rectangle.
  template <typename Change>
  void edit(const Rectangle& pes, const Change& change) {
    for (const int draft : separate(pes)) change(drafts_[draft]);
  }

  void append(Draft& draft, Action action);
  void append(const Rectangle& pes, const Action& action);
  /// Waits for those of `microthreads`, a bit for each, that are busy.
  void wait(Draft& draft, unsigned microthreads);
  /// For those that are still busy with what was started at `moment`. One that has been started again is done with it.
  void waitForStartsAt(Draft& draft, int64_t moment);

  /// Adds a step, which must have a count, to the route of a colour.
  void route(const Rectangle& pes, int color, const RouteStep& step);

  /// The last step of each route goes on for ever, so that routes which differ only in its count become one.
  Program finish() &&;
  /// Every step keeps its count, so that more can follow.
  Program finishPiece() &&;

 private:
  /// Makes the rectangle's drafts its own, and returns them.
  const std::vector<int>& separate(const Rectangle& pes);
  int intern(Instruction instruction);

  Program program_;
  int place_ = 0;
  int64_t moment_ = 0;
  std::vector<Instruction> instructions_;
  std::unordered_multimap<uint64_t, int> instructionsByHash_;

  std::deque<Draft> drafts_;
  Cells draftOfCell_;
  struct Census {
    int64_t cells = 0;
    int64_t cellsInRectangle = 0;
    int replacement = 0;
  };
  std::vector<Census> censuses_;
  std::vector<int> separated_;
};

}  // namespace waferloom::pe
