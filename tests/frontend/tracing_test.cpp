#include <torch/nn/modules/embedding.h>
#include <torch/nn/modules/linear.h>

#include <nlohmann/json.hpp>

#include "frontend/device.h"
#include "frontend/scope.h"
#include "tests/helpers/formula_model.h"

namespace waferloom::testing {
namespace {

/// Made of libtorch's own layers, on the CPU, with a tied head and a buffer that it updates.
class StockModel final : public Model {
 public:
  Tensors forward(const Tensors& batch) override {
    const at::Tensor hidden = mix_(table_(batch.at("ids"))).tanh();
    average_.mul_(0.5).add_(hidden.detach().mean(0));
    return {{"loss", at::cross_entropy_loss(at::linear(hidden + average_, head_), batch.at("ids"))}};
  }

 private:
  torch::nn::Embedding table_ = register_module("table", torch::nn::Embedding(11, 4));
  torch::nn::Linear mix_ = register_module("mix", torch::nn::Linear(4, 4));
  at::Tensor head_ = register_parameter("head", table_->weight);
  at::Tensor average_ = register_buffer("average", at::zeros({4}));
};

Task stockTask() {
  return {[](c10::Device, uint64_t) {
            at::manual_seed(3);
            return std::make_shared<StockModel>();
          },
          [](int step) { return Tensors{{"ids", (at::arange(6) * 2 + step) % 11}}; }};
}

TEST(Tracing, AStockModuleMovesWithItsTiedWeightsAndBuffers) {
  const ScratchFolder folder;
  expectMatchesCpu(stockTask(), onCsx(folder, GridSize{3, 2}, GridSize{1, 1}), 4);
}

TEST(Tracing, AnIndexOutsideATableIsAnError) {
  const ScratchFolder folder;
  Task task = stockTask();
  task.batch = [](int) { return Tensors{{"ids", at::arange(6) + 6}}; };
  EXPECT_THAT([&] { train(recipeFor(task, kPlainSgd), task, onCsx(folder), 1); },
              failsWith(Status::InvalidInput, "index 11 is outside the 11 rows"));
}

TEST(Tracing, ABatchOfAnotherShapeIsAnErrorNotARecompile) {
  const ScratchFolder folder;
  Task task = stockTask();
  task.batch = [](int step) { return Tensors{{"ids", at::arange(4 - 2 * step)}}; };
  EXPECT_THAT([&] { train(recipeFor(task, kPlainSgd), task, onCsx(folder), 2); },
              failsWith(Status::InvalidInput, "Long [2] in this batch, but the step was compiled for Long [4]"));
}

/// The loss is the sum of `function` of a [4, 6] parameter.
Task taskOf(const std::function<at::Tensor(const at::Tensor&)>& function, const Shape& shape = {4, 6}) {
  return {FormulaModel::factory({{"w", at::ones(shape)}},
                                [=](const Tensors& all) {
                                  const csx::Scope outer("block");
                                  const csx::Scope inner("inner");
                                  return Tensors{{"loss", function(all.at("w") * all.at("x")).sum()}};
                                }),
          [=](int) { return Tensors{{"x", at::ones(shape)}}; }};
}

TEST(Tracing, WhatCannotGoOnTheWaferIsNamedWithItsModule) {
  const ScratchFolder folder;
  const auto training = [&](const std::function<at::Tensor(const at::Tensor&)>& function) {
    return [&folder, task = taskOf(function)] { train(recipeFor(task, kPlainSgd), task, onCsx(folder), 1); };
  };
  const auto isRefused = [](const std::string& text) { return failsWith(Status::Unsupported, text); };
  EXPECT_THAT(training([](const at::Tensor& x) { return x.lgamma(); }),
              isRefused("aten::lgamma in module 'block.inner' cannot go on the wafer: it has no lowering"));
  EXPECT_THAT(training([](const at::Tensor& x) { return x * x.sum().item<float>(); }), isRefused("has no value"));
  EXPECT_THAT(training([](const at::Tensor& x) { return x.masked_select(x > 0); }), isRefused("depends on the data"));
  EXPECT_THAT(training([](const at::Tensor& x) { return (x * 2).as_strided({3, 3}, {1, 1}).zero_(); }),
              isRefused("may overlap"));
  EXPECT_THAT(training([](const at::Tensor& x) { return x.to(at::kDouble); }), isRefused("no Double"));
}

TEST(Tracing, OutsideAStepReadingAValueRunsWhatIsPending) {
  const at::Tensor host = at::arange(6).view({2, 3});
  const at::Tensor x = host.to(csx::device());
  const at::Tensor doubled = x.t() * 2;
  x.select(1, 0).fill_(9);
  EXPECT_TRUE(doubled.cpu().equal(host.t() * 2));
  EXPECT_EQ(x.sum().item<int64_t>(), 9 + 1 + 2 + 9 + 4 + 5);
}

TEST(Tracing, StateThatIsGivenNewStorageIsRefusedRatherThanFrozen) {
  const ScratchFolder folder;
  Task task = taskOf(std::identity());
  task.model = FormulaModel::factory({{"w", at::ones({4, 6})}, {"average", at::ones({6})}}, [](const Tensors& all) {
    all.at("average").set_data(all.at("average").detach() * 0.5);
    return Tensors{{"loss", (all.at("w") * all.at("x")).sum()}};
  });
  EXPECT_THAT([&] { train(recipeFor(task, kPlainSgd), task, onCsx(folder), 1); },
              failsWith(Status::Unsupported, "gives 'model.average' new storage"));
}

TEST(Tracing, TheStepIsTracedOnceAndBackwardOpsKeepTheirModule) {
  const ScratchFolder folder;
  int calls = 0;
  const Task task = taskOf([&](const at::Tensor& x) {
    ++calls;
    const csx::Scope scope("square");
    return x.mm(x.t());
  });
  const History history = train(recipeFor(task, kPlainSgd), task, onCsx(folder), 3);
  EXPECT_EQ(calls, 1);
  EXPECT_NE(history.losses[1], history.losses[2]);
  std::vector<std::string> productModules;
  const nlohmann::json report = nlohmann::json::parse(readFile(folder.path() / "report/train.json"));
  for (const nlohmann::json& kernel : report["kernels"])
    if (kernel["kind"] == "product") productModules.push_back(kernel["module"]);
  EXPECT_EQ(productModules, std::vector<std::string>(3, "block.inner.square"));
}

TEST(Tracing, AClassOutsideTheLogitsGivesNanRatherThanNoLoss) {
  const ScratchFolder folder;
  const Task task = taskOf(
      [](const at::Tensor& x) { return at::cross_entropy_loss(x, at::arange(3, 7, x.options().dtype(at::kLong))); });
  EXPECT_TRUE(std::isnan(train(recipeFor(task, kPlainSgd), task, onCsx(folder), 1).losses[0]));
}

TEST(Tracing, EachDropoutHasItsOwnMaskAtEachStepAndBackwardUsesIt) {
  const ScratchFolder folder;
  const Task task =
      taskOf([](const at::Tensor& x) { return at::dropout(x, 0.5, true) + 2 * at::dropout(x, 0.5, true); }, {64, 64});
  const auto run = [&] { return train(recipeFor(task, "SGD: {lr: 0}"), task, onCsx(folder), 2); };
  const History history = run();
  const at::Tensor gradient = history.firstGradients.at("model.w");
  // Independent masks make 0, 2, 4 and 6 equally likely. The deviation of each count is 28.
  for (const int value : {0, 2, 4, 6}) EXPECT_NEAR((gradient == value).sum().item<double>(), 1024, 120) << value;
  EXPECT_EQ(history.losses[0], gradient.sum().item<float>());
  EXPECT_NE(history.losses[0], history.losses[1]);
  EXPECT_EQ(run().losses, history.losses);
}

TEST(Tracing, TorchsRandomFillsHaveTheirDistributions) {
  const ScratchFolder folder;
  const Task task = taskOf([](const at::Tensor& x) { return x * at::empty_like(x).normal_(1, 2); }, {128, 128});
  const at::Tensor drawn = train(recipeFor(task, kPlainSgd), task, onCsx(folder), 1).firstGradients.at("model.w");
  EXPECT_NEAR(drawn.mean().item<double>(), 1, 0.06);
  EXPECT_NEAR(drawn.std().item<double>(), 2, 0.05);
  EXPECT_NEAR(((drawn - 1).abs() > 4).to(at::kFloat).mean().item<double>(), 0.0455, 0.007);
}

}  // namespace
}  // namespace waferloom::testing
