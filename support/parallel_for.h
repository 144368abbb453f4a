// The one way in which work is spread over threads.
#pragma once

#include <cstdint>
#include <functional>

namespace waferloom {

enum class Dealing : unsigned char {
  /// In runs that get shorter as threads fall idle.
  Adaptive,
  OneAtATime,
  /// One run for each thread, and the same from call to call.
  Fixed,
};

/// Calls `task` with each number below `count`, on the threads of oneTBB's current arena.
void parallelFor(int64_t count, const std::function<void(int64_t)>& task, Dealing dealing = Dealing::Adaptive);

}  // namespace waferloom
