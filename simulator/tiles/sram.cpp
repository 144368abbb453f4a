#include "simulator/tiles/sram.h"

#include <algorithm>
#include <map>

#include "ir/program/box.h"
#include "simulator/host_pages.h"
#include "support/arithmetic.h"
#include "support/error.h"
#include "support/parallel_for.h"

namespace waferloom {

Sram::Sram(const Program& program) : footprint_(program.footprint().value_or(Rectangle())) {
  if (std::ranges::any_of(program.buffers, [](const Buffer& buffer) { return buffer.hasTiles() && buffer.type.half; }))
    scale_ = 2;
  std::map<Rectangle, Interval> addressesByRectangle;
  for (const Buffer& buffer : program.buffers) {
    if (!buffer.hasTiles()) continue;
    if (buffer.address.value_or(-1) < 0)
      fail(Status::InvalidInput, "{} in '{}' has no SRAM address; plan SRAM first", describe(buffer), program.name);
    Interval& addresses = addressesByRectangle[buffer.type.layout->rectangle];
    const int64_t lastCopy = buffer.addressOfCopy(buffer.type.copies - 1);
    addresses = addresses.around({*buffer.address * scale_, lastCopy * scale_ + buffer.type.hostBytesPerPe()});
  }
  std::vector<Interval> addressesByPe(footprint_.peCount());
  for (const auto& [rectangle, addresses] : addressesByRectangle)
    for (int64_t y = 0; y < rectangle.size[kY]; ++y)
      for (int64_t x = 0; x < rectangle.size[kX]; ++x) {
        Interval& own = addressesByPe[footprint_.indexOf(rectangle, {x, y})];
        own = own.around(addresses);
      }

  // Each takes an odd number of cache lines, so that one address of many PEs does not fall into one set of a cache.
  offsets_.reserve(addressesByPe.size());
  for (const auto [begin, end] : addressesByPe) {
    const int64_t firstLine = begin / kCacheLineBytes;
    offsets_.push_back(hostBytes_ - firstLine * kCacheLineBytes);
    if (end > begin) hostBytes_ += ((ceilDiv(end, kCacheLineBytes) - firstLine) | 1) * kCacheLineBytes;
  }
}

void Sram::allocate() {
  pages_ = ownedPages(hostBytes_);
  start_ = addressOf(pages_.get());
}

void Sram::touch() const {
  parallelFor(
      ceilDiv(hostBytes_, kSmallPageBytes), [&](int64_t page) { *at<char>(start_ + page * kSmallPageBytes) = 0; },
      Dealing::Fixed);
}

}  // namespace waferloom
