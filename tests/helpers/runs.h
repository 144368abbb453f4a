// What the tests of whole runs share.
#pragma once

#include <spdlog/sinks/ostream_sink.h>
#include <spdlog/spdlog.h>

#include "tests/helpers/formula_model.h"
#include "trainer/callbacks/catalog.h"
#include "trainer/trainer.h"

namespace waferloom::testing {

/// Keeps each metric, by step.
class Journal final : public Logger {
 public:
  using Series = std::map<int64_t, double>;

  void logMetrics(const Scalars& metrics, int64_t step) override {
    for (const auto& [name, value] : metrics) series_[name][step] = value;
  }
  const Series& operator[](const std::string& name) { return series_[name]; }

  static std::shared_ptr<Journal> addTo(TrainerOptions& options) {
    auto journal = std::make_shared<Journal>();
    options.loggers.push_back(journal);
    return journal;
  }

 private:
  std::map<std::string, Series> series_;
};

/// While it lives, warnings go to it instead of the console.
class Warnings {
 public:
  Warnings() {
    startLogging();
    outer_ = spdlog::default_logger();
    spdlog::set_default_logger(
        std::make_shared<spdlog::logger>("warnings", std::make_shared<spdlog::sinks::ostream_sink_st>(text_)));
    spdlog::default_logger()->set_level(spdlog::level::warn);
  }
  ~Warnings() { spdlog::set_default_logger(outer_); }
  Warnings(const Warnings&) = delete;
  Warnings& operator=(const Warnings&) = delete;

  std::string text() const { return text_.str(); }

 private:
  std::ostringstream text_;
  std::shared_ptr<spdlog::logger> outer_;
};

/// Sample i gives the only weight the gradient i + 1.
inline DataLoader countingLoader(int64_t samples, int64_t batchSize = 1) {
  return {std::make_shared<TensorDataset>(Tensors{{"w_gradient", at::arange(1, samples + 1, at::kFloat)}}), batchSize};
}

/// For that loader: the weight starts at 0, and SGD takes each gradient off it.
inline TrainerOptions countingRun(const BackendOptions& backend, const TrainingLoop& loop) {
  return {.model = withGivenGradients({{"w", at::zeros({1})}}),
          .optimizer = Optimizer("SGD", {{"lr", 1}}),
          .loop = loop,
          .seed = 1,
          .backend = backend};
}

inline double onlyWeight(Trainer& trainer) { return trainer.backend().weights().at("model.w").item<double>(); }

inline DataLoader tokenLoader(int64_t samples, int64_t batchSize, std::optional<uint32_t> shuffleSeed = {}) {
  return {std::make_shared<TensorDataset>(gptTask(tinyGptConfig(), samples).batch(0)), batchSize, shuffleSeed};
}

}  // namespace waferloom::testing
