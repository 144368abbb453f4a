#include "passes/pe/placed_tensor.h"

#include <set>
#include <span>

namespace waferloom::pe {
namespace {

void appendBox(std::vector<Span>& runs, const Box& box, const View& view, int dim, int64_t start, int64_t parts) {
  while (dim < kMaxRank && box.ranges[dim].size() == 1) {
    start += box.ranges[dim].begin * view.strides[dim];
    ++dim;
  }
  if (dim == kMaxRank) {
    append(runs, {start, start + parts});
    return;
  }
  const auto [begin, end] = box.ranges[dim];
  const int64_t stride = view.strides[dim];
  const auto inner = std::span(box.ranges).subspan(dim + 1);
  if (parts > 1 || std::ranges::any_of(inner, [](const Interval& range) { return range.size() > 1; })) {
    for (int64_t index = begin; index < end; ++index)
      appendBox(runs, box, view, dim + 1, start + index * stride, parts);
    return;
  }
  for (++dim; dim < kMaxRank; ++dim) start += box.ranges[dim].begin * view.strides[dim];
  append(runs, {start + begin * stride, start + (end - 1) * stride + 1, stride});
}

}  // namespace

std::vector<Box> common(const std::vector<Box>& first, const std::vector<Box>& second) {
  std::vector<Box> boxes;
  for (const Box& one : first)
    for (const Box& other : second)
      if (one.meets(other)) boxes.push_back(one & other);
  return boxes;
}

PlacedTensor::PlacedTensor(const waferloom::Program& program, BufferId buffer, const Rectangle& columns,
                           const std::optional<Slice>& slice, int64_t iteration, const Rounds& rounds)
    : buffer_(program.wholeOf(buffer)),
      type_(program.buffers[buffer_].type),
      offsets_(program.offsetsOf(buffer, rounds)),
      tiling_(type_.shape, type_.layout.value_or(Layout{{{columns.origin[kX], kPortRow}, {columns.size[kX], 1}}}),
              {1, 1}),
      slice_(iteration + (slice ? slice->ahead : 0)) {
  if (type_.window) slotStart_ = slice_ % type_.window->slots * type_.slotElements() * partsPerElement();
  for (const int axis : kAxes)
    shares_[axis] =
        findShares(axis, Box::sliced(program.buffers[buffer].type.shape, slice, iteration).movedBy(offsets_));
}

std::vector<PlacedTensor::Share> PlacedTensor::findShares(int axis, const Box& clip) const {
  struct Peers {
    Interval positions;
    Interval run;
  };
  std::vector<Peers> groups;
  std::set<int64_t> cuts;
  int64_t position = layout().rectangle.origin[axis];
  for (const Tiling::Band& band : tiling_.bands(axis)) {
    ++position;
    if (band.run.empty()) continue;
    if (groups.empty() || groups.back().run != band.run || groups.back().positions.end != position - 1)
      groups.push_back({{position - 1, position}, band.run});
    groups.back().positions.end = position;
    cuts.insert({band.run.begin, band.run.end});
  }

  std::vector<Share> shares;
  auto first = groups.begin();
  for (auto cut = cuts.begin(); std::next(cut) != cuts.end(); ++cut) {
    Share share = {common(boxesOf(type_.shape, layout().axes[axis].dims, {*cut, *std::next(cut)}), {clip})};
    for (Box& box : share.boxes) box = box.movedBy(offsets_, -1);
    while (first->run.end <= *cut) ++first;
    for (auto group = first; group != groups.end() && group->run.begin <= *cut; ++group)
      share.holders.push_back(group->positions);
    if (!share.boxes.empty()) shares.push_back(std::move(share));
  }
  return shares;
}

void PlacedTensor::keepFirstHolders(int axis) {
  for (Share& share : shares_[axis]) {
    share.holders.resize(1);
    share.holders.front().end = share.holders.front().begin + 1;
  }
}

int64_t PlacedTensor::waveletCount(const std::vector<Box>& boxes) const {
  int64_t elements = 0;
  for (const Box& box : boxes) elements += box.volume();
  return elements * partsPerElement();
}

void PlacedTensor::appendRuns(std::vector<Span>& runs, const Position& position, const std::vector<Box>& boxes) const {
  const auto [x, y] = layout().rectangle.origin;
  const View view =
      tiling_.view({position[kX] - x, position[kY] - y}, slotStart_, partsPerElement(), type_.window, slice_)
          .from(offsets_);
  for (const Box& box : boxes) appendBox(runs, box, view, 0, view.origin, partsPerElement());
}

}  // namespace waferloom::pe
