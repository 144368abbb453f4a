#include "tools/command_line.h"

#include <c10/util/Exception.h>

#include <CLI/CLI.hpp>

#include "support/mistakes.h"
#include "support/signals.h"
#include "support/terminal.h"
#include "tools/bench_command.h"
#include "tools/checkpoint_command.h"
#include "tools/config_command.h"
#include "tools/data_command.h"
#include "tools/place_command.h"
#include "tools/report_command.h"
#include "zoo/train_commands.h"

namespace waferloom {
namespace {

Status runCommand(std::span<char*> arguments) {
  CLI::App app("Compiles PyTorch models for a simulated wafer, and trains them on it.", "waferloom");
  app.set_version_flag("--version", "waferloom " WAFERLOOM_VERSION);
  app.require_subcommand(1);
  TrainCommands training(app);
  ReportCommand reports(app);
  ConfigCommand config(app);
  DataCommand data(app);
  CheckpointCommand checkpoint(app);
  BenchCommand bench(app);
  PlaceCommand place(app);
  // Only now, or each command would inherit it.
  app.footer("Example: waferloom config pull demo && waferloom fit demo.yaml && waferloom report model_dir");
  if (const std::optional<Status> status = parseArguments(app, {arguments.begin(), arguments.end()})) return *status;

  if (training.isChosen()) return training.run();
  if (reports.isChosen()) return reports.run();
  if (config.isChosen()) return config.run();
  if (place.isChosen()) return place.run();
  if (data.isChosen()) return data.run();
  return checkpoint.isChosen() ? checkpoint.run() : bench.run();
}

int report(Status status, const char* message) {
  std::fprintf(stderr, "%s %s\n", inked("error:", Ink::Red, stderr).c_str(), message);
  return static_cast<int>(status);
}

int reportEach(const InputErrors& errors) {
  std::fflush(stdout);
  for (const Mistake& mistake : errors.each())
    fmt::print(stderr, "{} {}\n",
               inked(mistake.status == Status::Unsupported ? "unsupported:" : "error:", Ink::Red, stderr),
               mistake.message);
  return static_cast<int>(errors.status());
}

}  // namespace

int runCommandLine(int argc, char** argv) {
  constexpr const char* kOutOfMemory = "the host is out of memory; try a smaller model or batch, or --compile_only";
  try {
    return static_cast<int>(runCommand(std::span(argv, argc).subspan(1)));
  } catch (const Dismissed&) {
    return 0;
  } catch (const Interrupted& stop) {
    // What a shell reports for a process that the signal has killed.
    constexpr int kSignalBase = 128;
    std::fprintf(stderr, "%s\n", stop.what());
    return kSignalBase + stop.signal();
  } catch (const InputErrors& errors) {
    return reportEach(errors);
  } catch (const Error& error) {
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

}  // namespace waferloom
