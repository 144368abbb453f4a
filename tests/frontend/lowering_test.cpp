// Each lowering's value and gradients, on a grid that divides nothing evenly, against eager libtorch.
#include "tests/helpers/formula_model.h"

namespace waferloom::testing {
namespace {

using at::Tensor;

struct OpCase {
  const char* name;
  /// Both are [4, 6]. `x` is any number, and `y` is positive.
  Tensor (*apply)(const Tensor& x, const Tensor& y);
};

Tensor classesOf(const Tensor& like) { return at::arange(4, like.options().dtype(at::kLong)) + 1; }

std::vector<OpCase> opCases() {
  std::vector<OpCase> cases;
  cases.emplace_back("arithmetic",
                     [](const Tensor& x, const Tensor& y) { return x.add(y, 2).sub(y * x, 0.5) / y - (-x).abs(); });
  cases.emplace_back("fused_arithmetic",
                     [](const Tensor& x, const Tensor& y) { return x.addcmul(x, y, 0.5).addcdiv(x, y, -2); });
  cases.emplace_back("powers", [](const Tensor& x, const Tensor& y) {
    return x.pow(3) + y.pow(-2) + y.pow(0.5) + y.rsqrt() + y.sqrt() + y.reciprocal();
  });
  cases.emplace_back("any_powers", [](const Tensor& x, const Tensor& y) {
    return y.pow(0.3) + at::pow(0.9, x) + y.pow(x) + x.sign() * (x * 3).floor();
  });
  cases.emplace_back("transcendental",
                     [](const Tensor& x, const Tensor& y) { return x.exp() + y.log() + x.sin() * x.cos() + x.erf(); });
  cases.emplace_back("inverse_erf", [](const Tensor& x, const Tensor& /*y*/) { return (x.tanh() * 0.9).erfinv(); });
  cases.emplace_back("extremes", [](const Tensor& x, const Tensor& y) {
    return at::maximum(x, y) + 2 * at::minimum(x, y) + x.clamp(-0.5, 0.7) + x.clamp_min(0.1);
  });
  cases.emplace_back("activations",
                     [](const Tensor& x, const Tensor& y) { return x.relu() + x.tanh() * y.sigmoid() + at::silu(x); });
  cases.emplace_back("gelu", [](const Tensor& x, const Tensor& y) { return at::gelu(x) * y + at::gelu(x, "tanh"); });
  cases.emplace_back("selection", [](const Tensor& x, const Tensor& y) {
    return at::where((x > 0) & (y <= 1), x, y).masked_fill((x >= y) | (x < -1), 3) * (x != y);
  });
  cases.emplace_back("triangles", [](const Tensor& x, const Tensor& y) { return x.tril(1) + y.triu(-1); });
  cases.emplace_back("reductions", [](const Tensor& x, const Tensor& y) {
    return x.sum(0) + y.mean(1, true) + x.amax(1, true) + at::linalg_vector_norm(x);
  });
  cases.emplace_back("largest_of_all", [](const Tensor& x, const Tensor& y) { return x * y.amax(); });
  cases.emplace_back("argmax_takes_the_first",
                     [](const Tensor& x, const Tensor& /*y*/) { return x * (x > 0).to(at::kFloat).argmax(1, true); });
  cases.emplace_back("softmax", [](const Tensor& x, const Tensor& y) { return x.softmax(0) * y + x.log_softmax(1); });
  cases.emplace_back("products", [](const Tensor& x, const Tensor& y) { return at::addmm(x, x.mm(y.t()), y, 0.5, 2); });
  cases.emplace_back("batched_product", [](const Tensor& x, const Tensor& y) {
    return x.view({2, 2, 6}).matmul(y.view({2, 2, 6}).transpose(1, 2));
  });
  cases.emplace_back("views", [](const Tensor& x, const Tensor& y) {
    return x.view({2, 2, 3, 2}).permute({2, 0, 3, 1}).reshape({3, 8}) * y.sum().expand({3, 8});
  });
  cases.emplace_back("slices", [](const Tensor& x, const Tensor& y) {
    return x.slice(0, 1, 3).slice(1, -4, -1) * y.select(0, -1).slice(0, 3) + y.t().slice(0, 2, 5).slice(1, 0, 2).t();
  });
  cases.emplace_back("slices_with_a_step", [](const Tensor& x, const Tensor& y) {
    return x.select(1, 4).unsqueeze(1) * y.slice(1, 1, 6, 2).mean();
  });
  cases.emplace_back("joins", [](const Tensor& x, const Tensor& y) {
    return at::cat({x, y.mean(0).expand({2, 6}), x * y}, 0) * at::cat({y.sum(0).slice(0, 0, 2), x.sum(1)}, -1);
  });
  cases.emplace_back("gathers", [](const Tensor& x, const Tensor& y) {
    const Tensor classes = classesOf(x).unsqueeze(1);
    return x.gather(1, classes) * y.gather(0, (classes - 2).abs().expand({4, 6}));
  });
  cases.emplace_back("in_place_through_a_view",
                     [](const Tensor& x, const Tensor& y) { return (x * 2).t().mul_(y.t()).t() + x; });
  cases.emplace_back("layer_norm", [](const Tensor& x, const Tensor& y) {
    return at::layer_norm(x, {6}, y.mean(0), y.sum(0)) + at::layer_norm(y, {4, 6});
  });
  cases.emplace_back("embedding_with_padding", [](const Tensor& x, const Tensor& /*y*/) {
    return at::embedding(x.t(), classesOf(x), /*padding_idx=*/2);
  });
  cases.emplace_back("cross_entropy_with_an_ignored_class", [](const Tensor& x, const Tensor& /*y*/) {
    return at::cross_entropy_loss(x, classesOf(x), {}, at::Reduction::Mean, 3);
  });
  cases.emplace_back("attention_with_an_empty_row", [](const Tensor& x, const Tensor& y) {
    const Tensor heads = x.view({1, 1, 4, 6});
    const Tensor earlierKeys = at::ones({4, 4}, x.options().dtype(at::kBool)).tril(-1);
    return at::scaled_dot_product_attention(heads, y.view({1, 1, 4, 6}), heads, earlierKeys);
  });
  cases.emplace_back("reshapes_across_dimensions", [](const Tensor& x, const Tensor& y) {
    return x.softmax(1).view({6, 4}).softmax(1) * y.sum(0).view({2, 3}).flatten().slice(0, 1, 5);
  });
  cases.emplace_back("writes_to_slices", [](const Tensor& x, const Tensor& y) {
    Tensor changed = x * 2;
    changed.slice(1, 1, 4).mul_(y.slice(1, 0, 3));
    changed.diagonal().copy_(y.sum(1));
    return changed;
  });
  cases.emplace_back("convolutions", [](const Tensor& x, const Tensor& y) {
    const Tensor response = at::conv2d(x.view({1, 2, 3, 4}), y.view({3, 2, 2, 2}), {}, /*stride=*/1, /*padding=*/1);
    return at::conv_transpose1d(response.sum(2), y.view({3, 4, 2}), {}, /*stride=*/2);
  });
  cases.emplace_back("a_convolution_whose_dimensions_are_all_cut", [](const Tensor& x, const Tensor& y) {
    const Tensor images = (x.view({4, 1, 6, 1}) * y.view({1, 4, 1, 6})).slice(2, 0, 5).slice(3, 0, 5);
    const Tensor weights = x.slice(1, 0, 4).view({4, 4, 1, 1}) * y.slice(0, 0, 2).slice(1, 0, 2);
    return at::conv2d(images, weights).view({2, 2, 2, 2, 2, 2, 4}).sum({0, 2, 4});
  });
  cases.emplace_back("pools_and_upsampling", [](const Tensor& x, const Tensor& y) {
    const Tensor pooled =
        at::max_pool2d(x.view({1, 1, 4, 6}), 2) * at::adaptive_avg_pool2d(y.view({1, 1, 4, 6}), {2, 3});
    return at::upsample_bilinear2d(at::reflection_pad2d(pooled, {1, 1, 1, 0}), {5, 7}, /*align_corners=*/false);
  });
  cases.emplace_back("batch_norm", [](const Tensor& x, const Tensor& y) {
    return at::batch_norm(x, y.mean(0), y.sum(0), {}, {}, /*training=*/true, 0.1, 1e-5, /*cudnn_enabled=*/false);
  });
  cases.emplace_back("orders_scans_and_scatters", [](const Tensor& x, const Tensor& y) {
    const auto [largest, places] = x.topk(3, 1);
    return y.cumsum(1).scatter(1, places, largest) + std::get<0>(x.sort(0));
  });
  cases.emplace_back("integers", [](const Tensor& x, const Tensor& y) {
    const Tensor whole = (x * 100).to(at::kLong);
    return y * (whole.slice(1, 1).sum(1, true).floor_divide(7) + whole.amax(0) % 5) / 100;
  });
  return cases;
}

class Lowering : public ::testing::TestWithParam<OpCase> {};

TEST_P(Lowering, MatchesEager) {
  at::manual_seed(0);
  const Tensors parameters = {{"x", at::randn({4, 6})}, {"y", at::rand({4, 6}) + 0.5}};
  const Tensors batch = {{"scale", at::tensor({1.5F})}};
  const Task task = {FormulaModel::factory(parameters, [&](const Tensors& all) {
    const Tensor result = GetParam().apply(all.at("x") * all.at("scale"), all.at("y"));
    return Tensors{{"result", result}, {"loss", result.sin().sum()}};
  })};
  const auto run = [&](const BackendOptions& options) {
    const std::unique_ptr<Backend> backend = makeBackend(recipeFor(task, kPlainSgd), options);
    backend->prepareTraining(batch);
    backend->prepareForward("eval", batch, {"result"});
    backend->accumulate(batch);
    Tensors tensors = backend->gradients();
    tensors["result"] = backend->forward("eval", batch).at("result");
    return tensors;
  };
  const ScratchFolder folder;
  const Tensors expected = run(onCpu());
  EXPECT_TRUE(areClose(run(onCsx(folder, GridSize{5, 3}, GridSize{1, 1})), expected, 2e-5, 1e-6));
  EXPECT_TRUE(areClose(run(onCsx(folder, GridSize{5, 3})), expected, 2e-5, 1e-6));
  EXPECT_TRUE(areClose(run(onCycleEngine(folder, {5, 3})), expected, 2e-5, 1e-6));
}

INSTANTIATE_TEST_SUITE_P(Ops, Lowering, ::testing::ValuesIn(opCases()),
                         [](const auto& info) { return info.param.name; });

Tensor onHost(Tensor (*function)(const Tensor&), const Tensor& x) {
  const Task task = {FormulaModel::factory({}, [=](Tensors all) { return Tensors{{"y", function(all.at("x"))}}; })};
  const ScratchFolder folder;
  const std::unique_ptr<Backend> backend = makeBackend({.model = task.model}, onCsx(folder));
  backend->prepareForward("eval", {{"x", x}}, {"y"});
  return backend->forward("eval", {{"x", x}}).at("y").clone();
}

TEST(SpecialFunctions, AreWithinTwoTenMillionthsAndSaturate) {
  const Tensor x = at::linspace(-10, 10, 400'001);
  const Tensor tiny = at::logspace(-30, -1, 300);
  const Tensor extremes = at::tensor({-INFINITY, -1e30F, -10.0F, 0.0F, 10.0F, 44.0F, 1e30F, INFINITY, NAN});
  for (const auto function : {at::erf, at::tanh}) {
    EXPECT_LT((onHost(function, x) - function(x.to(at::kDouble))).abs().max().item<double>(), 2e-7);
    EXPECT_LT((onHost(function, tiny) / function(tiny.to(at::kDouble)) - 1).abs().max().item<double>(), 3e-7);
    EXPECT_TRUE(onHost(function, extremes).allclose(function(extremes), 0, 0, /*equal_nan=*/true));
  }
  EXPECT_TRUE(onHost(at::erf, at::tensor({-5.0F, 5.0F})).equal(at::tensor({-1.0F, 1.0F})));
}

TEST(SpecialFunctions, TanhIsRoundedOnlyOnceNearOne) {
  constexpr double kLastPlace = 0x1p-24;
  const Tensor x = at::linspace(3, 10, 100'001);
  EXPECT_LT((onHost(at::tanh, x) - x.to(at::kDouble).tanh()).abs().max().item<double>(), 0.52 * kLastPlace);
}

}  // namespace
}  // namespace waferloom::testing
