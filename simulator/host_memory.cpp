#include "simulator/host_memory.h"

#include <map>

#include "support/error.h"
#include "support/text.h"

namespace waferloom {

void requireHostMemory(const Program& program, const GridSize& blockSize, int64_t tileBytes, int64_t hostBytes) {
  std::map<std::string, int64_t> persistent;
  for (const Buffer& buffer : program.buffers)
    if (buffer.isPersistent() && !buffer.part) persistent[buffer.name] = buffer.type.hostBytes();
  int64_t externalBytes = 0;
  for (const auto& [name, bytes] : persistent) externalBytes += bytes;

  const auto text = [](int64_t count) { return formatBytes(static_cast<double>(count)); };
  if (externalBytes > hostBytes)
    fail(Status::Unsupported,
         "the model's weights and state need {} of host memory, and the host has {}; use a smaller model, or "
         "--compile_only",
         text(externalBytes), text(hostBytes));
  if (externalBytes + tileBytes > hostBytes)
    fail(Status::Unsupported,
         "simulating '{}' in blocks of {} PEs needs {} of host memory, and the host has {}; use {}a smaller batch, or "
         "--compile_only",
         program.name, toString(blockSize), text(externalBytes + tileBytes), text(hostBytes),
         blockSize == program.footprint().value_or(Rectangle()).size ? "" : "a larger --block, ");
}

}  // namespace waferloom
