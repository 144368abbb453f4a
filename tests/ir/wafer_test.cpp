#include "ir/program/wafer.h"

#include <regex>
#include <sstream>

#include "tests/helpers/scratch.h"

namespace waferloom::testing {
namespace {

TEST(Wafer, ShippedWafersHaveThePublishedSizes) {
  EXPECT_EQ(loadWafer().size, (GridSize{755, 1170}));
  EXPECT_EQ(loadWafer().usableSramBytes(), 44976);
  EXPECT_EQ(loadWafer("wse2").size, (GridSize{750, 994}));
  EXPECT_TRUE(loadWafer("wse1").unvalidated);
}

TEST(Wafer, EveryShippedValueSaysWhereItComesFrom) {
  const std::regex isCovered(R"((|#.*|(version|name|unvalidated): \S+|\w+: .+ # .+))");
  for (const std::string name : {"wse1", "wse2", "wse3"}) {
    std::istringstream lines(readFile(WAFERLOOM_SOURCE_DIR "/wafers/" + name + ".yaml"));
    for (std::string line; std::getline(lines, line);) EXPECT_TRUE(std::regex_match(line, isCovered)) << line;
  }
}

TEST(Wafer, AFileMayChangeOnlySomeValuesOfABase) {
  const ScratchFolder folder;
  const Wafer wafer = loadWafer(folder.write("w.yaml", "{version: 1, name: small, base: wse2, width: 8}"));
  EXPECT_EQ(wafer.size, (GridSize{8, 994}));
  EXPECT_EQ(wafer.clockHz, 850e6);
}

TEST(Wafer, OnlyAWaferThatIsUnchangedKeepsItsMeasuredError) {
  const ScratchFolder folder;
  EXPECT_TRUE(loadWafer(folder.write("w.yaml", "{version: 1, name: same, base: wse2}")).estimateError);
  EXPECT_FALSE(
      loadWafer(folder.write("w.yaml", "{version: 1, name: faster, base: wse2, clock_hz: 1e9}")).estimateError);
}

TEST(Wafer, AFileWithoutRatesForStreamedProductsUsesItsGenericOnes) {
  const ScratchFolder folder;
  const std::string shipped = readFile(WAFERLOOM_SOURCE_DIR "/wafers/wse2.yaml");
  const Wafer wafer =
      loadWafer(folder.write("w.yaml", std::regex_replace(shipped, std::regex("\n(streamed_|tree_).*"), "")));
  EXPECT_EQ(wafer.streamedMultiplyAddsPerCycle, 4);
  EXPECT_EQ(wafer.streamedSetupCycles, 32);
}

TEST(Wafer, BadFilesAreRefused) {
  const ScratchFolder folder;
  const auto load = [&](const std::string& text) { return [&, text] { loadWafer(folder.write("w.yaml", text)); }; };
  EXPECT_THAT(load("{version: 1, name: a}"), failsWith(Status::InvalidInput, "'width' is missing"));
  EXPECT_THAT(load("{version: 2, name: a}"), failsWith(Status::Unsupported, "version 1"));
  EXPECT_THAT(load("{version: 1, name: a, base: wse3, sram_bytes: 100}"), failsWith(Status::InvalidInput, "reserved"));
  EXPECT_THAT(load("{version: 1, name: a, base: wse3, clock_hz: 0}"), failsWith(Status::InvalidInput, "above 0"));
  EXPECT_THAT(load("{version: 1, name: a, base: wse3, calibration: a guess}"),
              failsWith(Status::InvalidInput, "estimate_error"));
  EXPECT_THAT([] { loadWafer("wse4"); }, failsWith(Status::InvalidInput, "wse1, wse2, wse3"));
}

}  // namespace
}  // namespace waferloom::testing
