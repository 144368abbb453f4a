#include "tools/bench/accuracy.h"

#include "support/error.h"
#include "support/text.h"
#include "tools/bench/catalog.h"
#include "tools/bench/measure.h"
#include "tools/bench/user_program.h"

namespace waferloom::bench {
namespace {

constexpr std::string_view kRmsNorm = R"mlir(
  %x = grid.alloc <256xf32, 1x1 at (0, 0), x [], y []> at 0
  %gain = grid.alloc <256xf32, 1x1 at (0, 0), x [], y []> at 1024
  %scale = grid.alloc <f32, 1x1 at (0, 0), x [], y []> at 2048
  pe.kernel @squares { grid.product "a,a->." (%x, %x) -> (%scale) on <1x1 at (0, 0), x [], y []> }
  pe.kernel @root {
    grid.map ".->." (%scale) -> (%scale) on <1x1 at (0, 0), x [], y []> {
    ^bb0(%sum: f32):
      %share = arith.constant 3.90625e-3 : f32
      %epsilon = arith.constant 1.0e-5 : f32
      %mean = arith.mulf %sum, %share : f32
      %safe = arith.addf %mean, %epsilon : f32
      %inverse = math.rsqrt %safe : f32
      graph.yield %inverse : f32
    }
  }
  pe.code on (0, 0) { pe.task @main { pe.call @squares  pe.call @root  pe.mul %x, %scale -> %x  pe.mul %x, %gain -> %x } }
)mlir";

constexpr std::string_view kSumOnFourPes = R"mlir(
  %x = grid.alloc <512xf32, 4x1 at (0, 0), x [0], y []> at 0
  %sum = grid.alloc <f32, 4x1 at (0, 0), x [] partial sum, y []> at 512
  pe.kernel @sum {
    grid.map "a->." (%x) -> (%sum) on <4x1 at (0, 0), x [0], y []> { ^bb0(%value: f32): graph.yield %value : f32 }
  }
  pe.route color 0 on (0, 0) [east -> ramp]
  pe.route color 0 on (1:3, 0) [ramp -> west for 1, east -> west]
  pe.route color 0 on (3, 0) [ramp -> west]
  pe.code on (0, 0) { pe.task @main { pe.call @sum  pe.add %sum[0, 0, 0], color 0 -> %sum[0, 0, 0] } }
  pe.code on (1:4, 0) { pe.task @main { pe.call @sum  pe.copy %sum -> color 0 } }
)mlir";

class Experiments {
 public:
  Experiments(std::string_view wafer, const EngineOptions& options, std::vector<AccuracyRow>& rows)
      : wafer_(loadWafer(wafer)), options_(options), rows_(rows) {}

  void add(const std::string& name, const std::string& unit, double published, double simulated,
           const std::string& sets = "") {
    rows_.push_back({wafer_.name, name, unit, published, simulated, sets});
  }

  double line(const std::string& kernel, int64_t pes, int64_t words, std::string_view algorithm = kCheapest) const {
    return kernelCycles({.kernel = kernel, .grid = {pes, 1}, .words = words, .algorithm = std::string(algorithm)});
  }
  double kernelCycles(const Request& request) const { return cyclesOf(buildWorkload(complete(request), wafer_)); }

  double programCycles(std::string_view body, const GridSize& size = {1, 1}) const {
    return cyclesOf(
        readUserProgram(fmt::format("pe.program @row on {} {{ {} }}", toString(size), body), "accuracy", wafer_));
  }

  /// `{0}` in the instruction stands for a vector of `length` elements.
  double instructionCycles(fmt::format_string<std::string> instruction, int64_t length) const {
    return programCycles(
        fmt::format("%x = grid.alloc <4096xf32, 1x1 at (0, 0), x [], y []> at 0 "
                    "pe.code on (0, 0) {{ pe.task @main {{ {} }} }}",
                    fmt::format(instruction, fmt::format("%x[0:{}]", length))));
  }
  double elementsPerCycle(fmt::format_string<std::string> instruction) const {
    return (4096 - 512) / (instructionCycles(instruction, 4096) - instructionCycles(instruction, 512));
  }

  /// One PE's M x K times K x N.
  double productCycles(int64_t m, int64_t k, int64_t n) const {
    return programCycles(fmt::format(R"mlir(
      %a = grid.alloc <{0}x{1}xf32, {3}> at 0
      %b = grid.alloc <{1}x{2}xf32, {3}> at {4}
      %c = grid.alloc <{0}x{2}xf32, {3}> at {5}
      pe.kernel @product {{ grid.product "ac,cb->ab" (%a, %b) -> (%c) on <{3}> }}
      pe.code on (0, 0) {{ pe.task @main {{ pe.call @product }} }})mlir",
                                     m, k, n, toString(Layout()), 4 * m * k, 4 * (m + n) * k));
  }

 private:
  double cyclesOf(const Workload& workload) const {
    const Measurement result = measure(workload, wafer_, options_);
    if (!result.mismatch.empty())
      fail(Status::RunFailed, "{} gave a wrong value: {}", workload.grid.name, result.mismatch);
    return static_cast<double>(result.cycles);
  }

  Wafer wafer_;
  EngineOptions options_;
  std::vector<AccuracyRow>& rows_;
};

void measureFabric(Experiments& wse3) {
  wse3.add("`p2p-west`, slope from 1 to 32 hops", "cycles/hop", (104.0 - 42) / 31,
           (wse3.line("p2p", 33, 16) - wse3.line("p2p", 2, 16)) / 31, "hop_cycles");
  wse3.add("`p2p-word`, slope from 64 to 4,096 words", "cycles/wavelet", 1.125,
           (wse3.line("p2p", 2, 4096) - wse3.line("p2p", 2, 64)) / (4096 - 64), "cycles_per_wavelet");
  for (const auto& [words, receivers] : {std::pair(16, 1), {16, 512}, {64, 16}, {256, 64}, {512, 1}, {512, 512}})
    wse3.add(fmt::format("unbiased multicast fit, {} words to {}", words, receivers), "cycles",
             19 + 1.125 * words + 2 * receivers, wse3.line("broadcast", receivers + 1, words), "fabric_setup_cycles");
  wse3.add("`chain-reduce-256x446`", "cycles", 4.7e-6 * 850e6, wse3.line("reduce", 256, 446, "chain"));
  wse3.add("`p2p-turn`", "cycles", 20, wse3.kernelCycles({"p2p", {5, 5}, 16}) - wse3.line("p2p", 9, 16));
}

void measureCores(Experiments& wse3) {
  const std::string rate = "elements/cycle";
  wse3.add("`pe-copy-f16-hw`", rate, 4.82, wse3.elementsPerCycle("pe.copy f16 {0} -> {0}"),
           "fp16_simple_ops_per_cycle");
  wse3.add("`pe-copy-f32-hw`", rate, 2.44, wse3.elementsPerCycle("pe.copy {0} -> {0}"), "fp32_simple_ops_per_cycle");
  wse3.add("`pe-axpy-f16-hw`", rate, 2.92, wse3.elementsPerCycle("pe.fma f16 2.0, {0}, {0} -> {0}"),
           "fp16_multiply_adds_per_cycle");
  wse3.add("`pe-axpy-f32-hw`", rate, 0.5, wse3.elementsPerCycle("pe.fma 2.0, {0}, {0} -> {0}"),
           "fp32_multiply_adds_per_cycle");

  wse3.add("`suite-saxpy-opt`", "cycles", 1039, wse3.instructionCycles("pe.fma 2.0, {0}, {0} -> {0}", 512));
  wse3.add("`suite-relu-opt`", "cycles", 222, wse3.instructionCycles("pe.max {0}, 0.0 -> {0}", 512));
  wse3.add("`suite-dot-opt`", "cycles", 1616, wse3.productCycles(1, 512, 1));
  wse3.add("`suite-rmsnorm-opt`", "cycles", 4843, wse3.programCycles(kRmsNorm));
  wse3.add("`suite-gemv-rowpart-opt`", "cycles", 138, wse3.productCycles(8, 8, 1));
  wse3.add("`suite-treesum-opt`", "cycles", 251, wse3.programCycles(kSumOnFourPes, {4, 1}));
  wse3.add("`suite-matvec-ref`", "cycles", 783, wse3.productCycles(25, 25, 1));
  wse3.add("`summa-56` (the vendor's simulator)", "cycles", 51425,
           wse3.kernelCycles({.kernel = "gemm", .grid = {4, 4}, .shape = Shape{56, 56, 56}, .algorithm = "summa"}));
}

void measureSecondGeneration(Experiments& wse2) {
  struct Formula {
    std::string name;
    std::string kernel;
    std::string_view algorithm;
    double (*cycles)(double words, double pes);
    std::string slopeInPesSets;
  };
  constexpr double kRamp = 2;
  const std::array formulas = {
      Formula{"broadcast", "broadcast", kCheapest, [](double b, double p) { return b + p + 2 * kRamp; }, "hop_cycles"},
      Formula{"star", "reduce", "star", [](double b, double p) { return b * (p - 1) + 2 * kRamp + 1; }, ""},
      Formula{"chain", "reduce", "chain", [](double b, double p) { return b + (2 * kRamp + 2) * (p - 1); },
              "ramp_cycles"}};
  for (const auto& [name, kernel, algorithm, cycles, sets] : formulas) {
    const double start = wse2.line(kernel, 16, 64, algorithm);
    wse2.add(name + " formula, slope from 64 to 1,024 words", "cycles/word", (cycles(1024, 16) - cycles(64, 16)) / 960,
             (wse2.line(kernel, 16, 1024, algorithm) - start) / 960, sets.empty() ? "" : "cycles_per_wavelet");
    wse2.add(name + " formula, slope from 16 to 256 PEs", "cycles/PE", (cycles(64, 256) - cycles(64, 16)) / 240,
             (wse2.line(kernel, 256, 64, algorithm) - start) / 240, sets);
  }
  const std::string sets = "vector_setup_cycles";
  const double shortRows = wse2.productCycles(64, 48, 64);
  for (const auto& [shape, published] : {std::pair("768x768", 476866), {"3072x768", 477315}, {"768x3072", 476866}})
    wse2.add(fmt::format("`gemm-local-{}`", shape), "cycles", published, shortRows, sets);
  const double longRows = wse2.productCycles(128, 8, 64);
  for (const auto& [shape, published] : {std::pair("1024x1024", 150760), {"4096x1024", 150878}, {"1024x4096", 150759}})
    wse2.add(fmt::format("`gemm-local-{}`", shape), "cycles", published, longRows, sets);
}

std::string figure(double value) { return value < 20 ? fmt::format("{:.4g}", value) : withCommas(std::llround(value)); }

}  // namespace

std::vector<AccuracyRow> measureAccuracy(const EngineOptions& options) {
  std::vector<AccuracyRow> rows;
  Experiments wse3("wse3", options, rows);
  measureFabric(wse3);
  measureCores(wse3);
  Experiments wse2("wse2", options, rows);
  measureSecondGeneration(wse2);
  return rows;
}

std::string toMarkdown(const std::vector<AccuracyRow>& rows) {
  std::string text =
      "| Wafer | Figure | Unit | Published | Simulated | Error | Role |\n|---|---|---|---:|---:|---:|---|\n";
  for (const AccuracyRow& row : rows)
    text += fmt::format("| {} | {} | {} | {} | {} | {:+.1f}% | {} |\n", row.wafer, row.name, row.unit,
                        figure(row.published), figure(row.simulated), std::round(1000 * row.error()) / 10 + 0.0,
                        row.sets.empty() ? "**checks**" : "sets `" + row.sets + "`");
  return text;
}

}  // namespace waferloom::bench
