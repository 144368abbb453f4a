// A repeat whose rounds overlap. Its body is cut into phases, each of which is some rounds behind the first.
//
//   tick          0   1   2   3   4
//   lag 0 runs    r0  r1  r2
//   lag 2 runs            r0  r1  r2
#pragma once

#include <span>

#include "ir/program/executable.h"

namespace waferloom {

struct PhaseBody {
  Phase phase;
  /// From its marker, if it has one, to the next.
  std::span<const Instruction> instructions;
};

bool hasPhases(const Repeat& repeat);
/// In the order in which they run within a tick. A body without markers is one phase.
std::vector<PhaseBody> phasesOf(const Repeat& repeat);
int64_t longestLag(const std::vector<PhaseBody>& phases);

/// Calls `run` with the index of a phase and its round, for all of `rounds` rounds, in the order in which they run.
void forEachRun(const std::vector<PhaseBody>& phases, int64_t rounds, const auto& run) {
  for (int64_t tick = 0, ticks = rounds + longestLag(phases); tick < ticks; ++tick)
    for (size_t index = 0; index < phases.size(); ++index)
      if (const int64_t round = tick - phases[index].phase.lag; round >= 0 && round < rounds) run(index, round);
}

/// So that what `writer` leaves in one round is not overwritten until a later phase, `reader`, has had it.
int64_t copiesBetween(const Phase& writer, const Phase& reader, int64_t rounds);

/// The routers that a movement may pass: the lines of its source as far as its destination, then those of that.
std::array<Rectangle, 2> routersBetween(const Rectangle& source, const Rectangle& destination, bool columnsFirst);
/// Where a movement's buffer lies. One in external memory is at the ports above the other end.
Rectangle endOf(const BufferType& buffer, const BufferType& otherEnd);

/// All the PEs, routers and ports that a phase takes up.
using Claims = std::vector<Rectangle>;
Claims claimsOf(const Program& program, const PhaseBody& body);
bool overlap(std::span<const Rectangle> first, std::span<const Rectangle> second);

}  // namespace waferloom
