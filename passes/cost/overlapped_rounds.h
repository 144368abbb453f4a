// The time of a repeat with phases. Each run of a phase starts once the earlier runs that need any of its PEs, routers
// or ports have ended. That covers what it reads too, since a movement takes up both of its ends.
#pragma once

#include "ir/program/phases.h"

namespace waferloom {

/// `roundCycles` has the time of one run of each phase.
double overlappedCycles(const Program& program, const std::vector<PhaseBody>& phases,
                        const std::vector<double>& roundCycles, int64_t rounds);

/// The rectangles in which a phase has buffers.
std::vector<Rectangle> rectanglesOf(const Program& program, const PhaseBody& body);
/// For each phase: its part of all the PEs that the phases have buffers in.
std::vector<double> sharesOfPes(const Program& program, const std::vector<PhaseBody>& phases);

}  // namespace waferloom
