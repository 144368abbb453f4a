// What running a grid program on the cycle engine will ask of the host, judged before it is lowered.
#pragma once

#include "ir/program/executable.h"
#include "passes/cost/estimate.h"
#include "simulator/engine_options.h"

namespace waferloom {

/// Refuses a program whose code and routes, which differ from PE to PE, would not fit in the host's memory.
void requireRoomToLower(const Program& program, const EngineOptions& options);

/// Good to a factor of about two.
struct HostSeconds {
  double toLower = 0;
  double toRun = 0;
};
HostSeconds expectedHostSeconds(const Program& program, const Estimate& estimate);

}  // namespace waferloom
