// The placement is what runs: these tests change the compiled tiny GPT and watch both the verifier and the numbers.
#include <nlohmann/json.hpp>

#include "ir/program/executable_file.h"
#include "ir/program/liveness.h"
#include "ir/program/verify.h"
#include "runtime/simulated_wafer.h"
#include "tests/helpers/training.h"

namespace waferloom::testing {
namespace {

class CompiledStep {
 public:
  CompiledStep(const Task& task, const GridSize& grid) : batch_(task.batch(0)) {
    const Recipe recipe = recipeFor(task, kPlainSgd);
    BackendOptions options = onCsx(folder_, grid);
    options.goal = Goal::Compile;
    makeBackend(recipe, options)->prepareTraining(batch_);
    for (Program& program : loadExecutable(folder_.path() / "compile/train.wlx").programs)
      if (program.name == "accumulate") program_ = std::move(program);

    const std::unique_ptr<Backend> cpu = makeBackend(recipe, onCpu());
    weights_ = cpu->weights();
    cpu->accumulate(batch_);
    gradients_ = cpu->gradients();
  }

  const Program& program() const { return program_; }
  const EngineCounters& counters() const { return counters_; }
  nlohmann::json report() const { return nlohmann::json::parse(readFile(folder_.path() / "report/train.json")); }

  /// Runs `program`, unverified, with every PE by itself.
  bool givesCpuGradients(const Program& program) {
    SimulatedWafer wafer({.block = GridSize{1, 1}});
    wafer.load({{program}});
    const auto external = [&](const std::string& name, const at::Tensor& like) {
      return at::from_blob(wafer.memory().tensor(name, like.numel() * like.element_size()).data(), like.sizes(),
                           like.options());
    };
    for (const auto& [name, tensor] : weights_) external(name, tensor).copy_(tensor);
    for (const auto& [name, tensor] : batch_) external("accumulate.input." + name, tensor).copy_(tensor);
    wafer.run(program.name);
    counters_ = wafer.engine(program.name).counters();
    Tensors gradients;
    for (const auto& [name, tensor] : gradients_) gradients[name] = external("gradient." + name, tensor);
    return gradientsMatch(gradients, gradients_);
  }

 private:
  ScratchFolder folder_;
  Tensors batch_;
  Program program_;
  Tensors weights_;
  Tensors gradients_;
  EngineCounters counters_;
};

std::string complaintAbout(const Program& program) { return verify(program).value_or(Fault()).message; }

TEST(Placement, EveryPeOfAGridDoesProductWorkAndNoneRepeatsAnothers) {
  // Forward and two backward products for each of 65 tokens: per layer the projections, the feed-forward and both
  // products of attention, and then the head.
  constexpr int64_t kMultiplyAdds = int64_t{3} * 65 * (2 * (4 * 30 * 30 + 2 * 30 * 120 + 2 * 13 * 30) + 30 * 256);
  for (const GridSize& grid : {GridSize{4, 4}, GridSize{7, 5}}) {
    CompiledStep step(gptTask(), grid);
    ASSERT_TRUE(step.givesCpuGradients(step.program()));
    const std::vector<int64_t>& work = step.counters().multiplyAdds;
    const int64_t peCount = grid[kX] * grid[kY];
    EXPECT_THAT(work, ::testing::SizeIs(peCount));
    EXPECT_THAT(work, ::testing::Each(::testing::Gt(kMultiplyAdds / peCount / 2)));
    EXPECT_EQ(std::reduce(work.begin(), work.end()), kMultiplyAdds);
    EXPECT_EQ(step.report()["pes_with_product_work"], peCount);
  }
}

TEST(Placement, WeightsLargerThanSramStreamInSlicesBehindCompute) {
  CompiledStep step(mlpTask(), {1, 1});
  ASSERT_GT(24 * 784 * 4, step.program().sramBytes);
  ASSERT_TRUE(step.givesCpuGradients(step.program()));
  EXPECT_GE(step.counters().streamedSlices, 2);
  EXPECT_GE(step.counters().overlappedKernels, 2);
}

TEST(Placement, WithoutAnyOneCollectiveTheVerifierRefusesAndTheNumbersGoWrong) {
  CompiledStep step(gptTask(), {7, 5});
  std::map<MovementKind, int> deleted;
  for (int64_t i = 0; i < std::ssize(step.program().body); ++i) {
    const auto* movement = std::get_if<Movement>(&step.program().body[i].action);
    if (movement == nullptr || movement->kind == MovementKind::Stream || movement->kind == MovementKind::Spill)
      continue;
    Program damaged = step.program();
    damaged.body.erase(damaged.body.begin() + i);
    EXPECT_THAT(complaintAbout(damaged),
                ::testing::HasSubstr(movement->async ? "nothing is on its way there"
                                                     : "where nothing has put the values it needs"));
    if (deleted[movement->kind]++ == 0) {
      EXPECT_FALSE(step.givesCpuGradients(damaged)) << toString(movement->kind);
    }
  }
  EXPECT_GT(deleted[MovementKind::Gather], 0);
  EXPECT_GT(deleted[MovementKind::Reduce], 0);
}

TEST(Placement, WithTwoLiveBuffersOverlappingTheVerifierRefusesAndTheNumbersGoWrong) {
  CompiledStep step(gptTask(), {7, 5});
  Program damaged = step.program();
  // The two largest tensors that the forward pass saves for the backward pass.
  const std::vector<Interval> lives = liveRanges(damaged);
  std::vector<Buffer*> saved;
  for (size_t id = 0; id < lives.size(); ++id)
    if (damaged.buffers[id].address && lives[id].size() > std::ssize(damaged.body) / 2)
      saved.push_back(&damaged.buffers[id]);
  std::ranges::stable_sort(saved, std::greater(), [](const Buffer* buffer) { return buffer->type.bytesPerPe(); });
  ASSERT_GE(saved.size(), 2);
  saved[1]->address = saved[0]->address;
  EXPECT_THAT(complaintAbout(damaged), ::testing::HasSubstr("is live at"));
  EXPECT_FALSE(step.givesCpuGradients(damaged));
}

TEST(Placement, TheSameInputGivesTheSameExecutable) {
  const auto compiledBytes = [] {
    const ScratchFolder folder;
    BackendOptions options = onCsx(folder);
    options.goal = Goal::Compile;
    makeBackend(recipeFor(gptTask(), kAdamW), options)->prepareTraining(gptTask().batch(0));
    return readFile(folder.path() / "compile/train.wlx");
  };
  EXPECT_TRUE(compiledBytes() == compiledBytes());
}

}  // namespace
}  // namespace waferloom::testing
