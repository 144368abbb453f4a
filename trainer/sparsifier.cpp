#include "trainer/sparsifier.h"

#include "support/random.h"
#include "trainer/masks.h"

namespace waferloom {

const SparsityConfig& Sparsifier::configOf(const Mask& mask) const {
  return backend_.learner().recipe().sparsity[mask.algorithm];
}

uint64_t Sparsifier::keyFor(const Mask& mask) const {
  return random::bits(random::keyFor(backend_.randomState().seed, mask.name), step_);
}

void Sparsifier::restore(int64_t step, const std::set<const c10::TensorImpl*>& loaded) {
  step_ = step;
  areApplied_ = false;
  for (const Mask& mask : backend_.learner().masks())
    if (loaded.contains(mask.kept.unsafeGetTensorImpl())) {
      made_.insert(mask.name);
      warnOfAnotherLevel(mask);
    } else if (loaded.contains(mask.parameter.value.unsafeGetTensorImpl())) {
      made_.erase(mask.name);
      if (const SparsityConfig& config = configOf(mask); config.initMethod == "random" && config.update.isDue(0))
        config.placeOf("init_method")
            .warn("is random, and prunes trained weights whatever their size; topk keeps the largest");
    }
}

void Sparsifier::warnOfAnotherLevel(const Mask& mask) const {
  const SparsityConfig& config = configOf(mask);
  if (config.isDynamic() || config.initMethod == "from_zeros") return;
  const double level = levelOf(backend_.hostView(mask.kept));
  // A checkerboard is only near its level.
  if (std::abs(level - config.levelAfter(step_)) >
      0.01 + 1 / static_cast<double>(mask.kept.dim() > 0 ? mask.kept.size(-1) : 1))
    config.placeOf("sparsity")
        .warn(fmt::format("the checkpoint's masks replace it, and have a level of {:.2f}; gmp prunes further", level));
}

void Sparsifier::makeMissingMasks() {
  if (std::exchange(areApplied_, true)) return;
  for (const Mask& mask : backend_.learner().masks()) {
    if (made_.insert(mask.name).second)
      backend_.hostView(mask.kept).copy_(
          firstMask(configOf(mask), step_, backend_.hostView(mask.parameter.value), keyFor(mask)));
    apply(mask);
  }
}

void Sparsifier::apply(const Mask& mask) const {
  const at::Tensor masked = backend_.hostView(mask.kept).logical_not();
  for (const at::Tensor& tensor : mask.parameter.elementwiseTensors())
    backend_.hostView(tensor).masked_fill_(masked, 0);
}

void Sparsifier::update() {
  std::vector<std::pair<const Mask*, at::Tensor>> due;
  for (const Mask& mask : backend_.learner().masks()) {
    const SparsityConfig& config = configOf(mask);
    // The update masks the gradients, and then clears them.
    if (const at::Tensor& gradient = mask.parameter.value.grad();
        config.isDynamic() && config.update.isDue(step_ + 1) && gradient.defined())
      due.emplace_back(&mask, config.regrowsByGradient() ? backend_.hostView(gradient).clone() : at::Tensor());
  }
  backend_.update();
  if (backend_.learner().wasUpdateSkipped()) return;
  ++step_;
  for (const auto& [mask, gradient] : due) {
    const at::Tensor kept = backend_.hostView(mask->kept);
    kept.copy_(
        nextMask(configOf(*mask), step_, backend_.hostView(mask->parameter.value), kept, gradient, keyFor(*mask)));
    apply(*mask);
  }
}

}  // namespace waferloom
