#include "runtime/program_share.h"

#include <ranges>
#include <set>

#include "support/error.h"

namespace waferloom {
namespace {

bool runsMicroBatches(const Instruction& instruction) {
  const auto* repeat = std::get_if<Repeat>(&instruction.action);
  return repeat != nullptr && repeat->samples;
}

bool isKernelOffWafer(const Instruction& instruction) {
  const auto* kernel = std::get_if<Kernel>(&instruction.action);
  return kernel != nullptr && !kernel->placement;
}

std::set<BufferId> buffersIn(std::span<const Instruction> sequence) {
  std::set<BufferId> buffers;
  walk(sequence, [&](const Instruction& instruction) {
    const auto [reads, writes] = accessesOf(instruction);
    buffers.insert(reads.begin(), reads.end());
    buffers.insert(writes.begin(), writes.end());
  });
  return buffers;
}

Merge mergeOf(const Instruction& writer, BufferId written) {
  if (const auto* movement = std::get_if<Movement>(&writer.action)) return movement->add ? Merge::Sum : Merge::Join;
  const auto& kernel = std::get<Kernel>(writer.action);
  if (std::ranges::count(kernel.inputs, written) == 0) return Merge::Join;
  return kernel.computation.combine == Combine::Max ? Merge::Max : Merge::Sum;
}

std::vector<Total> totalsIn(const Program& program, std::span<const Instruction> onWafer) {
  std::map<BufferId, Merge> merges;
  walk(onWafer, [&](const Instruction& instruction) {
    if (std::holds_alternative<Wait>(instruction.action)) return;
    for (const BufferId id : accessesOf(instruction).writes) {
      const Buffer& whole = program.buffers[program.wholeOf(id)];
      if (!whole.isPersistent()) continue;
      const Merge merge = mergeOf(instruction, id);
      if (merges.try_emplace(program.wholeOf(id), merge).first->second != merge ||
          (merge == Merge::Join ? !program.buffers[id].part : whole.type.element != ElementType::Float32))
        fail(Status::RunFailed, "internal error: the micro-batches' parts of {} cannot be merged", describe(whole));
    }
  });
  std::vector<Total> totals;
  totals.reserve(merges.size());
  for (const auto& [id, merge] : merges)
    totals.push_back({program.buffers[id].name, program.buffers[id].type.hostBytes(), merge});
  return totals;
}

/// Makes a repeat, one of the program's outermost, run only these of its rounds.
void narrow(Program& program, Repeat& repeat, Interval rounds) {
  std::set<BufferId> moving;
  for (BufferId id : buffersIn(repeat.body))
    for (; program.buffers[id].part; id = program.buffers[id].part.value().whole)
      if (program.buffers[id].part.value().depth == 1) moving.insert(id);
  for (const BufferId id : moving) {
    Buffer& buffer = program.buffers[id];
    Part& part = buffer.part.value();
    part.first += rounds.begin * buffer.type.shape[part.dim];
  }
  repeat.count = rounds.size();
}

/// The micro-batches are dealt out as the cost model has it: a shorter last one goes to a wafer with the most.
void keepMicroBatchesOf(Program& program, int64_t wafers, Share process) {
  int64_t count = 0;
  for (const Instruction& instruction : program.body)
    if (runsMicroBatches(instruction)) count += std::get<Repeat>(instruction.action).count;
  Interval kept = {Share{process.beginIn(wafers), wafers}.beginIn(count),
                   Share{process.endIn(wafers), wafers}.beginIn(count)};
  Sequence body;
  for (Instruction& instruction : program.body) {
    if (runsMicroBatches(instruction)) {
      auto& repeat = std::get<Repeat>(instruction.action);
      const Interval rounds = kept & Interval{0, repeat.count};
      kept = {kept.begin - repeat.count, kept.end - repeat.count};
      if (rounds.empty()) continue;
      narrow(program, repeat, rounds);
    }
    body.push_back(std::move(instruction));
  }
  program.body = std::move(body);
}

}  // namespace

ProgramInputs inputsOf(const Program& program) {
  ProgramInputs inputs;
  std::set<BufferId> written;
  walk(program.body, [&](const Instruction& instruction) {
    const auto [reads, writes] = accessesOf(instruction);
    for (const BufferId id : reads)
      if (const Buffer& whole = program.buffers[program.wholeOf(id)];
          whole.isPersistent() && !written.contains(program.wholeOf(id)))
        (whole.isBatch ? inputs.batch : inputs.state)[whole.name] = whole.type.hostBytes();
    for (const BufferId id : writes) written.insert(program.wholeOf(id));
  });
  return inputs;
}

std::optional<ProgramShare> shareOf(const Program& program, int64_t wafers, Share process) {
  if (wafers == 1 || process.count == 1 || std::ranges::none_of(program.body, runsMicroBatches)) return std::nullopt;
  // Once a batch is split, all that is not a micro-batch's work runs beside external memory.
  const auto begin = std::ranges::find_if_not(program.body, isKernelOffWafer);
  const auto end = std::ranges::find_if_not(std::views::reverse(program.body), isKernelOffWafer).base();

  ProgramShare share = {.own = program};
  share.own.body.assign(program.body.begin(), end);
  // Only what has a name outlives a program.
  std::set<BufferId> earlier;
  for (const BufferId id : buffersIn(share.own.body)) earlier.insert(program.wholeOf(id));
  for (const BufferId id : buffersIn({end, program.body.end()}))
    if (Buffer& buffer = share.own.buffers[id];
        earlier.contains(id) && buffer.storage == Storage::External && !buffer.isPersistent())
      buffer.name = fmt::format("{}.kept.{}", program.name, id);

  share.closing = share.own;
  share.closing.body.assign(end, program.body.end());
  share.totals = totalsIn(share.own, {begin, end});
  keepMicroBatchesOf(share.own, wafers, process);
  return share;
}

}  // namespace waferloom
