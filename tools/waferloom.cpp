// The `waferloom` command.
#include <spdlog/pattern_formatter.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>

#include <CLI/CLI.hpp>

#include "support/error.h"
#include "tools/bench_command.h"
#include "zoo/run_config.h"

namespace waferloom {
namespace {

/// Python's spelling of the level, as in Model Zoo's logs.
class LevelName final : public spdlog::custom_flag_formatter {
 public:
  void format(const spdlog::details::log_msg& message, const std::tm& /*time*/, spdlog::memory_buf_t& line) override {
    line.append(std::string_view(message.level == spdlog::level::warn ? "WARNING" : "INFO"));
  }
  std::unique_ptr<custom_flag_formatter> clone() const override { return std::make_unique<LevelName>(); }
};

void setUpLogging() {
  auto formatter = std::make_unique<spdlog::pattern_formatter>();
  formatter->add_flag<LevelName>('*').set_pattern("%Y-%m-%d %H:%M:%S,%e %*:   %v");
  spdlog::set_default_logger(spdlog::stdout_logger_mt("waferloom"));
  spdlog::set_formatter(std::move(formatter));
}

struct Flag {
  std::string name;
  /// Empty for a switch.
  std::string valueName;
  std::string help;
  /// The config key that it overrides, if that is not its name.
  std::string key;
  std::string shortName;
};

void addFitFlags(CLI::App& command, Overrides& overrides) {
  const std::vector<Flag> flags = {
      {"target_device", "CSX|CPU", "The simulated wafer, or eager libtorch (default: the file's, else CSX)",
       "backend_type"},
      {"model_dir", "DIR", "Where reports and executables go (default: ./model_dir)", "", "-o"},
      {"validate_only", "", "Check the config, trace and verify the graph, then stop"},
      {"compile_only", "", "Run all passes, save the executable and the report, then stop"},
      {"max_steps", "N", "Stop after this step"},
      {"eval_steps", "N", "Batches for each validation (default: one pass)"},
      {"wafer", "NAME|FILE", "wse1, wse2, wse3 or a wafer file (default: wse3)"},
      {"grid", "WxH", "Spread over exactly this rectangle of PEs (default: chosen by cost)"},
      {"block", "WxH", "PEs to a host task; 1x1 runs each PE on its planned SRAM (default: by the program)"},
      {"threads", "N", "Host threads; results on CSX do not depend on it (default: all cores)"},
      {"engine", "fast|cycle", "Estimate simulated time, or count it wavelet by wavelet (default: fast)"},
      {"execution_strategy", "weight_streaming", "How the model is laid on the wafer"},
      {"num_csx", "1", "The number of wafers"},
      {"dump_ir", "", "Write the IR after each pass to MODEL_DIR/ir"},
  };
  for (const Flag& flag : flags) {
    std::string names = (flag.shortName.empty() ? "--" : flag.shortName + ",--") + flag.name;
    const auto set = [&overrides, flag](const std::string& text) {
      overrides.insert_or_assign(flag.key.empty() ? flag.name : flag.key, YamlValue::fromFlag("--" + flag.name, text));
    };
    if (flag.valueName.empty()) {
      command.add_flag_callback(names, [set] { set("true"); }, flag.help);
    } else {
      command.add_option_function<std::string>(names, set, flag.help)->type_name(flag.valueName)->take_last();
    }
  }
}

/// Model Zoo's flags have underscores; dashes work too. CLI11 takes the arguments in reverse.
std::vector<std::string> withUnderscores(std::span<char*> arguments) {
  std::vector<std::string> words(arguments.rbegin(), arguments.rend());
  for (std::string& word : words)
    if (word.starts_with("--")) std::replace(word.begin() + 2, std::ranges::find(word, '='), '-', '_');
  return words;
}

Status runCommand(std::span<char*> arguments) {
  CLI::App app("Compiles PyTorch models for a simulated wafer, and trains them on it.", "waferloom");
  app.set_version_flag("--version", "waferloom " WAFERLOOM_VERSION);
  app.require_subcommand(1);
  CLI::App& fit = *app.add_subcommand("fit", "Train a model, or check that it compiles and fits");
  fit.footer(
      "Example: waferloom fit examples/demo.yaml --compile_only --grid 32x32\n"
      "Exit status: 0 done, 1 the run failed, 2 invalid input, 3 not supported, 4 does not fit");
  std::string params;
  fit.add_option("params", params, "A config in Model Zoo's `trainer:` layout")->type_name("PARAMS.yaml")->required();
  Overrides overrides;
  addFitFlags(fit, overrides);
  BenchCommand bench(app);
  try {
    app.parse(withUnderscores(arguments));
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? Status::Done : Status::InvalidInput;
  }

  if (!fit.parsed()) return bench.run();
  setUpLogging();
  const zoo::RunConfig run = zoo::readRunConfig(YamlValue::load(params), overrides);
  Trainer(run.recipe, run.backend, run.loop, run.callbacks).fit(run.training, run.validation);
  return Status::Done;
}

int report(Status status, const char* message) {
  std::fprintf(stderr, "error: %s\n", message);
  return static_cast<int>(status);
}

}  // namespace
}  // namespace waferloom

int main(int argc, char** argv) {
  using waferloom::report;
  using waferloom::Status;
  constexpr const char* kOutOfMemory = "the host is out of memory; try a smaller model or batch, or --compile_only";
  try {
    return static_cast<int>(waferloom::runCommand(std::span(argv, argc).subspan(1)));
  } catch (const waferloom::Error& error) {
    return report(error.status(), error.what());
  } catch (const c10::Error& error) {
    const bool ranOut = error.msg().find("DefaultCPUAllocator") != std::string::npos;
    return report(Status::RunFailed, ranOut ? kOutOfMemory : error.what_without_backtrace());
  } catch (const std::bad_alloc&) {
    return report(Status::RunFailed, kOutOfMemory);
  } catch (const std::exception& error) {
    return report(Status::RunFailed, error.what());
  }
}
