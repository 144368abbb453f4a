#include "runtime/report/memory.h"

#include <set>

#include "ir/program/liveness.h"

namespace waferloom {
namespace {

constexpr std::array kTensorKindNames = {"activations", "gradients", "weights", "buffers"};

/// Follows the data from external memory on. Kernels beside it make weights of weights, as when they round them.
std::vector<TensorKind> classify(const Program& program) {
  std::vector<TensorKind> kinds;
  kinds.reserve(program.buffers.size());
  for (const Buffer& buffer : program.buffers) {
    const TensorKind computed = buffer.origin.isBackward ? TensorKind::Gradient : TensorKind::Activation;
    kinds.push_back(buffer.isPersistent() && !buffer.isBatch ? TensorKind::Weight : computed);
  }
  const auto kindOf = [&](BufferId id) -> TensorKind& { return kinds[program.wholeOf(id)]; };
  const auto isState = [&](BufferId id) {
    return program.buffers[id].storage == Storage::Iota || kindOf(id) == TensorKind::Weight;
  };
  walk(program.body, [&](const Instruction& instruction) {
    const auto* kernel = std::get_if<Kernel>(&instruction.action);
    if (kernel != nullptr && !kernel->placement && !kernel->inputs.empty() &&
        std::ranges::all_of(kernel->inputs, isState))
      for (const BufferId output : kernel->outputs) kindOf(output) = TensorKind::Weight;
    const auto* movement = std::get_if<Movement>(&instruction.action);
    if (movement == nullptr || program.buffers[movement->destination].part) return;
    TensorKind& source = kindOf(movement->source);
    TensorKind& destination = kindOf(movement->destination);
    if (movement->kind == MovementKind::Reduce) {
      source = TensorKind::Staging;
    } else if (movement->kind == MovementKind::Stream || source == TensorKind::Weight) {
      destination = source;
    } else if (movement->kind != MovementKind::Spill) {
      destination = TensorKind::Staging;
    }
  });
  return kinds;
}

}  // namespace

MemoryPlan::MemoryPlan(const Program& program)
    : program_(program), kinds_(classify(program)), lives_(liveRanges(program)) {
  std::pair<int64_t, Rectangle> fullest;
  for (BufferId id = 0; id < std::ssize(program.buffers); ++id)
    if (const Buffer& buffer = program.buffers[id]; buffer.hasTiles()) {
      tensors_.push_back(id);
      fullest = std::max(fullest, {buffer.address.value() + buffer.type.bytesPerPe(), buffer.type.layout->rectangle});
    }
  std::vector<int64_t> bytes(program.buffers.size());
  for (const BufferId id : tensors_)
    if (const BufferType& type = program.buffers[id].type; type.layout->rectangle.overlaps(fullest.second))
      bytes[id] = type.bytesPerPe();
  peakPosition_ = findPeak(lives_, bytes).instruction;
  std::ranges::copy_if(tensors_, std::back_inserter(aliveAtPeak_), [&](BufferId id) {
    return bytes[id] > 0 && overlap(lives_[id], {peakPosition_, peakPosition_ + 1});
  });
  std::ranges::stable_sort(aliveAtPeak_, std::greater(), [&](BufferId id) { return bytes[id]; });
}

std::vector<int> MemoryPlan::numbersOf(const std::vector<BufferId>& buffers) const {
  std::vector<int> numbers;
  for (const BufferId buffer : buffers)
    if (const auto found = std::ranges::equal_range(tensors_, program_.wholeOf(buffer)); !found.empty())
      numbers.push_back(static_cast<int>(found.begin() - tensors_.begin()));
  return numbers;
}

Json MemoryPlan::describeTensors(LayoutTable& layouts) const {
  Json rows = Json::array();
  for (const BufferId id : tensors_) {
    const Buffer& buffer = program_.buffers[id];
    const std::optional<Window>& window = buffer.type.window;
    rows.push_back(Fields(10)
                       .add("name", buffer.name.empty() ? buffer.origin.op : buffer.name)
                       .add("module", buffer.origin.module)
                       .add("kind", kTensorKindNames[static_cast<size_t>(kinds_[id])])
                       .add("type", describeTensor(buffer.type))
                       .add("layout", layouts.numberOf(buffer.type.layout.value(), buffer.type.shape))
                       .add("window", window ? Json{{"extents", window->slice().extentsIn(buffer.type.shape, 0)},
                                                    {"slots", window->slots}}
                                             : Json())
                       .add("copies", buffer.type.copies)
                       .add("address", buffer.address.value())
                       .add("bytes_per_pe", buffer.type.bytesPerPe())
                       .add("live", std::array{lives_[id].begin, lives_[id].end})
                       .take());
  }
  return rows;
}

Json MemoryPlan::describeSram() const {
  std::array<int64_t, kTensorKindNames.size()> sums = {};
  for (const BufferId id : aliveAtPeak_)
    sums[static_cast<size_t>(kinds_[id])] += program_.buffers[id].type.bytesPerPe();
  Json bytes;
  int64_t gaps = program_.peakSramBytes() - program_.codeBytes;
  for (size_t kind = 0; kind < sums.size(); ++kind) {
    bytes[kTensorKindNames[kind]] = sums[kind];
    gaps -= sums[kind];
  }
  bytes["code"] = program_.codeBytes;
  bytes["gaps"] = gaps;
  return {{"peak_bytes_per_pe", program_.peakSramBytes()},
          {"limit_bytes_per_pe", program_.sramBytes},
          {"code_bytes_per_pe", program_.codeBytes},
          {"peak", {{"position", peakPosition_}, {"bytes_per_pe", bytes}, {"tensors", numbersOf(aliveAtPeak_)}}}};
}

double externalBytes(std::span<const Program> programs) {
  std::set<std::string> counted;
  double bytes = 0;
  int64_t temporaryBytes = 0;
  for (const Program& program : programs) {
    std::vector<int64_t> temporaries;
    for (const Buffer& buffer : program.buffers) {
      const bool isTemporary = buffer.storage == Storage::External && !buffer.isPersistent() && !buffer.part;
      temporaries.push_back(isTemporary ? buffer.type.tensorBytes() : 0);
      if (buffer.isPersistent() && counted.insert(buffer.name).second)
        bytes += static_cast<double>(buffer.type.tensorBytes());
    }
    temporaryBytes = std::max(temporaryBytes, findPeak(liveRanges(program), temporaries).bytes);
  }
  return bytes + static_cast<double>(temporaryBytes);
}

}  // namespace waferloom
