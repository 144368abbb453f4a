#include "ir/program/phases.h"

#include <algorithm>
#include <set>

#include "ir/program/pe_program.h"

namespace waferloom {
namespace {

bool isMarker(const Instruction& instruction) { return std::holds_alternative<Phase>(instruction.action); }

}  // namespace

bool hasPhases(const Repeat& repeat) { return !repeat.body.empty() && isMarker(repeat.body.front()); }

std::vector<PhaseBody> phasesOf(const Repeat& repeat) {
  if (!hasPhases(repeat)) return {{Phase(), repeat.body}};
  std::vector<PhaseBody> phases;
  for (auto marker = repeat.body.begin(); marker != repeat.body.end();) {
    const auto next = std::find_if(marker + 1, repeat.body.end(), isMarker);
    phases.push_back({std::get<Phase>(marker->action), {marker, next}});
    marker = next;
  }
  std::ranges::stable_sort(phases, {}, [](const PhaseBody& body) { return body.phase.turn; });
  return phases;
}

int64_t longestLag(const std::vector<PhaseBody>& phases) {
  int64_t longest = 0;
  for (const PhaseBody& body : phases) longest = std::max(longest, body.phase.lag);
  return longest;
}

int64_t copiesBetween(const Phase& writer, const Phase& reader, int64_t rounds) {
  // In one turn the phases go as they are written, and so the writer first.
  return std::clamp<int64_t>(reader.lag - writer.lag + (reader.turn >= writer.turn ? 1 : 0), 1, rounds);
}

std::array<Rectangle, 2> routersBetween(const Rectangle& source, const Rectangle& destination, bool columnsFirst) {
  const Rectangle both = source.around(destination);
  const auto stretched = [&](Rectangle lines, int axis) {
    lines.origin[axis] = both.origin[axis];
    lines.size[axis] = both.size[axis];
    return lines;
  };
  return {stretched(source, columnsFirst ? kY : kX), stretched(destination, columnsFirst ? kX : kY)};
}

Rectangle endOf(const BufferType& buffer, const BufferType& otherEnd) {
  if (buffer.layout) return buffer.layout->rectangle;
  const Rectangle& below = otherEnd.layout.value().rectangle;
  return {{below.origin[kX], pe::kPortRow}, {below.size[kX], 1}};
}

Claims claimsOf(const Program& program, const PhaseBody& body) {
  std::set<Rectangle> claims;
  walk(body.instructions, [&](const Instruction& instruction) {
    if (const auto* kernel = std::get_if<Kernel>(&instruction.action); kernel != nullptr && kernel->placement)
      claims.insert(kernel->placement->rectangle);
    if (const auto* movement = std::get_if<Movement>(&instruction.action)) {
      const BufferType& from = program.buffers[movement->source].type;
      const BufferType& to = program.buffers[movement->destination].type;
      for (const Rectangle& routers : routersBetween(endOf(from, to), endOf(to, from), movement->columnsFirst))
        claims.insert(routers);
    }
  });
  return {claims.begin(), claims.end()};
}

bool overlap(std::span<const Rectangle> first, std::span<const Rectangle> second) {
  return std::ranges::any_of(first, [&](const Rectangle& one) {
    return std::ranges::any_of(second, [&](const Rectangle& other) { return one.overlaps(other); });
  });
}

}  // namespace waferloom
