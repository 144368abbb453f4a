// Models that are large enough for the default block to cut their work into pieces.
#include <ATen/ops/batch_norm.h>
#include <ATen/ops/conv2d.h>
#include <ATen/ops/max_pool2d.h>

#include "ir/program/executable_file.h"
#include "simulator/joined/grouping.h"
#include "simulator/joined/storage_order.h"
#include "tests/helpers/formula_model.h"

namespace waferloom::testing {
namespace {

/// How the host runs the forward and backward pass that was last compiled into a folder.
class HostPlan {
 public:
  explicit HostPlan(const ScratchFolder& folder)
      : executable_(loadExecutable(folder.path() / "compile/train.wlx")),
        flow_(joined::dataflowOf(*std::ranges::find(executable_.programs, "accumulate", &Program::name))) {
    joined::chooseStorageOrders(flow_);
    groups_ = joined::formGroups(flow_);
  }

  int64_t count(joined::Op::Kind kind) const { return std::ranges::count(flow_.ops, kind, &joined::Op::kind); }
  bool hasLanes() const {
    return std::ranges::any_of(groups_, [](const joined::Group& group) { return group.lanes > 1; });
  }

  bool packsAhead() const {
    return anyMember([&](const joined::Group& group, size_t member, const joined::Op& /*op*/) {
      return joined::packsAhead(flow_, group, member);
    });
  }

  /// Whether an op of this kind leaves a result of so many elements that only ever exists in pieces.
  bool keepsInPieces(joined::Op::Kind kind, int64_t elements) const {
    const std::vector<Interval> lives = flow_.lives();
    return anyMember([&](const joined::Group& group, size_t member, const joined::Op& op) {
      return op.kind == kind && !group.cuts.empty() &&
             elementCount(flow_.tensors[op.operands.back().tensor].shape) == elements &&
             joined::isLocal(flow_, lives, group, member, op.operands.back());
    });
  }

 private:
  bool anyMember(const std::function<bool(const joined::Group&, size_t, const joined::Op&)>& holds) const {
    for (const joined::Group& group : groups_)
      for (int64_t op = group.ops.begin; op < group.ops.end; ++op)
        if (holds(group, op - group.ops.begin, flow_.ops[op])) return true;
    return false;
  }

  Executable executable_;
  joined::Dataflow flow_;
  std::vector<joined::Group> groups_;
};

/// No side divides evenly.
Task widerGptTask() {
  zoo::Gpt2Config config = tinyGptConfig();
  config.hiddenSize = 108;
  config.filterSize = 410;
  config.maxPositionEmbeddings = 104;
  return gptTask(config, 7);
}

TEST(Equivalence, AGptThatIsCutIntoPiecesMatchesCpu) {
  const ScratchFolder folder;
  expectMatchesCpu(widerGptTask(), onCsx(folder), 3);
  const HostPlan plan(folder);
  EXPECT_TRUE(plan.keepsInPieces(joined::Op::Kind::Product, int64_t{7} * 3 * 104 * 104)) << "attention's scores";
  EXPECT_TRUE(plan.hasLanes());
  EXPECT_TRUE(plan.packsAhead());
  // Of its hundreds of movements, there remain a few gradients that no sum has made.
  EXPECT_LE(plan.count(joined::Op::Kind::Copy), 2);
}

TEST(Equivalence, AGptThatIsCutIntoPiecesWithinRepeatsMatchesCpu) {
  const ScratchFolder folder;
  BackendOptions options = onCsx(folder, GridSize{12, 12});
  options.compile.microBatch = {.mode = MicroBatching::Mode::Pinned, .size = 3};
  expectMatchesCpu(widerGptTask(), options, 2);
  const HostPlan plan(folder);
  EXPECT_GT(plan.count(joined::Op::Kind::BeginRepeat), 1);
  EXPECT_TRUE(plan.hasLanes());
}

TEST(Equivalence, ConvolutionsThatAreCutIntoPiecesMatchCpu) {
  at::manual_seed(0);
  const Tensors parameters = {{"stem", at::randn({40, 3, 5, 5}) / 8},
                              {"inner", at::randn({40, 40, 3, 3}) / 19},
                              {"depthwise", at::randn({40, 1, 3, 3}) / 3},
                              {"scale", at::rand({40}) + 0.5}};
  const Tensors batch = {{"images", at::randn({5, 3, 45, 38})}};
  const auto loss = [](const Tensors& all) {
    at::Tensor x = at::conv2d(all.at("images"), all.at("stem"), {}, /*stride=*/2, /*padding=*/2);
    x = at::batch_norm(x, all.at("scale"), {}, {}, {}, /*training=*/true, 0.1, 1e-5, false).tanh();
    x = x + at::conv2d(x, all.at("inner"), {}, /*stride=*/1, /*padding=*/1);
    x = at::conv2d(x, all.at("depthwise"), {}, /*stride=*/1, /*padding=*/1, /*dilation=*/1, /*groups=*/40);
    return Tensors{{"loss", at::max_pool2d(x, 3, 2, 1).sin().mean()}};
  };
  const Task task = {FormulaModel::factory(parameters, loss), [&](int /*step*/) { return Tensors(batch); }};
  const Recipe recipe = recipeFor(task, kPlainSgd);
  const ScratchFolder folder;
  expectSameTraining(train(recipe, task, onCsx(folder), 1), train(recipe, task, onCpu(), 1));
  EXPECT_TRUE(HostPlan(folder).keepsInPieces(joined::Op::Kind::Lookup, int64_t{5} * 40 * 23 * 3 * 19 * 3)) << "windows";
}

}  // namespace
}  // namespace waferloom::testing
