#include "tools/bench_command.h"

#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>

#include <CLI/CLI.hpp>
#include <ranges>

#include "ir/pe/text.h"
#include "support/files.h"
#include "support/text.h"
#include "support/text_file.h"
#include "support/yaml.h"
#include "tools/bench/accuracy.h"
#include "tools/bench/tables.h"
#include "tools/bench/user_program.h"

namespace waferloom {
namespace {

using BenchFlags = std::map<std::string, std::string>;

std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> parts;
  for (size_t begin = 0, end = 0; end != std::string_view::npos; begin = end + 1) {
    end = text.find(separator, begin);
    parts.emplace_back(trimmed(text.substr(begin, end - begin)));
  }
  return parts;
}

std::optional<YamlValue> findFlag(const BenchFlags& flags, const std::string& name) {
  return flags.contains(name) ? std::optional(YamlValue::fromFlag("--" + name, flags.at(name))) : std::nullopt;
}

void refuseFlags(const BenchFlags& flags, const std::vector<std::string>& names, std::string_view reason) {
  for (const std::string& name : names)
    if (flags.contains(name)) fail(Status::InvalidInput, "--{} does not apply {}", name, reason);
}

EngineOptions readEngine(const BenchFlags& flags) {
  EngineOptions options = {.kind = EngineKind::Cycle};
  if (const auto engine = findFlag(flags, "engine"); engine && engine->oneOf({"cycle", "fast"}) == "fast")
    options.kind = EngineKind::Fast;
  if (const auto threads = findFlag(flags, "threads"))
    options.threads = threads->integer(1, EngineOptions::kMostThreads);
  return options;
}

void setGrid(bench::Request& request, const YamlValue& value) {
  const std::optional<GridSize> grid = parseGridSize(value.text());
  if (!grid) value.invalid(fmt::format("'{}' is no size; write one as in 16x16", value.text()));
  request.grid = *grid;
}

void setShape(bench::Request& request, const YamlValue& value) {
  request.shape.emplace();
  for (const std::string& side : split(lowerCase(value.text()), 'x')) {
    const std::optional<int64_t> extent = parseInteger(side);
    if (!extent || *extent < 1) value.invalid(fmt::format("'{}' is no shape; write one as in 64x128x64", value.text()));
    request.shape->push_back(*extent);
  }
}

/// Every combination of the comma lists.
std::vector<bench::Request> readRequests(const bench::Request& common, const BenchFlags& flags) {
  std::vector<bench::Request> requests = {common};
  const auto sweep = [&](const std::string& name, void (*set)(bench::Request&, const YamlValue&)) {
    if (!flags.contains(name)) return;
    for (const bench::Request& request : std::exchange(requests, {}))
      for (const std::string& item : split(flags.at(name), ','))
        set(requests.emplace_back(request), YamlValue::fromFlag("--" + name, item));
  };
  sweep("grid", setGrid);
  sweep("words", [](bench::Request& request, const YamlValue& value) { request.words = value.integer(); });
  sweep("shape", setShape);
  sweep("sparsity", [](bench::Request& request, const YamlValue& value) { request.sparsity = value.number({0, 1}); });
  sweep("algorithm", [](bench::Request& request, const YamlValue& value) {
    request.algorithm = lowerCase(value.text());
    std::ranges::replace(request.algorithm, '-', '_');
  });
  for (bench::Request& request : requests) request = bench::complete(request);
  return requests;
}

/// Runs points, and prints their results when all have run.
class SweepRunner {
 public:
  explicit SweepRunner(const BenchFlags& flags)
      : flags_(flags),
        wafer_(flags.contains("wafer") ? loadWafer(flags.at("wafer")) : loadWafer()),
        engine_(readEngine(flags)),
        sweep_{wafer_.name, engine_.kind} {
    if (flags.contains("json")) refuseFlags(flags, {"csv"}, "beside --json; choose one");
    if (engine_.kind == EngineKind::Fast) refuseFlags(flags, {"counters"}, "to the fast engine, which counts nothing");
    if (wafer_.unvalidated) spdlog::warn("{} is unvalidated: most of its timing is assumed", wafer_.name);
  }

  void runFile(const std::string& path) {
    refuseFlags(flags_, {"grid", "words", "shape", "sparsity", "algorithm"}, "to a file, which has its own sizes");
    refuseFlags(flags_, {"emit"}, "to a file, which is a pe program already");
    constexpr int64_t kLargestProgramBytes = 64 << 20;
    const bench::Workload workload = bench::readUserProgram(readText(path, kLargestProgramBytes), path, wafer_);
    run({workload.grid.name}, workload);
  }

  void runKernel(const std::string& kernel) {
    const std::vector<bench::Request> requests =
        readRequests({.kernel = kernel, .isForFastEngine = engine_.kind == EngineKind::Fast}, flags_);
    if (requests.size() > 1) refuseFlags(flags_, {"counters", "emit"}, "to a sweep; give one grid, size and algorithm");
    for (const bench::Request& request : requests) {
      try {
        run(request, bench::buildWorkload(request, wafer_));
      } catch (const Error& error) {
        // One point that does not fit is no reason to lose the others.
        if (requests.size() == 1) throw;
        sweep_.points.push_back({request, std::nullopt, error.what()});
        complain(error.status(), error.what());
      }
    }
  }

  Status report() const {
    auto* print = bench::toTerminalText;
    if (flags_.contains("json")) print = bench::toJson;
    if (flags_.contains("csv")) print = bench::toCsv;
    fmt::print("{}", print(sweep_));
    std::fflush(stdout);
    if (flags_.contains("svg")) writeFile(flags_.at("svg"), bench::toSvg(sweep_));
    return status_;
  }

 private:
  void run(bench::Request request, const bench::Workload& workload) {
    if (flags_.contains("emit")) writeFile(flags_.at("emit"), pe::toText(workload.lower(workload.grid)));
    bench::Measurement result = bench::measure(workload, wafer_, engine_);
    if (!result.mismatch.empty())
      complain(Status::RunFailed, request.kernel + " gave a wrong value: " + result.mismatch);
    if (flags_.contains("counters")) writeFile(flags_.at("counters"), bench::countersToCsv(result));
    if (result.counters) result.counters->nodes = std::vector<CycleCounters::Node>();
    request.grid = result.grid;
    sweep_.points.push_back({std::move(request), std::move(result)});
  }

  void complain(Status status, const std::string& message) {
    fmt::print(stderr, "error: {}\n", message);
    if (status_ == Status::Done || status == Status::RunFailed) status_ = status;
  }

  const BenchFlags& flags_;
  Wafer wafer_;
  EngineOptions engine_;
  bench::Sweep sweep_;
  Status status_ = Status::Done;
};

std::string listKernels() {
  std::string text = "Kernels:\n";
  for (const bench::LibraryKernel& kernel : bench::library()) {
    std::string flags = kernel.shapeForm.empty() ? "--words N" : "--shape " + kernel.shapeForm;
    for (const std::string& algorithm : kernel.algorithms)
      flags += (&algorithm == kernel.algorithms.data() ? " --algorithm " : "|") + algorithm;
    text += fmt::format("- {}: {}\n", kernel.name, flags);
  }
  return text;
}

}  // namespace

BenchCommand::BenchCommand(CLI::App& app) {
  CLI::App& command = *app.add_subcommand("bench", "Count the cycles of a kernel, or of your own pe program");
  command
      .add_option("kernel", target_, "A kernel, a pe program, or `accuracy` for published against simulated figures")
      ->type_name("KERNEL|FILE.mlir")
      ->required();
  const auto option = [&](const std::string& name, const std::string& valueName, const std::string& help) {
    const auto set = [this, name](const std::string& value) { flags_[name] = value; };
    if (valueName.empty()) {
      command.add_flag_callback("--" + name, [set] { set(""); }, help);
    } else {
      command.add_option_function<std::string>("--" + name, set, help)->type_name(valueName);
    }
  };
  option("grid", "WxH,...", "The PEs (default: 16x16)");
  option("words", "N,...", "A collective's length in 32-bit words (default: 256)");
  option("shape", "MxKxN,...", "Any other kernel's size (default: grows with the grid)");
  option("algorithm", "NAME,...", "See below (default: auto, the cheapest by the cost model)");
  option("sparsity", "F,...", "The fraction of a gemm's weights that are zero");
  option("wafer", "NAME|FILE", "wse1, wse2, wse3 or a wafer file (default: wse3)");
  option("engine", "cycle|fast", "The fast engine checks values and only estimates cycles (default: cycle)");
  option("threads", "N", "Host threads; cycles and values do not depend on it (default: all cores)");
  option("json", "", "Print JSON: an object, or for a sweep an array");
  option("csv", "", "Print CSV");
  option("svg", "FILE", "Also plot the cycles");
  option("counters", "FILE", "Write each PE's and link's counters as CSV");
  option("emit", "FILE", "Write the kernel's pe program");
  command.footer(listKernels() + "\nExample: waferloom bench reduce --grid 64x1 --words 1,256 --algorithm star,chain");
}

Status BenchCommand::run() const {
  // Standard output is for results alone.
  spdlog::set_default_logger(spdlog::stderr_logger_mt("waferloom"));
  spdlog::set_pattern("%v");
  if (target_ == "accuracy") {
    for (const std::string& name : std::views::keys(flags_))
      if (name != "threads") refuseFlags(flags_, {name}, "to the accuracy table");
    fmt::print("{}", bench::toMarkdown(bench::measureAccuracy(readEngine(flags_))));
    return Status::Done;
  }
  SweepRunner runner(flags_);
  target_.find_first_of("./") != std::string::npos ? runner.runFile(target_) : runner.runKernel(lowerCase(target_));
  return runner.report();
}

}  // namespace waferloom
