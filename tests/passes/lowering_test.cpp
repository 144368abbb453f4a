// Movements between random layouts, lowered and run wavelet by wavelet. Every copy of every element is checked.
#include <random>

#include "ir/pe/text.h"
#include "ir/program/pe_verify.h"
#include "passes/pe/lowering.h"
#include "passes/pe/pieces.h"
#include "runtime/pe_census.h"
#include "tests/helpers/grid_text.h"
#include "tests/helpers/scratch.h"
#include "tools/bench/catalog.h"
#include "tools/bench/measure.h"

namespace waferloom::testing {
namespace {

class RandomMovements {
 public:
  explicit RandomMovements(int seed) : generator_(seed) {}

  int64_t between(int64_t low, int64_t high) { return std::uniform_int_distribution(low, high)(generator_); }

  Shape shape() {
    Shape shape(between(1, 3));
    for (int64_t& extent : shape) extent = between(1, shape.size() == 1 ? 90 : 12);
    return shape;
  }

  Wafer wafer() {
    const auto number = [&](int64_t low, int64_t high) { return static_cast<double>(between(low, high)); };
    Wafer odd = loadWafer();
    odd.hopCycles = number(1, 40);
    odd.rampCycles = number(1, 6);
    odd.cyclesPerWavelet = number(8, 20) / 8;
    odd.fabricSetupCycles = number(0, 40);
    odd.simpleOpsPerCycle = number(1, 9) / 3;
    odd.routerBufferWords = between(1, 3);
    for (auto* queues : {&odd.inputQueueWords, &odd.outputQueueWords}) queues->assign(3, between(1, 4));
    return odd;
  }

  Rectangle rectangle() { return {{between(0, 3), between(0, 3)}, {between(1, 9), between(1, 9)}}; }

  Layout layout(const Rectangle& rectangle, size_t rank) {
    Dims dims = allDims(rank);
    std::ranges::shuffle(dims, generator_);
    Layout layout = {rectangle};
    for (const int dim : dims)
      if (const int64_t axis = between(0, 2); axis < 2) layout.axes[axis].dims.push_back(dim);
    for (AxisLayout& axis : layout.axes)
      if (axis.isSplit() && between(0, 2) == 0) axis.spread = between(2, 7);
    return layout;
  }

 private:
  std::mt19937 generator_;
};

bench::Workload randomReshard(int seed, const Wafer& wafer) {
  RandomMovements random(seed);
  const Shape shape = random.shape();
  const Rectangle from = random.rectangle();
  const Rectangle to = seed % 4 == 0 ? random.rectangle() : from;
  bench::Workload workload;
  const BufferId source = workload.addInput("x", shape, random.layout(from, shape.size()));
  workload.append(
      Movement{MovementKind::Reshard, source, workload.addOutput("y", shape, random.layout(to, shape.size()))});
  workload.reference = [](const bench::Values& inputs) { return bench::Values{{"y", inputs.at("x")}}; };
  workload.compileAsItIs(wafer);
  return workload;
}

/// A product leaves partial sums, which go both to a reduce and, adding to what is there, to external memory.
bench::Workload randomReduce(int seed, const Wafer& wafer) {
  RandomMovements random(seed);
  const Shape extents = {random.between(1, 12), random.between(1, 12), random.between(1, 12)};
  Layout placement = random.layout(random.rectangle(), 3);
  placement.axes[kX].spread = placement.axes[kY].spread = 1;
  const Einsum einsum = Einsum::parse("abc,abc->a").value();
  const Layout partial = resultLayout(placement, extents, {0}, Combine::Sum);
  Layout complete = partial;
  for (AxisLayout& axis : complete.axes)
    if (axis.partial) axis = partial.splits(0) || complete.splits(0) ? AxisLayout() : AxisLayout{{0}};

  bench::Workload workload;
  const BufferId x = workload.addInput("x", extents, placement);
  const BufferId sums = workload.add("sums", {extents[0]}, partial);
  const BufferId total = workload.add("total", {{extents[0]}});
  workload.inputs.emplace_back("total", total);
  workload.outputs.emplace_back("total", total);
  workload.append(Kernel{{KernelKind::Product, einsum, extents}, {x, x}, {sums}, placement});
  workload.append(Movement{.kind = MovementKind::Spill, .source = sums, .destination = total, .add = true});
  workload.append(Movement{MovementKind::Reduce, sums, workload.addOutput("y", {extents[0]}, complete)});
  workload.reference = [extents](const bench::Values& inputs) {
    bench::Values outputs = {{"y", std::vector<float>(extents[0])}, {"total", inputs.at("total")}};
    for (int64_t i = 0; i < elementCount(extents); ++i)
      for (auto& [name, values] : outputs) values[i / extents[1] / extents[2]] += inputs.at("x")[i] * inputs.at("x")[i];
    return outputs;
  };
  workload.compileAsItIs(wafer, kReduceAlgorithms[seed % kReduceAlgorithms.size()]);
  return workload;
}

void expectCorrectHoweverItIsStepped(bench::Workload (*make)(int, const Wafer&), int count) {
  for (int seed = 0; seed < count; ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    const Wafer wafer = seed % 3 == 0 ? RandomMovements(seed).wafer() : loadWafer(seed % 3 == 1 ? "wse2" : "wse3");
    const bench::Workload workload = make(seed, wafer);
    const bench::Measurement plain =
        measure(workload, wafer, {.kind = EngineKind::Cycle, .threads = 1, .runsAhead = false});
    ASSERT_EQ(plain.isCorrect, true) << plain.mismatch;
    const bench::Measurement quick = measure(workload, wafer, {.kind = EngineKind::Cycle, .threads = 1 + seed % 4});
    ASSERT_EQ(quick.isCorrect, true) << quick.mismatch;
    ASSERT_EQ(quick.counters, plain.counters);
  }
}

TEST(PeLowering, AnyLayoutReachesAnyOther) { expectCorrectHoweverItIsStepped(randomReshard, 600); }
TEST(PeLowering, PartialSumsCanBeSpilledAndThenReduced) { expectCorrectHoweverItIsStepped(randomReduce, 300); }

TEST(PePieces, TheyCrossAsManyLinksAsTheCycleEngineCounts) {
  const Wafer wafer = loadWafer();
  for (int seed = 0; seed < 100; ++seed) {
    bench::Workload workload = (seed % 2 == 0 ? randomReshard : randomReduce)(seed, wafer);
    workload.compileAsItIs(wafer);
    EXPECT_EQ(verifyAsPe(workload.grid, wafer).waveletHops,
              measure(workload, wafer, {.kind = EngineKind::Cycle, .threads = 1}).counters.value().waveletHops)
        << "seed " << seed;
  }
}

TEST(PePieces, AnyMissingRouteOrWaveletIsFoundAlsoAmongEqualLines) {
  const Wafer wafer = loadWafer();
  const Rectangle pes = {.size = {5, 40}};
  bench::Workload workload;
  const BufferId source = workload.addInput("x", {40, 7}, {pes, {{{{1}}, {{0}}}}});
  workload.append(Movement{MovementKind::Gather, source, workload.addOutput("y", {40, 7}, {pes, {{{}, {{0}}}}})});
  const pe::Program sound = pe::piecesOf(workload.grid, wafer).at(0).lower(wafer);
  EXPECT_NO_THROW(pe::verifyPiece(sound, wafer));
  ASSERT_GE(sound.routes.size(), 5);
  for (int route = 0; route < std::ssize(sound.routes); ++route) {
    pe::Program miscounted = sound;
    ++miscounted.routes[route].steps.back().wavelets.value();
    EXPECT_THAT([&] { pe::verifyPiece(miscounted, wafer); }, failsWith(Status::InvalidInput, "wavelets"));
    pe::Program holed = sound;
    holed.routes[route].pes.front()[kY] = {0, 17};
    holed.routes[route].pes.push_back({sound.routes[route].pes.front()[kX], {18, 40}});
    EXPECT_THAT([&] { pe::verifyPiece(holed, wafer); }, failsWith(Status::InvalidInput, "colour"));
  }
}

TEST(PeLowering, PesThatDoTheSameAreDescribedOnce) {
  const Wafer wafer = loadWafer();
  const bench::Workload workload = bench::buildWorkload({"allreduce", wafer.size, 16, {}, "chain"}, wafer);
  const pe::Program program = workload.lower(workload.grid);
  EXPECT_LT(program.codes.size() + program.routes.size(), 40);
  EXPECT_LT(pe::toText(program).size(), 5000);
}

TEST(PeLowering, ItNeedsOnlyFourColoursAndSaysSoIfThereAreFewer) {
  Wafer wafer = loadWafer();
  const Program grid = loadGridFile("simulator/sliced_stream.mlir").programs.at(0);
  wafer.colors = 4;
  EXPECT_NO_THROW(pe::verify(pe::lower(grid, wafer), wafer));
  wafer.colors = 3;
  EXPECT_THAT([&] { pe::lower(grid, wafer); }, failsWith(Status::Unsupported, "need 4 colours"));
}

}  // namespace
}  // namespace waferloom::testing
