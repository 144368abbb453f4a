#include "simulator/engine_options.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <limits>
#include <string>

namespace waferloom {
namespace {

/// A container or a batch job may be killed long before the machine's memory is used up.
int64_t controlGroupLimitBytes() {
  int64_t lowest = std::numeric_limits<int64_t>::max();
  std::ifstream memberships("/proc/self/cgroup");
  for (std::string line; std::getline(memberships, line);) {
    const bool isUnified = line.starts_with("0::");
    if (!isUnified && line.find(":memory:") == std::string::npos) continue;
    const std::filesystem::path root = isUnified ? "/sys/fs/cgroup" : "/sys/fs/cgroup/memory";
    for (std::filesystem::path group = line.substr(line.rfind(':') + 1);; group = group.parent_path()) {
      std::ifstream file(root / group.relative_path() / (isUnified ? "memory.max" : "memory.limit_in_bytes"));
      if (int64_t bytes = 0; file >> bytes) lowest = std::min(lowest, bytes);
      if (!group.has_relative_path()) break;
    }
  }
  return lowest;
}

}  // namespace

int64_t EngineOptions::memoryBytes() const {
  static const int64_t kOfHost = std::min(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE), controlGroupLimitBytes());
  return hostMemoryBytes.value_or(kOfHost);
}

}  // namespace waferloom
