#include "ir/program/pe_program.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>

#include "support/random.h"

namespace waferloom::pe {

std::string nameOf(const Position& position) {
  if (position[kY] == kPortRow) return fmt::format("port {}", position[kX]);
  return fmt::format("PE ({}, {})", position[kX], position[kY]);
}

void append(std::vector<Span>& spans, Span span) {
  if (span.size() == 1) span.step = 1;
  span.end = span.last() + 1;
  if (!spans.empty()) {
    Span& previous = spans.back();
    const int64_t gap = span.begin - previous.last();
    const auto fits = [gap](const Span& part) { return part.size() == 1 || part.step == gap; };
    if (gap > 0 && fits(previous) && fits(span)) {
      previous = {previous.begin, span.end, gap};
      return;
    }
  }
  spans.push_back(span);
}

std::string_view toString(Direction direction) {
  constexpr std::array kNames = {"west", "east", "north", "south", "ramp"};
  return kNames.at(direction);
}

std::string describeDirections(Directions directions) {
  std::vector<std::string_view> names;
  for (const Direction direction : kDirections)
    if (directions & bitOf(direction)) names.push_back(toString(direction));
  return fmt::to_string(fmt::join(names, " + "));
}

Position neighborOf(Position position, Direction direction) {
  const int axis = direction == West || direction == East ? kX : kY;
  position[axis] += direction == forwardsAlong(axis) ? 1 : -1;
  return position;
}

Directions Route::inputs() const {
  Directions all = 0;
  for (const RouteStep& step : steps) all |= bitOf(step.from);
  return all;
}

Directions Route::outputs() const {
  Directions all = 0;
  for (const RouteStep& step : steps) all |= step.to;
  return all;
}

int64_t Memory::size() const {
  int64_t elements = 0;
  for (const Span& run : runs) elements += run.size();
  return elements;
}

int64_t Memory::lastPosition() const { return std::ranges::max(runs, {}, &Span::last).last(); }

std::string_view toString(Opcode opcode) {
  constexpr std::array kNames = {"copy", "add", "mul", "max", "fma"};
  return kNames.at(static_cast<size_t>(opcode));
}

size_t sourceCount(Opcode opcode) {
  constexpr std::array<size_t, 5> kCounts = {1, 2, 2, 2, 3};
  return kCounts.at(static_cast<size_t>(opcode));
}

std::string_view toString(Scalar scalar) {
  constexpr std::array kNames = {"f32", "f16", "i8", "bf16x2", "f16x2", "cb16x2"};
  return kNames.at(static_cast<size_t>(scalar));
}

int64_t byteSize(Scalar scalar) {
  constexpr std::array<int64_t, kScalars.size()> kBytes = {4, 2, 1, 4, 4, 4};
  return kBytes.at(static_cast<size_t>(scalar));
}

Scalar pairOf(const FloatFormat& half) { return *std::ranges::find(kScalars, std::optional(half), halvesOf); }

bool Vector::usesFabric() const {
  const auto isColor = [](const Operand& operand) { return std::holds_alternative<Color>(operand); };
  return isColor(destination) || std::ranges::any_of(sources, isColor);
}

std::vector<Memory*> Vector::memories() {
  std::vector<Memory*> found;
  found.reserve(sources.size() + 1);
  for (Operand& source : sources) found.push_back(std::get_if<Memory>(&source));
  found.push_back(std::get_if<Memory>(&destination));
  std::erase(found, nullptr);
  return found;
}

int64_t Vector::impliedLength() const {
  const auto lengthOf = [&](const Operand& operand) {
    const auto* memory = std::get_if<Memory>(&operand);
    return memory != nullptr && std::ranges::all_of(memory->runs, &Span::isPossible)
               ? memory->size() / positionsPerElement(scalar)
               : 0;
  };
  int64_t longest = std::holds_alternative<Register>(destination) ? 1 : lengthOf(destination);
  for (const Operand& source : sources) longest = std::max(longest, lengthOf(source));
  return longest;
}

uint64_t Vector::hash() const {
  uint64_t hash = length;
  const auto mix = [&](const Operand& operand) {
    hash = random::bits(hash, operand.index());
    if (const auto* memory = std::get_if<Memory>(&operand))
      for (const Span& run : memory->runs) hash = random::bits(hash + run.begin, run.end);
  };
  std::ranges::for_each(sources, mix);
  mix(destination);
  return hash;
}

bool Repeat::operator==(const Repeat& other) const = default;

void walk(const Block& block, const std::function<void(const Instruction&)>& visit) {
  for (const Instruction& instruction : block) {
    visit(instruction);
    if (const auto* repeat = std::get_if<Repeat>(&instruction.action)) walk(repeat->body, visit);
  }
}

QueueUse::QueueUse(const Code& code) {
  std::map<int, int> read;
  std::map<int, int> written;
  for (const Task& task : code.tasks)
    walk(task.body, [&](const Instruction& instruction) {
      const auto* vector = std::get_if<Vector>(&instruction.action);
      if (vector == nullptr) return;
      for (const Operand& source : vector->sources)
        if (const auto* color = std::get_if<Color>(&source)) read.try_emplace(color->number, instruction.place);
      if (const auto* color = std::get_if<Color>(&vector->destination))
        written.try_emplace(color->number, instruction.place);
    });
  inputs.assign(read.begin(), read.end());
  outputs.assign(written.begin(), written.end());
}

bool QueueUse::includes(const Colors& colors, int color) {
  return std::ranges::find(colors, color, &Colors::value_type::first) != colors.end();
}

}  // namespace waferloom::pe
