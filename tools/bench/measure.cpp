// Puts seeded inputs into SRAM, runs an engine, and compares every copy of every output with the reference.
#include "tools/bench/measure.h"

#include <spdlog/stopwatch.h>

#include <cmath>
#include <cstring>
#include <ctime>

#include "runtime/cycle_progress.h"
#include "runtime/routine_compiler.h"
#include "runtime/simulated_wafer.h"
#include "simulator/host_threads.h"
#include "simulator/tiles/kernel_step.h"
#include "simulator/tiles/loop_nest.h"
#include "simulator/tiles/transfer.h"
#include "support/error.h"
#include "support/parallel_for.h"
#include "support/text.h"

namespace waferloom::bench {
namespace {

constexpr int64_t kFloatBytes = sizeof(float);

bool isPartial(const BufferType& type) { return type.layout && type.layout->partial(); }

Values makeInputs(const Workload& workload, const EngineOptions& options) {
  Values inputs;
  for (const auto& [name, buffer] : workload.inputs) {
    const BufferType& type = workload.grid.buffers[buffer].type;
    const int64_t count = elementCount(type.shape) * (isPartial(type) ? type.layout->rectangle.peCount() : 1);
    // It is held here and in SRAM, and the reference needs room too.
    if (count * kFloatBytes > options.memoryBytes() / 4)
      fail(Status::Unsupported,
           "'{}' takes {} of the host's {}, which leaves too little to simulate it; make it smaller", name,
           formatBytes(static_cast<double>(count * kFloatBytes)),
           formatBytes(static_cast<double>(options.memoryBytes())));
    inputs[name] = randomValues(name, count, workload.tolerance == 0 ? Grain::Coarse : Grain::Fine);
  }
  if (workload.shapeInputs) workload.shapeInputs(inputs);
  return inputs;
}

View viewOf(const std::vector<float>& values, const Shape& shape, int64_t term = 0) {
  return View::rowMajor(shape, addressOf(&values[term * elementCount(shape)]), kFloatBytes);
}

/// Compares tiles with one expected tensor.
class Checker {
 public:
  Checker(const std::vector<float>& expected, const Shape& shape, double tolerance)
      : expected_(viewOf(expected, shape)), shape_(shape) {
    for (const float value : expected)
      if (std::isfinite(value)) allowed_ = std::max(allowed_, static_cast<float>(tolerance) * std::abs(value));
  }

  /// Says what is wrong with the first wrong element, if there is one.
  std::string check(const Box& box, const View& actual) const {
    const std::array views = {actual, expected_};
    LoopNest<2> nest(box, views);
    for (int dim = kMaxRank - 1; dim >= 0; --dim) nest.wrap(nest.levelOf(dim));
    const auto [length, strides] = nest.level(0);
    std::string complaint;
    nest.run(1, [&](const auto& addresses) {
      const bool isDense = strides[0] == kFloatBytes && strides[1] == kFloatBytes;
      if (isDense && std::memcmp(at<std::byte>(addresses[0]), at<std::byte>(addresses[1]), length * kFloatBytes) == 0)
        return;
      for (int64_t i = 0; i < length; ++i) {
        const float value = *at<float>(addresses[0] + i * strides[0]);
        const float wanted = *at<float>(addresses[1] + i * strides[1]);
        const bool isRight =
            value == wanted || std::abs(value - wanted) <= allowed_ || (std::isnan(value) && std::isnan(wanted));
        if (isRight || !complaint.empty()) continue;
        complaint =
            fmt::format("[{}] is {}, but should be {}", indicesAt(addresses[1] + i * strides[1]), value, wanted);
      }
    });
    return complaint;
  }

 private:
  std::string indicesAt(int64_t address) const {
    std::string text;
    for (size_t dim = 0; dim < shape_.size(); ++dim)
      text +=
          fmt::format("{}{}", dim > 0 ? ", " : "", (address - expected_.origin) / expected_.strides[dim] % shape_[dim]);
    return text;
  }

  View expected_;
  Shape shape_;
  float allowed_ = 0;
};

void load(TileStore& store, BufferId buffer, const BufferType& type, const std::vector<float>& values) {
  const Tiling& tiling = store.tilingOf(buffer);
  forEachBlock(tiling, [&](const BlockIndex& pe) {
    const View whole = viewOf(values, type.shape, isPartial(type) ? tiling.numberOf(pe) : 0);
    tiling.forEachBox(pe, Box::whole(type.shape),
                      [&](const Box& box) { copy(box, whole, store.read(buffer, pe, 0), type.element); });
  });
}

std::string findMismatch(const Workload& workload, const std::string& name, BufferId buffer,
                         const std::vector<float>& expected, const TileStore& store) {
  const BufferType& type = workload.grid.buffers[buffer].type;
  const Checker checker(expected, type.shape, workload.tolerance);
  const Tiling& tiling = store.tilingOf(buffer);
  const auto complaintAbout = [&](const BlockIndex& pe) {
    std::string complaint;
    tiling.forEachBox(pe, Box::whole(type.shape), [&](const Box& box) {
      if (complaint.empty()) complaint = checker.check(box, store.read(buffer, pe, 0));
    });
    return complaint;
  };
  std::vector<char> isWrong(isPartial(type) ? 1 : tiling.blockCount());
  parallelFor(std::ssize(isWrong), [&](int64_t number) {
    isWrong[number] = static_cast<char>(!complaintAbout(tiling.block(number)).empty());
  });
  const auto wrong = std::ranges::find(isWrong, 1);
  if (wrong == isWrong.end()) return {};
  const BlockIndex pe = tiling.block(wrong - isWrong.begin());
  const auto [x, y] = tiling.layout().rectangle.origin;
  return fmt::format("{}, {}{}", type.layout ? "on " + pe::nameOf({x + pe[kX], y + pe[kY]}) : "in external memory",
                     name, complaintAbout(pe));
}

void summarize(Measurement& result, CycleCounters counters, const Wafer& wafer, std::optional<double> lowerBound) {
  const int64_t ports = result.grid[kX];
  int64_t computeCycles = 0;
  int64_t longestCompute = 0;
  int64_t mostWavelets = 0;
  for (const CycleCounters::Node& node : counters.nodes) {
    if (&node >= &counters.nodes[ports]) computeCycles += node.computeCycles;
    longestCompute = std::max(longestCompute, node.computeCycles);
    mostWavelets = std::max(mostWavelets, std::ranges::max(node.links, {}, &CycleCounters::Link::wavelets).wavelets);
  }
  const double linkCycles = static_cast<double>(mostWavelets) * wafer.cyclesPerWavelet;
  const auto cycles = static_cast<double>(std::max<int64_t>(1, counters.cycles));
  result.cycles = counters.cycles;
  result.computeUtilization =
      static_cast<double>(computeCycles) / cycles / static_cast<double>(ports * result.grid[kY]);
  result.linkUtilization = linkCycles / cycles;
  // Nothing is known of a user's program but the work of its busiest parts.
  result.lowerBoundCycles = lowerBound.value_or(std::max(linkCycles, static_cast<double>(longestCompute)));
  result.counters = std::move(counters);
}

void runCycleEngine(Measurement& result, const Workload& workload, const Wafer& wafer, const EngineOptions& options) {
  const Values inputs = makeInputs(workload, options);
  const pe::Program program = workload.lower(workload.grid);
  result.grid = program.size;
  ExternalMemory external;
  CycleEngine engine(program, wafer, compileRoutines(program.local.routines), external, options);
  HostThreads threads(options.threads);
  threads.execute([&] {
    for (const auto& [name, buffer] : workload.inputs)
      load(engine.memory(), buffer, workload.grid.buffers[buffer].type, inputs.at(name));
  });

  CycleProgress progress(workload.estimatedCycles.value_or(0));
  const spdlog::stopwatch clock;
  CycleCounters counters = engine.run([&](int64_t cycle) { progress.reach(cycle); });
  result.hostSeconds = clock.elapsed().count();
  summarize(result, std::move(counters), wafer, workload.lowerBoundCycles);
  if (!workload.reference) return;
  const Values expected = workload.reference(inputs);
  threads.execute([&] {
    for (const auto& [name, buffer] : workload.outputs)
      if (result.mismatch.empty())
        result.mismatch = findMismatch(workload, name, buffer, expected.at(name), engine.memory());
  });
}

/// The fast engine keeps no SRAM between runs, so the inputs are streamed in and the outputs spilled.
Program withStreamsAndSpills(Workload workload) {
  Program& grid = workload.grid;
  int64_t address = 0;
  for (Buffer& buffer : grid.buffers)
    if (buffer.address)
      buffer.address = std::exchange(address, address + roundUp(buffer.type.bytesPerPe(), kAddressAlignment));
  const Sequence timed = std::exchange(grid.body, {});
  const auto stream = [&](const std::string& name, BufferId buffer) {
    workload.append(Movement{MovementKind::Stream, workload.add(name, {grid.buffers[buffer].type.shape}), buffer});
    return buffer;
  };
  for (const auto& [name, buffer] : workload.inputs) {
    const BufferType type = grid.buffers[buffer].type;
    if (!isPartial(type)) {
      stream(name, buffer);
      continue;
    }
    const GridSize size = type.layout->rectangle.size;
    const Shape terms = {size[kY], size[kX], type.shape.front()};
    const Layout oneEach = layoutOn(size, {{1}}, {{0}});
    const std::vector factors = {stream(name, workload.add(name, terms, oneEach)),
                                 stream("one", workload.add("one", {}, layoutOn(size)))};
    workload.append(
        Kernel{Computation{KernelKind::Product, Einsum{{{0, 1, 2}, {}}, {{2}}}, terms}, factors, {buffer}, oneEach});
  }
  grid.body.insert(grid.body.end(), timed.begin(), timed.end());
  for (const auto& [name, buffer] : workload.outputs)
    workload.append(Movement{MovementKind::Spill, buffer, workload.add(name, {grid.buffers[buffer].type.shape})});
  return grid;
}

void runFastEngine(Measurement& result, const Workload& workload, const Wafer& wafer, const EngineOptions& options) {
  if (!workload.runsOnFastEngine)
    fail(Status::Unsupported, "{} is a pe program, which only the cycle engine runs; leave --engine out",
         workload.algorithm.empty() ? workload.grid.name : workload.algorithm);
  Values inputs = makeInputs(workload, options);
  inputs["one"] = {1};
  SimulatedWafer host(options, wafer);
  host.load({{withStreamsAndSpills(workload)}});
  for (const auto& [name, values] : inputs) host.memory().store(name, values);
  const spdlog::stopwatch clock;
  host.run(workload.grid.name);
  result.hostSeconds = clock.elapsed().count();
  result.grid = workload.grid.footprint().value().size;
  result.cycles = std::llround(workload.estimatedCycles.value());
  result.lowerBoundCycles = workload.lowerBoundCycles.value();

  const Values expected = workload.reference(inputs);
  for (const auto& [name, buffer] : workload.outputs) {
    const Shape& shape = workload.grid.buffers[buffer].type.shape;
    const std::vector<float> actual = host.memory().floats(name, elementCount(shape));
    const std::string complaint =
        Checker(expected.at(name), shape, workload.tolerance).check(Box::whole(shape), viewOf(actual, shape));
    if (!complaint.empty()) result.mismatch = name + complaint;
  }
}

}  // namespace

Measurement measure(const Workload& workload, const Wafer& wafer, const EngineOptions& options) {
  const spdlog::stopwatch clock;
  const std::clock_t cpuStart = std::clock();
  Measurement result = {.algorithm = workload.algorithm, .estimatedCycles = workload.estimatedCycles};
  (options.kind == EngineKind::Cycle ? runCycleEngine : runFastEngine)(result, workload, wafer, options);
  if (workload.reference) result.isCorrect = result.mismatch.empty();
  result.totalHostSeconds = clock.elapsed().count();
  result.totalCpuSeconds = static_cast<double>(std::clock() - cpuStart) / CLOCKS_PER_SEC;
  return result;
}

}  // namespace waferloom::bench
