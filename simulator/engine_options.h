#pragma once

#include <cstdint>
#include <optional>

#include "ir/program/layout.h"

namespace waferloom {

enum class EngineKind : unsigned char { Fast, Cycle };

struct EngineOptions {
  static constexpr int kMostThreads = 1024;

  EngineKind kind = EngineKind::Fast;
  /// For the fast engine: the PEs whose tiles are joined. By default, all of them.
  std::optional<GridSize> block;
  /// By default, one for each core. Results do not depend on it.
  std::optional<int> threads;
  /// For the cycle engine: lets what nothing can disturb run ahead of the clock. That changes only the host time.
  bool runsAhead = true;
  /// By default, the host's physical memory, or as much of it as this process may have.
  std::optional<int64_t> hostMemoryBytes;

  int64_t memoryBytes() const;
};

}  // namespace waferloom
