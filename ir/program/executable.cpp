#include "ir/program/executable.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "support/arithmetic.h"
#include "support/overloaded.h"

namespace waferloom {

int64_t byteSize(ElementType type) {
  constexpr std::array<int64_t, 4> kBytes = {4, 4, 8, 1};
  return kBytes.at(static_cast<size_t>(type));
}

std::string_view toString(KernelKind kind) {
  constexpr std::array kNames = {"map", "product", "lookup"};
  return kNames.at(static_cast<size_t>(kind));
}

std::string_view toString(MovementKind kind) {
  constexpr std::array kNames = {"stream", "spill", "broadcast", "gather", "reduce", "reshard"};
  return kNames.at(static_cast<size_t>(kind));
}

std::string_view toString(Strategy strategy) {
  return strategy == Strategy::Pipeline ? "pipeline" : "weight_streaming";
}

int64_t BufferType::slotElements() const {
  const Shape held = window ? window->slice().extentsIn(shape, 0) : shape;
  return elementCount(layout ? layout->tileExtents(held) : held);
}

std::string describeTensor(const BufferType& type) {
  constexpr std::array kNames = {"f32", "i32", "i64", "i1"};
  std::string text;
  for (const int64_t extent : type.shape) text += fmt::format("{}x", extent);
  return text + (type.half ? std::string(nameOf(*type.half)) : kNames.at(static_cast<size_t>(type.element)));
}

std::string inModule(const Origin& origin) {
  return (origin.module.empty() ? "" : " in module '" + origin.module + "'") +
         (origin.source.empty() ? "" : " at " + origin.source);
}

std::string describe(const Buffer& buffer) {
  const std::string tensor = describeTensor(buffer.type);
  if (!buffer.name.empty()) return fmt::format("'{}' ({})", buffer.name, tensor);
  if (!buffer.origin.op.empty()) return fmt::format("the result of {} ({})", buffer.origin.op, tensor);
  return fmt::format("a {} buffer", tensor);
}

int64_t Slice::count(const Shape& extents) const {
  int64_t slices = ceilDiv(extents[dim], size);
  for (const int outer : within) slices *= extents[outer];
  return slices;
}

Interval Slice::range(const Shape& extents, int64_t iteration) const {
  if (iteration + ahead >= count(extents)) return {};
  const int64_t begin = (iteration + ahead) % ceilDiv(extents[dim], size) * size;
  return {begin, std::min(begin + size, extents[dim])};
}

Shape Slice::extentsIn(Shape whole, int64_t iteration) const {
  whole[dim] = range(whole, iteration).size();
  for (const int outer : within) whole[outer] = 1;
  return whole;
}

std::optional<Slice> Slice::under(const Dims& subscripts) const {
  const std::optional<int> position = positionOf(subscripts, dim);
  if (!position) return std::nullopt;
  Slice own = {*position, size, ahead};
  for (const int outer : within) own.within.push_back(positionOf(subscripts, outer).value());
  return own;
}

std::vector<BufferId> Kernel::operands() const {
  std::vector<BufferId> all = inputs;
  all.insert(all.end(), outputs.begin(), outputs.end());
  return all;
}

const Sequence* bodyOf(const Instruction& instruction) {
  if (const auto* loop = std::get_if<Loop>(&instruction.action)) return &loop->body;
  const auto* repeat = std::get_if<Repeat>(&instruction.action);
  return repeat != nullptr ? &repeat->body : nullptr;
}

void walk(std::span<const Instruction> sequence, const std::function<void(const Instruction&)>& visit) {
  for (const Instruction& instruction : sequence) {
    visit(instruction);
    if (const Sequence* body = bodyOf(instruction)) walk(*body, visit);
    if (const auto* parallel = std::get_if<Parallel>(&instruction.action))
      for (const Sequence& region : parallel->regions) walk(region, visit);
  }
}

Accesses accessesOf(const Instruction& instruction) {
  return std::visit(
      Overloaded{[](const Kernel& kernel) { return Accesses{kernel.inputs, kernel.outputs}; },
                 [](const Movement& move) { return Accesses{{move.source}, {move.destination}}; },
                 [](const Wait& wait) { return Accesses{{}, {wait.buffer}}; }, [](const auto&) { return Accesses{}; }},
      instruction.action);
}

BufferId Program::wholeOf(BufferId id) const {
  const std::optional<Part>& part = buffers[id].part;
  return part ? wholeOf(part->whole) : id;
}

Offsets Program::offsetsOf(BufferId id, const Rounds& rounds) const {
  const std::optional<Part>& part = buffers[id].part;
  if (!part) return {};
  Offsets offsets = offsetsOf(part->whole, rounds);
  const int64_t round = part->depth > 0 ? rounds.at(part->depth - 1) : 0;
  offsets[part->dim] += part->first + round * buffers[id].type.shape[part->dim];
  return offsets;
}

int64_t Program::peakSramBytes() const {
  int64_t peak = codeBytes;
  for (const Buffer& buffer : buffers)
    if (buffer.address) peak = std::max(peak, *buffer.address + buffer.type.bytesPerPe());
  return peak;
}

std::optional<int64_t> Program::microBatchSize() const {
  for (const Instruction& instruction : body)
    if (const auto* repeat = std::get_if<Repeat>(&instruction.action); repeat != nullptr && repeat->samples)
      return repeat->samples;
  return std::nullopt;
}

std::optional<Rectangle> Program::footprint() const {
  std::optional<Rectangle> bounds;
  for (const Buffer& buffer : buffers)
    if (const std::optional<Layout>& layout = buffer.type.layout)
      bounds = bounds.value_or(layout->rectangle).around(layout->rectangle);
  return bounds;
}

}  // namespace waferloom
