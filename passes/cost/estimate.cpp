#include "passes/cost/estimate.h"

#include <algorithm>
#include <utility>

#include "ir/program/timing.h"
#include "passes/cost/cycles.h"
#include "passes/cost/overlapped_rounds.h"
#include "passes/cost/sliced_movement.h"

namespace waferloom {
namespace {

/// The PEs run instructions in order. Beside them, asynchronous movements run in order on each of four channels.
///
/// Of a long loop or a repeat, one round is priced and stands for many.
class Timeline {
 public:
  Timeline(const Program& program, const Wafer& wafer, const EstimateOptions& options, int64_t ports)
      : program_(program), wafer_(wafer), options_(options), ports_(ports) {}

  Estimate finish() && {
    advance(program_.body, 0);
    return std::move(estimate_);
  }

 private:
  enum Channel : unsigned char { Streams, Background, Spills, Collectives };
  struct Transfer {
    const Movement* movement;
    double arrival;
  };

  double now() const { return estimate_.cycles; }

  void advance(std::span<const Instruction> sequence, int64_t iteration) {
    for (const Instruction& instruction : sequence) {
      present_ = &estimate_.instructions[instruction.origin.index];
      std::visit([&](const auto& action) { this->advance(action, iteration); }, instruction.action);
    }
  }

  void advanceTimes(const Sequence& sequence, int64_t iteration, int64_t times) {
    const double start = now();
    const std::array endsBefore = ends_;
    const std::vector<Transfer> before = inFlight_;
    const double outerWeight = std::exchange(weight_, weight_ * static_cast<double>(times));

    advance(sequence, iteration);

    weight_ = outerWeight;

    const double further = (now() - start) * static_cast<double>(times - 1);
    estimate_.cycles += further;
    for (const Channel channel : {Streams, Spills, Collectives})
      if (ends_[channel] != endsBefore[channel]) ends_[channel] += further;
    for (Transfer& transfer : inFlight_) {
      const auto isSame = [&](const Transfer& old) {
        return old.movement == transfer.movement && old.arrival == transfer.arrival;
      };
      if (!transfer.movement->background && std::ranges::none_of(before, isSame)) transfer.arrival += further;
    }
  }

  void spend(double cycles, double SpentCycles::* category) {
    estimate_.cycles += cycles;
    estimate_.*category += cycles * weight_;
    present_->spent.*category += cycles * weight_;
  }
  void waitUntil(double cycle, const Movement& movement) {
    const bool usesPorts = movement.kind == MovementKind::Stream || movement.kind == MovementKind::Spill;
    spend(std::max(0.0, cycle - now()), usesPorts ? &SpentCycles::portCycles : &SpentCycles::collectiveCycles);
  }

  void advance(const Kernel& kernel, int64_t iteration) {
    Computation work = kernel.computation;
    work.extents = kernel.extentsOfSlice(iteration);
    const double cycles = kernel.placement ? kernelCycles(wafer_, work, *kernel.placement)
                                           : offWaferCycles(wafer_, program_, kernel, iteration);
    present_->ownCycles += cycles * weight_;
    present_->leastCycles += weight_ * (kernel.placement ? leastKernelCycles(wafer_, work, *kernel.placement) : cycles);
    spend(cycles, kernel.placement ? &SpentCycles::computeCycles : &SpentCycles::offWaferCycles);
  }

  static Channel channelOf(const Movement& movement) {
    if (movement.background) return Background;
    if (movement.kind == MovementKind::Spill && movement.async) return Spills;
    // A port that waits for a spill sends nothing meanwhile.
    return movement.kind == MovementKind::Stream || movement.kind == MovementKind::Spill ? Streams : Collectives;
  }

  void advance(const Movement& movement, int64_t iteration) {
    const std::optional<SliceCost> cost =
        sliceCost(wafer_, program_, movement, loop_, iteration, options_.algorithm, ports_);
    if (!cost) return;
    if (!estimate_.forwardCycles && movement.add &&
        program_.buffers[program_.wholeOf(movement.destination)].isPersistent())
      estimate_.forwardCycles = now();
    present_->ownCycles += cost->total() * weight_;
    present_->linkCycles += cost->busyCycles * weight_;
    present_->wavelets += cost->wavelets * weight_;
    spend(cost->blockingCycles, &SpentCycles::collectiveCycles);
    const Channel channel = channelOf(movement);
    if (channel == Collectives && !movement.async) {
      spend(cost->busyCycles + cost->flightCycles, &SpentCycles::collectiveCycles);
      return;
    }
    // Streams have several microthreads. On any other channel, a PE waits for the one that there is.
    if (channel != Streams) waitUntil(ends_[channel], movement);
    if (channel == Streams && movement.kind == MovementKind::Stream) delayBackground(cost->busyCycles);
    ends_[channel] = std::max(ends_[channel], now()) + cost->busyCycles;
    const double arrival = ends_[channel] + cost->flightCycles;
    if (!movement.async) {
      waitUntil(arrival, movement);
      return;
    }
    inFlight_.push_back({&movement, arrival});
    if (channel == Background) backgroundWeight_ = weight_;
    if (channel == Collectives) spend(cost->datapathCycles, &SpentCycles::collectiveCycles);
  }

  /// Weights come first on the link that they share with a stream in the background.
  void delayBackground(double cycles) {
    if (ends_[Background] <= now()) return;
    const double delay = cycles * weight_ / backgroundWeight_;
    for (Transfer& transfer : inFlight_)
      if (transfer.movement->background && transfer.arrival > now()) transfer.arrival += delay;
    ends_[Background] += delay;
  }

  void advance(const Wait& wait, int64_t /*iteration*/) {
    const auto isAwaited = [&](const Transfer& transfer) { return transfer.movement->destination == wait.buffer; };
    const int64_t count = wait.leaving ? std::ranges::count_if(inFlight_, isAwaited) - *wait.leaving : 1;
    for (int64_t done = 0; done < count; ++done) {
      const auto oldest = std::ranges::find_if(inFlight_, isAwaited);
      waitUntil(oldest->arrival, *oldest->movement);
      inFlight_.erase(oldest);
    }
  }

  /// A loop settles within a few iterations, and only its last slices differ.
  void advance(const Loop& loop, int64_t /*iteration*/) {
    constexpr int64_t kFirst = 2;
    constexpr int64_t kLast = 2;
    loop_ = &loop;
    for (int64_t iteration = 0; iteration < loop.count;) {
      const int64_t times = iteration == kFirst ? std::max<int64_t>(1, loop.count - kFirst - kLast) : 1;
      times > 1 ? advanceTimes(loop.body, iteration, times) : advance(loop.body, iteration);
      iteration += times;
    }
    loop_ = nullptr;
  }

  /// Of several wafers, the one with the most micro-batches sets the time.
  void advance(const Repeat& repeat, int64_t /*iteration*/) {
    int64_t rounds = repeat.count;
    if (repeat.samples) {
      rounds = ceilDiv(std::max<int64_t>(0, repeat.count - idleWafers_), options_.wafers);
      idleWafers_ += rounds * options_.wafers - repeat.count;
    }
    if (rounds > 0)
      hasPhases(repeat) ? advanceOverlapped(phasesOf(repeat), rounds) : advanceTimes(repeat.body, 0, rounds);
  }

  void advance(const Phase& /*marker*/, int64_t /*iteration*/) {}

  /// Something that runs beside other things, `times` times over.
  Estimate priceApart(std::span<const Instruction> sequence, int64_t times = 1) const {
    Timeline timeline(program_, wafer_, options_, ports_);
    timeline.weight_ = weight_ * static_cast<double>(times);
    timeline.advance(sequence, 0);
    return std::move(timeline.estimate_);
  }

  /// Each phase counts by its share of the PEs. Without lags nothing flows, and the phases share out the whole time.
  void advanceOverlapped(const std::vector<PhaseBody>& phases, int64_t rounds) {
    std::vector<Estimate> parts;
    std::vector<double> roundCycles;
    roundCycles.reserve(phases.size());
    for (const PhaseBody& body : phases)
      roundCycles.push_back(parts.emplace_back(priceApart(body.instructions, rounds)).cycles);
    const double cycles = overlappedCycles(program_, phases, roundCycles, rounds);
    std::vector<double> shares = sharesOfPes(program_, phases);
    double busyCycles = 0;
    for (size_t i = 0; i < phases.size(); ++i) busyCycles += shares[i] * parts[i].total();
    if (longestLag(phases) == 0 && busyCycles > 0)
      for (double& share : shares) share *= cycles / busyCycles;

    const double spentBefore = estimate_.total();
    for (size_t i = 0; i < phases.size(); ++i) {
      estimate_.add(parts[i], shares[i]);
      parts[i].instructions[phases[i].instructions.front().origin.index].ownCycles = parts[i].total();
      for (auto& [index, cost] : parts[i].instructions) {
        cost.spent.add(std::exchange(cost.spent, {}), shares[i]);
        cost.linkCycles *= shares[i];
      }
      estimate_.instructions.merge(parts[i].instructions);
    }
    const double idleCycles = std::max(0.0, cycles - (estimate_.total() - spentBefore));
    estimate_.cycles += cycles - idleCycles;
    spend(idleCycles, &SpentCycles::idleCycles);
    present_->ownCycles = cycles;
  }

  /// The slowest region sets the time.
  void advance(const Parallel& parallel, int64_t /*iteration*/) {
    Estimate slowest;
    for (const Sequence& region : parallel.regions) {
      Estimate part = priceApart(region);
      estimate_.instructions.merge(part.instructions);
      if (part.cycles > slowest.cycles) slowest = std::move(part);
    }
    estimate_.append(slowest);
  }

  const Program& program_;
  const Wafer& wafer_;
  EstimateOptions options_;
  int64_t ports_;
  Estimate estimate_;
  InstructionCost* present_ = nullptr;
  const Loop* loop_ = nullptr;
  /// How many runs the instruction in hand stands for, and likewise the latest stream in the background.
  double weight_ = 1;
  double backgroundWeight_ = 1;
  int64_t idleWafers_ = 0;
  std::array<double, Collectives + 1> ends_ = {};
  /// Oldest first.
  std::vector<Transfer> inFlight_;
};

}  // namespace

void SpentCycles::add(const SpentCycles& other, double times) {
  for (const auto part : {&SpentCycles::computeCycles, &SpentCycles::collectiveCycles, &SpentCycles::portCycles,
                          &SpentCycles::offWaferCycles, &SpentCycles::idleCycles})
    this->*part += times * other.*part;
}

void Estimate::append(const Estimate& later) {
  add(later);
  cycles += later.cycles;
}

Estimate estimate(const Program& program, const Wafer& wafer, const EstimateOptions& options) {
  return Timeline(program, wafer, options, program.footprint().value_or(Rectangle()).end(kX)).finish();
}

}  // namespace waferloom
