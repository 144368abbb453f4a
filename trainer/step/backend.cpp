#include "trainer/step/backend.h"

#include "support/random.h"
#include "trainer/ranks/ranks.h"

namespace waferloom {

EngineOptions BackendOptions::engineOfRank() const {
  EngineOptions own = engine;
  if (!own.threads) own.threads = Ranks::ofProcess().threadShare();
  return own;
}

CompileJob BackendOptions::jobFor(const std::string& name) const {
  const bool isFirst = Ranks::ofProcess().isFirst();
  return {.name = name,
          .options = CompileOptions{.wafer = compile.wafer},
          .modelDir = modelDir,
          .compileDir = compileFolder(),
          .dumpIr = dumpIr && isFirst,
          .verifiesPe = verifiesPe && isFirst,
          .writesReport = isFirst,
          .engine = engine};
}

CompileJob BackendOptions::jobFor(const std::string& name, int64_t batchSize, bool trains) const {
  CompileJob job = jobFor(name);
  job.options = compile;
  job.options.batchSize = job.step.batchSize = batchSize;
  job.step.wafers = compile.wafers;
  if (!trains) job.options.microBatch = validationMicroBatch;
  return job;
}

Tensors Backend::weights() {
  Tensors weights;
  for (const auto& [name, tensor] : learner().state())
    if (tensor.requires_grad()) weights[name] = hostView(tensor).clone();
  return weights;
}

Tensors Backend::gradients() {
  Tensors gradients;
  for (const Parameter& parameter : learner().parameters())
    if (parameter.value.grad().defined()) gradients[parameter.name] = hostView(parameter.value.grad()).clone();
  return gradients;
}

uint64_t Backend::nextRandomKey(const std::string& program) {
  const uint64_t key = random::bits(random::keyFor(random_.seed, program), random_.trainingBatches);
  if (program != kAccumulate) return random::bits(key, runsSinceTrainingBatch_[program]++);
  ++random_.trainingBatches;
  runsSinceTrainingBatch_.clear();
  return key;
}

Tensors Backend::pick(const Tensors& outputs, const std::vector<std::string>& names) {
  Tensors picked;
  for (const std::string& name : names) {
    if (!outputs.contains(name)) fail(Status::InvalidInput, "the model gives no output named '{}'", name);
    picked[name] = outputs.at(name);
  }
  return picked;
}

}  // namespace waferloom
