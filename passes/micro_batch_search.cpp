// Every size that is tried is compiled to the end and estimated, so the choice rests on the same figures as the report.
// A large model takes a while each time. So the search starts where experience says, and goes on only while it gains.
#include "passes/micro_batch_search.h"

#include <fmt/ranges.h>
#include <spdlog/spdlog.h>

#include <map>
#include <ranges>

#include "ir/graph/location.h"
#include "ir/program/timing.h"
#include "passes/graph/residence.h"
#include "passes/graph/sample_flow.h"
#include "passes/sram_fitting.h"
#include "support/arithmetic.h"

namespace waferloom {
namespace {

using Mode = MicroBatching::Mode;

/// Beyond this size the placing passes could not even count the bytes.
void requirePlaceableSizes(mlir::ModuleOp graph) {
  graph.walk([](graph::StructuredOp op) {
    for (const mlir::Value result : op->getResults())
      if (const Shape shape = graph::shapeOf(result); uncheckedElementCount(shape) > kMostElements) {
        const Origin origin = graph::originOf(op->getLoc());
        fail(Status::DoesNotFit, "the result of {}{} is {}, which no wafer holds; use a smaller batch or length",
             origin.op, inModule(origin), fmt::join(shape, "x"));
      }
  });
}

/// From `largest` down to 1, in steps of about two. Divisors are preferred, since a rest doubles the program.
std::vector<int64_t> sizeLadder(int64_t samples, int64_t largest) {
  std::vector<int64_t> sizes;
  for (int64_t limit = largest; limit >= 1; limit = sizes.back() * 2 / 3) {
    int64_t size = limit;
    while (samples % size != 0 && 2 * size > limit) --size;
    sizes.push_back(samples % size == 0 ? size : ceilDiv(samples, ceilDiv(samples, limit)));
  }
  return sizes;
}

/// Each side, as far as the wafer reaches.
GridSize doubled(GridSize grid, const Wafer& wafer) {
  for (const int axis : kAxes) grid[axis] = std::min(2 * grid[axis], wafer.size[axis]);
  return grid;
}

class MicroBatchSearch {
 public:
  MicroBatchSearch(mlir::ModuleOp graph, const CompileOptions& options)
      : graph_(graph),
        function_(*graph.getOps<mlir::func::FuncOp>().begin()),
        options_(options),
        flow_(function_, options.batchSize),
        samplesPerWafer_(ceilDiv(flow_.batchSize(), options.wafers)) {}

  /// The fastest that fits, or else the one that needs least.
  Attempt& run() {
    const MicroBatching& wanted = options_.microBatch;
    const bool explores = wanted.mode == Mode::Explore;
    if (wanted.mode == Mode::Pinned) {
      attempt(std::min(wanted.size, samplesPerWafer_));
    } else if (wanted.mode == Mode::Whole || !flow_.obstacle().empty()) {
      attempt(samplesPerWafer_);
    } else if (explores) {
      explore(wanted.explored);
    } else if (!fitsWithRoomToSpare(function_.front(), options_) || attempt(samplesPerWafer_).overflow) {
      climb();
    }
    for (const Attempt* leader = &best(); Attempt& each : std::views::values(attempts_))
      if (explores || &each == leader) refineSpills(each, graph_);
    return best();
  }

  std::vector<MicroBatchTrial> trials() const {
    std::vector<MicroBatchTrial> trials;
    trials.reserve(attempts_.size());
    for (const auto& [size, attempt] : attempts_)
      trials.push_back(attempt.overflow ? MicroBatchTrial{size, attempt.overflow->neededBytesPerPe()}
                                        : MicroBatchTrial{size, attempt.executable.programs.front().peakSramBytes(),
                                                          attempt.cycles});
    return trials;
  }

  /// Tries one other micro-batch if that is pinned, and one larger grid if that is given. Each takes as long as the
  /// compile itself, so only where the step has much to gain, and never for the largest models.
  std::vector<Alternative> alternativesTo(const Attempt& chosen) const {
    constexpr double kShareWorthTrying = 0.1;
    constexpr double kSizeRatioWorthTrying = 1.5;
    constexpr int64_t kMostKernels = 10'000;
    int64_t kernels = 0;
    walk(chosen.executable.programs.front().body, [&](const Instruction& instruction) {
      kernels += std::holds_alternative<Kernel>(instruction.action) ? 1 : 0;
    });
    if (kernels > kMostKernels) return {};

    std::vector<Alternative> alternatives;
    const auto tryOut = [&](const MicroBatching& microBatch, std::optional<GridSize> grid) {
      CompileOptions options = options_;
      options.microBatch = microBatch;
      if (grid) options.grid = grid;
      MicroBatchSearch search(graph_, options);
      if (const Attempt& other = search.run(); !other.overflow)
        alternatives.push_back({other.options.microBatch.size, grid, other.executable.programs.front().peakSramBytes(),
                                other.cycles, other.forwardCycles});
    };
    const Wafer& wafer = options_.wafer;
    const double worthwhileCycles = kShareWorthTrying * wafer.stepSeconds(chosen.cycles) * wafer.clockHz;
    const int64_t size = chosen.options.microBatch.size;
    const bool isPinned = options_.microBatch.mode == Mode::Pinned || options_.microBatch.mode == Mode::Whole;
    if (isPinned && flow_.obstacle().empty() && chosen.cycles - chosen.computeCycles >= worthwhileCycles) {
      const std::vector<int64_t> sizes = sizeLadder(samplesPerWafer_, samplesPerWafer_);
      const int64_t likely = sizes[likelyRung(sizes)];
      if (static_cast<double>(std::max(likely, size)) >=
          kSizeRatioWorthTrying * static_cast<double>(std::min(likely, size)))
        tryOut({Mode::Pinned, likely}, std::nullopt);
    }
    if (options_.widestGrid() != wafer.size && chosen.cycles >= worthwhileCycles)
      tryOut(options_.microBatch, doubled(options_.widestGrid(), wafer));
    return alternatives;
  }

  const std::string& whyUnsplit() const { return flow_.obstacle(); }

 private:
  Attempt& best() { return *std::ranges::min_element(std::views::values(attempts_), isBetter); }

  Attempt& attempt(int64_t size) {
    const auto [entry, isNew] = attempts_.try_emplace(size);
    CompileOptions pinned = options_;
    pinned.microBatch = {Mode::Pinned, size};
    if (isNew) entry->second = fitToSram(graph_, pinned);
    return entry->second;
  }

  void explore(Interval range) {
    constexpr int64_t kFewSizes = 8;
    if (range.begin > samplesPerWafer_)
      fail(Status::InvalidInput,
           "micro-batches from {} up cannot be explored, since a wafer has {} samples; lower `min`", range.begin,
           samplesPerWafer_);
    range.end = std::min(range.end, samplesPerWafer_ + 1);
    for (const int64_t size : sizeLadder(samplesPerWafer_, range.end - 1)) attempt(std::max(size, range.begin));
    if (range.size() <= kFewSizes)
      for (int64_t size = range.begin; size < range.end; ++size) attempt(size);
  }

  /// A micro-batch should be large enough that computing a weight's gradient takes as long as sending it. It should
  /// also be small enough that an activation between two layers takes a small part of SRAM, since some twenty are in
  /// use.
  double likelySize() const {
    constexpr double kTilesInSram = 32;
    constexpr double kUsualEfficiency = 0.6;
    const Wafer& wafer = options_.wafer;
    const auto pes = static_cast<double>(options_.peCount());
    const auto samples = static_cast<double>(flow_.batchSize());
    std::vector<std::pair<double, double>> products;
    for (graph::ProductOp product : mlir::func::FuncOp(function_).getOps<graph::ProductOp>()) {
      if (!flow_.dims().contains(product) || storageOf(product.getRight(), *product->getBlock()) != Storage::External)
        continue;
      const Computation work = graph::StructuredOp(product).computation();
      const double bytes = uncheckedElementCount(graph::shapeOf(product.getLeft())) * sizeof(float);
      const double computeCycles =
          uncheckedElementCount(work.extents) * pointCycles(wafer, work) / kUsualEfficiency / pes;
      const double sendCycles = linkCycles(wafer, options_.widestGrid()[kX],
                                           uncheckedElementCount(graph::shapeOf(product.getRight())) * sizeof(float));
      products.emplace_back(samples * pes * static_cast<double>(wafer.usableSramBytes()) / kTilesInSram / bytes,
                            samples * sendCycles / computeCycles);
    }
    if (products.empty()) return samples;
    std::ranges::sort(products);
    const auto [roomFor, worthSending] = products[products.size() * 2 / 3];
    return std::max(1.0, std::min(roomFor, std::max(worthSending, roomFor / 4)));
  }

  int64_t likelyRung(const std::vector<int64_t>& sizes) const {
    const double likely = likelySize();
    const auto distance = [&](int64_t size) { return std::abs(std::log(static_cast<double>(size) / likely)); };
    return std::ranges::min_element(sizes, {}, distance) - sizes.begin();
  }

  void climb() {
    constexpr double kWorthAnotherStep = 0.97;
    const std::vector<int64_t> sizes = sizeLadder(samplesPerWafer_, samplesPerWafer_);
    const auto cyclesAt = [&](int64_t rung) {
      return rung >= 0 && rung < std::ssize(sizes) ? attempt(sizes[rung]).cycles
                                                   : std::numeric_limits<double>::infinity();
    };
    int64_t start = likelyRung(sizes);
    while (std::isinf(cyclesAt(start)) && start + 1 < std::ssize(sizes)) ++start;
    // Layouts change with the size, so both directions may gain. But a larger one that must spill more will not, and is
    // the slowest to try.
    for (const int step : {1, -1}) {
      int64_t rung = start;
      while (cyclesAt(rung + step) < kWorthAnotherStep * cyclesAt(rung)) rung += step;
      if (rung != start && attempt(sizes[start]).waitsForSpills) return;
    }
  }

  mlir::ModuleOp graph_;
  mlir::func::FuncOp function_;
  const CompileOptions& options_;
  SampleFlow flow_;
  int64_t samplesPerWafer_;
  std::map<int64_t, Attempt> attempts_;
};

/// Tries what a user could change without changing the model, from the smallest change up.
std::string settingThatFits(mlir::ModuleOp graph, CompileOptions options, int64_t neededBytesPerPe) {
  const CompileOptions asked = options;
  const auto sizeThatFits = [&]() -> std::optional<int64_t> {
    MicroBatchSearch search(graph, options);
    const Attempt& best = search.run();
    return best.overflow ? std::nullopt : std::optional(best.options.microBatch.size);
  };
  const bool isFree = std::exchange(options.microBatch, {}).mode == Mode::Auto;
  if (const std::optional<int64_t> size = isFree ? std::nullopt : sizeThatFits())
    return fmt::format("It fits with csx.performance.micro_batch_size: {}, which auto finds", *size);

  const std::string andAuto = isFree ? "" : " and csx.performance.micro_batch_size: auto";
  while (options.widestGrid() != options.wafer.size) {
    options.grid = doubled(options.widestGrid(), options.wafer);
    if (sizeThatFits()) return fmt::format("It fits with --grid {}{}", toString(*options.grid), andAuto);
  }
  options = asked;
  for (int tries = 0; tries < 2; ++tries, neededBytesPerPe *= 4) {
    options.wafer.sramBytes = roundUp(options.wafer.reservedSramBytes + neededBytesPerPe * 5 / 4, 1024);
    if (sizeThatFits())
      return fmt::format(
          "No micro-batch fits, so use a shorter sequence or a narrower model. As it is, it fits on a wafer "
          "like {} but with `sram_bytes: {}`",
          options.wafer.name, options.wafer.sramBytes);
  }
  return "No micro-batch fits, nor does more SRAM help; use a shorter sequence or a narrower model";
}

}  // namespace

Executable searchMicroBatches(mlir::ModuleOp graph, const CompileOptions& options,
                              const std::function<void(const CompileOptions&)>& onChosen) {
  requirePlaceableSizes(graph);
  MicroBatchSearch search(graph, options);
  Attempt& best = search.run();
  if (const std::optional<SramOverflow>& overflow = best.overflow) {
    try {
      onChosen(best.options);
    } catch (const SramOverflow&) {
      spdlog::debug("The IR ends where the plan overflows");
    }
    const std::string unsplit =
        search.whyUnsplit().empty() ? "" : fmt::format("The batch cannot be split, since {}. ", search.whyUnsplit());
    const std::string remedy = settingThatFits(graph, options, overflow->neededBytesPerPe());
    throw SramOverflow(fmt::format("{}. {}{}", overflow->what(), unsplit, remedy), overflow->plan(),
                       SramOverflow::Search{best.options.microBatch.size, search.trials(), remedy});
  }
  onChosen(best.options);
  best.executable.trials = search.trials();
  best.executable.alternatives = search.alternativesTo(best);
  best.executable.whyUnsplit = search.whyUnsplit();
  return std::move(best.executable);
}

}  // namespace waferloom
