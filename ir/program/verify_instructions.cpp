// Checks that need only one buffer or instruction at a time. Each returns a complaint, or an empty string.
#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "ir/program/phases.h"
#include "ir/program/verify.h"
#include "support/arithmetic.h"
#include "support/overloaded.h"

namespace waferloom {
namespace {

constexpr int64_t kMostSlots = 1024;
constexpr int64_t kMostCopies = 4096;
constexpr int kDeepestPart = 64;
/// Bounds that keep all arithmetic on positions and counts within 64 bits.
constexpr int64_t kFarthestPe = 1 << 20;
constexpr double kMostPoints = 0x1p62;

bool isDimOf(const Shape& shape, int dim) { return dim >= 0 && dim < std::ssize(shape); }

std::string checkLayout(const Layout& layout, const Shape& shape) {
  std::set<int> seen;
  for (const int axis : kAxes) {
    const AxisLayout& along = layout.axes[axis];
    const int64_t origin = layout.rectangle.origin[axis];
    const int64_t size = layout.rectangle.size[axis];
    if (origin < 0 || size < 1 || std::max(origin, size) > kFarthestPe) return "has an impossible rectangle";
    if (along.spread < 1 || (along.spread > 1 && !along.isSplit())) return "has a spread without a split to apply to";
    if (along.partial && along.partial != layout.partial()) return "is a partial sum and a partial maximum at once";
    for (const int dim : along.dims) {
      if (!isDimOf(shape, dim)) return fmt::format("splits dimension {}, but has only {}", dim, shape.size());
      if (!seen.insert(dim).second) return fmt::format("splits dimension {} twice", dim);
    }
    if (uncheckedElementCount(extentsOf(shape, along.dims)) * static_cast<double>(along.spread) > kMostPoints)
      return "has an impossible spread";
  }
  return {};
}

bool isPossible(const Slice& slice, const Shape& extents) {
  std::set<int> dims = {slice.dim};
  return isDimOf(extents, slice.dim) && slice.size >= 1 && slice.size <= kMostElements && slice.ahead >= 0 &&
         slice.ahead <= kMostElements &&
         std::ranges::all_of(slice.within, [&](int dim) { return isDimOf(extents, dim) && dims.insert(dim).second; });
}

/// `loopCount` is absent outside loops.
std::string checkSlice(const std::optional<Slice>& slice, const Shape& extents, std::optional<int64_t> loopCount) {
  if (!slice) return loopCount ? "is in a loop, so it needs a slice" : "";
  if (!isPossible(*slice, extents))
    return fmt::format("has an impossible slice: it needs a dimension below {} and a size of at least 1",
                       extents.size());
  if (loopCount && slice->count(extents) != *loopCount)
    return fmt::format("has {} slices, but its loop counts {}", slice->count(extents), *loopCount);
  return {};
}

std::string checkWindow(const Buffer& buffer, const std::optional<Slice>& slice) {
  const std::optional<Window>& window = buffer.type.window;
  if (!window || (slice && slice->cutsLike(window->slice()))) return {};
  return fmt::format("must take {} in the slices of its window, {} of dimension {}", describe(buffer), window->size,
                     window->dim);
}

std::string checkPart(const Program& program, BufferId id) {
  const Buffer& buffer = program.buffers[id];
  if (!buffer.part) return {};
  const Part& part = *buffer.part;
  if (part.whole < 0 || part.whole >= id) return "must be a part of a buffer that is declared before it";
  const Buffer& whole = program.buffers[part.whole];
  int depth = 1;
  for (const Buffer* outer = &whole; outer->part; outer = &program.buffers[outer->part->whole]) ++depth;
  if (depth > kDeepestPart) return fmt::format("is a part of parts more than {} deep", kDeepestPart);
  BufferType expected = whole.type;
  if (!isDimOf(expected.shape, part.dim) || !isDimOf(buffer.type.shape, part.dim) || part.depth < 0)
    return "is cut along a dimension that its whole does not have";
  expected.shape[part.dim] = buffer.type.shape[part.dim];
  if (buffer.type != expected || buffer.storage != whole.storage || expected.window || expected.copies > 1 ||
      buffer.address)
    return fmt::format("must be like {} but for dimension {}, and have no window or copies", describe(whole), part.dim);
  if (part.first < 0 || part.first > whole.type.shape[part.dim] - expected.shape[part.dim])
    return fmt::format("lies outside {}", describe(whole));
  return {};
}

class InstructionChecker {
 public:
  explicit InstructionChecker(const Program& program) : program_(program) {}

  std::optional<Fault> check(const Sequence& sequence, std::optional<int64_t> loopCount, bool mayHavePhases = false) {
    for (const Instruction& instruction : sequence) {
      if (std::holds_alternative<Phase>(instruction.action) && !mayHavePhases)
        return Fault{instruction.origin, "must be directly in an outermost repeat that begins with a phase", {}};
      if (std::string complaint = check(instruction, loopCount); !complaint.empty())
        return Fault{instruction.origin, std::move(complaint), {}};
      if (const auto* loop = std::get_if<Loop>(&instruction.action))
        if (std::optional<Fault> fault = check(loop->body, loop->count)) return fault;
      if (const auto* repeat = std::get_if<Repeat>(&instruction.action)) {
        roundCounts_.push_back(repeat->count);
        if (std::optional<Fault> fault =
                check(repeat->body, std::nullopt, roundCounts_.size() == 1 && hasPhases(*repeat)))
          return fault;
        roundCounts_.pop_back();
      }
      if (const auto* parallel = std::get_if<Parallel>(&instruction.action))
        for (const Sequence& region : parallel->regions)
          if (std::optional<Fault> fault = check(region, std::nullopt)) return fault;
    }
    return std::nullopt;
  }

 private:
  std::string check(const Instruction& instruction, std::optional<int64_t> loopCount) const {
    const Accesses accesses = accessesOf(instruction);
    for (const auto* ids : {&accesses.reads, &accesses.writes})
      for (const BufferId id : *ids) {
        if (id < 0 || id >= std::ssize(program_.buffers)) return fmt::format("names buffer {}, which is unknown", id);
        if (std::string complaint = checkReach(id); !complaint.empty()) return complaint;
      }
    for (const BufferId id : accesses.writes)
      if (program_.buffers[id].storage == Storage::Iota) return "writes to an iota";
    return std::visit(
        Overloaded{[&](const Kernel& kernel) { return checkKernel(kernel, loopCount); },
                   [&](const Movement& movement) { return checkMovement(movement, loopCount); },
                   [](const Wait&) { return std::string(); }, [](const Phase&) { return std::string(); },
                   [&](const Loop& loop) -> std::string {
                     if (loopCount) return "cannot be inside a loop";
                     return loop.count < 1 ? "must count at least 1" : "";
                   },
                   [&](const Repeat& repeat) -> std::string {
                     if (loopCount) return "cannot be inside a loop";
                     return repeat.count < 1 || repeat.count > kMostElements ? "must count at least 1" : "";
                   },
                   [&](const Parallel& parallel) -> std::string {
                     if (loopCount) return "cannot be inside a loop";
                     bool repeats = false;
                     for (const Sequence& region : parallel.regions)
                       walk(region,
                            [&](const Instruction& inner) { repeats |= std::holds_alternative<Repeat>(inner.action); });
                     return repeats ? "cannot hold a repeat" : "";
                   }},
        instruction.action);
  }

  /// A part stays within its whole to the last round.
  std::string checkReach(BufferId id) const {
    const Buffer& buffer = program_.buffers[id];
    if (!buffer.part) return {};
    const Part& part = *buffer.part;
    if (part.depth > std::ssize(roundCounts_)) return fmt::format("uses {} outside its repeat", describe(buffer));
    const int64_t rounds = part.depth > 0 ? roundCounts_[part.depth - 1] : 1;
    const Buffer& whole = program_.buffers[part.whole];
    if (rounds > (whole.type.shape[part.dim] - part.first) / buffer.type.shape[part.dim])
      return fmt::format("uses a part that runs beyond {} in {} rounds", describe(whole), rounds);
    return checkReach(part.whole);
  }

  std::string checkKernel(const Kernel& kernel, std::optional<int64_t> loopCount) const {
    const Computation& work = kernel.computation;
    std::string complaint = checkOperands(kernel);
    if (complaint.empty()) complaint = checkSlice(kernel.slice, work.extents, loopCount);
    if (complaint.empty() && kernel.slice && (!loopCount || kernel.slice->ahead != 0))
      complaint = "can take only the current slice of a loop";
    if (complaint.empty() && kernel.slice)
      for (const Dims& subscripts : work.einsum.subscripts())
        for (const int dim : kernel.slice->within)
          if (contains(subscripts, dim) != contains(subscripts, kernel.slice->dim))
            complaint = "must be sliced along dimensions that each operand has all or none of";
    if (complaint.empty() && kernel.placement) complaint = checkLayout(*kernel.placement, work.extents);
    if (complaint.empty() && kernel.placement)
      for (const AxisLayout& axis : kernel.placement->axes)
        if (axis.partial || axis.spread != 1) complaint = "must be placed by plain splits";
    for (size_t i = 0; complaint.empty() && i < kernel.inputs.size(); ++i) complaint = checkInput(kernel, i);
    for (size_t i = 0; complaint.empty() && i < kernel.outputs.size(); ++i) complaint = checkOutput(kernel, i);
    return complaint;
  }

  std::string checkOperands(const Kernel& kernel) const {
    const Computation& work = kernel.computation;
    std::vector<Shape> shapes;
    std::vector<ElementType> elements;
    for (const BufferId id : kernel.operands()) {
      shapes.push_back(program_.buffers[id].type.shape);
      elements.push_back(program_.buffers[id].type.element);
      if (program_.buffers[id].part && program_.buffers[id].storage != Storage::Iota)
        return "cannot work on a part; move it first";
    }
    if (std::string mismatch = work.einsum.mismatch(shapes); !mismatch.empty()) return mismatch;
    if (work.einsum.inputs.size() != kernel.inputs.size() || work.extents != work.einsum.extents(shapes))
      return "has operands that disagree with its einsum";
    if (work.extents.size() > kMaxRank || shapes.size() > kMaxOperands)
      return fmt::format("has more than {} dimensions or {} operands", kMaxRank, kMaxOperands);
    if (uncheckedElementCount(work.extents) > kMostPoints) return "has more than 2^62 points";
    if (work.kind == KernelKind::Map) {
      const bool known = kernel.routine >= 0 && kernel.routine < std::ssize(program_.routines);
      const bool matches = known && std::ranges::equal(program_.routines[kernel.routine].operands, elements, {},
                                                       &Routine::Operand::element);
      return matches ? "" : "has operands that disagree with its body";
    }
    const bool isLookup = work.kind == KernelKind::Lookup;
    const std::vector expected = {isLookup ? ElementType::Int64 : ElementType::Float32, ElementType::Float32,
                                  ElementType::Float32};
    if (elements != expected || kernel.outputs.size() != 1)
      return fmt::format("takes {} and f32, and gives f32", isLookup ? "i64" : "f32");
    if (isLookup && (!isDimOf(work.extents, work.indexedDim) || contains(work.einsum.inputs[0], work.indexedDim)))
      return "must index a dimension that its indices do not have";
    return {};
  }

  std::string checkInput(const Kernel& kernel, size_t input) const {
    const Buffer& buffer = program_.buffers[kernel.inputs[input]];
    const Dims& subscripts = kernel.computation.einsum.inputs[input];
    if (buffer.storage == Storage::Iota) return kernel.computation.kind == KernelKind::Map ? "" : "cannot read an iota";
    if (!kernel.placement)
      return buffer.type.layout ? fmt::format("runs off the wafer, but reads {} in SRAM", describe(buffer)) : "";
    if (!buffer.type.layout) return fmt::format("reads {}, which no PE holds; stream it first", describe(buffer));
    const Layout needed = operandLayout(*kernel.placement, kernel.computation.extents, subscripts);
    if (!buffer.type.layout->covers(needed, buffer.type.shape))
      return fmt::format("reads what its PEs do not hold: input {} is <{}>, but <{}> is needed", input,
                         toString(*buffer.type.layout), toString(needed));
    return checkWindow(buffer, kernel.sliceOf(subscripts));
  }

  std::string checkOutput(const Kernel& kernel, size_t output) const {
    const Computation& work = kernel.computation;
    const Buffer& buffer = program_.buffers[kernel.outputs[output]];
    const Dims& subscripts = work.einsum.outputs[output];
    const bool isPointwise = work.isPointwise(output);
    if (!isPointwise && (buffer.type.element != ElementType::Float32 || buffer.type.half))
      return "can combine only f32";
    const auto isSameMemory = [&](BufferId id) {
      const Buffer& other = program_.buffers[id];
      return &other == &buffer || (buffer.isPersistent() && other.isPersistent() && other.name == buffer.name);
    };
    if (std::ranges::count_if(kernel.outputs, isSameMemory) > 1)
      return fmt::format("writes {} twice", describe(buffer));
    for (size_t input = 0; input < kernel.inputs.size(); ++input) {
      if (isSameMemory(kernel.inputs[input]) && !(isPointwise && work.einsum.inputs[input] == subscripts))
        return fmt::format("overwrites {} while still reading it", describe(buffer));
    }
    if (!kernel.placement)
      return buffer.type.layout ? fmt::format("runs off the wafer, but writes {} in SRAM", describe(buffer)) : "";
    const Layout written = resultLayout(*kernel.placement, work.extents, subscripts, work.combine);
    if (buffer.type.layout != written)
      return fmt::format("leaves output {} as <{}>, which is not its buffer's layout", output, toString(written));
    return checkWindow(buffer, kernel.sliceOf(subscripts));
  }

  std::string checkMovement(const Movement& movement, std::optional<int64_t> loopCount) const {
    const Buffer& source = program_.buffers[movement.source];
    const Buffer& destination = program_.buffers[movement.destination];
    if (program_.wholeOf(movement.source) == program_.wholeOf(movement.destination) || source.storage == Storage::Iota)
      return "needs two distinct, stored buffers";
    if (source.type.shape != destination.type.shape || source.type.element != destination.type.element ||
        (source.type.half != destination.type.half && (movement.kind != MovementKind::Spill || destination.type.half)))
      return fmt::format("cannot turn {} into {}", describeTensor(source.type), describeTensor(destination.type));
    if (movement.add &&
        (movement.kind != MovementKind::Spill || source.type.element != ElementType::Float32 || destination.type.half))
      return "can add only when spilling f32";
    if (movement.add && source.type.layout && source.type.layout->partial() == Combine::Max)
      return "cannot add a partial maximum";
    if (movement.background && (movement.kind != MovementKind::Stream || !movement.async))
      return "can be in the background only as an asynchronous stream";
    if (movement.columnsFirst && movement.kind != MovementKind::Reshard)
      return "can go columns first only as a reshard";
    const auto isTiledPart = [](const Buffer& buffer) { return buffer.part && buffer.type.layout; };
    if ((isTiledPart(source) || isTiledPart(destination)) && movement.kind != MovementKind::Reshard)
      return "cannot move a part of a buffer in SRAM; only a reshard can";
    std::string complaint = checkRoute(movement.kind, source.type, destination.type);
    if (complaint.empty()) complaint = checkSlice(movement.slice, source.type.shape, loopCount);
    if (complaint.empty() && movement.slice && (!loopCount || movement.slice->ahead != 0) &&
        (movement.kind == MovementKind::Reduce || !destination.type.window))
      complaint = "can run ahead of its loop only when copying into a window";
    if (complaint.empty()) complaint = checkWindow(source, movement.slice);
    if (complaint.empty()) complaint = checkWindow(destination, movement.slice);
    return complaint;
  }

  static std::string checkRoute(MovementKind kind, const BufferType& source, const BufferType& destination) {
    if (destination.layout && destination.layout->partial()) return "cannot leave partial results";
    if (kind == MovementKind::Stream)
      return !source.layout && destination.layout ? "" : "must go from external to SRAM";
    if (kind == MovementKind::Spill) return source.layout && !destination.layout ? "" : "must go from SRAM to external";
    if (!source.layout || !destination.layout) return "must stay on the wafer";
    const Layout& from = *source.layout;
    const Layout& to = *destination.layout;
    if (kind == MovementKind::Reduce && !from.partial()) return "has no partial results to combine";
    if (kind != MovementKind::Reduce && from.partial()) return "moves partial results; reduce them first";
    if (kind == MovementKind::Reshard) return {};
    if (kind == MovementKind::Broadcast) {
      const auto copiesAlong = [&](int axis) {
        return from.axes[axis] == to.axes[axis] &&
               (from.rectangle.size[axis] == to.rectangle.size[axis] || !to.axes[axis].isSplit());
      };
      const bool copies = to.rectangle.encloses(from.rectangle) && std::ranges::all_of(kAxes, copiesAlong);
      return copies ? "" : "must copy the same tiles over a larger rectangle";
    }
    if (from.rectangle != to.rectangle) return "must stay on one rectangle";
    for (const int axis : kAxes) {
      if (kind == MovementKind::Gather && !to.axes[axis].covers(from.axes[axis], source.shape))
        return "must leave each PE with at least what it had";
      if (kind == MovementKind::Reduce && !from.axes[axis].partial && from.axes[axis] != to.axes[axis])
        return "can change only the axes that are partial";
    }
    return {};
  }

  const Program& program_;
  /// Of the repeats around the instruction in hand.
  std::vector<int64_t> roundCounts_;
};

}  // namespace

std::string checkBuffer(const Buffer& buffer) {
  const BufferType& type = buffer.type;
  if (type.shape.size() > kMaxRank) return fmt::format("has more than {} dimensions", kMaxRank);
  const double elements = uncheckedElementCount(type.shape);
  if (elements < 1 || elements > kMostElements) return "must have between 1 and 2^48 elements";
  if (type.half && (type.element != ElementType::Float32 || std::ranges::count(kHalfFormats, *type.half) == 0))
    return "has an impossible 16-bit format";
  if (buffer.storage == Storage::Iota && type.element != ElementType::Int64) return "must count in i64";
  if (type.copies < 1 || type.copies > (buffer.storage == Storage::Sram && !type.window ? kMostCopies : 1))
    return fmt::format("can have up to {} copies, and only in SRAM and without a window", kMostCopies);
  if (elements * static_cast<double>(type.copies) > kMostElements) return "has more than 2^48 elements in its copies";
  if (buffer.storage != Storage::Sram) return type.layout || type.window ? "is off the wafer, but has a layout" : "";
  if (!type.layout) return "is in SRAM, but has no layout";
  if (type.layout->partial() && (type.element != ElementType::Float32 || type.half))
    return "is partial, which only f32 can be";
  if (const std::optional<Window>& window = type.window) {
    if (!isPossible(window->slice(), type.shape) || window->size > type.shape[window->dim] || window->slots < 1 ||
        window->slots > kMostSlots)
      return "has an impossible window";
    const auto isSplit = [&](int dim) { return type.layout->splits(dim); };
    if (isSplit(window->dim) || std::ranges::any_of(window->within, isSplit))
      return "has a window on a dimension that is split";
  }
  return checkLayout(*type.layout, type.shape);
}

std::optional<Fault> verifyInstructions(const Program& program) {
  for (BufferId id = 0; id < std::ssize(program.buffers); ++id) {
    std::string complaint = checkBuffer(program.buffers[id]);
    if (complaint.empty()) complaint = checkPart(program, id);
    if (!complaint.empty()) return Fault{program.buffers[id].origin, std::move(complaint), {}};
  }
  return InstructionChecker(program).check(program.body, std::nullopt);
}

}  // namespace waferloom
