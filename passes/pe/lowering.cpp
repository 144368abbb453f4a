// Every PE runs the grid program's instructions in order, as one task, and waits only for the wavelets that it needs.
// Loops are unrolled, since their slices start at different PEs.
#include "passes/pe/lowering.h"

#include "support/error.h"

namespace waferloom::pe {
namespace {

// Collectives follow one another, so they share two colours. Spills and streams have their own, so that they pass a
// collective, and each other, on the same links. Streams take the remaining colours in turn.
constexpr std::array kCollectiveColors = {0, 1};
constexpr int kSpillColor = 2;
constexpr int kFirstStreamColor = 3;
constexpr int kFirstStreamMicrothread = 3;

/// How many streams can be on their way to one PE at once.
int64_t streamColorCount(const Wafer& wafer) {
  return std::min({wafer.colors - kFirstStreamColor, std::ssize(wafer.inputQueueWords) - 2,
                   std::ssize(wafer.outputQueueWords), int64_t{kMicrothreads - kFirstStreamMicrothread}});
}

Program withoutCode(const waferloom::Program& grid) {
  const Rectangle footprint = grid.footprint().value_or(Rectangle());
  Program program = {.size = {footprint.end(kX), footprint.end(kY)}, .local = grid};
  program.local.body.clear();
  const auto name = [&](const Origin& origin) {
    program.places.resize(std::max<size_t>(program.places.size(), origin.index + 1));
    program.places[origin.index] = fmt::format("op {} of '{}'{}", origin.index, grid.name, inModule(origin));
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

}  // namespace

void requireEnoughColors(const Wafer& wafer) {
  if (streamColorCount(wafer) < 1 || wafer.outputQueueWords.size() < 3)
    fail(Status::Unsupported,
         "compiled programs need 4 colours, 3 input queues and 3 output queues, and {} has {}, {} and {}", wafer.name,
         wafer.colors, wafer.inputQueueWords.size(), wafer.outputQueueWords.size());
}

Lowering::Lowering(const waferloom::Program& program, const Wafer& wafer, std::optional<ReduceAlgorithm> algorithm)
    : program_(program),
      wafer_(wafer),
      algorithm_(algorithm),
      builder_(withoutCode(program)),
      readerCounts_(program.buffers.size()) {
  requireEnoughColors(wafer);
  waferloom::walk(program.body, [&](const waferloom::Instruction& instruction) {
    if (const auto* kernel = std::get_if<Kernel>(&instruction.action))
      kernelNumbers_.try_emplace(kernel, kernelNumbers_.size());
    for (const BufferId buffer : accessesOf(instruction).reads) ++readerCounts_[buffer];
  });
}

void Lowering::lower(const waferloom::Instruction& instruction, int64_t iteration) {
  builder_.setPlace(instruction.origin.index);
  std::visit([&](const auto& action) { this->lower(action, instruction, iteration); }, instruction.action);
}

void Lowering::lower(const Kernel& kernel, const waferloom::Instruction& instruction, int64_t iteration) {
  orderExternalAccesses(instruction);
  const Rectangle firstPort = {.origin = {0, kPortRow}};
  builder_.append(kernel.placement ? kernel.placement->rectangle : firstPort,
                  Call{kernelNumbers_.at(&kernel), iteration});
}

void Lowering::lower(const Movement& movement, const waferloom::Instruction& instruction, int64_t iteration) {
  const BufferType& from = program_.buffers[movement.source].type;
  if (movement.slice && movement.slice->range(from.shape, iteration).empty()) return;
  orderExternalAccesses(instruction);
  const Rectangle onWafer = (from.layout ? from.layout : program_.buffers[movement.destination].type.layout)->rectangle;
  PlacedTensor source(program_, movement.source, onWafer, movement.slice, iteration);
  const PlacedTensor destination(program_, movement.destination, onWafer, movement.slice, iteration);
  reduce(source);
  const unsigned microthreads = exchange(builder_, source, destination, assignColors(movement));
  if (movement.async)
    arrivals_[movement.destination].push_back(
        {source.layout().rectangle.around(destination.layout().rectangle), microthreads});
}

void Lowering::lower(const waferloom::Wait& wait, const waferloom::Instruction& /*instruction*/,
                     int64_t /*iteration*/) {
  std::deque<Arrival>& arrivals = arrivals_[wait.buffer];
  builder_.edit(arrivals.front().pes,
                [&](Builder::Draft& draft) { builder_.wait(draft, arrivals.front().microthreads); });
  arrivals.pop_front();
}

void Lowering::lower(const Loop& loop, const waferloom::Instruction& /*instruction*/, int64_t /*iteration*/) {
  for (int64_t iteration = 0; iteration < loop.count; ++iteration)
    for (const waferloom::Instruction& instruction : loop.body) lower(instruction, iteration);
}

/// The regions have no PE in common, so nothing makes one wait for another, but for a port or a link that they share.
void Lowering::lower(const Parallel& parallel, const waferloom::Instruction& /*instruction*/, int64_t /*iteration*/) {
  for (const Sequence& region : parallel.regions)
    for (const waferloom::Instruction& instruction : region) lower(instruction);
}

ExchangeOptions Lowering::assignColors(const Movement& movement) {
  ExchangeOptions options = {.colors = kCollectiveColors, .async = movement.async, .add = movement.add};
  if (movement.kind == MovementKind::Spill) options.colors.fill(kSpillColor);
  if (movement.kind == MovementKind::Stream) {
    const auto turn = static_cast<int>(streamCount_++ % streamColorCount(wafer_));
    options.colors.fill(kFirstStreamColor + turn);
    options.microthread = kFirstStreamMicrothread + turn;
  }
  return options;
}

void Lowering::reduce(BufferId partial) {
  PlacedTensor tensor(program_, partial, {});
  reduce(tensor);
}

void Lowering::reduce(PlacedTensor& partial) {
  reduceInPlace(builder_, partial, wafer_, {kCollectiveColors, algorithm_, readerCounts_[partial.buffer()] > 1});
}

void Lowering::orderExternalAccesses(const waferloom::Instruction& instruction) {
  const auto externalNames = [&](const std::vector<BufferId>& buffers) {
    std::vector<std::string> names;
    for (const BufferId id : buffers)
      if (program_.buffers[id].storage == Storage::External) names.push_back(program_.buffers[id].name);
    return names;
  };
  const Accesses accesses = accessesOf(instruction);
  const std::vector<std::string> reads = externalNames(accesses.reads);
  const std::vector<std::string> writes = externalNames(accesses.writes);
  // One instruction's slices do not overlap.
  const auto isWritten = [&](const std::string& name) {
    return externalWrites_.contains(name) && externalWrites_.at(name) != &instruction;
  };
  const auto isUsed = [&](const std::string& name) { return isWritten(name) || externalReads_.contains(name); };
  if (std::ranges::any_of(reads, isWritten) || std::ranges::any_of(writes, isUsed)) {
    builder_.append({{0, kPortRow}, {builder_.program().size[kX], 1}}, Barrier());
    externalReads_.clear();
    externalWrites_.clear();
  }
  externalReads_.insert(reads.begin(), reads.end());
  for (const std::string& name : writes) externalWrites_[name] = &instruction;
}

Program lower(const waferloom::Program& program, const Wafer& wafer, std::optional<ReduceAlgorithm> algorithm) {
  Lowering lowering(program, wafer, algorithm);
  for (const waferloom::Instruction& instruction : program.body) lowering.lower(instruction);
  return std::move(lowering).finish();
}

}  // namespace waferloom::pe
