#pragma once

#include <string>

#include "simulator/cycle/machine.h"

namespace waferloom::cycle {

/// For a machine in which nothing more can happen: who waits for whom. Empty if all code has ended and every wavelet
/// has been received.
std::string explainStandstill(const Machine& machine);

}  // namespace waferloom::cycle
