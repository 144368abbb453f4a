// A guard around a library that bad input can crash, send into an endless loop, or make take any amount of memory.
#pragma once

#include <chrono>
#include <functional>

namespace waferloom {

enum class TrialResult : unsigned char { Harmless, Crashes, Hangs };

/// Called by the work after each of its steps.
using Heartbeat = std::function<void()>;

/// Runs `work` in a child process, which gets 768 MiB of new memory and whose changes to memory are lost. An `Error`
/// that it throws is thrown here, so that the caller does not try the same without that limit. Any other exception is a
/// crash. It hangs if it uses `patience` of CPU time without a heartbeat, so a slow disk or a busy host is not held
/// against it. Nor is a child that cannot be started, or that something else kills. The child first asks `canStart`,
/// and is forked again until that holds.
TrialResult trialRun(
    std::chrono::seconds patience, const std::function<void(const Heartbeat&)>& work,
    const std::function<bool()>& canStart = [] { return true; });

}  // namespace waferloom
