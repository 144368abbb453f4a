#pragma once

#include <optional>
#include <string>

#include "ir/program/executable.h"

namespace waferloom {

struct Fault {
  Origin origin;
  std::string message;
  /// A second place that is involved.
  std::optional<Origin> other;
};

/// The first reason why `program` would not compute what it says, if there is one.
std::optional<Fault> verify(const Program& program);

/// The parts of `verify`, in the order in which they run. Each relies on those before it.
/// Each buffer and instruction is well formed, and every PE holds what its kernels read.
std::optional<Fault> verifyInstructions(const Program& program);
/// Rounds that overlap do not overwrite each other's buffers, and no two phases of one turn share a PE or a link.
std::optional<Fault> verifyPhases(const Program& program);
/// Nothing is read before it has been written and has arrived, and concurrent regions keep apart.
std::optional<Fault> verifyDataflow(const Program& program);
/// Buffers with an address lie between the code and the end of SRAM, and live ones do not overlap.
std::optional<Fault> verifySram(const Program& program);

/// Why a buffer's type makes no sense. Empty if it does.
std::string checkBuffer(const Buffer& buffer);

}  // namespace waferloom
