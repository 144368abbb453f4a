#pragma once

#include <deque>
#include <map>
#include <unordered_map>
#include <vector>

#include "ir/program/pe_program.h"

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

    /// Its part in the exchange that is being planned.
    std::vector<Span> sent;
    std::vector<Span> received;
    int64_t relayedWavelets = 0;
  };

  /// `program` has all but its routes and code.
  explicit Builder(Program program);

  const Program& program() const { return program_; }
  /// For the instructions that follow.
  void setPlace(int place) { place_ = place; }

  /// Calls `change` once for each different draft in the rectangle.
  template <typename Change>
  void edit(const Rectangle& pes, const Change& change) {
    for (const int draft : separate(pes)) change(drafts_[draft]);
  }

  void append(Draft& draft, Action action);
  void append(const Rectangle& pes, const Action& action);
  /// Waits for those of `microthreads`, a bit for each, that are busy.
  void wait(Draft& draft, unsigned microthreads);

  /// Adds a step, which must have a count, to the route of a colour.
  void route(const Rectangle& pes, int color, const RouteStep& step);

  Program finish() &&;

 private:
  /// Makes the rectangle's drafts its own, and returns them.
  const std::vector<int>& separate(const Rectangle& pes);
  int intern(Instruction instruction);

  Program program_;
  int place_ = 0;
  std::vector<Instruction> instructions_;
  std::unordered_multimap<uint64_t, int> instructionsByHash_;

  std::deque<Draft> drafts_;
  std::vector<int> draftOfNode_;
  struct Census {
    int64_t nodes = 0;
    int64_t nodesInRectangle = 0;
    int replacement = 0;
  };
  std::vector<Census> censuses_;
  std::vector<int> separated_;
};

}  // namespace waferloom::pe
