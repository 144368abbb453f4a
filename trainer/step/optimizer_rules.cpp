#include "trainer/step/optimizer_rules.h"

#include <ATen/ops/linalg_vector_norm.h>
#include <ATen/ops/pow.h>
#include <ATen/ops/where.h>

namespace waferloom {
namespace {

using at::Tensor;
using Update = const ParameterUpdate&;

/// Zeros like the weight under each of `slots`, and the given scalars.
Tensors stateOf(const Tensor& weight, std::initializer_list<const char*> slots,
                const std::map<std::string, double>& scalars = {}) {
  Tensors state;
  for (const char* slot : slots) state[slot] = weight.new_zeros(weight.sizes());
  for (const auto& [slot, value] : scalars) state[slot] = weight.new_full({}, value);
  return state;
}

Argument betas(double first = 0.9, double second = 0.999) {
  return Argument::pair("betas", {first, second}, Bounds::belowOne(), Bounds::belowOne());
}
Argument epsilon(double fallback) { return Argument::number("eps", fallback); }
Argument weightDecay() { return Argument::number("weight_decay", 0.0); }
Argument maximize() { return Argument::flag("maximize", false); }

// Running means, changed in place, which keep the share `memory` of their past.
Tensor average(const Tensor& mean, const Tensor& value, double memory) {
  return mean.mul_(memory).add_(value, 1 - memory);
}
Tensor averageSquare(const Tensor& mean, const Tensor& value, double memory) {
  return mean.mul_(memory).addcmul_(value, value, 1 - memory);
}

Tensor rootMeanSquare(const Tensor& tensor) { return at::linalg_vector_norm(tensor) / std::sqrt(tensor.numel()); }

OptimizerRule sgd() {
  return {"SGD",
          std::nullopt,
          {Argument::number("momentum", 0.0), Argument::number("dampening", 0.0, {}), weightDecay(),
           Argument::flag("nesterov", false), maximize()},
          [](const Tensor& weight, const Settings& settings) {
            return settings["momentum"] == 0 ? Tensors() : stateOf(weight, {"momentum_buffer"});
          },
          [](Update p) {
            Tensor direction = p.penalizedGradient();
            if (const double momentum = p.number("momentum"); momentum != 0) {
              const Tensor& velocity = p["momentum_buffer"].mul_(momentum).add_(direction, 1 - p.number("dampening"));
              direction = p.flag("nesterov") ? direction.add(velocity, momentum) : velocity;
            }
            p.descend(direction, p.rate);
          }};
}

/// Adam and AdamW differ only in whether `Optimizer` makes their decay an L2 term. Unlike torch.optim's, they add eps
/// before the bias correction.
OptimizerRule adam(const std::string& name, const Argument& correctsBias) {
  return {name,
          1e-3,
          {betas(), epsilon(1e-6), weightDecay(), Argument::number("l2_regularization_rate", 0.0), correctsBias,
           Argument::flag("amsgrad", false)},
          [](const Tensor& weight, const Settings& settings) {
            Tensors state = stateOf(weight, {"exp_avg", "exp_avg_sq"});
            if (settings["amsgrad"]) state.merge(stateOf(weight, {"max_exp_avg_sq"}));
            if (const Settings& beta = settings["betas"]; settings["correct_bias"])
              state.merge(stateOf(weight, {}, {{"beta1_power", beta[0]}, {"beta2_power", beta[1]}}));
            return state;
          },
          [](Update p) {
            const auto [beta1, beta2] = p.pair("betas");
            Tensor stepSize = p.rate;
            if (p.flag("correct_bias")) {
              stepSize = p.rate * (1 - p["beta2_power"]).sqrt() / (1 - p["beta1_power"]);
              p["beta1_power"].mul_(beta1);
              p["beta2_power"].mul_(beta2);
            }
            const double penalty = p.number("l2_regularization_rate");
            const Tensor gradient = penalty == 0 ? p.gradient : p.gradient.add(p.weight, penalty);
            const Tensor mean = average(p["exp_avg"], gradient, beta1);
            Tensor square = averageSquare(p["exp_avg_sq"], gradient, beta2);
            if (p.flag("amsgrad")) square = p["max_exp_avg_sq"].copy_(square.maximum(p["max_exp_avg_sq"]));
            if (p.weightDecay.defined()) p.weight.mul_(1 - p.rate * p.weightDecay);
            p.weight.addcdiv_(mean * stepSize, square.sqrt().add_(p.number("eps")), -1);
          }};
}

OptimizerRule adafactor() {
  return {"Adafactor",
          std::nullopt,
          {Argument::pair("eps", {1e-30, 1e-3}, Bounds::nonNegative(), Bounds::nonNegative()),
           Argument::fixed("clip_threshold", 1.0), Argument::number("decay_rate", -0.8, {.highest = 0}),
           Argument::fixed("beta1", nullptr), weightDecay(), Argument::flag("scale_parameter", true),
           Argument::fixed("relative_step", false), Argument::fixed("warmup_init", false)},
          [](const Tensor& weight, const Settings& /*settings*/) {
            if (weight.dim() < 2) return stateOf(weight, {"exp_avg_sq"}, {{"step", 0}});
            Tensors state = stateOf(weight, {}, {{"step", 0}});
            state["exp_avg_sq_row"] = weight.new_zeros(weight.select(-1, 0).sizes());
            state["exp_avg_sq_col"] = weight.new_zeros(weight.select(-2, 0).sizes());
            return state;
          },
          [](Update p) {
            const auto [squareFloor, scaleFloor] = p.pair("eps");
            const Tensor memory = 1 - p["step"].add_(1).pow(p.number("decay_rate"));
            const auto follow = [&](const char* slot, const Tensor& value) {
              return p[slot].mul_(memory).addcmul_(value, 1 - memory);
            };
            const Tensor squares = p.gradient.square() + squareFloor;
            Tensor direction;
            if (p.weight.dim() < 2) {
              direction = p.gradient * follow("exp_avg_sq", squares).rsqrt();
            } else {
              const Tensor rows = follow("exp_avg_sq_row", squares.mean(-1));
              const Tensor columns = follow("exp_avg_sq_col", squares.mean(-2));
              const Tensor rowFactors = (rows / rows.mean(-1, /*keepdim=*/true)).rsqrt();
              direction = p.gradient * (rowFactors.unsqueeze(-1) * columns.rsqrt().unsqueeze(-2));
            }
            direction = direction / rootMeanSquare(direction).clamp_min(1);
            const Tensor stepSize =
                p.flag("scale_parameter") ? p.rate * rootMeanSquare(p.weight).clamp_min(scaleFloor) : p.rate;
            p.descend(p.withDecay(direction), stepSize);
          }};
}

OptimizerRule lamb() {
  return {"Lamb",
          1e-3,
          {betas(), epsilon(1e-6), weightDecay(), Argument::flag("adam", false)},
          [](const Tensor& weight, const Settings& /*settings*/) { return stateOf(weight, {"exp_avg", "exp_avg_sq"}); },
          [](Update p) {
            constexpr double kLargestWeightNorm = 10;
            const auto [beta1, beta2] = p.pair("betas");
            const Tensor mean = average(p["exp_avg"], p.gradient, beta1);
            const Tensor spread = averageSquare(p["exp_avg_sq"], p.gradient, beta2).sqrt() + p.number("eps");
            const Tensor direction = p.withDecay(mean / spread);
            const Tensor weightNorm = at::linalg_vector_norm(p.weight).clamp_max(kLargestWeightNorm);
            const Tensor directionNorm = at::linalg_vector_norm(direction);
            const Tensor trust = at::where((weightNorm == 0) | (directionNorm == 0), 1.0, weightNorm / directionNorm);
            p.descend(direction, p.flag("adam") ? p.rate : p.rate * trust);
          }};
}

OptimizerRule lion() {
  return {"Lion",
          1e-4,
          {betas(0.9, 0.99), weightDecay()},
          [](const Tensor& weight, const Settings& /*settings*/) { return stateOf(weight, {"exp_avg"}); },
          [](Update p) {
            const auto [beta1, beta2] = p.pair("betas");
            p.descend(p.withDecay(average(p["exp_avg"].clone(), p.gradient, beta1).sign()), p.rate);
            average(p["exp_avg"], p.gradient, beta2);
          }};
}

/// Unlike torch.optim's, it counts the present momentum twice in the correction of the mean.
OptimizerRule nadam() {
  return {"NAdam",
          2e-3,
          {betas(), epsilon(1e-8), weightDecay(), Argument::number("momentum_decay", 4e-3)},
          [](const Tensor& weight, const Settings& /*settings*/) {
            return stateOf(weight, {"exp_avg", "exp_avg_sq"}, {{"mu_product", 1}, {"step", 0}});
          },
          [](Update p) {
            const std::array beta = p.pair("betas");
            const auto momentumAt = [&](const Tensor& step) {
              return (1 - at::pow(0.96, step * p.number("momentum_decay")) / 2) * beta[0];
            };
            const Tensor& step = p["step"].add_(1);
            const Tensor now = momentumAt(step);
            const Tensor next = momentumAt(step + 1);
            const Tensor& product = p["mu_product"].mul_(now);
            const Tensor meanShare = next / (1 - product * now * next);
            const Tensor gradientShare = (1 - now) / (1 - product);
            // The correction is computed in float32, and undoes the average's bias only if both have the same beta.
            const double beta2 = static_cast<float>(beta[1]);
            const Tensor correction = 1 - at::pow(beta2, step);

            const Tensor gradient = p.penalizedGradient();
            const Tensor mean = average(p["exp_avg"], gradient, beta[0]);
            const Tensor spread =
                (averageSquare(p["exp_avg_sq"], gradient, beta2) / correction).sqrt() + p.number("eps");
            p.descend((mean * meanShare).addcmul_(gradient, gradientShare) / spread, p.rate);
          }};
}

/// The first step at which the length of RAdam's average is above 5. Float32 is too coarse to tell.
double firstRectifiedStep(double beta2) {
  const double longest = 2 / (1 - beta2) - 1;
  double step = 1;
  if (longest <= 5) return std::numeric_limits<float>::max();
  while (longest - 2 * step / (std::pow(beta2, -step) - 1) <= 5) ++step;
  return step;
}

OptimizerRule radam() {
  return {"RAdam",
          1e-3,
          {betas(), epsilon(1e-6), weightDecay()},
          [](const Tensor& weight, const Settings& /*settings*/) {
            return stateOf(weight, {"exp_avg", "exp_avg_sq"}, {{"step", 0}});
          },
          [](Update p) {
            // Model Zoo rounds this optimizer's betas to float32, which shows in 1 - beta2.
            const double beta1 = static_cast<float>(p.pair("betas")[0]);
            const double beta2 = static_cast<float>(p.pair("betas")[1]);
            const Tensor& step = p["step"].add_(1);
            const Tensor power = at::pow(beta2, step);
            const double longest = 2 / (1 - beta2) - 1;
            const Tensor length = (longest - 2 * step * power / (1 - power)).clamp_min(5);
            const Tensor rectifier =
                ((length - 4) * (length - 2) / length * (longest / (longest - 4) / (longest - 2)) * (1 - power)).sqrt();
            const Tensor isRectified = step >= firstRectifiedStep(beta2);
            const Tensor stepSize = p.rate / (1 - at::pow(beta1, step));

            const Tensor gradient = p.penalizedGradient();
            const Tensor mean = average(p["exp_avg"], gradient, beta1);
            const Tensor spread = averageSquare(p["exp_avg_sq"], gradient, beta2).sqrt() + p.number("eps");
            p.descend(at::where(isRectified, mean * rectifier / spread, mean), stepSize);
          }};
}

OptimizerRule adamax() {
  return {"Adamax",
          1e-3,
          {betas(), epsilon(1e-6), weightDecay(), maximize()},
          [](const Tensor& weight, const Settings& settings) {
            return stateOf(weight, {"exp_avg", "exp_inf"}, {{"beta1_power", settings["betas"][0]}});
          },
          [](Update p) {
            const auto [beta1, beta2] = p.pair("betas");
            const Tensor stepSize = p.rate / (1 - p["beta1_power"]);
            p["beta1_power"].mul_(beta1);
            const Tensor gradient = p.penalizedGradient();
            const Tensor& peak = p["exp_inf"].copy_((p["exp_inf"] * beta2).maximum(gradient.abs() + p.number("eps")));
            p.descend(average(p["exp_avg"], gradient, beta1) / peak, stepSize);
          }};
}

OptimizerRule adagrad() {
  return {"Adagrad",
          1e-2,
          {Argument::number("lr_decay", 0.0), epsilon(1e-6), weightDecay(),
           Argument::number("initial_accumulator_value", 0.0), maximize()},
          [](const Tensor& weight, const Settings& settings) {
            Tensors state = stateOf(weight, {"sum"}, {{"step", 0}});
            state["sum"].fill_(settings["initial_accumulator_value"].get<double>());
            return state;
          },
          [](Update p) {
            const Tensor stepSize = p.rate / (p["step"] * p.number("lr_decay") + 1);
            p["step"].add_(1);
            const Tensor gradient = p.penalizedGradient();
            p.descend(gradient / (p["sum"].addcmul_(gradient, gradient).sqrt() + p.number("eps")), stepSize);
          }};
}

OptimizerRule adadelta() {
  return {
      "Adadelta",
      1.0,
      {Argument::number("rho", 0.9, {.lowest = 0, .highest = 1}), epsilon(1e-6), weightDecay(), maximize()},
      [](const Tensor& weight, const Settings& /*settings*/) { return stateOf(weight, {"square_avg", "acc_delta"}); },
      [](Update p) {
        const Tensor gradient = p.penalizedGradient();
        const Tensor spread = (averageSquare(p["square_avg"], gradient, p.number("rho")) + p.number("eps")).sqrt();
        const Tensor delta = (p["acc_delta"] + p.number("eps")).sqrt() / spread * gradient;
        averageSquare(p["acc_delta"], delta, p.number("rho"));
        p.descend(delta, p.rate);
      }};
}

OptimizerRule rmsprop() {
  return {"RMSprop",
          1e-2,
          {Argument::number("momentum", 0.0), Argument::number("alpha", 0.99, {.lowest = 0, .highest = 1}),
           epsilon(1e-8), Argument::flag("centered", false), weightDecay()},
          [](const Tensor& weight, const Settings& settings) {
            Tensors state = stateOf(weight, {"square_avg"});
            if (settings["momentum"] != 0) state.merge(stateOf(weight, {"momentum_buffer"}));
            if (settings["centered"]) state.merge(stateOf(weight, {"grad_avg"}));
            return state;
          },
          [](Update p) {
            const Tensor gradient = p.penalizedGradient();
            Tensor variance = averageSquare(p["square_avg"], gradient, p.number("alpha"));
            if (p.flag("centered")) variance = variance - average(p["grad_avg"], gradient, p.number("alpha")).square();
            const Tensor direction = gradient / (variance.sqrt() + p.number("eps"));
            const double momentum = p.number("momentum");
            p.descend(momentum == 0 ? direction : p["momentum_buffer"].mul_(momentum).add_(direction), p.rate);
          }};
}

OptimizerRule asgd() {
  return {"ASGD",
          1e-2,
          {Argument::number("lambd", 1e-4), Argument::number("alpha", 0.75), Argument::number("t0", 1e6), weightDecay(),
           maximize()},
          [](const Tensor& weight, const Settings& settings) {
            return stateOf(weight, {"ax"}, {{"eta", settings["lr"]}, {"mu", 1}, {"step", 0}});
          },
          [](Update p) {
            p.descend(p.penalizedGradient().add(p.weight, p.number("lambd")), p["eta"]);
            p["ax"].addcmul_(p.weight - p["ax"], p["mu"]);
            const Tensor& step = p["step"].add_(1);
            p["eta"].copy_(p.rate / (p.rate * step * p.number("lambd") + 1).pow(p.number("alpha")));
            p["mu"].copy_((step - p.number("t0")).clamp_min(1).reciprocal());
          }};
}

OptimizerRule rprop() {
  constexpr Bounds kShrinks = {.lowest = 0, .highest = 1, .lowestExcluded = true, .highestExcluded = true};
  return {"Rprop",
          1e-3,
          {Argument::pair("etas", {0.5, 1.2}, kShrinks, {.lowest = 1, .lowestExcluded = true}),
           Argument::pair("step_sizes", {1e-6, 50}, Bounds::nonNegative(), Bounds::positive())},
          [](const Tensor& weight, const Settings& settings) {
            Tensors state = stateOf(weight, {"prev", "step_size"});
            state["step_size"].fill_(settings["lr"].get<double>());
            return state;
          },
          [](Update p) {
            const auto [shrinkage, growth] = p.pair("etas");
            const auto [smallest, largest] = p.pair("step_sizes");
            const Tensor agreement = p.gradient * p["prev"];
            const Tensor& size = p["step_size"];
            size.copy_(at::where(agreement > 0, size * growth, at::where(agreement < 0, size * shrinkage, size)));
            p["prev"].copy_(p.gradient.masked_fill(agreement < 0, 0));
            p.descend(p["prev"].sign(), size.clamp_(smallest, largest));
          }};
}

}  // namespace

at::Tensor ParameterUpdate::withDecay(const at::Tensor& direction) const {
  return weightDecay.defined() ? direction.addcmul(weight, weightDecay) : direction;
}

const std::vector<OptimizerRule>& optimizerRules() {
  static const std::vector<OptimizerRule> kRules = {adadelta(), adafactor(),
                                                    adagrad(),  adam("Adam", Argument::fixed("correct_bias", true)),
                                                    adamax(),   adam("AdamW", Argument::flag("correct_bias", true)),
                                                    asgd(),     lamb(),
                                                    lion(),     nadam(),
                                                    radam(),    rmsprop(),
                                                    rprop(),    sgd()};
  return kRules;
}

}  // namespace waferloom
