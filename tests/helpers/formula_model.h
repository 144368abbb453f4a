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

}  // namespace waferloom::testing
