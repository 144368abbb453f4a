// More stages and larger micro-batches both use the PEs better, and both hold more activations and lengthen the bubble.
// The search climbs over the two by rough estimates, and compiles only the best to the end.
#include "passes/pipeline/pipeline_search.h"

#include <spdlog/spdlog.h>

#include <ranges>

#include "ir/grid/export.h"
#include "passes/graph/residence.h"
#include "passes/graph/sample_flow.h"
#include "passes/grid/sram_overflow.h"
#include "passes/pipeline/floor_planner.h"
#include "passes/pipeline/layers.h"
#include "support/text.h"

namespace waferloom {
namespace {

constexpr double kNever = std::numeric_limits<double>::infinity();

mlir::func::FuncOp functionOf(mlir::ModuleOp module) { return *module.getOps<mlir::func::FuncOp>().begin(); }

double allSramBytes(const CompileOptions& options) {
  return static_cast<double>(options.peCount() * options.wafer.usableSramBytes());
}

[[noreturn]] void refuseAsPipeline(const CompileOptions& options, std::string_view what, double bytes,
                                   std::string_view alternative = "") {
  fail(Status::DoesNotFit,
       "the model does not fit on a {} grid of {} as a pipeline: {} need at least {} of SRAM, and the PEs have {} in "
       "all{}. Use {}--execution_strategy weight_streaming, which keeps the weights in external memory",
       toString(options.widestGrid()), options.wafer.name, what, formatBytes(bytes), formatBytes(allSramBytes(options)),
       bytes < allSramBytes(options) ? ", of which code, staging and uneven tiles leave too little" : "", alternative);
}

/// Each weight once as the kernels read it, and the sum of its gradient.
double residentBytesOf(mlir::func::FuncOp function) {
  double bytes = 0;
  const auto add = [&](mlir::Value tensor, int64_t elementBytes) {
    bytes += uncheckedElementCount(graph::shapeOf(tensor)) * static_cast<double>(elementBytes);
  };
  for (const mlir::BlockArgument argument : function.getArguments())
    if (!isBatch(argument) && !argument.use_empty())
      add(argument, llvm::all_of(argument.getUsers(), roundsAWeight) ? 2 : bufferTypeOf(argument).elementBytes());
  for (mlir::OpOperand& result : function.front().getTerminator()->getOpOperands())
    if (function.getResultAttr(result.getOperandNumber(), graph::kAddAttr)) add(result.get(), sizeof(float));
  return bytes;
}

std::vector<int64_t> microBatchSizes(const SampleFlow& flow, const CompileOptions& options) {
  using Mode = MicroBatching::Mode;
  const auto& [mode, pinned, explored] = options.microBatch;
  const int64_t batch = flow.batchSize();
  const int64_t perWafer = ceilDiv(batch, options.wafers);
  std::vector<int64_t> divisors;
  for (int64_t size = 1; size <= perWafer; ++size)
    if (batch % size == 0) divisors.push_back(size);

  if (mode == Mode::Pinned || mode == Mode::Whole || !flow.obstacle().empty()) {
    const int64_t size = mode == Mode::Pinned ? std::min(pinned, perWafer) : perWafer;
    // wl-split-batch says what is in the way.
    if (batch % size == 0 || !flow.obstacle().empty()) return {size};
    fail(Status::Unsupported,
         "a pipeline's micro-batches all have one size, and {} does not divide the batch of {}; set "
         "csx.performance.micro_batch_size to {} or to auto",
         size, batch, *(std::ranges::upper_bound(divisors, size) - 1));
  }
  std::vector<int64_t> sizes;
  for (const int64_t size : divisors)
    if (mode == Mode::Explore ? size >= explored.begin && size < explored.end
                              : sizes.empty() || 2 * size >= 3 * sizes.back())
      sizes.push_back(size);
  if (sizes.empty())
    fail(Status::InvalidInput,
         "no micro-batch from {} to {} divides the batch of {}, as a pipeline needs; widen the range", explored.begin,
         std::min(explored.end - 1, perWafer), batch);
  return sizes;
}

struct Pipeline {
  CompileOptions options;
  std::vector<PlacedStage> stages;
  Executable executable;
  double cycles = kNever;
};

class PipelineSearch {
 public:
  PipelineSearch(mlir::ModuleOp graph, const CompileOptions& options, std::vector<int64_t> sizes, int64_t batchSize)
      : graph_(graph), options_(options), sizes_(std::move(sizes)), batchSize_(batchSize) {
    const LayerLine line(functionOf(splitFor(0)), options);
    for (int64_t count = options.stages.value_or(line.mostStages()); counts_.empty() || (!options.stages && count >= 2);
         count = count * 3 / 4)
      counts_.push_back(count);
    rankBlindly(line);
  }

  /// Its cycles are infinite if nothing fits. The search must outlive it.
  Pipeline run() {
    constexpr ptrdiff_t kMostStarts = 4;
    constexpr size_t kMostFinalists = 3;
    std::vector<Point> starts(ranked_.begin(), ranked_.begin() + std::min(kMostStarts, std::ssize(ranked_)));
    starts.push_back(leanest());
    if (const auto start = std::ranges::find_if(starts, [&](Point point) { return roughCycles(point) < kNever; });
        start != starts.end())
      climb(*start);

    std::vector<Point> finalists;
    for (const auto& [point, planner] : planners_)
      if (planner.roughCycles()) finalists.push_back(point);
    std::ranges::stable_sort(finalists, {}, [&](Point point) { return roughCycles(point); });
    finalists.resize(std::min(finalists.size(), kMostFinalists));
    if (std::ranges::count(finalists, leanest()) == 0) finalists.push_back(leanest());
    for (const Point point : finalists)
      if (Pipeline pipeline = finish(point); pipeline.cycles < kNever) return pipeline;
    return {};
  }

  /// The smallest micro-batch in the fewest stages, and what that needs.
  std::pair<CompileOptions, double> leastDemand() { return {optionsAt(leanest()), plannerAt(leanest()).evenBytes()}; }

 private:
  /// Indices into `sizes_` and `counts_`.
  using Point = std::pair<int, int>;

  Point leanest() const { return {0, static_cast<int>(counts_.size() - 1)}; }

  CompileOptions optionsAt(Point point) const {
    CompileOptions options = options_;
    options.microBatch = {MicroBatching::Mode::Pinned, sizes_[point.first]};
    if (!counts_.empty()) options.stages = counts_[point.second];
    return options;
  }

  mlir::ModuleOp splitFor(int size) {
    mlir::OwningOpRef<mlir::ModuleOp>& split = splits_[size];
    if (!split) {
      split = graph_.clone();
      splitBatch(*split, optionsAt({size, 0}));
    }
    return *split;
  }

  mlir::OwningOpRef<mlir::ModuleOp> cutFor(Point point) {
    mlir::OwningOpRef<mlir::ModuleOp> cut = splitFor(point.first).clone();
    cutStages(*cut, optionsAt(point));
    return cut;
  }

  /// From the graph's totals alone, to know where to start. Those that are unlikely to fit come last.
  void rankBlindly(const LayerLine& smallest) {
    constexpr double kUsableShare = 0.6;
    const auto pes = static_cast<double>(options_.peCount());
    const double residentBytes = residentBytesOf(functionOf(graph_));
    std::multimap<std::pair<double, double>, Point> byMerit;
    for (int size = 0; size < std::ssize(sizes_); ++size)
      for (int count = 0; count < std::ssize(counts_); ++count) {
        const double scale = static_cast<double>(sizes_[size]) / static_cast<double>(sizes_.front());
        const auto stages = static_cast<double>(counts_[count]);
        const auto rounds = static_cast<double>(ceilDiv(batchSize_ / sizes_[size], options_.wafers));
        const double bytes = residentBytes + scale * smallest.savedBytes() * std::min(rounds, 1.5 * stages);
        const double latency = 100 + 4 * options_.wafer.hopCycles * std::sqrt(pes / stages);
        const double tick =
            scale * smallest.leastCycles() / pes + latency * static_cast<double>(smallest.members().size()) / stages;
        byMerit.insert(
            {{std::max(bytes, kUsableShare * allSramBytes(options_)), tick * (rounds + stages - 1)}, {size, count}});
      }
    std::ranges::copy(std::views::values(byMerit), std::back_inserter(ranked_));
  }

  FloorPlanner& plannerAt(Point point) {
    if (const auto known = planners_.find(point); known != planners_.end()) return known->second;
    FloorPlanner& planner = planners_.try_emplace(point, functionOf(*cutFor(point)), optionsAt(point)).first->second;
    spdlog::debug("With a micro-batch of {} and {} stages, a batch takes roughly {:.0f} cycles", sizes_[point.first],
                  counts_[point.second], planner.roughCycles().value_or(kNever));
    return planner;
  }

  double roughCycles(Point point) {
    const auto [size, count] = point;
    const bool exists = size >= 0 && size < std::ssize(sizes_) && count >= 0 && count < std::ssize(counts_);
    return exists ? plannerAt(point).roughCycles().value_or(kNever) : kNever;
  }

  /// The diagonal steps keep the activations in flight about the same.
  void climb(Point best) {
    constexpr double kWorthAnotherStep = 0.98;
    constexpr size_t kMostEstimates = 14;
    constexpr std::array<Point, 6> kSteps = {{{0, 1}, {0, -1}, {1, 0}, {-1, 0}, {1, 2}, {-1, -2}}};
    for (std::optional<Point> start; start != best;) {
      start = best;
      for (const auto& [size, count] : kSteps)
        for (Point next = best; planners_.size() < kMostEstimates; best = next) {
          next = {next.first + size, next.second + count};
          if (roughCycles(next) >= kWorthAnotherStep * roughCycles(best)) break;
        }
    }
  }

  /// Places and compiles it a few times, each time knowing better what the stages take.
  Pipeline finish(Point point) {
    constexpr int kUsualPlans = 3;
    constexpr int kMostPlans = 5;
    FloorPlanner& planner = plannerAt(point);
    const CompileOptions options = optionsAt(point);
    const mlir::OwningOpRef<mlir::ModuleOp> cut = cutFor(point);
    Pipeline best;
    for (int plan = 0; plan < (best.cycles < kNever ? kUsualPlans : kMostPlans); ++plan) {
      const std::optional<std::vector<PlacedStage>> stages = planner.place();
      if (!stages || std::ranges::equal(*stages, best.stages, {}, &PlacedStage::rectangle, &PlacedStage::rectangle))
        break;
      Executable executable = lower(*cut, *stages, options);
      const Program& program = executable.programs.front();
      const Estimate cost = estimate(program, options.wafer, {.wafers = options.wafers});
      spdlog::debug("Placed, it takes {:.0f} cycles and {} bytes per PE", cost.cycles, program.peakSramBytes());
      planner.learn(*stages, stageCostsOf(program, cost, options.wafers));
      if (program.peakSramBytes() <= program.sramBytes && cost.cycles < best.cycles)
        best = {options, *stages, std::move(executable), cost.cycles};
    }
    return best;
  }

  /// The result may overflow SRAM.
  static Executable lower(mlir::ModuleOp cut, const std::vector<PlacedStage>& stages, const CompileOptions& options) {
    mlir::OwningOpRef<mlir::ModuleOp> module = cut.clone();
    applyFloorPlan(functionOf(*module), stages);
    try {
      runPasses(*module, kRoutingPasses, options);
    } catch (const SramOverflow& overflow) {
      return {.programs = {*overflow.plan()}};
    }
    return grid::exportExecutable(*module);
  }

  mlir::ModuleOp graph_;
  const CompileOptions& options_;
  /// Ascending, and descending.
  std::vector<int64_t> sizes_;
  std::vector<int64_t> counts_;
  int64_t batchSize_;
  std::vector<Point> ranked_;
  std::map<int, mlir::OwningOpRef<mlir::ModuleOp>> splits_;
  std::map<Point, FloorPlanner> planners_;
};

[[noreturn]] void refuseActivations(PipelineSearch& search, const CompileOptions& options, const SampleFlow& flow) {
  const auto [leanest, bytes] = search.leastDemand();
  const int64_t size = leanest.microBatch.size;
  std::string alternatives;
  if (size > 1 && flow.obstacle().empty()) alternatives += "a smaller csx.performance.micro_batch_size, or ";
  if (options.stages > 2) alternatives += "fewer --stages, or ";
  if (options.widestGrid() != options.wafer.size) alternatives += "a larger --grid, or ";
  refuseAsPipeline(
      options,
      fmt::format("with micro-batches of {}{} in {} stages, its weights, gradients and activations in flight", size,
                  flow.obstacle().empty() ? "" : " (" + flow.obstacle() + ")", leanest.stages.value()),
      bytes, alternatives);
}

}  // namespace

Executable searchPipelines(mlir::ModuleOp graph, const CompileOptions& options, mlir::ModuleOp whole,
                           const DumpFolder& dumpFolder) {
  if (const double bytes = residentBytesOf(functionOf(graph)); bytes > allSramBytes(options))
    refuseAsPipeline(options, "its weights and gradients alone", bytes);
  const SampleFlow flow(functionOf(graph), options.batchSize);
  const std::vector<int64_t> sizes = microBatchSizes(flow, options);
  const bool explores = options.microBatch.mode == MicroBatching::Mode::Explore;

  std::deque<PipelineSearch> searches;
  std::vector<MicroBatchTrial> trials;
  Pipeline best;
  for (const int64_t size : std::span(sizes).first(explores ? sizes.size() : 1)) {
    PipelineSearch& search =
        searches.emplace_back(graph, options, explores ? std::vector{size} : sizes, flow.batchSize());
    Pipeline found = search.run();
    if (found.cycles == kNever) {
      trials.push_back({size, std::max(options.wafer.usableSramBytes() + 1,
                                       static_cast<int64_t>(search.leastDemand().second) / options.peCount())});
      break;
    }
    trials.push_back({found.options.microBatch.size, found.executable.programs.front().peakSramBytes(), found.cycles});
    if (found.cycles < best.cycles) best = std::move(found);
  }
  if (best.cycles == kNever) refuseActivations(searches.front(), options, flow);

  if (dumpFolder) {
    runPasses(whole, kCuttingPasses, best.options, dumpFolder);
    applyFloorPlan(*llvm::find_if(whole.getOps<mlir::func::FuncOp>(), readsBatch), best.stages);
    dumpAfter(kPipelinePasses[kCuttingPasses.size()], whole, dumpFolder);
    runPasses(whole, kRoutingPasses, best.options, dumpFolder);
  }
  best.executable.strategy = Strategy::Pipeline;
  best.executable.trials = std::move(trials);
  best.executable.whyUnsplit = flow.obstacle();
  return std::move(best.executable);
}

}  // namespace waferloom
