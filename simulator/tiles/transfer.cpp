#include "simulator/tiles/transfer.h"

#include <cmath>
#include <limits>

#include "simulator/tiles/loop_nest.h"

namespace waferloom {
namespace {

/// Sets each destination element to `update(it, the source's)`, in the order in which the destination is stored.
template <typename Element, typename Update>
void transform(const Box& box, const View& source, const View& destination, const Update& update) {
  const std::array views = {source, destination};
  LoopNest<2> nest(box, views);
  std::array<int, kMaxRank> dims = {};
  int count = 0;
  for (int dim = 0; dim < kMaxRank; ++dim) {
    if (box.ranges[dim].size() == 1) continue;
    int slot = count++;
    for (; slot > 0 && destination.strides[dims[slot - 1]] > destination.strides[dim]; --slot)
      dims[slot] = dims[slot - 1];
    dims[slot] = dim;
  }
  for (int i = 0; i < count; ++i) nest.wrap(nest.levelOf(dims[i]));

  const int64_t length = nest.level(0).extent;
  const int64_t fromStep = nest.level(0).strides[0] / int64_t{sizeof(Element)};
  const int64_t toStep = nest.level(0).strides[1] / int64_t{sizeof(Element)};
  nest.run(1, [&](const auto& addresses) {
    const Element* from = at<Element>(addresses[0]);
    auto* to = at<Element>(addresses[1]);
    if (fromStep == 1 && toStep == 1) {
      for (int64_t i = 0; i < length; ++i) to[i] = update(to[i], from[i]);
    } else {
      for (int64_t i = 0; i < length; ++i) to[i * toStep] = update(to[i * toStep], from[i * fromStep]);
    }
  });
}

/// For updates that only move bits.
template <typename Update>
void transformBits(const Box& box, const View& source, const View& destination, ElementType element, Update update) {
  switch (byteSize(element)) {
    case 1:
      return transform<int8_t>(box, source, destination, update);
    case 4:
      return transform<int32_t>(box, source, destination, update);
    default:
      return transform<int64_t>(box, source, destination, update);
  }
}

}  // namespace

void fillWithIdentity(const Box& box, const View& destination, Combine combine) {
  constexpr float kLowest = -std::numeric_limits<float>::infinity();
  // Two lambdas, since a constant zero becomes a `memset`.
  if (combine == Combine::Sum) {
    transform<float>(box, destination, destination, [](float, float) { return 0.0F; });
  } else {
    transform<float>(box, destination, destination, [](float, float) { return kLowest; });
  }
}

void poison(const Box& box, const View& destination, ElementType element) {
  transformBits(box, destination, destination, element, []<typename Bits>(Bits, Bits) { return Bits{-1}; });
}

void copy(const Box& box, const View& source, const View& destination, ElementType element) {
  transformBits(box, source, destination, element, [](auto, auto arriving) { return arriving; });
}

void combineInto(const Box& box, const View& source, const View& destination, Combine combine) {
  if (combine == Combine::Sum) {
    transform<float>(box, source, destination, std::plus<>());
    return;
  }
  transform<float>(box, source, destination,
                   [](float held, float arriving) { return held > arriving || std::isnan(held) ? held : arriving; });
}

}  // namespace waferloom
