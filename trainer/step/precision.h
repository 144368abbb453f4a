#pragma once

#include <optional>
#include <string>
#include <variant>

#include "support/float_format.h"
#include "trainer/step/tensors.h"

namespace waferloom {

enum class HalfType : unsigned char { Bfloat16, Float16, Cbfloat16 };

/// Halves on each overflow, whose step is skipped, and doubles after more than `stepsPerIncrease` good steps.
struct DynamicLossScale {
  /// Both default to 2^15, and for cbfloat16 to 2^31.
  std::optional<double> initial;
  std::optional<double> highest;
  double lowest = 0x1p-14;
  int64_t stepsPerIncrease = 2000;
};

/// Model Zoo's `MixedPrecision`. Weights, sums and the optimizer's state are always float32.
struct Precision {
  /// What products take and activations hold. Absent: float32. The CPU has only bfloat16, and uses that for all three.
  std::optional<HalfType> half;
  /// 2, or 1 with cbfloat16, leaves attention's softmax and the residual stream in 16 bits on CSX.
  int optLevel = 1;
  /// Only for float16 and cbfloat16: the others have the range of float32.
  std::variant<double, DynamicLossScale> lossScale = 1.0;
  /// By default, a dynamic one is logged.
  std::optional<bool> logsLossScale;
  std::optional<double> maxGradientNorm;
  std::optional<double> maxGradientValue;

  std::string name() const;
  bool mayScaleLoss() const { return half == HalfType::Float16 || half == HalfType::Cbfloat16; }
  bool asksForLossScale() const {
    return !std::holds_alternative<double>(lossScale) || std::get<double>(lossScale) != 1;
  }
  bool scalesLoss() const { return mayScaleLoss() && asksForLossScale(); }
  bool keepsActivationsWide() const { return optLevel < (half == HalfType::Cbfloat16 ? 1 : 2); }
  /// What csx tensors labelled at::kHalf hold.
  FloatFormat halfFormat() const { return half == HalfType::Cbfloat16 ? kCbfloat16 : kFloat16; }
  double defaultHighestLossScale() const { return half == HalfType::Cbfloat16 ? 0x1p31 : 0x1p15; }
  /// For a dynamic scale.
  double highestLossScale() const {
    return std::get<DynamicLossScale>(lossScale).highest.value_or(defaultHighestLossScale());
  }

  /// What to try when values have become infinite or NaN.
  std::string adviceOnDivergence() const;
  /// What is wrong with these settings, if anything.
  std::optional<std::string> mistake(bool isOnCsx) const;
};

/// Keeps small gradients within the range of a 16-bit type. Its arithmetic is a part of the compiled step.
class LossScaler {
 public:
  LossScaler(const Precision& precision, c10::Device device);

  bool isDynamic() const { return dynamic_.has_value(); }
  const at::Tensor& scale() const { return state_.at("loss_scale"); }
  /// Under Model Zoo's names.
  const Tensors& state() const { return state_; }

  // For a dynamic scale.
  double withinRange(double scale) const;
  /// After each step.
  void adapt(const at::Tensor& isFinite) const;
  /// Stops the run after an overflow at a scale that can fall no further.
  void requireRoomBelow(double overflowedScale) const;

 private:
  std::optional<DynamicLossScale> dynamic_;
  Tensors state_;
};

}  // namespace waferloom
