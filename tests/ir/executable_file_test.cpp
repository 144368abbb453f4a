#include "ir/program/executable_file.h"

#include <zlib.h>

#include <nlohmann/json.hpp>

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

/// The checksum is sound, as after a fuzzer's or a person's edit.
TEST(ExecutableFile, AValueThatItsFieldCannotHoldIsRefused) {
  using nlohmann::json;
  const json sound = json::from_cbor(encodeExecutable(loadGridFile("simulator/sliced_stream.mlir")));
  const auto decodeWith = [&](const std::string& place, const json& value) {
    json contents = json::from_cbor(sound["contents"].get_binary());
    contents[json::json_pointer(place)] = value;
    const std::vector<uint8_t> bytes = json::to_cbor(contents);
    json file = sound;
    file["contents"] = json::binary(bytes);
    file["crc32"] = crc32_z(0, bytes.data(), bytes.size());
    std::string text;
    json::to_cbor(file, text);
    return decodeExecutable(text, "a.wlx");
  };
  const std::string element = "/0/0/1/0/1/1";
  const std::string sramBytes = "/0/0/4";
  const std::string action = "/0/0/3/0/0";
  EXPECT_EQ(decodeWith(sramBytes, 512).programs[0].sramBytes, 512);
  const std::vector<std::pair<std::string, json>> edits = {{element, 4},
                                                           {element, -1},
                                                           {element, 256},
                                                           {sramBytes, 1e30},
                                                           {sramBytes, 512.5},
                                                           {sramBytes, UINT64_MAX},
                                                           {action + "/0", 7},
                                                           {action + "/1/0", 6},
                                                           {action + "/1/1", int64_t{1} << 32},
                                                           {action + "/1/-", 0},
                                                           {"/0", 0}};
  for (const auto& edit : edits)
    EXPECT_THAT([&] { decodeWith(edit.first, edit.second); }, failsWith(Status::InvalidInput, "damaged"))
        << edit.first << " = " << edit.second.dump();
}

TEST(ExecutableFile, NumbersThatWouldOverflowOrHangTheVerifierAreRefused) {
  const auto expectRefused = [](const std::string& complaint, const std::function<void(Program&)>& edit) {
    Executable executable = loadGridFile("simulator/sliced_stream.mlir");
    edit(executable.programs[0]);
    EXPECT_THAT([&] { decodeExecutable(encodeExecutable(executable), "a.wlx"); },
                failsWith(Status::InvalidInput, complaint));
  };
  const auto inLoop = [](Program& program, int index) -> auto& {
    return std::get<Loop>(program.body[2].action).body[index].action;
  };
  for (const int dim : {-1, 26, INT_MAX})
    expectRefused("none of the letters", [&](Program& program) {
      std::get<Kernel>(inLoop(program, 2)).computation.einsum.inputs[0][0] = dim;
    });
  expectRefused("impossible slice",
                [&](Program& program) { std::get<Movement>(inLoop(program, 1)).slice = Slice{0, 3, INT64_MAX}; });
  expectRefused("impossible address",
                [](Program& program) { program.buffers[3].address = program.sramBytes = INT64_MAX; });
  expectRefused("in its copies", [](Program& program) {
    program.buffers[3].type.shape = {1 << 24, 1 << 24};
    program.buffers[3].type.copies = 4096;
  });
  expectRefused("more than 64 deep", [](Program& program) {
    program.buffers.resize(1);
    for (BufferId whole = 0; whole < 65; ++whole)
      program.buffers.push_back({Storage::External, program.buffers[0].type, {}, {}, {}, Part{whole}});
  });
  expectRefused("may count only up to 1024", [](Program& program) {
    program.buffers[4].type.window = Window{0, 3, 3};
    program.body = {{Loop{INT64_MAX}}};
  });
}

}  // namespace
}  // namespace waferloom::testing
