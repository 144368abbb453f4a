#include "ir/program/executable_file.h"

#include "tests/helpers/grid_text.h"
#include "tests/helpers/scratch.h"

namespace waferloom::testing {
namespace {

TEST(ExecutableFile, LoadingAndSavingAgainGivesTheSameBytes) {
  const ScratchFolder folder;
  for (const char* source : {"simulator/two_rectangles.mlir", "simulator/sliced_stream.mlir"}) {
    saveExecutable(loadGridFile(source), folder.path() / "first.wlx");
    saveExecutable(loadExecutable(folder.path() / "first.wlx"), folder.path() / "second.wlx");
    EXPECT_EQ(readFile(folder.path() / "first.wlx"), readFile(folder.path() / "second.wlx"));
  }
}

TEST(ExecutableFile, DamageIsNoticed) {
  const ScratchFolder folder;
  const std::filesystem::path path = folder.path() / "a.wlx";
  saveExecutable(loadGridFile("simulator/two_rectangles.mlir"), path);
  const std::string whole = readFile(path);
  std::string flipped = whole;
  flipped[whole.size() / 2] ^= 1;
  for (const std::string& bytes : {flipped, whole.substr(0, whole.size() / 2), std::string(), std::string("text")}) {
    writeFile(path, bytes);
    EXPECT_THAT([&] { loadExecutable(path); }, failsWith(Status::InvalidInput, "damaged"));
  }
}

TEST(ExecutableFile, AProgramThatDoesNotVerifyIsRefused) {
  const ScratchFolder folder;
  Executable executable = loadGridFile("simulator/sliced_stream.mlir");
  executable.programs[0].sramBytes = 16;
  saveExecutable(executable, folder.path() / "a.wlx");
  EXPECT_THAT([&] { loadExecutable(folder.path() / "a.wlx"); }, failsWith(Status::InvalidInput, "overflows SRAM"));
}

}  // namespace
}  // namespace waferloom::testing
