#pragma once

#include "tests/helpers/training.h"

namespace waferloom::testing {

/// A model that is just some parameters, given on the CPU, and a function of them and the batch.
class FormulaModel final : public Model {
 public:
  using Formula = std::function<Tensors(const Tensors& parametersAndBatch)>;

  static ModelFactory factory(const Tensors& parameters, const Formula& formula) {
    return [=](c10::Device, uint64_t) { return std::make_shared<FormulaModel>(parameters, formula); };
  }

  FormulaModel(const Tensors& parameters, Formula formula) : formula_(std::move(formula)) {
    for (const auto& [name, value] : parameters) parameters_[name] = register_parameter(name, value.clone());
  }

  Tensors forward(const Tensors& batch) override {
    Tensors all = batch;
    all.insert(parameters_.begin(), parameters_.end());
    return formula_(all);
  }

 private:
  Tensors parameters_;
  Formula formula_;
};

/// Each parameter's gradient is the tensor of the batch with its name and "_gradient".
inline ModelFactory withGivenGradients(const Tensors& initial) {
  return FormulaModel::factory(initial, [=](const Tensors& all) {
    at::Tensor loss = all.begin()->second.new_zeros({});
    for (const auto& [name, value] : initial) loss = loss + (all.at(name) * all.at(name + "_gradient")).sum();
    return Tensors{{"loss", loss}};
  });
}

}  // namespace waferloom::testing
