// Hand-written pe programs, against cycle counts worked out from wse3's values: a set-up of 8 with a colour and 16
// without, ramps of 5, hops of 2, and 9 cycles for 8 wavelets.
#include <spdlog/sinks/ostream_sink.h>
#include <spdlog/spdlog.h>

#include <regex>

#include "runtime/cycle_progress.h"
#include "support/random.h"
#include "tests/helpers/scratch.h"
#include "tools/bench/measure.h"
#include "tools/bench/user_program.h"

namespace waferloom::testing {
namespace {

bench::Measurement runText(const std::string& text, const Wafer& wafer = loadWafer()) {
  return measure(bench::readUserProgram(text, "test.mlir", wafer), wafer, {.kind = EngineKind::Cycle});
}

/// On a row of PEs, each with a buffer `%x` of 1,000 words.
CycleCounters runRow(int width, const std::string& body, const Wafer& wafer = loadWafer()) {
  const std::string text = fmt::format(
      "pe.program @p on {0}x1 {{ %x = grid.alloc <1000xf32, {0}x1 at (0, 0), x [], y []> at 0\n{1} }}", width, body);
  return runText(text, wafer).counters.value();
}

std::string code(int x, const std::string& instructions) {
  return fmt::format("pe.code on ({}, 0) {{ pe.task @main {{ {} }} }}\n", x, instructions);
}

std::string eastwards(int color, int from, int to) {
  std::string routes =
      fmt::format("pe.route color {0} on ({1}, 0) [ramp -> east]\npe.route color {0} on ({2}, 0) [west -> ramp]\n",
                  color, from, to);
  if (to > from + 1) routes += fmt::format("pe.route color {} on ({}:{}, 0) [west -> east]\n", color, from + 1, to);
  return routes;
}

const CycleCounters::Node& peOf(const CycleCounters& counters, size_t x) {
  return counters.nodes[counters.nodes.size() / 2 + x];
}

TEST(CycleEngine, ATransferTakesSetUpRampsHopsAndItsLength) {
  const CycleCounters counters =
      runRow(8, eastwards(0, 0, 7) + code(0, "pe.copy %x[0:801] -> color 0") + code(7, "pe.copy color 0 -> %x[0:801]"));
  // The send and the receive of an element take a cycle each.
  EXPECT_EQ(counters.cycles, 8 + 1 + 5 + 7 * 2 + 5 + 900 + 1);
  EXPECT_EQ(counters.waveletHops, 7 * 801);
  EXPECT_EQ(peOf(counters, 0).sent.wavelets, 801);
  EXPECT_EQ(peOf(counters, 3).links[pe::East], (CycleCounters::Link{801, 0}));
  EXPECT_EQ(peOf(counters, 3).computeCycles, 0);
  EXPECT_EQ(peOf(counters, 7).links[pe::Ramp].wavelets, 801);
  EXPECT_EQ(peOf(counters, 7).computeCycles, static_cast<int>(8 + 801 / 2.44));
  EXPECT_EQ(peOf(counters, 7).waitingCycles, counters.cycles - 8);
  // The receive is the last op written.
  EXPECT_EQ(counters.places.back(), (CycleCounters::Place{counters.cycles, counters.cycles - 8}));
}

TEST(CycleEngine, TwoColoursShareALinkEvenly) {
  const CycleCounters counters = runRow(4, eastwards(0, 0, 2) + eastwards(1, 1, 3) + code(0, "pe.copy %x -> color 0") +
                                               code(1, "pe.copy %x -> color 1") + code(2, "pe.copy color 0 -> %x") +
                                               code(3, "pe.copy color 1 -> %x"));
  EXPECT_NEAR(counters.cycles, 2000 * 1.125, 30);
  EXPECT_NEAR(peOf(counters, 2).waitingCycles, peOf(counters, 3).waitingCycles, 10);
  EXPECT_EQ(peOf(counters, 1).links[pe::East].wavelets, 2000);
  EXPECT_GT(peOf(counters, 1).links[pe::East].waitingCycles, 2000);
}

TEST(CycleEngine, ASlowReceiverHoldsTheSenderBack) {
  const CycleCounters counters =
      runRow(2, eastwards(0, 0, 1) + code(0, "pe.copy %x -> color 0") + code(1, "pe.fma color 0, 2.0, %x -> %x"));
  EXPECT_EQ(counters.cycles, 8 + 1 + 5 + 2 + 5 + 1000 * 2);
  // It can be ahead by its queue and ramp, the link both ways and its buffer, and the other ramp and queue.
  EXPECT_NEAR(peOf(counters, 0).waitingCycles, (1000 - (8 + 5 + 4 + 2 + 5 + 8)) * 2, 20);
}

TEST(CycleEngine, AnAsynchronousReceiveRunsBesideLocalWorkAndTakesItsShareOfTheDatapath) {
  const std::string sender = eastwards(0, 0, 1) + code(0, "pe.copy %x[0:488] -> color 0");
  const std::string work = "pe.fma %x[500:1000], 2.0, 1.0 -> %x[500:1000]";
  EXPECT_NEAR(runRow(2, sender + code(1, "pe.copy color 0 -> %x[0:488] async 0 " + work + " pe.wait 0")).cycles,
              8 + 16 + 1000 + 488 / 2.44 + 1, 1);
  EXPECT_NEAR(runRow(2, sender + code(1, "pe.copy color 0 -> %x[0:488] " + work)).cycles, 21 + 488 * 1.125 + 16 + 1000,
              1);
}

TEST(CycleEngine, AMicrothreadsEndActivatesATask) {
  const bench::Measurement result = runText(R"(
    pe.program @p on 2x1 {
      %x = grid.alloc "x" <9xf32, 1x1 at (0, 0), x [], y []> at 0
      %y = grid.alloc "y" <9xf32, 1x1 at (1, 0), x [], y []> at 0)" +
                                            eastwards(5, 0, 1) + code(0, "pe.copy %x -> color 5") + R"(
      pe.code on (1, 0) {
        pe.task @main { pe.copy color 5 -> %y async 7 then @square }
        pe.task @square { pe.mul %y, %y -> %y  pe.activate @double }
        pe.task @double { pe.repeat 2 { pe.repeat 3 { pe.add %y, %y -> %y } } }
      }
    }
    func.func @f(%x: tensor<9xf32> {graph.name = "x"}) -> (tensor<9xf32> {graph.name = "y"}) {
      %factor = arith.constant dense<64.0> : tensor<9xf32>
      %square = arith.mulf %x, %x : tensor<9xf32>
      %y = arith.mulf %square, %factor : tensor<9xf32>
      return %y : tensor<9xf32>
    })");
  EXPECT_EQ(result.isCorrect, true) << result.mismatch;
  // The transfer, two task switches, the activation, and seven instructions of 16 + 9 / 2.44.
  EXPECT_EQ(result.cycles, 22 + 9 + 2 * 6 + 1 + 7 * 20);
}

TEST(CycleEngine, HalfPrecisionReallyRounds) {
  // 2048 + 1 is 2048 in f16, which is 0x6800. As the upper half of a float, that is 2^81.
  const bench::Measurement result = runText(R"(
    pe.program @p on 1x1 {
      %y = grid.alloc "y" <1xf32, 1x1 at (0, 0), x [], y []> at 0
      pe.code on (0, 0) { pe.task @main { pe.fma f16 1024.0, 2.0, 1.0 -> %y[1] } }
    }
    func.func @f() -> (tensor<1xf32> {graph.name = "y"}) {
      %y = arith.constant dense<0x68000000> : tensor<1xf32>
      return %y : tensor<1xf32>
    })");
  EXPECT_EQ(result.isCorrect, true) << result.mismatch;
}

TEST(CycleEngine, IdlePesNeedNeitherStepsNorSram) {
  // Stepping every PE in every cycle would be 10^14 steps, and SRAM for all of them 35 GB.
  const Wafer wafer = loadWafer();
  const bench::Workload workload = bench::readUserProgram(R"(
    pe.program @p on 755x1170 {
      %x = grid.alloc <10000xf32, 1x1 at (0, 0), x [], y []> at 0
      %y = grid.alloc <10000xf32, 1x1 at (754, 1169), x [], y []> at 0
      pe.code on (0, 0) { pe.task @main { pe.repeat 5000 { pe.fma 1.0, 1.0, 1.0 -> %x[0:100] } } }
    })",
                                                          "test.mlir", wafer);
  Wafer slow = wafer;
  slow.multiplyAddsPerCycle = 1.0 / 256;
  EXPECT_EQ(measure(workload, slow, {.kind = EngineKind::Cycle, .hostMemoryBytes = 1 << 26}).cycles,
            5000 * (16 + 25600));
}

TEST(CycleEngine, APortKeepsToTheRatesOfExternalMemory) {
  const std::string ports = R"(
    %w = grid.external "w" <1000xf32>
    pe.route color 0 on (0, -1) [ramp -> south]
    pe.route color 0 on (0, 0) [north -> ramp]
    pe.code on (0, -1) { pe.task @main { pe.add %w, %w -> %w  pe.copy %w -> color 0 } })";
  Wafer wafer = loadWafer();
  // A byte a cycle, shared by two columns.
  wafer.externalMemoryBytesPerSecond = wafer.clockHz;
  EXPECT_NEAR(runRow(2, ports + code(0, "pe.copy color 0 -> %x"), wafer).cycles, 2 * (12000 + 4000), 50);
}

TEST(CycleEngine, RefusesAWaferThatItCannotStep) {
  Wafer wafer = loadWafer();
  wafer.hopCycles = 1.5;
  EXPECT_THAT([&] { runRow(1, "", wafer); }, failsWith(Status::Unsupported, "hop_cycles is 1.5"));
}

TEST(CycleEngine, AnyChangeToAWorkingProgramGivesAResultOrAMessage) {
  const std::array numbers = {
      "0", "1", "2", "3", "7", "-1", "-2", "23", "24", "300", "45000", "4294967296", "9223372036854775807"};
  const std::array directions = {"west", "east", "north", "south", "ramp", "east + ramp", "west for 9, ramp -> ramp"};
  const std::regex token("[0-9]+|west|east|ramp");
  uint64_t draws = 0;
  const auto generator = [&] { return random::bits(0, draws++); };
  std::map<Status, int> outcomes;
  for (const char* name : {"matvec", "row_sum", "send", "swap"}) {
    const std::string whole = readFile(fmt::format("{}/examples/pe/{}.mlir", WAFERLOOM_SOURCE_DIR, name));
    const std::string text = whole.substr(0, whole.find("func.func"));
    const std::vector<std::smatch> tokens(std::sregex_iterator(text.begin(), text.end(), token), {});
    for (int trial = 0; trial < 300; ++trial) {
      const std::smatch& chosen = tokens[generator() % tokens.size()];
      const char* other = std::isdigit(chosen.str()[0]) ? numbers[generator() % numbers.size()]
                                                        : directions[generator() % directions.size()];
      try {
        runText(std::string(text).replace(chosen.position(), chosen.length(), other));
        ++outcomes[Status::Done];
      } catch (const Error& error) {
        EXPECT_THAT(error.what(), ::testing::ContainsRegex("^test.mlir:[0-9]+:[0-9]+: "));
        ++outcomes[error.status()];
      }
    }
  }
  for (const Status status : {Status::Done, Status::RunFailed, Status::InvalidInput}) EXPECT_GT(outcomes[status], 0);
}

TEST(CycleProgress, SaysHowFarARunHasCome) {
  std::ostringstream log;
  const std::shared_ptr<spdlog::logger> usual = spdlog::default_logger();
  spdlog::set_default_logger(
      std::make_shared<spdlog::logger>("", std::make_shared<spdlog::sinks::ostream_sink_st>(log)));
  CycleProgress progress(4000, {});
  progress.endRun(2000);
  progress.reach(1000);
  spdlog::set_default_logger(usual);
  EXPECT_THAT(log.str(), ::testing::HasSubstr("Simulated 3,000 cycles (75%); about "));
}

}  // namespace
}  // namespace waferloom::testing
