#include "simulator/engine_options.h"

#include <unistd.h>

namespace waferloom {

int64_t EngineOptions::memoryBytes() const {
  return hostMemoryBytes.value_or(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
}

}  // namespace waferloom
