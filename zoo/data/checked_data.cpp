#include "zoo/data/checked_data.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/zeros.h>
#include <crc32c/crc32c.h>
#include <fmt/ranges.h>

#include <mutex>

#include "support/error.h"

namespace waferloom::zoo {
namespace {

/// Checks one batch, input by input.
class BatchCheck {
 public:
  BatchCheck(const SampleSource& source, std::span<const int64_t> samples) : source_(source), samples_(samples) {}

  at::Tensor conform(const Input& input, const at::Tensor& given) {
    if (input.kind == Input::Kind::AsGiven)
      return given.to(given.is_floating_point() ? at::kFloat : at::kLong).contiguous();
    const at::Tensor shaped = withShapeOf(input, given);
    if (input.kind == Input::Kind::Reals) {
      at::Tensor reals = shaped.to(at::kFloat).contiguous();
      requireEach(input, reals, reals.isfinite(), "the model needs finite numbers");
      return reals;
    }
    if (shaped.is_floating_point())
      requireEach(input, shaped, (shaped == shaped.floor()) & (shaped.abs() < 0x1p31),
                  "the model needs whole numbers that fit int32");
    const at::Tensor whole = shaped.to(at::kLong);
    requireEach(input, shaped, whole >= 0,
                input.name == "labels" ? "a label cannot be negative; a mask leaves tokens out of the loss"
                                       : "it cannot be negative");
    const Limit limit = limitOf(input);
    requireEach(input, shaped, whole < limit.value,
                input.kind == Input::Kind::Mask
                    ? "a mask is 0 or 1"
                    : fmt::format("it must be below {}, which is {}", limit.key, limit.value));
    return whole.to(at::kInt).contiguous();
  }

 private:
  Limit limitOf(const Input& input) const {
    if (input.kind == Input::Kind::Mask) return {2};
    if (input.kind == Input::Kind::Positions) return {extents_.at("length"), "the length"};
    return input.count.value_or(Limit{std::numeric_limits<int32_t>::max(), "the largest int32"});
  }

  at::Tensor withShapeOf(const Input& input, const at::Tensor& given) {
    const std::vector<int64_t> found = given.sizes().slice(1).vec();
    for (size_t i = 0; i < found.size() && found.size() == input.shape.size(); ++i) {
      const Extent& extent = input.shape[i];
      if (extent.largest && found[i] > extent.largest->value)
        fail(Status::InvalidInput, "{}: '{}' has a {} of {}, but {} is {}", source_.placeOf(samples_.front()),
             input.name, extent.name, found[i], extent.largest->key, extent.largest->value);
      if (!extent.name.empty() && found[i] > 0) extents_.try_emplace(extent.name, found[i]);
    }
    std::vector<int64_t> needed = shapeOf(input, extents_);
    if (withoutOnes(found) != withoutOnes(needed))
      fail(Status::InvalidInput, "{}: '{}' has shape {}, but the model needs {}", source_.placeOf(samples_.front()),
           input.name, found, needed);
    needed.insert(needed.begin(), given.size(0));
    return given.reshape(needed);
  }

  static std::vector<int64_t> withoutOnes(std::vector<int64_t> shape) {
    std::erase(shape, 1);
    return shape;
  }

  void requireEach(const Input& input, const at::Tensor& values, const at::Tensor& isSound,
                   const std::string& rule) const {
    if (isSound.all().item<bool>()) return;
    const auto first = isSound.flatten().to(at::kByte).argmin().item<int64_t>();
    const int64_t perSample = values.numel() / values.size(0);
    fail(Status::InvalidInput, "{}: '{}' is {}{}, but {}", source_.placeOf(samples_[first / perSample]), input.name,
         values.flatten()[first].item<double>(), perSample > 1 ? fmt::format(" at position {}", first % perSample) : "",
         rule);
  }

  const SampleSource& source_;
  std::span<const int64_t> samples_;
  std::map<std::string, int64_t> extents_;
};

class CheckedData final : public Dataset {
 public:
  CheckedData(Inputs inputs, SourcePtr source, const Settings& settings)
      : inputs_(std::move(inputs)), source_(std::move(source)), settings_(source_->settings()) {
    settings_.update(settings);
    // Reading these samples also finds most mistakes before the first step.
    const uint32_t sampled = fingerprint();
    if (!settings_.contains("content_crc32c") && !settings_.contains("sampled_crc32c"))
      settings_["sampled_crc32c"] = sampled;
  }

  int64_t size() const override { return source_->size(); }
  Settings settings() const override { return settings_; }
  bool isWorthReadingAhead() const override { return true; }
  void amendJoined(Tensors& batch) const override { source_->amendJoined(batch); }
  Tensors gather(std::span<const int64_t> samples) const override { return gatherAt(samples, 0); }

  Tensors gatherAt(std::span<const int64_t> samples, int64_t position) const override {
    const std::scoped_lock lock(mutex_);
    const Tensors given = source_->gatherAt(samples, position);
    BatchCheck check(*source_, samples);
    Tensors batch;
    for (const Input& input : inputs_)
      if (given.contains(input.name)) {
        batch[input.name] = check.conform(input, given.at(input.name));
      } else if (!input.isOptional) {
        fail(Status::InvalidInput, "{} has no '{}', which the model needs", source_->placeOf(samples.front()),
             input.name);
      }
    return batch;
  }

 private:
  uint32_t fingerprint() const {
    uint32_t checksum = 0;
    for (const int64_t sample : probesOf(size()))
      for (const auto& [name, tensor] : gather({&sample, 1}))
        checksum = crc32c::Extend(checksum, static_cast<const uint8_t*>(tensor.data_ptr()), tensor.nbytes());
    return checksum;
  }

  Inputs inputs_;
  SourcePtr source_;
  Settings settings_;
  mutable std::mutex mutex_;
};

class StandIn final : public Dataset {
 public:
  StandIn(Inputs inputs, std::map<std::string, int64_t> extents)
      : inputs_(std::move(inputs)), extents_(std::move(extents)) {}

  /// Enough for any loop.
  int64_t size() const override { return std::numeric_limits<int32_t>::max(); }

  Tensors gather(std::span<const int64_t> samples) const override {
    Tensors batch;
    for (const Input& input : inputs_) {
      std::vector<int64_t> shape = shapeOf(input, extents_);
      shape.insert(shape.begin(), std::ssize(samples));
      batch[input.name] = at::zeros({}, input.type()).expand(shape);
    }
    return batch;
  }

 private:
  Inputs inputs_;
  std::map<std::string, int64_t> extents_;
};

}  // namespace

std::vector<int64_t> shapeOf(const Input& input, const std::map<std::string, int64_t>& extents) {
  std::vector<int64_t> shape(input.shape.size());
  std::ranges::transform(input.shape, shape.begin(), [&](const Extent& extent) {
    return extents.contains(extent.name) ? extents.at(extent.name) : extent.usual;
  });
  return shape;
}

std::shared_ptr<const Dataset> checkedAgainst(const Inputs& inputs, SourcePtr source, const Settings& settings) {
  return std::make_shared<CheckedData>(inputs, std::move(source), settings);
}

std::shared_ptr<const Dataset> standInFor(const Inputs& inputs, const std::map<std::string, int64_t>& extents) {
  return std::make_shared<StandIn>(inputs, extents);
}

}  // namespace waferloom::zoo
