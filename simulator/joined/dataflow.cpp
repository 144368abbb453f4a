#include "simulator/joined/dataflow.h"

#include <algorithm>
#include <map>
#include <ranges>

#include "simulator/tiles/kernels.h"
#include "support/error.h"

namespace waferloom::joined {
namespace {

class Flattening {
 public:
  explicit Flattening(const Program& program) : program_(program) {
    std::map<std::string, TensorId> named;
    for (const Buffer& buffer : program.buffers) {
      const auto next = static_cast<TensorId>(flow_.tensors.size());
      const std::string name = buffer.isPersistent() && !buffer.part ? buffer.name : "";
      // Several buffers may stand for one tensor in external memory.
      const TensorId first = name.empty() ? next : named.try_emplace(name, next).first->second;
      const bool isNew = first == next || flow_.tensors[first].shape != buffer.type.shape ||
                         flow_.tensors[first].element != buffer.type.element;
      tensorOf_.push_back(isNew ? next : first);
      if (isNew)
        flow_.tensors.push_back({buffer.type.shape, buffer.type.element, name, buffer.storage == Storage::Iota,
                                 rowMajorOrder(buffer.type.shape.size()),
                                 first == next ? std::nullopt : std::optional(first)});
    }
    isWritten_.resize(flow_.tensors.size());
  }

  Dataflow run() && {
    flow_.routines = program_.routines;
    add(program_.body);
    return std::move(flow_);
  }

 private:
  void add(const Sequence& sequence) {
    for (const Instruction& instruction : sequence)
      std::visit([&](const auto& action) { this->add(action, instruction.origin); }, instruction.action);
  }

  void add(const Kernel& kernel, const Origin& origin) {
    const Computation& work = kernel.computation;
    Op op = {.kind = Op::Kind::Map, .work = work, .routine = kernel.routine, .origin = &origin};
    if (work.kind != KernelKind::Map) op.kind = work.kind == KernelKind::Product ? Op::Kind::Product : Op::Kind::Lookup;
    op.order = rowMajorOrder(work.extents.size());
    for (size_t i = 0; i < kernel.inputs.size(); ++i)
      op.operands.push_back(input(kernel.inputs[i], work.einsum.inputs[i]));
    for (size_t i = 0; i < kernel.outputs.size(); ++i)
      op.operands.emplace_back(output(kernel.outputs[i], work.einsum.outputs[i])).combines = !work.isPointwise(i);
    flow_.ops.push_back(std::move(op));
  }

  void add(const Movement& movement, const Origin& origin) {
    // The first slice brings them all.
    if (movement.slice && movement.slice->ahead > 0) return;
    Op op = {.kind = Op::Kind::Copy, .origin = &origin};
    op.work.extents = program_.buffers[movement.source].type.shape;
    op.order = rowMajorOrder(op.work.extents.size());
    op.operands.push_back(input(movement.source, allDims(op.order.size())));
    Operand& destination = op.operands.emplace_back(output(movement.destination, allDims(op.order.size())));
    destination.combines = destination.adds = movement.add;
    flow_.ops.push_back(std::move(op));
  }

  void add(const Repeat& repeat, const Origin& origin) {
    flow_.ops.push_back({.kind = Op::Kind::BeginRepeat, .origin = &origin});
    add(repeat.body);
    flow_.ops.push_back({.kind = Op::Kind::EndRepeat, .rounds = repeat.count, .origin = &origin});
  }

  void add(const Loop& loop, const Origin& /*origin*/) { add(loop.body); }
  void add(const Parallel& parallel, const Origin& /*origin*/) {
    for (const Sequence& region : parallel.regions) add(region);
  }
  void add(const Wait& /*wait*/, const Origin& /*origin*/) {}
  void add(const Phase& /*marker*/, const Origin& /*origin*/) {}

  Operand operand(BufferId id, const Dims& subscripts) const {
    Operand found = {tensorOf_[program_.wholeOf(id)], subscripts};
    for (const Buffer* buffer = &program_.buffers[id]; buffer->part; buffer = &program_.buffers[buffer->part->whole]) {
      const Part& part = *buffer->part;
      found.shifts.push_back({part.dim, part.first, buffer->type.shape[part.dim], part.depth});
    }
    return found;
  }

  Operand input(BufferId id, const Dims& subscripts) const {
    Operand found = operand(id, subscripts);
    if (flow_.tensors[found.tensor].isTemporary() && !isWritten_[found.tensor])
      fail(Status::RunFailed, "{} is read before it is written", describe(program_.buffers[id]));
    return found;
  }

  Operand output(BufferId id, const Dims& subscripts) {
    Operand found = operand(id, subscripts);
    found.isOutput = isWritten_[found.tensor] = true;
    return found;
  }

  const Program& program_;
  Dataflow flow_;
  std::vector<TensorId> tensorOf_;
  std::vector<bool> isWritten_;
};

/// For each tensor's memory, the positions of the ops that write it, or of all that touch it, in order.
std::vector<std::vector<int64_t>> positionsOf(const Dataflow& flow, bool onlyWriters) {
  std::vector<std::vector<int64_t>> positions(flow.tensors.size());
  for (int64_t position = 0; position < std::ssize(flow.ops); ++position)
    for (const Operand& operand : flow.ops[position].operands)
      if (operand.isOutput || !onlyWriters) positions[flow.memoryOf(operand)].push_back(position);
  return positions;
}

bool anyWithin(const std::vector<int64_t>& positions, Interval range) {
  const auto first = std::ranges::lower_bound(positions, range.begin);
  return first != positions.end() && *first < range.end;
}

void dropEmptied(Dataflow& flow) {
  std::erase_if(flow.ops, [](const Op& op) { return op.operands.empty() && !op.isMarker(); });
}

/// Readers of a copy read its source instead, if neither changes in the meantime.
void readThroughCopies(Dataflow& flow) {
  const std::vector<Interval> lives = flow.lives();
  const std::vector<std::vector<int64_t>> writers = positionsOf(flow, /*onlyWriters=*/true);
  std::vector<std::optional<Operand>> sources(flow.tensors.size());
  for (int64_t position = 0; position < std::ssize(flow.ops); ++position) {
    Op& op = flow.ops[position];
    for (Operand& operand : op.operands)
      if (const std::optional<Operand>& source = sources[operand.tensor]) {
        operand.tensor = source->tensor;
        operand.shifts.insert(operand.shifts.end(), source->shifts.begin(), source->shifts.end());
      }
    if (op.kind != Op::Kind::Copy) continue;
    const Operand& copy = op.operands[1];
    const Interval life = lives[copy.tensor];
    if (!flow.tensors[copy.tensor].isTemporary() || copy.adds || !copy.shifts.empty() ||
        writers[copy.tensor].size() > 1 || life.begin < position ||
        anyWithin(writers[flow.memoryOf(op.operands[0])], life))
      continue;
    sources[copy.tensor] = op.operands[0];
    op.operands.clear();
  }
  dropEmptied(flow);
}

/// A product is fast only if its result has long runs.
bool suits(const Op& writer, const Tensor& destination) {
  return writer.kind != Op::Kind::Product || destination.shape.empty() || destination.shape.back() >= kShortestRun;
}

/// A result that is only copied on, as a gradient is, is written straight to where it goes.
void writeThroughCopies(Dataflow& flow) {
  std::vector<std::vector<int64_t>> users = positionsOf(flow, /*onlyWriters=*/false);
  for (int64_t position = 0, latestMarker = -1; position < std::ssize(flow.ops); ++position) {
    Op& copy = flow.ops[position];
    if (copy.isMarker()) latestMarker = position;
    if (copy.kind != Op::Kind::Copy) continue;
    const TensorId source = copy.operands[0].tensor;
    const Operand& destination = copy.operands[1];
    if (!flow.tensors[source].isTemporary() || users[source].size() != 2) continue;
    const int64_t written = users[source].front();
    if (written < latestMarker || anyWithin(users[flow.memoryOf(destination)], {written, position})) continue;
    Op& writer = flow.ops[written];
    Operand& result = *std::ranges::find(writer.operands, source, &Operand::tensor);
    const bool isSum = result.combines && writer.work.combine == Combine::Sum;
    if (!result.shifts.empty() || !copy.operands[0].shifts.empty() || result.adds || (destination.adds && !isSum) ||
        !suits(writer, flow.tensors[destination.tensor]))
      continue;
    result = {destination.tensor, result.subscripts, destination.shifts, true, result.combines, destination.adds};
    *std::ranges::lower_bound(users[flow.memoryOf(destination)], position) = written;
    copy.operands.clear();
  }
  dropEmptied(flow);
}

}  // namespace

bool Op::touches(TensorId tensor) const { return std::ranges::count(operands, tensor, &Operand::tensor) > 0; }

double Op::points(const Shape& extents) const {
  return uncheckedElementCount(extents) / static_cast<double>(kind == Kind::Lookup ? extents[work.indexedDim] : 1);
}

std::vector<Interval> Dataflow::lives() const {
  struct Span {
    Interval ops;
    int outer;
  };
  constexpr int kOutside = -1;
  std::vector<Span> repeats;
  std::vector<int> repeatAround;
  std::vector<Interval> lives(tensors.size());
  for (int repeat = kOutside; const Op& op : ops) {
    const int64_t position = std::ssize(repeatAround);
    repeatAround.push_back(repeat);
    for (const Operand& operand : op.operands)
      lives[operand.tensor] = lives[operand.tensor].around({position, position + 1});
    if (op.kind == Op::Kind::BeginRepeat) {
      repeats.push_back({{position}, repeat});
      repeat = static_cast<int>(repeats.size() - 1);
    } else if (op.kind == Op::Kind::EndRepeat) {
      repeats[repeat].ops.end = position + 1;
      repeat = repeats[repeat].outer;
    }
  }
  for (Interval& life : lives) {
    const Interval used = life;
    if (used.empty()) continue;
    for (const int64_t edge : {used.begin, used.end - 1})
      for (int repeat = repeatAround[edge]; repeat != kOutside && (repeats[repeat].ops & used) != used;
           repeat = repeats[repeat].outer)
        life = life.around(repeats[repeat].ops);
  }
  return lives;
}

Dataflow dataflowOf(const Program& program) {
  Dataflow flow = Flattening(program).run();
  readThroughCopies(flow);
  writeThroughCopies(flow);
  return flow;
}

}  // namespace waferloom::joined
