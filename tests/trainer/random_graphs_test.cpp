// Seeded random graphs of products, reductions and changes of shape, on random grids: CPU, fast and cycle agree.
#include <random>

#include "tests/helpers/formula_model.h"

namespace waferloom::testing {
namespace {

/// Each op takes the last tensor, which is [batch, n, n], and any earlier one.
at::Tensor randomGraph(int seed, const Tensors& all, double scoreScale) {
  std::mt19937 generator(seed);
  const auto below = [&](size_t count) { return static_cast<int64_t>(generator() % count); };
  std::vector<at::Tensor> values = {all.at("x").matmul(all.at("w")) + all.at("b")};
  for (int op = 0; op < 7; ++op) {
    const at::Tensor x = values.back();
    const at::Tensor earlier = values[below(values.size())];
    const int64_t dim = below(3);
    const std::array<std::function<at::Tensor()>, 8> choices = {
        [&] { return x.matmul(all.at("w").t()); },
        [&] { return (x.matmul(earlier.transpose(1, 2)) * scoreScale).tanh(); },
        [&] { return x.transpose(1, 2) + earlier; },
        [&] { return x.softmax(dim) + earlier; },
        [&] { return x - earlier.mean(dim, true) * 0.5; },
        [&] { return at::layer_norm(x + earlier, {x.size(2)}, all.at("b") + 1); },
        [&] { return at::where(all.at("x") > 0, x, earlier.sigmoid()); },
        [&] { return at::gelu(x) * all.at("b") + earlier; }};
    values.push_back(choices[below(choices.size())]());
  }
  return values.back();
}

int64_t between(int64_t low, int64_t high) { return at::randint(low, high + 1, {}).item<int64_t>(); }

Task randomTask(int seed, int64_t samples, int64_t side, double spread, double scoreScale) {
  const Tensors batch = {{"x", at::randn({samples, side, side})}};
  const Tensors parameters = {{"w", at::randn({side, side}) * spread}, {"b", at::randn({side}) / 3}};
  const auto loss = [=](const Tensors& all) {
    return Tensors{{"loss", randomGraph(seed, all, scoreScale).sin().mean()}};
  };
  return {FormulaModel::factory(parameters, loss), [=](int /*step*/) { return Tensors(batch); }};
}

/// Large enough for the fast engine to cut them into pieces. Scores are scaled as attention's are, or the CPU's own
/// rounding error would exceed the tolerance.
void expectLargeRandomGraphsToAgree(int firstSeed, int count) {
  for (int seed = firstSeed; seed < firstSeed + count; ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    at::manual_seed(seed);
    const int64_t side = between(60, 200);
    const Task task = randomTask(seed, between(1, 9), side, 0.1 / std::sqrt(side), 1 / std::sqrt(side));
    const Recipe recipe = recipeFor(task, kPlainSgd);
    const ScratchFolder folder;
    expectSameTraining(train(recipe, task, onCsx(folder), 1), train(recipe, task, onCpu(), 1));
  }
}

void expectRandomGraphsToAgree(int firstSeed, int count) {
  for (int seed = firstSeed; seed < firstSeed + count; ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    at::manual_seed(seed);
    const int64_t side = between(4, 11);
    const Task task = randomTask(seed, between(1, 6), side, 1.0 / 3, 1);
    const GridSize grid = {between(1, 12), between(2, 12)};
    const Recipe recipe = recipeFor(task, kPlainSgd);
    const ScratchFolder folder;
    const History eager = train(recipe, task, onCpu(), 2);
    expectSameTraining(train(recipe, task, onCsx(folder, grid), 2), eager);
    expectSameTraining(train(recipe, task, onCycleEngine(folder, grid), 2), eager);
  }
}

TEST(Equivalence, LargeRandomGraphsMatchCpu) { expectLargeRandomGraphsToAgree(0, 12); }
TEST(LongSweep, LargeRandomGraphsMatchCpu) { expectLargeRandomGraphsToAgree(12, 150); }
TEST(Cycle, RandomGraphsAgreeOnCpuFastAndCycle) { expectRandomGraphsToAgree(0, 12); }
TEST(LongSweep, RandomGraphsAgreeOnCpuFastAndCycle) { expectRandomGraphsToAgree(12, 150); }

}  // namespace
}  // namespace waferloom::testing
