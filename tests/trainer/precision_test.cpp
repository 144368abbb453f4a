#include "tests/helpers/formula_model.h"

namespace waferloom::testing {
namespace {

/// Casts to the 16-bit type and back, on the simulated wafer.
class WaferRounding {
 public:
  WaferRounding(HalfType type, int64_t count) {
    const at::ScalarType label = type == HalfType::Bfloat16 ? at::kBFloat16 : at::kHalf;
    const auto cast = [=](const Tensors& all) { return Tensors{{"y", all.at("x").to(label).to(at::kFloat)}}; };
    backend_ = makeBackend({.model = FormulaModel::factory({{"unused", at::zeros({1})}}, cast),
                            .precision = {.half = type, .lossScale = DynamicLossScale()}},
                           onCsx(folder_, GridSize{64, 64}));
    backend_->prepareForward("cast", {{"x", at::empty({64, count / 64})}}, {"y"});
  }

  at::Tensor operator()(const at::Tensor& x) const {
    return backend_->forward("cast", {{"x", x.view({64, -1})}}).at("y").flatten();
  }

 private:
  ScratchFolder folder_;
  std::unique_ptr<Backend> backend_;
};

/// PyTorch's own conversion. For cbfloat16, which it lacks, the nearest multiple of the spacing at that magnitude.
at::Tensor referenceRounding(HalfType type, const at::Tensor& x) {
  if (type != HalfType::Cbfloat16) return x.to(type == HalfType::Bfloat16 ? at::kBFloat16 : at::kHalf).to(at::kFloat);
  const at::Tensor spacing = (x.view(at::kInt) & 0x7F800000).view(at::kFloat).clamp_(0x1p-30, 0x1p32).mul_(0x1p-9);
  const at::Tensor nearest = (x / spacing).round_().mul_(spacing);
  return at::where(nearest.abs() >= 0x1p32, nearest * std::numeric_limits<float>::infinity(), nearest);
}

int64_t countDifferentBits(const at::Tensor& actual, const at::Tensor& expected) {
  return ((actual.view(at::kInt) != expected.view(at::kInt)) & ~(actual.isnan() & expected.isnan()))
      .count_nonzero()
      .item<int64_t>();
}

class Rounding : public ::testing::TestWithParam<std::pair<HalfType, FloatFormat>> {};

TEST_P(Rounding, EveryValueStaysAndEveryMidpointGoesToTheEvenSide) {
  const auto type = GetParam().first;
  const auto format = GetParam().second;
  const auto valueOf = [&](int code) {
    const int exponent = code >> format.mantissaBits;
    const int mantissa = code % (1 << format.mantissaBits) + (exponent > 0 ? 1 << format.mantissaBits : 0);
    return std::ldexp(mantissa, std::max(exponent, 1) - format.bias() - format.mantissaBits);
  };
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  const int infinityCode = ((1 << format.exponentBits) - 1) << format.mantissaBits;
  std::vector<float> inputs = {kInfinity, std::nanf(""), std::bit_cast<float>(0x7FFFFFFF),
                               std::numeric_limits<float>::max()};
  std::vector<float> outputs = {kInfinity, std::nanf(""), std::nanf(""), kInfinity};
  for (int code = 0; code < infinityCode; ++code) {
    const auto below = static_cast<float>(valueOf(code));
    const float above = code + 1 == infinityCode ? kInfinity : static_cast<float>(valueOf(code + 1));
    const auto middle = static_cast<float>((valueOf(code) + valueOf(code + 1)) / 2);
    inputs.insert(inputs.end(), {below, std::nextafter(middle, 0.0F), middle, std::nextafter(middle, kInfinity)});
    outputs.insert(outputs.end(), {below, below, code % 2 == 0 ? below : above, above});
  }
  constexpr int64_t kCount = 1 << 18;
  const auto withBothSigns = [](std::vector<float> values) {
    values.resize(kCount / 2);
    return at::cat({at::tensor(values), -at::tensor(values)});
  };
  EXPECT_EQ(countDifferentBits(WaferRounding(type, kCount)(withBothSigns(inputs)), withBothSigns(outputs)), 0);
  EXPECT_EQ(countDifferentBits(referenceRounding(type, withBothSigns(inputs)), withBothSigns(outputs)), 0);
}

INSTANTIATE_TEST_SUITE_P(HalfTypes, Rounding,
                         ::testing::Values(std::pair(HalfType::Bfloat16, FloatFormat{8, 7}),
                                           std::pair(HalfType::Float16, FloatFormat{5, 10}),
                                           std::pair(HalfType::Cbfloat16, FloatFormat{6, 9})),
                         [](const auto& info) { return Precision{info.param.first}.name(); });

TEST(LongSweep, EveryFloat32IsRoundedRightly) {
  constexpr int64_t kCount = 1 << 20;
  const at::Tensor offsets = at::arange(kCount, at::kInt);
  for (const HalfType type : {HalfType::Bfloat16, HalfType::Float16, HalfType::Cbfloat16}) {
    const WaferRounding round(type, kCount);
    for (int64_t first = std::numeric_limits<int32_t>::min(); first <= std::numeric_limits<int32_t>::max();
         first += kCount) {
      const at::Tensor x = (offsets + first).view(at::kFloat);
      ASSERT_EQ(countDifferentBits(round(x), referenceRounding(type, x)), 0)
          << Precision{type}.name() << " from " << first;
    }
  }
}

/// The norm of the difference over the norm of `expected`, with all tensors taken together.
double relativeDistance(const Tensors& actual, const Tensors& expected) {
  std::vector<at::Tensor> differences;
  std::vector<at::Tensor> wanted;
  for (const auto& [name, tensor] : expected) {
    differences.push_back((actual.at(name) - tensor).flatten());
    wanted.push_back(tensor.flatten());
  }
  return at::cat(differences).norm().item<double>() / at::cat(wanted).norm().item<double>();
}

Tensors firstGradients(const Task& task, const Precision& precision, const BackendOptions& options) {
  Recipe recipe = recipeFor(task, kPlainSgd);
  recipe.precision = precision;
  return train(recipe, task, options, 1).firstGradients;
}

TEST(MixedPrecision, Bfloat16GradientsAreWithinTwoPercentOfCpuAutocast) {
  const ScratchFolder folder;
  for (const Task& task : {gptTask(), mlpTask()}) {
    const Tensors expected = firstGradients(task, {HalfType::Bfloat16}, onCpu());
    for (const BackendOptions& options :
         {onCsx(folder), onCsx(folder, GridSize{7, 5}, GridSize{1, 1}), onCycleEngine(folder, {7, 5})}) {
      const double distance = relativeDistance(firstGradients(task, {HalfType::Bfloat16}, options), expected);
      fmt::print("bfloat16 gradients are {:.2f}% from the CPU's\n", 100 * distance);
      EXPECT_LT(distance, 0.02);
    }
  }
}

TEST(MixedPrecision, EachTypeIsAsFarFromFloat32AsItsMantissaIsShort) {
  const ScratchFolder folder;
  const Tensors exact = firstGradients(gptTask(), {}, onCpu());
  for (const auto& [type, mantissaBits] :
       {std::pair(HalfType::Bfloat16, 7), std::pair(HalfType::Cbfloat16, 9), std::pair(HalfType::Float16, 10)}) {
    const Precision precision = {.half = type, .lossScale = DynamicLossScale{.initial = 1024}};
    Tensors gradients = firstGradients(gptTask(), precision, onCsx(folder));
    for (auto& [name, gradient] : gradients) gradient /= precision.mayScaleLoss() ? 1024 : 1;
    const double lastPlaces = std::ldexp(relativeDistance(gradients, exact), mantissaBits);
    EXPECT_THAT(lastPlaces, ::testing::AllOf(::testing::Gt(0.2), ::testing::Lt(1))) << precision.name();
  }
}

TEST(MixedPrecision, TheOptimizationLevelChoosesTheTypeOfTheResidualStream) {
  const ScratchFolder folder;
  const at::Tensor table = at::arange(40).sin().view({5, 8});
  const Tensors batch = {{"ids", at::tensor({3, 0, 4}, at::kLong)}};
  const auto formula = [](const Tensors& all) {
    const at::Tensor embedded = at::embedding(all.at("table"), all.at("ids"));
    return Tensors{{"y", at::layer_norm(embedded, {8}).to(at::kFloat)}, {"x", embedded.to(at::kFloat)}};
  };
  for (const int optLevel : {1, 2}) {
    const auto backend = makeBackend({.model = FormulaModel::factory({{"table", table}}, formula),
                                      .precision = Precision{.half = HalfType::Bfloat16, .optLevel = optLevel}},
                                     onCsx(folder, GridSize{2, 3}));
    backend->prepareForward("eval", batch, {"x", "y"});
    const auto held = [&](const at::Tensor& x) { return optLevel == 2 ? referenceRounding(HalfType::Bfloat16, x) : x; };
    const at::Tensor x = held(at::embedding(table, batch.at("ids")));
    EXPECT_TRUE(areClose(backend->forward("eval", batch), {{"x", x}, {"y", held(at::layer_norm(x, {8}))}}, 1e-5, 0));
  }
}

/// y = w x, and the loss is y times `pull`. So the gradient of y is `pull` times the loss scale, in 16 bits.
Task pulledProduct(const std::function<double(int)>& pull) {
  return {
      FormulaModel::factory({{"w", at::ones({2, 2})}},
                            [](const Tensors& all) {
                              return Tensors{{"loss", (at::linear(all.at("x"), all.at("w")) * all.at("pull")).sum()}};
                            }),
      [=](int step) { return Tensors{{"x", at::eye(2)}, {"pull", at::full({2, 2}, pull(step))}}; }};
}

TEST(MixedPrecision, SumsAreFloat32) {
  const ScratchFolder folder;
  // In bfloat16, 256 + 1 is 256.
  const Task task = {pulledProduct({}).model,
                     [](int) { return Tensors{{"x", at::ones({301, 2})}, {"pull", at::ones({301, 2})}}; }};
  EXPECT_TRUE(areClose(firstGradients(task, {HalfType::Bfloat16}, onCsx(folder, GridSize{2, 7})),
                       {{"model.w", at::full({2, 2}, 301.0)}}, 0, 0));
}

TEST(MixedPrecision, AStaticScaleSavesGradientsThatFloat16WouldLose) {
  const ScratchFolder folder;
  const Task task = pulledProduct([](int) { return 0x1p-27; });
  const auto weightWith = [&](double scale) {
    Recipe recipe = recipeFor(task, fmt::format("SGD: {{lr: {}}}", 0x1p26));
    recipe.precision = {.half = HalfType::Float16, .lossScale = scale};
    return train(recipe, task, onCsx(folder), 1).weights[0].at("model.w")[0][0].item<double>();
  };
  EXPECT_EQ(weightWith(1), 1);
  EXPECT_EQ(weightWith(1024), 0.5);
}

class LossScale : public OnEachDevice {
 protected:
  /// Far beyond any 16-bit type once it is scaled, but a finite loss.
  static constexpr double kOverflowing = 1e37;

  void start(const Task& task, HalfType type, const DynamicLossScale& scale) {
    Recipe recipe = recipeFor(task, "AdamW: {}");
    recipe.schedulers = {
        Scheduler("LinearLR", {{"initial_learning_rate", 0.1}, {"end_learning_rate", 0}, {"total_iters", 20}})};
    recipe.precision = {.half = type, .lossScale = scale, .maxGradientValue = 1};
    task_ = task;
    backend_ = makeBackend(recipe, options());
    backend_->prepareTraining(task.batch(0));
  }

  /// Returns the scale for the next one.
  double step(int number) const {
    backend_->accumulate(task_.batch(number));
    backend_->update();
    return backend_->hostView(backend_->learner().optimization().scaler()->scale()).item<double>();
  }

  Tensors stateApartFromTheScaler() const {
    Tensors state;
    for (const auto& [name, tensor] : backend_->learner().state())
      if (!name.starts_with("grad_scaler")) state[name] = backend_->hostView(tensor).clone();
    return state;
  }

 private:
  Task task_;
  std::unique_ptr<Backend> backend_;
};

TEST_P(LossScale, AnOverflowSkipsTheStepAndHalvesTheScale) {
  start(pulledProduct([](int) { return 1; }), HalfType::Float16, {.initial = 512});
  step(0);
  const Tensors afterOne = stateApartFromTheScaler();
  step(1);
  const Tensors afterTwo = stateApartFromTheScaler();

  start(pulledProduct([](int step) { return step == 1 ? kOverflowing : 1; }), HalfType::Float16, {.initial = 512});
  EXPECT_EQ(step(0), 512);
  EXPECT_EQ(step(1), 256);
  EXPECT_TRUE(areClose(stateApartFromTheScaler(), afterOne, 0, 0));
  EXPECT_EQ(step(2), 256);
  EXPECT_TRUE(areClose(stateApartFromTheScaler(), afterTwo, 0, 0));
}

TEST_P(LossScale, DoublesOnceTheGoodStepsExceedTheirCountAndStaysWithinItsLimits) {
  start(pulledProduct([](int step) { return step >= 7 ? kOverflowing : 1; }), HalfType::Cbfloat16,
        {.initial = 64, .highest = 200, .lowest = 60, .stepsPerIncrease = 2});
  int number = 0;
  for (const double expected : {64, 64, 128, 128, 128, 200, 200, 100, 60}) EXPECT_EQ(step(number++), expected);
  EXPECT_THAT([&] { step(number); }, failsWith(Status::RunFailed, "even at the lowest loss scale, 60"));
}

INSTANTIATE_TEST_SUITE_P(OnBothDevices, LossScale, bothDevices(), LossScale::nameOf);

TEST(MixedPrecision, Cbfloat16HoldsWhatOverflowsFloat16) {
  const ScratchFolder folder;
  const Task task = pulledProduct([](int) { return 4; });
  const auto gradientIn = [&](HalfType type) {
    return firstGradients(task, {.half = type, .lossScale = DynamicLossScale{.initial = 0x1p15}}, onCsx(folder))
        .at("model.w")[0][0]
        .item<double>();
  };
  EXPECT_FALSE(std::isfinite(gradientIn(HalfType::Float16)));
  EXPECT_EQ(gradientIn(HalfType::Cbfloat16), 0x1p17);
}

}  // namespace
}  // namespace waferloom::testing
