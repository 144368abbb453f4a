#include "passes/pe/lanes.h"

#include <set>

#include "support/error.h"

namespace waferloom::pe {
namespace {

constexpr int kSpillColor = 2;
constexpr int kFirstFreeColor = 3;
constexpr int kFirstFreeMicrothread = 3;

/// Beside those of collectives and spills. A port sends on each, and a PE receives.
int64_t freeColorCount(const Wafer& wafer) {
  return std::min(
      {wafer.colors - kFirstFreeColor, std::ssize(wafer.inputQueueWords) - 2, std::ssize(wafer.outputQueueWords)});
}

}  // namespace

bool hasEnoughColors(const Wafer& wafer) { return freeColorCount(wafer) >= 1 && wafer.outputQueueWords.size() >= 3; }

void requireEnoughColors(const Wafer& wafer) {
  if (!hasEnoughColors(wafer))
    fail(Status::Unsupported,
         "compiled programs need 4 colours, 3 input queues and 3 output queues, and {} has {}, {} and {}", wafer.name,
         wafer.colors, wafer.inputQueueWords.size(), wafer.outputQueueWords.size());
}

Lanes::Lanes(const waferloom::Program& program, const Wafer& wafer) : program_(program) {
  requireEnoughColors(wafer);
  std::set<Kind> used;
  waferloom::walk(program.body, [&](const waferloom::Instruction& instruction) {
    if (const auto* movement = std::get_if<Movement>(&instruction.action)) used.insert(kindOf(*movement));
  });
  int color = kFirstFreeColor;
  int microthread = kFirstFreeMicrothread;
  const int64_t colorsEnd = kFirstFreeColor + freeColorCount(wafer);
  const auto streamLane = [&] {
    const ExchangeOptions lane = {.colors = {color, color}, .microthreads = {microthread, microthread, microthread}};
    ++color;
    ++microthread;
    return lane;
  };
  streams_.push_back(streamLane());

  lanes_[Spill].colors.fill(kSpillColor);
  lanes_[LaggingSpill] = lanes_[Spill];
  if (used.contains(LaggingSpill)) {
    lanes_[LaggingSpill].microthreads.fill(microthread++);
    lanes_[LaggingSpill].asyncOnPorts = true;
  }
  if (used.contains(GatherAhead) && color < colorsEnd && wafer.outputQueueWords.size() > 3) {
    lanes_[GatherAhead] = streamLane();
    lanes_[GatherAhead].microthreads[1] = microthread++;
  }
  lanes_[Background] = streams_.front();
  if (used.contains(Background) && color < colorsEnd) {
    lanes_[Background] = streamLane();
    lanes_[Background].asyncOnPorts = true;
  }
  while (color < colorsEnd && microthread < kMicrothreads) streams_.push_back(streamLane());
}

Lanes::Kind Lanes::kindOf(const Movement& movement) const {
  if (movement.kind == MovementKind::Stream) return movement.background ? Background : Stream;
  if (movement.kind == MovementKind::Spill) return movement.async ? LaggingSpill : Spill;
  const Layout& from = program_.buffers[movement.source].type.layout.value();
  const Layout& to = program_.buffers[movement.destination].type.layout.value();
  return movement.async && movement.slice && !program_.buffers[movement.source].part && keepsOneAxis(from, to)
             ? GatherAhead
             : Collective;
}

std::vector<ExchangeOptions> Lanes::choicesFor(const Movement& movement) const {
  const Kind kind = kindOf(movement);
  std::vector<ExchangeOptions> choices = kind == Stream ? streams_ : std::vector{lanes_[kind]};
  for (ExchangeOptions& options : choices) {
    options.async = movement.async;
    options.add = movement.add;
    options.columnsFirst = movement.columnsFirst;
  }
  return choices;
}

ExchangeOptions Lanes::take(const Movement& movement) {
  const std::vector<ExchangeOptions> choices = choicesFor(movement);
  return choices[choices.size() > 1 ? streamCount_++ % choices.size() : 0];
}

}  // namespace waferloom::pe
