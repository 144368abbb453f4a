#include <numeric>
#include <random>

#include "ir/program/liveness.h"
#include "ir/program/verify.h"
#include "passes/cost/estimate.h"
#include "runtime/simulated_wafer.h"
#include "simulator/joined/address_plan.h"
#include "simulator/joined/scratch_plan.h"
#include "tests/helpers/grid_text.h"
#include "tests/helpers/scratch.h"

namespace waferloom::testing {
namespace {

using Floats = std::vector<float>;

/// Small whole numbers, so that every sum is exact in any order.
Floats wholeNumbers(int64_t count, int seed) {
  std::mt19937 generator(seed);
  Floats numbers(count);
  for (float& number : numbers) number = static_cast<float>(std::uniform_int_distribution(-9, 9)(generator));
  return numbers;
}

/// x w^T.
Floats linear(const Floats& x, const Floats& w, size_t width) {
  Floats y;
  for (size_t row = 0; row < x.size(); row += width)
    for (size_t column = 0; column < w.size(); column += width)
      y.push_back(std::inner_product(&x[row], &x[row] + width, &w[column], 0.0F));
  return y;
}

/// Runs "main" from "x" and "w" to "y".
class Bench {
 public:
  Bench(Executable executable, const EngineOptions& options) : wafer_(options) { wafer_.load(std::move(executable)); }
  Bench(Executable executable, const GridSize& block) : Bench(std::move(executable), EngineOptions{.block = block}) {}

  Floats run(const Floats& x, const Floats& w, int64_t resultCount) {
    wafer_.memory().store("x", x);
    wafer_.memory().store("w", w);
    wafer_.run("main");
    return wafer_.memory().floats("y", resultCount);
  }

  Floats floats(const std::string& name, int64_t count) { return wafer_.memory().floats(name, count); }
  EngineCounters counters() { return wafer_.engine("main").counters(); }
  int64_t cycles() const { return wafer_.countedCycles("main").value(); }

 private:
  SimulatedWafer wafer_;
};

constexpr EngineOptions kCycleEngine = {.kind = EngineKind::Cycle};
constexpr std::array<GridSize, 4> kBlocks = {{{1, 1}, {1, 2}, {3, 2}, {8, 8}}};

TEST(Engines, RunAHandWrittenProgramOnTwoRectangles) {
  const Floats x = wholeNumbers(42, 1);
  const Floats w = wholeNumbers(36, 2);
  Floats expected = linear(x, w, 6);
  for (size_t i = 0; i < x.size(); ++i) expected[i] += x[i] * x[i];
  for (const GridSize& block : kBlocks)
    EXPECT_EQ(Bench(loadGridFile("simulator/two_rectangles.mlir"), block).run(x, w, 42), expected) << toString(block);
  EXPECT_EQ(Bench(loadGridFile("simulator/two_rectangles.mlir"), kCycleEngine).run(x, w, 42), expected);
}

TEST(FastEngine, ACopyKeepsItsValueWhenItsSourceChanges) {
  const Floats x = wholeNumbers(24, 1);
  const Floats w = wholeNumbers(24, 2);
  Floats twice = x;
  for (float& number : twice) number *= 2;
  for (const GridSize& block : kBlocks) {
    Bench bench(loadGridFile("simulator/changing_sources.mlir"), block);
    EXPECT_EQ(bench.run(x, w, 24), x) << toString(block);
    EXPECT_EQ(bench.floats("x", 24), w) << toString(block);
    EXPECT_EQ(bench.floats("w", 24), twice) << toString(block);
  }
}

TEST(FastEngine, AMapWritesOverAnInputOnlyWhereItReadsTheSameElement) {
  // Tensor 0 is made, and then read through each of `reads` by a map that makes tensor 1.
  const auto sharesRoom = [](const std::vector<Dims>& reads, const Dims& resultOrder, bool isReadLater = false) {
    const auto map = [](std::vector<joined::Operand> operands) {
      joined::Op op = {.kind = joined::Op::Kind::Map, .operands = std::move(operands)};
      op.work.extents = {8, 8};
      return op;
    };
    joined::Dataflow flow = {{{.shape = {8, 8}, .order = {1, 0}}, {.shape = {8, 8}, .order = resultOrder}}};
    flow.ops = {map({{.tensor = 0, .subscripts = {0, 1}, .isOutput = true}}), map({})};
    for (const Dims& subscripts : reads) flow.ops[1].operands.push_back({0, subscripts});
    flow.ops[1].operands.push_back({.tensor = 1, .subscripts = {0, 1}, .isOutput = true});
    if (isReadLater) flow.ops.push_back(map({{0, {0, 1}}}));
    const joined::ScratchPlan plan = joined::planScratch(flow, flow.lives(), {.ops = {0, std::ssize(flow.ops)}});
    return plan.offsets.at(0) == plan.offsets.at(1);
  };
  EXPECT_TRUE(sharesRoom({{0, 1}}, {1, 0}));
  EXPECT_TRUE(sharesRoom({{1, 0}}, {0, 1}));
  EXPECT_FALSE(sharesRoom({{0, 1}}, {0, 1}));
  EXPECT_FALSE(sharesRoom({{0, 1}, {1, 0}}, {1, 0}));
  EXPECT_FALSE(sharesRoom({{0, 1}}, {1, 0}, /*isReadLater=*/true));
}

TEST(FastEngine, HostBlocksThatLiveTogetherDoNotOverlapAndOthersShareMemory) {
  constexpr int64_t kLargestBytes = 10'000;
  std::mt19937 generator(0);  // NOLINT(bugprone-random-generator-seed): the same cases each time.
  std::vector<Interval> lives(300);
  std::vector<Interval> places(lives.size());
  joined::AddressPlan plan;
  for (size_t i = 0; i < lives.size(); ++i) {
    lives[i].begin = std::uniform_int_distribution(0, 200)(generator);
    lives[i].end = lives[i].begin + std::uniform_int_distribution(1, 10)(generator);
    places[i].end = std::uniform_int_distribution<int64_t>(1, kLargestBytes)(generator);
    plan.request(places[i].end, lives[i], places[i].begin);
  }
  const int64_t bytes = plan.assign();
  EXPECT_LT(bytes, 20 * kLargestBytes);
  for (size_t i = 0; i < lives.size(); ++i) {
    places[i].end += places[i].begin;
    ASSERT_LE(places[i].end, bytes);
    for (size_t j = 0; j < i; ++j) ASSERT_FALSE(overlap(lives[i], lives[j]) && overlap(places[i], places[j]));
  }
}

class SlicedStream : public ::testing::Test {
 protected:
  Program& program() { return executable_.programs[0]; }
  Sequence& loopBody() { return std::get<Loop>(program().body[2].action).body; }
  bool isRight(Bench& bench) { return bench.run(x_, w_, 70) == linear(x_, w_, 6); }
  Bench bench(const GridSize& block) { return {executable_, block}; }

  int64_t countCycles() {
    Bench counting(executable_, kCycleEngine);
    EXPECT_TRUE(isRight(counting));
    return counting.cycles();
  }

  void expectRefusedAndWrong(const std::string& complaint) {
    EXPECT_THAT(verify(program()).value_or(Fault()).message, ::testing::HasSubstr(complaint));
    Bench perPe = bench({1, 1});
    EXPECT_FALSE(isRight(perPe));
  }

 private:
  Executable executable_ = loadGridFile("simulator/sliced_stream.mlir");
  Floats x_ = wholeNumbers(42, 1);
  Floats w_ = wholeNumbers(60, 2);
};

TEST_F(SlicedStream, IsRightAtEveryBlockSize) {
  for (const GridSize& block : kBlocks) {
    Bench joined = bench(block);
    EXPECT_TRUE(isRight(joined)) << toString(block);
  }
}

TEST_F(SlicedStream, EachSliceButTheLastIsMultipliedWhileTheNextIsInFlight) {
  Bench perPe = bench({1, 1});
  ASSERT_TRUE(isRight(perPe));
  EXPECT_EQ(perPe.counters().streamedSlices, 4);
  EXPECT_EQ(perPe.counters().overlappedKernels, 3);
  // Rows of 2, 2 and 3 tokens, each with 3 of the 6 inputs, for 10 outputs.
  EXPECT_THAT(perPe.counters().multiplyAdds, ::testing::ElementsAre(60, 60, 60, 60, 90, 90));
}

TEST_F(SlicedStream, OverlapHidesTheLaterSlicesInSimulatedTime) {
  const Estimate overlapped = estimate(program(), loadWafer());
  const int64_t overlappedCycles = countCycles();
  const double laterSlices = overlapped.instructions.at(loopBody()[1].origin.index).ownCycles;
  std::get<Movement>(program().body[1].action).async = false;
  std::get<Movement>(loopBody()[1].action).async = false;
  loopBody().erase(loopBody().begin());
  ASSERT_FALSE(verify(program()));
  EXPECT_GT(laterSlices, 0);
  // Each of the three later slices now also waits for its way down the three rows.
  EXPECT_DOUBLE_EQ(estimate(program(), loadWafer()).cycles,
                   overlapped.cycles + laterSlices + 3 * 3 * loadWafer().hopCycles);
  EXPECT_GT(countCycles(), overlappedCycles);
}

TEST_F(SlicedStream, WithoutItsWaitItIsRefusedAndWrong) {
  loopBody().erase(loopBody().begin());
  expectRefusedAndWrong("wait for it first");
}

TEST_F(SlicedStream, WithOneSlotItIsRefusedAndWrong) {
  program().buffers[4].type.window.value().slots = 1;
  expectRefusedAndWrong("still arriving");
}

TEST_F(SlicedStream, ABlockSizeThatExceedsHostMemoryIsRefusedUpFront) {
  ExternalMemory memory;
  const auto load = [&] {
    const FastEngine engine(program(), {}, memory, {.block = GridSize{1, 1}, .hostMemoryBytes = 2000});
  };
  EXPECT_THAT(load, failsWith(Status::Unsupported, "in blocks of 1x1 PEs needs"));
  const auto loadJoined = [&] { const FastEngine engine(program(), {}, memory, {.hostMemoryBytes = 600}); };
  EXPECT_THAT(loadJoined, failsWith(Status::Unsupported, "need 688 B of host memory"));
}

/// Builds programs that multiply under a random placement, with every tensor passing through another random layout.
class RandomProduct {
 public:
  explicit RandomProduct(int seed) : generator_(seed) {}

  /// y[a, b, d] = sum over c of x[a, b, c] w[d, c].
  Program build(const Shape& extents) {
    const Einsum einsum = {{{0, 1, 2}, {3, 2}}, {{0, 1, 3}}};
    const Layout placement = randomLayout(4, randomRectangle());
    Kernel kernel{.computation = {KernelKind::Product, einsum, extents}, .placement = placement};
    for (const auto& [name, subscripts] : {std::pair("x", einsum.inputs[0]), std::pair("w", einsum.inputs[1])}) {
      const Shape shape = extentsOf(extents, subscripts);
      const BufferId elsewhere = move(MovementKind::Stream, declare(shape, {}, name),
                                      declare(shape, randomLayout(shape.size(), randomRectangle())));
      kernel.inputs.push_back(
          move(MovementKind::Reshard, elsewhere, declare(shape, operandLayout(placement, extents, subscripts))));
    }
    const Shape shape = extentsOf(extents, einsum.outputs[0]);
    Layout layout = resultLayout(placement, extents, einsum.outputs[0], Combine::Sum);
    BufferId result = kernel.outputs.emplace_back(declare(shape, layout));
    program_.body.push_back({kernel});
    if (layout.partial() && upTo(2) == 1) {
      for (AxisLayout& axis : layout.axes)
        if (axis.partial) axis = {};
      result = move(MovementKind::Reduce, result, declare(shape, layout));
    }
    move(MovementKind::Spill, result, declare(shape, {}, "y"));
    return program_;
  }

  int64_t upTo(int64_t highest) { return std::uniform_int_distribution<int64_t>(1, highest)(generator_); }

 private:
  Rectangle randomRectangle() { return {{upTo(3) - 1, upTo(3) - 1}, {upTo(7), upTo(7)}}; }

  Layout randomLayout(size_t rank, const Rectangle& rectangle) {
    Layout layout{rectangle};
    Dims dims = allDims(rank);
    std::ranges::shuffle(dims, generator_);
    for (const int dim : dims)
      if (const int64_t choice = upTo(3); choice < 3) layout.axes[choice - 1].dims.push_back(dim);
    return layout;
  }

  BufferId declare(const Shape& shape, const std::optional<Layout>& layout, const std::string& name = "") {
    Buffer buffer{layout ? Storage::Sram : Storage::External, {shape, ElementType::Float32, layout}, name};
    if (layout) buffer.address = std::exchange(program_.sramBytes, program_.sramBytes + buffer.type.bytesPerPe());
    program_.buffers.push_back(buffer);
    return static_cast<BufferId>(program_.buffers.size() - 1);
  }

  BufferId move(MovementKind kind, BufferId source, BufferId destination) {
    program_.body.push_back({Movement{kind, source, destination}});
    return destination;
  }

  std::mt19937 generator_;
  Program program_{.name = "main"};
};

TEST(FastEngine, AProductIsRightUnderAnyPlacementAndBlockSize) {
  for (int seed = 0; seed < 400; ++seed) {
    RandomProduct random(seed);
    const Shape extents = {random.upTo(4), random.upTo(5), random.upTo(6), random.upTo(5)};
    const Program program = random.build(extents);
    ASSERT_EQ(verify(program).value_or(Fault()).message, "") << "seed " << seed;
    const Floats x = wholeNumbers(extents[0] * extents[1] * extents[2], seed);
    const Floats w = wholeNumbers(extents[3] * extents[2], seed + 1);
    const Floats expected = linear(x, w, extents[2]);
    for (const GridSize& block : kBlocks)
      ASSERT_EQ(Bench({{program}}, block).run(x, w, expected.size()), expected)
          << "seed " << seed << ", " << toString(block);
  }
}

}  // namespace
}  // namespace waferloom::testing
