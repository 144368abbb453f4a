#include <fmt/format.h>

#include <algorithm>

#include "ir/program/liveness.h"
#include "ir/program/verify.h"

namespace waferloom {
namespace {

struct Occupant {
  const Buffer* buffer;
  Rectangle rectangle;
  Interval addresses;
  Interval life;
};

std::string checkBounds(const Occupant& occupant, const Program& program) {
  const auto [begin, end] = occupant.addresses;
  if (begin < program.codeBytes)
    return fmt::format("starts at byte {}, but code takes the first {}", begin, program.codeBytes);
  if (end > program.sramBytes)
    return fmt::format("overflows SRAM: it ends at byte {}, but a PE has {}", end, program.sramBytes);
  if (const int64_t alignment = occupant.buffer->type.elementBytes(); begin % alignment != 0)
    return fmt::format("starts at byte {}, which is no multiple of {}", begin, alignment);
  return {};
}

}  // namespace

std::optional<Fault> verifySram(const Program& program) {
  const std::vector<Interval> lives = liveRanges(program);
  std::vector<Occupant> occupants;
  for (size_t id = 0; id < program.buffers.size(); ++id) {
    const Buffer& buffer = program.buffers[id];
    if (!buffer.address || !buffer.type.layout) continue;
    if (*buffer.address > program.sramBytes)
      return Fault{
          buffer.origin,
          fmt::format("overflows SRAM: it starts at byte {}, but a PE has {}", *buffer.address, program.sramBytes),
          {}};
    if (*buffer.address > INT64_MAX - buffer.type.bytesPerPe())
      return Fault{buffer.origin, "has an impossible address", {}};
    const Interval addresses = {*buffer.address, *buffer.address + buffer.type.bytesPerPe()};
    occupants.push_back({&buffer, buffer.type.layout->rectangle, addresses, lives[id]});
  }
  std::ranges::stable_sort(occupants, {}, [](const Occupant& occupant) { return occupant.life.begin; });

  std::vector<Occupant> live;
  for (const Occupant& occupant : occupants) {
    if (std::string complaint = checkBounds(occupant, program); !complaint.empty())
      return Fault{occupant.buffer->origin, std::move(complaint), {}};
    if (occupant.life.empty()) continue;
    std::erase_if(live, [&](const Occupant& other) { return !overlap(other.life, occupant.life); });
    for (const Occupant& other : live)
      if (overlap(other.addresses, occupant.addresses) && other.rectangle.overlaps(occupant.rectangle))
        return Fault{
            occupant.buffer->origin,
            fmt::format("takes bytes {} to {}, while {} is live at {} to {}", occupant.addresses.begin,
                        occupant.addresses.end, describe(*other.buffer), other.addresses.begin, other.addresses.end),
            other.buffer->origin};
    live.push_back(occupant);
  }
  return std::nullopt;
}

}  // namespace waferloom
