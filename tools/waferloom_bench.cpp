// `./dev bench`: the speed of the cycle engine, and the host time of a training step beside eager libtorch.
// With `steps` it is one contender of `./dev bench train` (tools/bench/training_contenders.py).
//
// The simulator and libtorch take turns in short rounds within one process, so that a noisy machine slows both alike.
#include <spdlog/spdlog.h>
#include <spdlog/stopwatch.h>

#include <algorithm>
#include <cstdio>
#include <iostream>
#include <thread>

#include "support/error.h"
#include "support/text.h"
#include "tools/bench/speed.h"
#include "zoo/run_config.h"

namespace waferloom {
namespace {

constexpr int kRounds = 8;
constexpr int kStepsPerRound = 10;
constexpr double kTargetRatio = 3;

/// The bare step, without callbacks.
Recipe recipeOf(const TrainerOptions& options) {
  return {.model = std::get<ModelFactory>(options.model),
          .optimizer = options.optimizer,
          .schedulers = options.schedulers,
          .precision = options.precision,
          .seed = options.seed.value_or(0)};
}

zoo::RunConfig trainingRunOf(const std::string& params) {
  return zoo::planRuns(zoo::readPhases(YamlValue::load(params), {}, zoo::Mode::Train), zoo::Mode::Train).front();
}

class Contender {
 public:
  Contender(std::string label, const zoo::RunConfig& run, const BackendOptions& options)
      : label_(std::move(label)), backend_(makeBackend(recipeOf(run.trainer), options)) {
    DataLoader loader = run.training.value();
    std::ranges::generate(batches_, [&] { return loader.next(); });
    backend_->prepareTraining(loader.example());
    backend_->start();
  }

  /// Returns its seconds.
  double step() {
    const Tensors& batch = batches_[steps_++ % batches_.size()];
    const spdlog::stopwatch clock;
    loss_ = backend_->accumulate(batch).at("loss").item<float>();
    backend_->update();
    return clock.elapsed().count();
  }

  void runRound() {
    // The other runtime's idle threads spin for a while. The first step after that refills the caches.
    std::this_thread::sleep_for(std::chrono::milliseconds(300));
    step();
    std::generate_n(std::back_inserter(seconds_), kStepsPerRound, [&] { return step(); });
    std::ranges::sort(seconds_);
  }

  /// Takes as many steps as each line of the standard input says.
  void answerTurns() {
    int64_t parameters = 0;
    for (const Parameter& parameter : backend_->learner().parameters()) parameters += parameter.value.numel();
    std::cout << Settings{{"parameters", parameters}} << '\n' << std::flush;
    for (size_t count = 0; std::cin >> count;) {
      std::vector<double> seconds(count);
      std::ranges::generate(seconds, [&] { return step(); });
      std::cout << Settings{{"seconds", seconds}, {"loss", loss_}} << '\n' << std::flush;
    }
  }

  double quantile(double fraction) const {
    return seconds_[static_cast<size_t>(fraction * static_cast<double>(seconds_.size() - 1))];
  }

  void print(const Contender& reference) const {
    fmt::print("{:<22} {:>10} {:>10} {:>10} {:>7.2f} {:>10.5f}\n", label_, formatSeconds(quantile(0.5)),
               formatSeconds(quantile(0.1)), formatSeconds(quantile(0.9)), quantile(0.5) / reference.quantile(0.5),
               loss_);
  }

 private:
  std::string label_;
  std::unique_ptr<Backend> backend_;
  /// Read beforehand, so that no reader competes for the cores.
  std::array<Tensors, 4> batches_;
  size_t steps_ = 0;
  std::vector<double> seconds_;
  float loss_ = 0;
};

bool timeTrainingStep(const std::string& params) {
  const zoo::RunConfig run = trainingRunOf(params);
  BackendOptions eager = run.trainer.backend;
  eager.device = DeviceKind::Cpu;
  BackendOptions onGrid = run.trainer.backend;
  onGrid.device = DeviceKind::Csx;
  onGrid.modelDir /= "bench";
  BackendOptions byCost = onGrid;
  byCost.compile.grid.reset();

  std::vector<Contender> contenders;
  contenders.emplace_back("eager libtorch", run, eager);
  contenders.emplace_back("CSX, grid by cost", run, byCost);
  if (onGrid.compile.grid) contenders.emplace_back("CSX, grid " + toString(*onGrid.compile.grid), run, onGrid);
  for (int round = 0; round < kRounds; ++round)
    for (Contender& contender : contenders) contender.runRound();

  fmt::print("Host time of one training step of {}, over {} steps\n", params, kRounds * kStepsPerRound);
  fmt::print("{:<22} {:>10} {:>10} {:>10} {:>7} {:>10}\n", "", "median", "10%", "90%", "ratio", "last loss");
  bool isMet = true;
  for (const Contender& contender : contenders) {
    contender.print(contenders.front());
    isMet &= contender.quantile(0.5) <= kTargetRatio * contenders.front().quantile(0.5);
  }
  fmt::print("Target, a ratio of at most {}: {}\n", kTargetRatio, isMet ? "met" : "MISSED");
  return isMet;
}

}  // namespace
}  // namespace waferloom

int main(int argc, char** argv) {
  try {
    spdlog::set_level(spdlog::level::warn);
    if (argc == 3 && std::string_view(argv[1]) == "steps") {
      const waferloom::zoo::RunConfig run = waferloom::trainingRunOf(argv[2]);
      waferloom::Ranks::join(run.trainer.backend.mostRanks());
      waferloom::Contender("", run, run.trainer.backend).answerTurns();
      return 0;
    }
    if (argc != 2) waferloom::fail(waferloom::Status::InvalidInput, "usage: waferloom-bench cycle|[steps] PARAMS.yaml");
    const std::string subject = argv[1];
    const bool isMet = subject == "cycle" ? waferloom::bench::timeCycleEngine() : waferloom::timeTrainingStep(subject);
    return isMet ? 0 : 1;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 1;
  }
}
