#include "trainer/step/backend.h"

#include "support/random.h"

namespace waferloom {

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
