#include "zoo/data/random_data.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/ones_like.h>

#include "frontend/uniform.h"
#include "support/random.h"
#include "zoo/data/checked_data.h"
#include "zoo/data/data_config.h"

namespace waferloom::zoo {
namespace {

class RandomSamples final : public SampleSource {
 public:
  RandomSamples(Inputs inputs, int64_t count, uint64_t seed) : inputs_(std::move(inputs)), count_(count), seed_(seed) {
    std::erase_if(inputs_, [](const Input& input) { return input.isOptional; });
  }

  int64_t size() const override { return count_; }
  std::string placeOf(int64_t sample) const override { return fmt::format("random sample {}", sample); }

  Tensors gather(std::span<const int64_t> samples) const override {
    return joinSamples(samples, [&](int64_t sample) {
      Tensors arrays;
      for (const Input& input : inputs_)
        arrays[input.name] = draw(input, random::keyFor(random::bits(seed_, sample), input.name)).unsqueeze(0);
      return arrays;
    });
  }

 private:
  at::Tensor draw(const Input& input, uint64_t key) const {
    at::Tensor uniform = csx::uniform(shapeOf(input, {}), at::kCPU, key);
    if (input.kind == Input::Kind::Reals) return uniform;
    if (input.kind == Input::Kind::Mask) return at::ones_like(uniform, at::kLong);
    const int64_t count = input.kind == Input::Kind::Positions ? usualLength() : input.count.value_or(Limit{1}).value;
    return (uniform.to(at::kDouble) * count).to(at::kLong);
  }

  int64_t usualLength() const {
    for (const Input& input : inputs_)
      if (const auto extent = std::ranges::find(input.shape, "length", &Extent::name); extent != input.shape.end())
        return extent->usual;
    return 1;
  }

  Inputs inputs_;
  int64_t count_;
  uint64_t seed_;
};

struct RandomConfig : DataConfig {
  using DataConfig::DataConfig;
  int64_t count = field("num_samples", types::integer(), Derived{batchSize, "`batch_size`"}, "How many there are");
  int64_t dataSeed = field("seed", types::integer(0), 0, "Of their values");

  SourcePtr open(const Inputs& inputs) const override { return randomSamples(inputs, count, dataSeed); }
};

}  // namespace

SourcePtr randomSamples(const Inputs& inputs, int64_t count, uint64_t seed) {
  return std::make_shared<RandomSamples>(inputs, count, seed);
}

void addRandomProcessor(Registry<DataConfig>& registry) {
  registry.add<RandomConfig>({"RandomDataProcessor"}, "Random samples for any model, which it can only learn by heart");
}

}  // namespace waferloom::zoo
