// Every PE runs the grid program's instructions in order, as one task, and waits only for the wavelets that it needs.
// Loops and repeats are unrolled, since their slices start at different PEs.
#include "passes/pe/lowering.h"

#include <fmt/format.h>

#include "ir/program/phases.h"
#include "passes/pe/move.h"

namespace waferloom::pe {

std::string placeOf(const Origin& origin, const waferloom::Program& grid) {
  return fmt::format("op {} of '{}'{}", origin.index, grid.name, inModule(origin));
}

Rectangle callersOf(const Kernel& kernel) {
  return kernel.placement ? kernel.placement->rectangle : Rectangle{.origin = {0, kPortRow}};
}

Program withoutCode(const waferloom::Program& grid) {
  const Rectangle footprint = grid.footprint().value_or(Rectangle());
  Program program = {.size = {footprint.end(kX), footprint.end(kY)}, .local = grid};
  program.local.body.clear();
  for (Buffer& buffer : program.local.buffers)
    if (buffer.part) buffer.part->depth = 0;
  const auto name = [&](const Origin& origin) {
    program.places.resize(std::max<size_t>(program.places.size(), origin.index + 1));
    program.places[origin.index] = placeOf(origin, grid);
  };
  for (const Buffer& buffer : grid.buffers) name(buffer.origin);
  waferloom::walk(grid.body, [&](const waferloom::Instruction& instruction) {
    name(instruction.origin);
    if (std::holds_alternative<Kernel>(instruction.action)) program.local.body.push_back(instruction);
  });
  program.place = static_cast<int>(program.places.size());
  program.places.push_back("'" + grid.name + "'");
  return program;
}

Lowering::Lowering(const waferloom::Program& program, const Wafer& wafer, std::optional<ReduceAlgorithm> algorithm)
    : program_(program),
      wafer_(wafer),
      reduces_(program, algorithm),
      builder_(withoutCode(program)),
      lanes_(program, wafer) {
  waferloom::walk(program.body, [&](const waferloom::Instruction& instruction) {
    if (const auto* kernel = std::get_if<Kernel>(&instruction.action))
      kernelNumbers_.try_emplace(kernel, kernelNumbers_.size());
  });
}

void Lowering::lower(const waferloom::Instruction& instruction, int64_t iteration) {
  builder_.setPlace(instruction.origin.index);
  std::visit([&](const auto& action) { this->lower(action, instruction, iteration); }, instruction.action);
}

void Lowering::lower(const Kernel& kernel, const waferloom::Instruction& instruction, int64_t iteration) {
  orderExternalAccesses(instruction);
  builder_.append(callersOf(kernel), Call{numberOf(kernel), iteration});
}

int Lowering::numberOf(const Kernel& kernel) {
  const int number = kernelNumbers_.at(&kernel);
  const auto changes = [&](BufferId id) { return program_.buffers[id].part || program_.buffers[id].type.copies > 1; };
  if (std::ranges::none_of(kernel.inputs, changes) && std::ranges::none_of(kernel.outputs, changes)) return number;
  waferloom::Instruction copy = builder_.local().body[number];
  for (BufferId& input : std::get<Kernel>(copy.action).inputs) input = fixedAtThisRound(input);
  for (BufferId& output : std::get<Kernel>(copy.action).outputs) output = fixedAtThisRound(output);
  builder_.local().body.push_back(std::move(copy));
  return static_cast<int>(builder_.local().body.size() - 1);
}

BufferId Lowering::fixedAtThisRound(BufferId buffer) {
  Buffer fixed = program_.buffers[buffer];
  if (!fixed.part) return copyInThisRound(buffer);
  Part& part = *fixed.part;
  part.whole = fixedAtThisRound(part.whole);
  if (part.depth > 0) part.first += rounds_[std::exchange(part.depth, 0) - 1] * fixed.type.shape[part.dim];
  builder_.local().buffers.push_back(std::move(fixed));
  return static_cast<BufferId>(builder_.local().buffers.size() - 1);
}

BufferId Lowering::copyInThisRound(BufferId buffer) {
  const Buffer& all = program_.buffers[buffer];
  if (all.type.copies == 1) return buffer;
  std::vector<Buffer>& buffers = builder_.local().buffers;
  const auto [entry, isNew] = copies_.try_emplace({buffer, all.copyIn(rounds_)}, buffers.size());
  if (isNew) {
    Buffer& one = buffers.emplace_back(all);
    one.address = all.addressOfCopy(all.copyIn(rounds_));
    one.type.copies = 1;
  }
  return entry->second;
}

void Lowering::lower(const Movement& movement, const waferloom::Instruction& instruction, int64_t iteration) {
  const Move move = {program_, movement, iteration, rounds_};
  if (move.isEmpty()) return;
  orderExternalAccesses(instruction);
  const auto placed = [&](BufferId buffer) {
    const BufferId copy = copyInThisRound(buffer);
    return PlacedTensor(copy == buffer ? program_ : builder_.local(), copy, move.onWafer(), movement.slice, iteration,
                        rounds_);
  };
  PlacedTensor source = placed(movement.source);
  const PlacedTensor destination = placed(movement.destination);
  reduceInPlace(builder_, source, wafer_, reduces_.of(movement, loop_));
  exchange(builder_, source, destination, lanes_.take(movement));
  if (movement.async) {
    // Ports go on to other work, and wait only at a barrier.
    const Rectangle involved =
        destination.isExternal() ? move.onWafer() : move.onWafer().around(destination.layout().rectangle);
    arrivals_[movement.destination].push_back({involved, builder_.moment()});
  }
}

void Lowering::lower(const waferloom::Wait& wait, const waferloom::Instruction& /*instruction*/,
                     int64_t /*iteration*/) {
  std::deque<Arrival>& arrivals = arrivals_[wait.buffer];
  for (const int64_t left = wait.leaving.value_or(std::ssize(arrivals) - 1); std::ssize(arrivals) > left;
       arrivals.pop_front())
    builder_.edit(arrivals.front().pes,
                  [&](Builder::Draft& draft) { builder_.waitForStartsAt(draft, arrivals.front().moment); });
}

void Lowering::lower(const Loop& loop, const waferloom::Instruction& /*instruction*/, int64_t /*iteration*/) {
  loop_ = &loop;
  for (int64_t iteration = 0; iteration < loop.count; ++iteration)
    for (const waferloom::Instruction& instruction : loop.body) lower(instruction, iteration);
  loop_ = nullptr;
}

void Lowering::lower(const waferloom::Repeat& repeat, const waferloom::Instruction& /*instruction*/,
                     int64_t /*iteration*/) {
  const std::vector<PhaseBody> phases = phasesOf(repeat);
  rounds_.push_back(0);
  forEachRun(phases, repeat.count, [&](size_t phase, int64_t round) {
    rounds_.back() = round;
    for (const waferloom::Instruction& instruction : phases[phase].instructions) lower(instruction);
  });
  rounds_.pop_back();
}

/// The regions have no PE in common, so nothing makes one wait for another, but for a port or a link that they share.
void Lowering::lower(const Parallel& parallel, const waferloom::Instruction& /*instruction*/, int64_t /*iteration*/) {
  for (const Sequence& region : parallel.regions)
    for (const waferloom::Instruction& instruction : region) lower(instruction);
}

void Lowering::reduce(BufferId partial) {
  PlacedTensor tensor(program_, partial, {});
  reduceInPlace(builder_, tensor, wafer_, reduces_.of(partial));
}

void Lowering::orderExternalAccesses(const waferloom::Instruction& instruction) {
  const auto externalsAmong = [&](const std::vector<BufferId>& buffers) {
    std::vector<ExternalTensor> tensors;
    for (const BufferId id : buffers) {
      const BufferId whole = program_.wholeOf(id);
      if (const Buffer& buffer = program_.buffers[whole]; buffer.storage == Storage::External)
        tensors.push_back(buffer.isPersistent() ? ExternalTensor(buffer.name) : whole);
    }
    return tensors;
  };
  const Accesses accesses = accessesOf(instruction);
  const std::vector<ExternalTensor> reads = externalsAmong(accesses.reads);
  const std::vector<ExternalTensor> writes = externalsAmong(accesses.writes);
  // One instruction's slices do not overlap.
  const auto isWritten = [&](const ExternalTensor& tensor) {
    return externalWrites_.contains(tensor) && externalWrites_.at(tensor) != &instruction;
  };
  const auto isUsed = [&](const ExternalTensor& tensor) {
    return isWritten(tensor) || externalReads_.contains(tensor);
  };
  if (std::ranges::any_of(reads, isWritten) || std::ranges::any_of(writes, isUsed)) {
    builder_.edit({{0, kPortRow}, {builder_.program().size[kX], 1}}, [&](Builder::Draft& port) {
      builder_.wait(port, port.busyMicrothreads);
      builder_.append(port, Barrier());
    });
    externalReads_.clear();
    externalWrites_.clear();
  }
  externalReads_.insert(reads.begin(), reads.end());
  for (const ExternalTensor& tensor : writes) externalWrites_[tensor] = &instruction;
}

Program lower(const waferloom::Program& program, const Wafer& wafer, std::optional<ReduceAlgorithm> algorithm) {
  Lowering lowering(program, wafer, algorithm);
  for (const waferloom::Instruction& instruction : program.body) lowering.lower(instruction);
  return std::move(lowering).finish();
}

}  // namespace waferloom::pe
