// A guard around a library that bad input can crash, or send into an endless loop.
#pragma once

#include <chrono>
#include <functional>

namespace waferloom {

enum class TrialResult : unsigned char { Harmless, Crashes, Hangs };

/// Called by the work after each of its steps.
using Heartbeat = std::function<void()>;

/// Runs `work` in a child process, whose changes to memory and whose exceptions are lost. It hangs if it uses
/// `patience` of CPU time without a heartbeat, so a slow disk or a busy host is not held against it. Nor is a child
/// that cannot be started, or that something else kills. The child first asks `canStart`, and is forked again until
/// that holds.
TrialResult trialRun(
    std::chrono::seconds patience, const std::function<void(const Heartbeat&)>& work,
    const std::function<bool()>& canStart = [] { return true; });

}  // namespace waferloom
