#include "ir/program/liveness.h"

#include <algorithm>
#include <map>

namespace waferloom {

std::vector<Interval> liveRanges(const Program& program) {
  std::vector<Interval> ranges(program.buffers.size());
  std::multimap<BufferId, BufferId> asyncSources;
  Interval loop;
  int64_t position = 0;
  const auto touch = [&](BufferId buffer) {
    const Interval now = position < loop.end ? loop : Interval{position, position + 1};
    Interval& range = ranges[buffer];
    range = {range.empty() ? now.begin : range.begin, now.end};
  };
  walk(program.body, [&](const Instruction& instruction) {
    if (const auto* opened = std::get_if<Loop>(&instruction.action))
      loop = {position, position + 1 + std::ssize(opened->body)};
    if (const auto* movement = std::get_if<Movement>(&instruction.action); movement != nullptr && movement->async)
      asyncSources.emplace(movement->destination, movement->source);
    if (const auto* wait = std::get_if<Wait>(&instruction.action))
      for (auto [source, end] = asyncSources.equal_range(wait->buffer); source != end; ++source) touch(source->second);
    const Accesses accesses = accessesOf(instruction);
    std::ranges::for_each(accesses.reads, touch);
    std::ranges::for_each(accesses.writes, touch);
    ++position;
  });
  return ranges;
}

Peak findPeak(const std::vector<Interval>& ranges, const std::vector<int64_t>& bytes) {
  std::map<int64_t, int64_t> changes;
  for (size_t i = 0; i < ranges.size(); ++i) {
    changes[ranges[i].begin] += bytes[i];
    changes[ranges[i].end] -= bytes[i];
  }
  Peak peak;
  int64_t live = 0;
  for (const auto& [instruction, change] : changes) {
    live += change;
    if (live > peak.bytes) peak = {instruction, live};
  }
  return peak;
}

}  // namespace waferloom
