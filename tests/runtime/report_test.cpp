// A report against the executable that it describes, and against what the cycle engine counts.
#include <numeric>

#include "ir/program/executable_file.h"
#include "passes/cost/estimate.h"
#include "passes/grid/layout_reason.h"
#include "runtime/report/layer_names.h"
#include "tests/helpers/reports.h"

namespace waferloom::testing {
namespace {

using Report = nlohmann::json;

double sumOf(const Report& rows, const char* key) {
  double sum = 0;
  for (const Report& row : rows) sum += row.value(key, 0.0);
  return sum;
}

double sumOverInstructions(const Report& report, const char* key) {
  return sumOf(report["kernels"], key) + sumOf(report["movements"], key);
}

double sumOverTracks(const Report& report, std::initializer_list<const char*> tracks) {
  double sum = 0;
  for (const char* track : tracks)
    for (const Report& span : report["timeline"].value(track, Report::array())) sum += span[1].get<double>();
  return sum;
}

struct ReportCase {
  const char* name;
  GridSize grid;
  std::optional<int64_t> microBatch;
  /// Of what the step takes if it may keep everything.
  std::optional<double> sramShare;
  std::optional<HalfType> half;
};

/// One step of the tiny GPT on the cycle engine.
class ReportedStep : public ::testing::TestWithParam<ReportCase> {
 protected:
  void SetUp() override {
    const ReportCase& wanted = GetParam();
    const Task task = gptTask();
    Recipe recipe = recipeFor(task, kPlainSgd);
    recipe.precision.half = wanted.half;
    options_ = onCycleEngine(folder_, wanted.grid);
    options_.compile.spillPrice = kAlwaysSpill;
    options_ = inMicroBatches(options_, wanted.microBatch.value_or(5));
    if (wanted.sramShare) options_ = squeezed(recipe, task.batch(0), options_, *wanted.sramShare);
    train(recipe, task, options_, 1);
    report_ = reportIn(options_);
  }

  void expectTheExecutablesTotals() const {
    const Executable executable = loadExecutable(folder_.path() / "compile/train.wlx");
    std::array<size_t, 2> counts = {};
    double cycles = 0;
    for (const Program& program : executable.programs) {
      cycles += estimate(program, options_.compile.wafer).cycles;
      walk(program.body, [&](const Instruction& instruction) {
        counts[0] += std::holds_alternative<Kernel>(instruction.action) ? 1 : 0;
        counts[1] += std::holds_alternative<Movement>(instruction.action) ? 1 : 0;
      });
    }
    EXPECT_EQ(counts, (std::array{report_["kernels"].size(), report_["movements"].size()}));
    EXPECT_NEAR(sumOverInstructions(report_, "exposed_cycles"), cycles, 1e-3);
    EXPECT_NEAR(sumOf(report_["modules"], "exposed_cycles"), cycles, 1e-3);
    EXPECT_NEAR(sumOverTracks(report_, {"compute", "collectives", "waits", "off_wafer"}), cycles, 1);

    const Program& placed = executable.programs.front();
    std::vector<std::pair<int64_t, int64_t>> planned;
    for (const Buffer& buffer : placed.buffers)
      if (buffer.address) planned.emplace_back(*buffer.address, buffer.type.bytesPerPe());
    std::vector<std::pair<int64_t, int64_t>> reported;
    for (const Report& tensor : report_["tensors"]) reported.emplace_back(tensor["address"], tensor["bytes_per_pe"]);
    EXPECT_EQ(reported, planned);
    const Report& bytes = report_["sram"]["peak"]["bytes_per_pe"];
    EXPECT_EQ(report_["sram"]["peak_bytes_per_pe"], placed.peakSramBytes());
    EXPECT_GE(bytes["gaps"], 0);
    EXPECT_EQ(sumOf(report_["modules"], "peak_bytes_per_pe") + bytes["gaps"].get<double>(),
              placed.peakSramBytes() - placed.codeBytes);
  }

  void expectTheCountedCycles() const {
    const double counted = sumOf(report_["programs"], "simulated_cycles");
    const double onAveragePe = sumOverInstructions(report_, "simulated_cycles");
    EXPECT_LE(onAveragePe, counted);
    EXPECT_GT(onAveragePe, 0.95 * counted);
    EXPECT_NEAR(sumOf(report_["modules"], "simulated_cycles"), onAveragePe, 1e-3);
    EXPECT_NEAR(sumOverTracks(report_, {"simulated", "stalls"}), onAveragePe, 2);

    // The first row is the ports'.
    const std::vector<double> stalls = report_["simulated_pes"]["stall_cycles"];
    const auto [width, height] = GetParam().grid;
    const double ofOptimizer = report_["modules"].back()["stall_cycles"];
    EXPECT_NEAR(sumOverInstructions(report_, "stall_cycles") - ofOptimizer,
                std::accumulate(stalls.begin() + width, stalls.end(), 0.0) / static_cast<double>(width * height), 1e-3);
  }

  void expectTheCountedTraffic() const {
    const int64_t width = GetParam().grid[kX];
    std::map<std::string, std::vector<double>> missing = report_["simulated_pes"]["wavelets"];
    double counted = 0;
    for (const auto& [direction, links] : missing) counted += std::accumulate(links.begin(), links.end(), 0.0);
    for (const Report& movement : report_["movements"])
      for (const Report& flow : report_["routes"][movement["route"].get<size_t>()]) {
        const bool isAlongRows = flow["direction"] == "east" || flow["direction"] == "west";
        const std::vector<double> columns = report_["profiles"][flow[isAlongRows ? "along" : "across"].get<size_t>()];
        const std::vector<double> rows = report_["profiles"][flow[isAlongRows ? "across" : "along"].get<size_t>()];
        const double wavelets = movement["wavelets"].get<double>() * flow["scale"].get<double>();
        std::vector<double>& links = missing[flow["direction"]];
        for (int64_t node = 0; node < std::ssize(links); ++node)
          links[node] -= wavelets * columns[node % width + 1] * rows[node / width];
      }
    double inSum = 0;
    double linkByLink = 0;
    for (const auto& [direction, links] : missing)
      for (const double wavelets : links) {
        inSum += wavelets;
        linkByLink += std::abs(wavelets);
      }
    fmt::print("Traffic is off by {:+.1f}% in sum, and {:.1f}% link by link\n", -100 * inSum / counted,
               100 * linkByLink / counted);
    EXPECT_LT(std::abs(inSum), 0.01 * counted);
    EXPECT_LT(linkByLink, 0.05 * counted);
  }

  ScratchFolder folder_;
  BackendOptions options_;
  Report report_;
};

TEST_P(ReportedStep, AgreesWithTheExecutableAndTheCycleEngine) {
  expectTheExecutablesTotals();
  expectTheCountedCycles();
  expectTheCountedTraffic();
  for (const Report& kernel : report_["kernels"])
    EXPECT_LE(kernel["lower_bound_cycles"], kernel["estimated_cycles"].get<double>() * (1 + 1e-9)) << kernel;
}

INSTANTIATE_TEST_SUITE_P(Cycle, ReportedStep,
                         ::testing::Values(ReportCase{"uneven", {7, 5}}, ReportCase{"sparse", {16, 16}},
                                           ReportCase{"microBatches", {4, 3}, 2},
                                           ReportCase{"spillsAndBlocks", {4, 3}, {}, 0.2},
                                           ReportCase{"half", {5, 4}, {}, {}, HalfType::Bfloat16}),
                         [](const auto& info) { return info.param.name; });

class ReportOfAnMlp : public ::testing::Test {
 protected:
  Report compile(std::optional<HalfType> half = {}) {
    recipe_.precision.half = half;
    return compiled(recipe_, mlpTask().batch(0), options_);
  }

  ScratchFolder folder_;
  BackendOptions options_ = onCsx(folder_, GridSize{4, 3});
  Recipe recipe_ = recipeFor(mlpTask(), kPlainSgd);
};

TEST_F(ReportOfAnMlp, KnowsEachTensorsKindInEitherPrecision) {
  for (const std::optional<HalfType>& half : {std::optional<HalfType>(), std::optional(HalfType::Bfloat16)}) {
    const Report report = compile(half);
    std::map<std::pair<bool, std::string>, std::set<std::string>> kinds;
    // The first layer's products are the only ones over the pixels.
    for (const Report& kernel : report["kernels"])
      if (kernel["kind"] == "product" && elementCount(kernel["extents"]) == int64_t{6} * 784 * 24) {
        EXPECT_EQ(kernel["module"], "model.fc_layers.0");
        for (const char* side : {"reads", "writes"})
          for (const size_t tensor : kernel[side])
            kinds[{kernel["backward"], side}].insert(report["tensors"][tensor]["kind"].get<std::string>());
      }
    EXPECT_THAT((kinds[{false, "reads"}]), ::testing::Contains("weights"));
    EXPECT_THAT((kinds[{true, "reads"}]), ::testing::Not(::testing::Contains("weights")));
    EXPECT_THAT((kinds[{true, "writes"}]), ::testing::ElementsAre("gradients"));
    for (const Report& tensor : report["tensors"])
      EXPECT_TRUE(tensor["name"] != "accumulate.input.inputs" || tensor["kind"] == "activations");
  }
}

TEST_F(ReportOfAnMlp, AProductsLowerBoundIsItsMultiplyAddsOnAllPes) {
  const Report kernels = compile()["kernels"];
  const Report& first = *std::ranges::find(kernels, "product", [](const Report& row) { return row["kind"]; });
  EXPECT_DOUBLE_EQ(first["lower_bound_cycles"], 6 * 784 * 24 / 12.0 / loadWafer().multiplyAddsPerCycle);
  EXPECT_THAT(first["why"], ::testing::ContainsRegex("^best of [0-9]+; x [a-z-]+, y [a-z-]+ "));
}

TEST_F(ReportOfAnMlp, TheModulesAddUpToTheStepOnSeveralWafersAndBatches) {
  recipe_.batchesPerUpdate = 3;
  options_ = inMicroBatches(options_, 2);
  options_.compile.wafers = 2;
  const Report report = compile();
  const Report& estimate = report["estimate"];
  EXPECT_GT(estimate["overlapped_optimizer_seconds"], 0);
  EXPECT_NEAR(sumOf(report["modules"], "step_seconds") + estimate["seconds"]["tree"].get<double>() +
                  estimate["seconds"]["fixed"].get<double>(),
              estimate["step_seconds"], 1e-12);
}

TEST(ReportedLayers, AreFoldedOnlyIfTheirWeightsAreAlike) {
  const std::set<Shape> wide = {{8, 4}};
  const std::set<Shape> narrow = {{4, 8}};
  const WeightShapes modules = {{"", {}},    {"a.0", {}},       {"a.0.f.0", wide},   {"a.0.f.1", narrow},
                                {"a.1", {}}, {"a.1.f.0", wide}, {"a.1.f.1", narrow}, {"b.0", wide},
                                {"b.1", {}}, {"b.2", wide},     {"b.3", wide},       {"b.4", narrow},
                                {"b.5", {}}, {"c.01", wide},    {"c.1", wide}};
  std::set<std::string> names;
  for (const auto& [module, folded] : foldLayerNames(modules)) names.insert(folded);
  EXPECT_THAT(names, ::testing::UnorderedElementsAre("", "a.*", "a.*.f.0", "a.*.f.1", "b.{0,2-3}", "b.1", "b.4", "b.5",
                                                     "c.01", "c.*"));
}

TEST(ReportedLayouts, NameWhatTheRunnerUpWouldCost) {
  const PricedLayout chosen = {.computeCycles = 100, .streamCycles = 50, .movementCycles = 10, .sramPenalty = 5};
  const auto against = [&](double compute, double movement, double sram) {
    return explainLayout(chosen, PricedLayout{Layout{{}, {{{{2}}, {}}}}, compute, 50, movement, sram}, 7);
  };
  EXPECT_EQ(against(90, 2020, 5), "best of 7; x c, y - adds 2,000 cycles a round, mostly movement");
  EXPECT_EQ(against(130, 20, 0), "best of 7; x c, y - adds 40 cycles a round, mostly compute");
  EXPECT_EQ(against(90, 10, 500), "best of 7; x c, y - takes more SRAM");
  EXPECT_EQ(against(100, 10, 5), "best of 7; x c, y - is as good");
  EXPECT_THAT(against(50, 10, 5), ::testing::HasSubstr("ended before it could move"));
  EXPECT_EQ(explainLayout(chosen, std::nullopt, 1), "the only split");
}

}  // namespace
}  // namespace waferloom::testing
