#include "trainer/optimizer.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/full.h>
#include <ATen/ops/maximum.h>
#include <ATen/ops/zeros_like.h>

namespace waferloom {
namespace {

std::string slotName(const Parameter& parameter, const std::string& slot) { return parameter.name + "." + slot; }

void addSlots(Tensors& state, const std::vector<Parameter>& parameters, const std::string& slot) {
  for (const Parameter& parameter : parameters) state[slotName(parameter, slot)] = at::zeros_like(parameter.value);
}

class Sgd final : public Optimizer {
 public:
  explicit Sgd(YamlMap& arguments)
      : momentum_(arguments.number("momentum", 0, Bounds::nonNegative())),
        dampening_(arguments.number("dampening", 0)),
        weightDecay_(arguments.number("weight_decay", 0, Bounds::nonNegative())),
        nesterov_(arguments.boolean("nesterov", false)),
        maximize_(arguments.boolean("maximize", false)) {
    if (nesterov_ && (momentum_ == 0 || dampening_ != 0))
      arguments.value().invalid("nesterov needs a momentum above zero and no dampening");
  }

  Tensors createState(const std::vector<Parameter>& parameters) const override {
    Tensors state;
    if (momentum_ != 0) addSlots(state, parameters, "momentum_buffer");
    return state;
  }

  void step(const std::vector<Parameter>& parameters, const Tensors& state, const at::Tensor& rate) const override {
    for (const Parameter& parameter : parameters) {
      at::Tensor direction = maximize_ ? -parameter.value.grad() : parameter.value.grad();
      if (parameter.decays && weightDecay_ != 0) direction = direction.add(parameter.value, weightDecay_);
      if (momentum_ != 0) {
        const at::Tensor& velocity = state.at(slotName(parameter, "momentum_buffer"));
        velocity.mul_(momentum_).add_(direction, 1 - dampening_);
        direction = nesterov_ ? direction.add(velocity, momentum_) : velocity;
      }
      parameter.value.addcmul_(direction, rate, -1);
    }
  }

 private:
  double momentum_;
  double dampening_;
  double weightDecay_;
  bool nesterov_;
  bool maximize_;
};

/// Unlike torch.optim.AdamW, it adds eps before the bias correction.
class AdamW final : public Optimizer {
 public:
  explicit AdamW(YamlMap& arguments)
      : eps_(arguments.number("eps", 1e-6, Bounds::nonNegative())),
        weightDecay_(arguments.number("weight_decay", 0, Bounds::nonNegative())),
        correctBias_(arguments.boolean("correct_bias", true)),
        amsgrad_(arguments.boolean("amsgrad", false)) {
    if (const std::optional<YamlValue> betas = arguments.find("betas")) {
      const std::vector<YamlValue> pair = betas->items();
      if (pair.size() != 2) betas->invalid("expected two numbers, as in [0.9, 0.999]");
      beta1_ = pair[0].number(Bounds::belowOne());
      beta2_ = pair[1].number(Bounds::belowOne());
    }
  }

  Tensors createState(const std::vector<Parameter>& parameters) const override {
    const at::TensorOptions scalar = parameters.at(0).value.options();
    Tensors state = {{"beta1_power", at::full({}, beta1_, scalar)}, {"beta2_power", at::full({}, beta2_, scalar)}};
    addSlots(state, parameters, "exp_avg");
    addSlots(state, parameters, "exp_avg_sq");
    if (amsgrad_) addSlots(state, parameters, "max_exp_avg_sq");
    return state;
  }

  void step(const std::vector<Parameter>& parameters, const Tensors& state, const at::Tensor& rate) const override {
    const at::Tensor& power1 = state.at("beta1_power");
    const at::Tensor& power2 = state.at("beta2_power");
    const at::Tensor stepSize = correctBias_ ? rate * (-power2 + 1).sqrt() / (-power1 + 1) : rate;
    const at::Tensor shrinkage = rate * -weightDecay_ + 1;
    for (const Parameter& parameter : parameters) {
      const at::Tensor& gradient = parameter.value.grad();
      const at::Tensor& mean = state.at(slotName(parameter, "exp_avg"));
      at::Tensor square = state.at(slotName(parameter, "exp_avg_sq"));
      mean.mul_(beta1_).add_(gradient, 1 - beta1_);
      square.mul_(beta2_).addcmul_(gradient, gradient, 1 - beta2_);
      if (amsgrad_) {
        const at::Tensor& largest = state.at(slotName(parameter, "max_exp_avg_sq"));
        square = largest.copy_(at::maximum(largest, square));
      }
      if (parameter.decays && weightDecay_ != 0) parameter.value.mul_(shrinkage);
      parameter.value.addcdiv_(mean * stepSize, square.sqrt().add_(eps_), -1);
    }
    power1.mul_(beta1_);
    power2.mul_(beta2_);
  }

 private:
  double beta1_ = 0.9;
  double beta2_ = 0.999;
  double eps_;
  double weightDecay_;
  bool correctBias_;
  bool amsgrad_;
};

}  // namespace

OptimizerConfig readOptimizer(const YamlValue& config) {
  // In a config file this is the default of every optimizer.
  constexpr double kDefaultRate = 0.1;
  const auto [spelling, value] = config.onlyEntry();
  const std::string name = value.nameAmong(spelling, {"SGD", "AdamW"},
                                           {"Adam", "Adafactor", "Lamb", "Lion", "NAdam", "RAdam", "Adamax", "Adagrad",
                                            "Adadelta", "RMSprop", "ASGD", "Rprop", "Muon"});
  YamlMap arguments(value);
  arguments.refuse({"params", "adjust_learning_rate"});
  const std::optional<YamlValue> rate = arguments.find("lr", "learning_rate");
  OptimizerConfig result{.rate = rate ? rate->number(Bounds::nonNegative()) : kDefaultRate};
  if (name == "SGD") result.optimizer = std::make_shared<Sgd>(arguments);
  if (name == "AdamW") result.optimizer = std::make_shared<AdamW>(arguments);
  arguments.finish();
  return result;
}

}  // namespace waferloom
