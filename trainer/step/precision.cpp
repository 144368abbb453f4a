#include "trainer/step/precision.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/full.h>
#include <ATen/ops/where.h>

#include "support/error.h"

namespace waferloom {

std::string Precision::name() const {
  constexpr std::array kNames = {"bfloat16", "float16", "cbfloat16"};
  return half ? kNames.at(static_cast<size_t>(*half)) : "float32";
}

std::string Precision::adviceOnDivergence() const {
  if (const auto* factor = std::get_if<double>(&lossScale); mayScaleLoss() && factor != nullptr && *factor > 1)
    return fmt::format("try a loss_scaling_factor below {}, or dynamic", *factor);
  return maxGradientNorm || maxGradientValue ? "try a lower learning rate"
                                             : "try a lower learning rate, or max_gradient_norm";
}

std::optional<std::string> Precision::mistake(bool isOnCsx) const {
  if (maxGradientNorm && maxGradientValue) return "give max_gradient_norm or max_gradient_value, not both";
  if (maxGradientNorm.value_or(maxGradientValue.value_or(1)) <= 0) return "the limit on gradients must be above 0";
  if (optLevel < 0 || optLevel > 2) return fmt::format("precision_opt_level is 0, 1 or 2, not {}", optLevel);
  const auto* dynamic = std::get_if<DynamicLossScale>(&lossScale);
  if (dynamic == nullptr) {
    if (isOnCsx && half == HalfType::Cbfloat16) return "cbfloat16 needs `loss_scaling_factor: dynamic`";
    return std::get<double>(lossScale) > 0 ? std::nullopt : std::optional("loss_scaling_factor must be above 0");
  }
  const double highest = highestLossScale();
  if (const double start = std::min(highest, dynamic->initial.value_or(highest));
      dynamic->lowest <= 0 || dynamic->lowest > start)
    return fmt::format("min_loss_scale is {}, but must be above 0 and at most the first scale, {}", dynamic->lowest,
                       start);
  return std::nullopt;
}

LossScaler::LossScaler(const Precision& precision, c10::Device device) {
  const auto scalar = [&](double value, at::ScalarType type) {
    return at::full({}, value, at::device(device).dtype(type));
  };
  if (const auto* factor = std::get_if<double>(&precision.lossScale)) {
    state_["loss_scale"] = scalar(*factor, at::kFloat);
    return;
  }
  dynamic_ = std::get<DynamicLossScale>(precision.lossScale);
  dynamic_->highest = precision.highestLossScale();
  const double initial = dynamic_->initial.value_or(precision.defaultHighestLossScale());
  state_["loss_scale"] = scalar(withinRange(initial), at::kFloat);
  // No overflow is tolerated, so the second stays 0. Model Zoo's checkpoints have it.
  for (const char* counter : {"steps_since_rescale", "overflows_since_rescale", "num_skipped_steps"})
    state_[counter] = scalar(0, at::kLong);
}

double LossScaler::withinRange(double scale) const { return std::clamp(scale, dynamic_->lowest, *dynamic_->highest); }

void LossScaler::adapt(const at::Tensor& isFinite) const {
  const at::Tensor& goodSteps = state_.at("steps_since_rescale").add_(1).mul_(isFinite);
  const at::Tensor grows = goodSteps > dynamic_->stepsPerIncrease;
  goodSteps.masked_fill_(grows, 0);
  const at::Tensor next = at::where(isFinite, at::where(grows, scale() * 2, scale()), scale() / 2);
  scale().copy_(next.clamp(dynamic_->lowest, *dynamic_->highest));
  state_.at("num_skipped_steps").add_(isFinite.logical_not());
}

void LossScaler::requireRoomBelow(double overflowedScale) const {
  if (overflowedScale <= static_cast<float>(dynamic_->lowest))
    fail(Status::RunFailed,
         "the gradients are not finite even at the lowest loss scale, {}; try a lower learning rate, or bfloat16",
         overflowedScale);
}

}  // namespace waferloom
