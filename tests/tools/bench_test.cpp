// The kernel library: its values, the cost model's estimates of it, and the published figures.
#include "ir/pe/text.h"
#include "tests/helpers/scratch.h"
#include "tools/bench/accuracy.h"
#include "tools/bench/tables.h"
#include "tools/bench/user_program.h"

namespace waferloom::testing {
namespace {

using bench::Measurement;
using bench::Request;

Measurement runKernel(const Request& request, const EngineOptions& options = {.kind = EngineKind::Cycle}) {
  const Wafer wafer = loadWafer();
  Measurement result = measure(buildWorkload(complete(request), wafer), wafer, options);
  EXPECT_EQ(result.isCorrect, true) << result.mismatch;
  return result;
}

/// Every algorithm of every kernel. Collectives come both short, where latency counts, and long, where links do.
std::vector<Request> everyKernelOn(const GridSize& grid) {
  std::vector<Request> requests;
  for (const bench::LibraryKernel& kernel : bench::library())
    for (const std::string& algorithm :
         kernel.algorithms.empty() ? std::vector<std::string>{"auto"} : kernel.algorithms) {
      if (algorithm == "cannon" && grid[kX] != grid[kY]) continue;
      requests.push_back({kernel.name, grid, {}, {}, algorithm});
      if (kernel.shapeForm.empty()) requests.push_back({kernel.name, grid, 4, {}, algorithm});
    }
  requests.push_back({"gemm", grid, {}, {}, "streamed", 0.75});
  return requests;
}

std::string nameOf(const Request& request) {
  return fmt::format("{} {} of {} on {}", request.kernel, request.algorithm, describeSize(complete(request)),
                     toString(request.grid));
}

void expectCloseEstimates(const std::vector<GridSize>& grids) {
  std::vector<double> errors;
  for (const GridSize& grid : grids)
    for (const Request& request : everyKernelOn(grid)) {
      SCOPED_TRACE(nameOf(request));
      const Measurement result = runKernel(request);
      errors.push_back(std::abs(result.estimatedCycles.value() / static_cast<double>(result.cycles) - 1));
      EXPECT_LE(errors.back(), 0.10);
      EXPECT_LE(result.lowerBoundCycles, result.cycles);
    }
  std::ranges::sort(errors);
  EXPECT_LE(errors[errors.size() / 2], 0.05);
  fmt::print("{} cases: the median error is {:.1f}%, and the largest {:.1f}%\n", errors.size(),
             100 * errors[errors.size() / 2], 100 * errors.back());
}

TEST(KernelLibrary, IsCorrectAndEstimatedWithin10Percent) { expectCloseEstimates({{4, 4}, {7, 5}, {16, 16}}); }
TEST(LongSweep, KernelsAreCorrectAndEstimatedWithin10Percent) {
  expectCloseEstimates({{4, 4}, {7, 5}, {8, 8}, {5, 12}, {16, 16}, {32, 8}, {32, 32}, {24, 40}, {64, 64}});
}

TEST(KernelLibrary, SomeOfThoseCasesAreBoundByALinkThatManyPesWant) {
  for (const Request& request :
       {Request{"transpose"}, Request{.kernel = "reduce", .grid = {16, 1}, .algorithm = "star"}}) {
    const Measurement result = runKernel(request);
    EXPECT_GT(result.linkUtilization, 0.9);
    EXPECT_GT(result.cycles, 4 * result.lowerBoundCycles);
  }
}

TEST(KernelLibrary, RunsOnOnePeOnLinesAndWhereMostPesHoldNothing) {
  for (const GridSize& grid : {GridSize{1, 1}, GridSize{5, 1}, GridSize{1, 5}, GridSize{6, 6}})
    for (Request request : everyKernelOn(grid)) {
      if (const std::optional<Shape> shape = complete(request).shape) request.shape = Shape(shape->size(), 3);
      if (request.algorithm == "cannon") request.shape.value()[1] = 12;
      SCOPED_TRACE(nameOf(request));
      const Measurement result = runKernel(request);
      EXPECT_LE(result.lowerBoundCycles, result.cycles);
      if (request.algorithm == "cannon" || request.algorithm == "streamed") continue;
      EXPECT_EQ(runKernel(request, {}).cycles, std::llround(result.estimatedCycles.value()));
    }
}

TEST(KernelLibrary, CountersDependNeitherOnThreadsNorOnRunningAhead) {
  // Large enough that bands of rows really run side by side.
  for (const Request& request :
       {Request{"broadcast", {48, 48}, 200}, Request{"allreduce", {32, 32}, 60, {}, "two_phase"},
        Request{"transpose", {40, 32}}, Request{"gemm", {24, 24}, {}, Shape{48, 48, 48}, "cannon"}}) {
    SCOPED_TRACE(nameOf(request));
    const Measurement plain = runKernel(request, {.kind = EngineKind::Cycle, .threads = 1, .runsAhead = false});
    for (const int threads : {1, 2, 4})
      EXPECT_EQ(runKernel(request, {.kind = EngineKind::Cycle, .threads = threads}).counters, plain.counters);
  }
}

TEST(KernelLibrary, AutoTakesTheFastest) {
  for (Request request :
       {Request{"reduce", {64, 1}, 1}, Request{"reduce", {64, 1}, 16}, Request{"reduce", {64, 1}, 200},
        Request{"reduce", {64, 1}, 4000}, Request{.kernel = "gemm", .grid = {4, 4}, .sparsity = 0.5}}) {
    const int64_t chosen = runKernel(request).cycles;
    for (const std::string& algorithm :
         std::ranges::find(bench::library(), request.kernel, &bench::LibraryKernel::name)->algorithms) {
      request.algorithm = algorithm;
      EXPECT_LE(chosen, runKernel(request).cycles) << nameOf(request);
    }
  }
}

TEST(KernelLibrary, TheStreamedProductSkipsZeroWeights) {
  const auto run = [](double sparsity) {
    return runKernel({"gemm", {4, 4}, {}, Shape{16, 512, 32}, "streamed", sparsity});
  };
  EXPECT_NEAR(static_cast<double>(run(0.75).cycles) / static_cast<double>(run(0).cycles), 0.25, 0.02);
}

TEST(KernelLibrary, EachKernelsTextRunsInTheSameCycles) {
  const Wafer wafer = loadWafer();
  for (const Request& request : everyKernelOn({3, 3})) {
    SCOPED_TRACE(nameOf(request));
    const bench::Workload workload = buildWorkload(complete(request), wafer);
    const std::string text = pe::toText(workload.lower(workload.grid));
    const bench::Workload parsed = bench::readUserProgram(text, "emitted.mlir", wafer);
    EXPECT_EQ(pe::toText(parsed.lower(parsed.grid)), text);
    const CycleCounters built = runKernel(request).counters.value();
    CycleCounters read = measure(parsed, wafer, {.kind = EngineKind::Cycle}).counters.value();
    // Text has places of its own: its lines.
    read.places = built.places;
    EXPECT_EQ(read, built);
  }
}

TEST(Accuracy, TheRequiredRowsAreCloseAndTheDocsHoldTheTable) {
  const std::vector<bench::AccuracyRow> rows = bench::measureAccuracy({.kind = EngineKind::Cycle});
  int required = 0;
  for (const bench::AccuracyRow& row : rows) {
    if (row.name.starts_with("`suite") || row.name.starts_with("`summa") || row.name.starts_with("`p2p-turn")) continue;
    EXPECT_NEAR(row.error(), 0, row.name.find("formula") != std::string::npos ? 0.05 : 0.10) << row.name;
    ++required;
  }
  EXPECT_EQ(required, 25);
  EXPECT_THAT(readFile(WAFERLOOM_SOURCE_DIR "/docs/accuracy.md"), ::testing::HasSubstr(toMarkdown(rows)));
}

TEST(BenchOutput, NamesStayTextInCsvAndSvg) {
  const Request request = bench::complete({"p2p"});
  const bench::Sweep sweep = {"=1+1, \"<b>\"", EngineKind::Cycle, {{request, runKernel(request)}}};
  EXPECT_THAT(toCsv(sweep), ::testing::HasSubstr(R"(,"'=1+1, ""<b>""",)"));
  EXPECT_THAT(toSvg(sweep), ::testing::HasSubstr("&#60;b&#62;"));
}

}  // namespace
}  // namespace waferloom::testing
