#include "ir/program/executable.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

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

int64_t BufferType::slotBytes() const {
  Shape held = shape;
  if (window) held[window->dim] = window->size;
  return elementCount(layout ? layout->tileExtents(held) : held) * byteSize(element);
}

std::string describeTensor(const BufferType& type) {
  constexpr std::array kNames = {"f32", "i32", "i64", "i1"};
  std::string text;
  for (const int64_t extent : type.shape) text += fmt::format("{}x", extent);
  return text + kNames.at(static_cast<size_t>(type.element));
}

std::string inModule(const Origin& origin) { return origin.module.empty() ? "" : " in module '" + origin.module + "'"; }

std::string describe(const Buffer& buffer) {
  const std::string tensor = describeTensor(buffer.type);
  if (!buffer.name.empty()) return fmt::format("'{}' ({})", buffer.name, tensor);
  if (!buffer.origin.op.empty()) return fmt::format("the result of {} ({})", buffer.origin.op, tensor);
  return fmt::format("a {} buffer", tensor);
}

Interval Slice::range(const Shape& extents, int64_t iteration) const {
  const int64_t begin = (iteration + ahead) * size;
  return {begin, std::min(begin + size, extents[dim])};
}

std::vector<BufferId> Kernel::operands() const {
  std::vector<BufferId> all = inputs;
  all.insert(all.end(), outputs.begin(), outputs.end());
  return all;
}

std::optional<Slice> Kernel::sliceOf(const Dims& subscripts) const {
  if (!slice) return std::nullopt;
  const std::optional<int> dim = positionOf(subscripts, slice->dim);
  if (!dim) return std::nullopt;
  return Slice{*dim, slice->size, slice->ahead};
}

Shape Kernel::extentsOfSlice(int64_t iteration) const {
  Shape extents = computation.extents;
  if (slice) extents[slice->dim] = slice->range(extents, iteration).size();
  return extents;
}

void walk(const Sequence& sequence, const std::function<void(const Instruction&)>& visit) {
  for (const Instruction& instruction : sequence) {
    visit(instruction);
    if (const auto* loop = std::get_if<Loop>(&instruction.action)) walk(loop->body, visit);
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

int64_t Program::peakSramBytes() const {
  int64_t peak = codeBytes;
  for (const Buffer& buffer : buffers)
    if (buffer.address) peak = std::max(peak, *buffer.address + buffer.type.bytesPerPe());
  return peak;
}

std::optional<Rectangle> Program::footprint() const {
  std::optional<Rectangle> bounds;
  for (const Buffer& buffer : buffers)
    if (const std::optional<Layout>& layout = buffer.type.layout)
      bounds = bounds.value_or(layout->rectangle).around(layout->rectangle);
  return bounds;
}

}  // namespace waferloom
