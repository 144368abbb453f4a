#include "trainer/trainer.h"

#include <spdlog/spdlog.h>

#include <cmath>
#include <set>

#include "support/arithmetic.h"
#include "support/error.h"
#include "trainer/progress.h"

namespace waferloom {
namespace {

std::string_view deviceLabel(DeviceKind device) { return device == DeviceKind::Csx ? "CSX" : "cpu"; }

std::string validationPass(size_t loader) { return loader == 0 ? "eval" : fmt::format("eval_{}", loader); }

std::vector<std::string> validationOutputs(const Model& model) {
  std::set<std::string> outputs = {"loss"};
  for (const Metric& metric : model.metrics()) outputs.insert({metric.numerator, metric.denominator});
  return {outputs.begin(), outputs.end()};
}

}  // namespace

Trainer::Trainer(const Recipe& recipe, const BackendOptions& options, const TrainingLoop& loop,
                 std::vector<std::shared_ptr<Callback>> callbacks)
    : options_(options), loop_(loop), callbacks_(std::move(callbacks)), backend_(makeBackend(recipe, options)) {}

int64_t Trainer::totalSteps(const DataLoader& training) const {
  const int64_t perEpoch = loop_.stepsPerEpoch.value_or(training.batchesPerEpoch());
  if (perEpoch > training.batchesPerEpoch())
    fail(Status::InvalidInput, "steps_per_epoch is {}, but the training data has only {} batches", perEpoch,
         training.batchesPerEpoch());
  if (!loop_.numEpochs) return loop_.maxSteps.value_or(perEpoch);
  return std::min(*loop_.numEpochs * perEpoch, loop_.maxSteps.value_or(std::numeric_limits<int64_t>::max()));
}

int64_t Trainer::stepsBetweenValidations(int64_t totalSteps) const {
  const double fraction = loop_.evalEveryFraction.value_or(1);
  return loop_.evalEverySteps.value_or(static_cast<int64_t>(std::ceil(fraction * static_cast<double>(totalSteps))));
}

void Trainer::prepare(const DataLoader& training, const std::vector<DataLoader>& validation) {
  backend_->prepareTraining(training.peek());
  for (size_t i = 0; i < validation.size(); ++i)
    backend_->prepareForward(validationPass(i), validation[i].peek(), validationOutputs(backend_->learner().model()));
  for (const std::shared_ptr<Callback>& callback : callbacks_) callback->prepare(*backend_);
}

void Trainer::fit(DataLoader training, const std::vector<DataLoader>& validation) {
  const std::vector<DataLoader> loaders =
      loop_.evalEverySteps || loop_.evalEveryFraction ? validation : std::vector<DataLoader>();
  const int64_t total = totalSteps(training);
  const int64_t stageSteps = loaders.empty() ? total : stepsBetweenValidations(total);
  if (loop_.evalSteps && loaders.empty()) spdlog::info("eval_steps has no effect, since nothing is validated");
  prepare(training, loaders);
  if (options_.goal != Goal::Run) {
    spdlog::info(options_.goal == Goal::Validate ? "Compile validated locally" : "Compile completed successfully!");
    return;
  }

  std::map<std::string, int64_t> runs = {{"train", total}};
  for (size_t i = 0; i < loaders.size(); ++i)
    runs[validationPass(i)] = ceilDiv(total, stageSteps) * loop_.evalSteps.value_or(loaders[i].batchesPerEpoch());
  backend_->announce(runs);

  RateMeter meter;
  for (int64_t step = 0; step < total;) {
    const int64_t last = std::min(total, step + stageSteps);
    spdlog::info("Starting train loop {} of {}, from global step {} to {} ({} steps)", step / stageSteps + 1,
                 ceilDiv(total, stageSteps), step + 1, last, last - step);
    meter.resume();
    while (step < last) {
      const float loss = backend_->accumulate(training.next());
      ++step;
      if (!std::isfinite(loss))
        fail(Status::RunFailed, "the loss is {} at step {}; try a lower learning rate, or max_gradient_norm", loss,
             step);
      backend_->update();
      meter.add(training.batchSize());
      if (step % loop_.logSteps == 0 || step == total)
        spdlog::info("| Train Device={}, Step={}, Loss={:.5f}, {}", deviceLabel(options_.device), step, loss,
                     meter.report(backend_->simulatedSamplesPerSecond("train")));
    }
    spdlog::info("Training completed successfully!");
    for (size_t i = 0; i < loaders.size(); ++i) validate(validationPass(i), loaders[i], step);
  }
  spdlog::info("Processed {} training sample(s) in {:.3f} seconds.", meter.samples(), meter.seconds());
  for (const std::shared_ptr<Callback>& callback : callbacks_) callback->onFitEnd(*backend_);
}

void Trainer::validate(const std::string& pass, DataLoader loader, int64_t globalStep) {
  const Model& model = backend_->learner().model();
  const std::vector<std::string> wanted = validationOutputs(model);
  const int64_t batches = loop_.evalSteps.value_or(loader.batchesPerEpoch());
  if (const int64_t rest = loader.sampleCount() % loader.batchSize(); rest != 0 && !loop_.evalSteps)
    spdlog::info("Validating on {} of {} samples; the last {} do not fill a batch", loader.sampleCount() - rest,
                 loader.sampleCount(), rest);
  if (batches > loader.batchesPerEpoch())
    spdlog::warn("eval_steps is {}, but the data has {} batches; some samples count more than once", batches,
                 loader.batchesPerEpoch());

  RateMeter meter;
  std::map<std::string, double> sums;
  for (int64_t batch = 1; batch <= batches; ++batch) {
    const Tensors outputs = backend_->forward(pass, loader.next());
    for (const std::string& key : wanted) sums[key] += outputs.at(key).item<double>();
    meter.add(loader.batchSize());
    if (batch % loop_.logSteps != 0 && batch != batches) continue;
    const double loss =
        batch == batches ? sums["loss"] / static_cast<double>(batches) : outputs.at("loss").item<double>();
    spdlog::info("| Eval Device={}, GlobalStep={}, Batch={}, Loss={:.5f}, {}", deviceLabel(options_.device), globalStep,
                 batch, loss, meter.report(backend_->simulatedSamplesPerSecond(pass)));
  }
  if (!std::isfinite(sums["loss"]))
    fail(Status::RunFailed, "the validation loss is {} after step {}; try a lower learning rate", sums["loss"],
         globalStep);
  spdlog::info("Avg Eval Loss: {}", sums["loss"] / static_cast<double>(batches));
  if (!model.metrics().empty()) spdlog::info("Evaluation metrics:");
  for (const Metric& metric : model.metrics()) {
    const double ratio = sums[metric.numerator] / sums[metric.denominator];
    spdlog::info("  - {} = {}", metric.name, metric.exponentiate ? std::exp(ratio) : ratio);
  }
  spdlog::info("Evaluation completed successfully!");
}

}  // namespace waferloom
