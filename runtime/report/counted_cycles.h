#pragma once

#include <nlohmann/json_fwd.hpp>

#include "ir/program/executable.h"
#include "simulator/cycle/engine.h"

namespace waferloom {

/// Puts what the cycle engine counted in one run of a program beside its estimates. Programs come in their order.
void addCountedCycles(nlohmann::ordered_json& report, const Program& program, const CycleCounters& counters);

}  // namespace waferloom
