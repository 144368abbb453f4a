// Checkpoint files, apart from any run.
#include <highfive/highfive.hpp>
#include <random>

#include "tests/helpers/training.h"
#include "trainer/storage/state_file.h"
#include "trainer/storage/tensor_types.h"

namespace waferloom::testing {
namespace {

TEST(VendorCheckpoint, EveryLeafIsWhatTheirLoaderGives) {
  const State state = openStateFile(goldenPath("tiny.mdl")).state;
  const Settings expected = golden("tiny.mdl.json");
  ASSERT_EQ(state.leaves().size(), expected.size());
  for (const auto& [key, leaf] : state.leaves()) {
    const auto* tensor = leaf->as<State::Tensor>();
    if (tensor == nullptr) {
      EXPECT_EQ(leaf->toSettings(), expected.at(key)) << key;
      continue;
    }
    EXPECT_EQ(Settings(tensor->sizes), expected.at(key)["shape"]) << key;
    EXPECT_EQ(fmt::format("torch.{}", requireTensorType(tensor->type).name),
              expected.at(key)["dtype"].get<std::string>())
        << key;
    EXPECT_NEAR(tensor->read().sum(at::kDouble).item<double>(), expected.at(key)["sum"], 1e-9) << key;
  }
  EXPECT_TRUE(state.find("optimizer")->find("state")->as<State::Map>()->hasIntegerKeys);
}

TEST(VendorCheckpoint, EveryKindOfLeafIsReadWithOrWithoutLz4ButAPickle) {
  const at::Tensor weight = at::arange(6).view({2, 3}) / 4;
  for (const char* name : {"kinds.mdl", "kinds_lz4.mdl"}) {
    const State state = openStateFile(goldenPath(name)).state;
    EXPECT_TRUE(areClose(tensorsOf(state),
                         {{"model.a.weight", weight},
                          {"model.tied.weight", weight},
                          {"model.bf16", weight.to(at::kBFloat16)},
                          {"model.f16", weight.to(at::kHalf)},
                          {"model.a.weight_mask", weight > 0.5},
                          {"model.zeros", at::zeros({64, 64})},
                          {"state.0.n", at::full({}, 7, at::kLong)},
                          {"misc.full", at::full({2, 2}, 1.5)}},
                         0, 0));
    const State& misc = *state.find("misc");
    EXPECT_EQ(misc.find("inf")->toSettings(), std::numeric_limits<double>::infinity());
    EXPECT_EQ(misc.find("same_i")->toSettings(), 3);
    EXPECT_EQ(misc.find("pair")->toSettings(), Settings({1, 2.5}));
    EXPECT_THAT(misc.find("pickled")->describe(), ::testing::HasSubstr("never loads"));
  }
}

State tensorsOfEveryType() {
  State tensors;
  for (const TensorType& type : kTensorTypes)
    tensors.set(std::string(type.name), State(at::arange(6).view({3, 2}).t().to(type.scalar)));
  tensors.set("scalar", State(at::full({}, 0.1)));
  return tensors;
}

TEST(OurCheckpoint, GivesBackAllThatWasSaved) {
  const ScratchFolder folder;
  State state(Settings{{"a.b", {{"c/d", "NaN \"é\"\n"}, {"", nullptr}}},
                       {"list", {true, -3, 0.1, Settings::array()}},
                       {"low", -std::numeric_limits<double>::infinity()}});
  State tensors = tensorsOfEveryType();
  tensors.set("chunked", State(at::arange(3 * 700001, at::kInt).view({3, -1})));
  state.set("model", tensors);
  saveMdl(state, folder.path() / "a.mdl");
  const StateFile file = openStateFile(folder.path() / "a.mdl");
  EXPECT_TRUE(file.isOurs);
  EXPECT_EQ(file.state.toSettings(), state.toSettings());
  EXPECT_TRUE(areClose(tensorsOf(file.state), tensorsOf(state), 0, 0));

  saveSafetensors(tensors, folder.path() / "a.safetensors");
  EXPECT_TRUE(areClose(tensorsOf(openStateFile(folder.path() / "a.safetensors").state), tensorsOf(state), 0, 0));
}

TEST(OurCheckpoint, PassesThroughMemoryOneTensorAtATime) {
  const ScratchFolder folder;
  int alive = 0;
  int mostAlive = 0;
  std::vector<float> data(100);
  State state;
  for (const char* name : {"a", "b", "c"})
    state.set(name, State(State::Tensor{{100}, at::kFloat, [&] {
                                          mostAlive = std::max(mostAlive, ++alive);
                                          return at::from_blob(data.data(), {100}, [&](void*) { --alive; });
                                        }}));
  saveMdl(state, folder.path() / "a.mdl");
  saveSafetensors(state, folder.path() / "a.safetensors");
  EXPECT_EQ(mostAlive, 1);
  // Nothing that is read is kept.
  for (const char* name : {"a.mdl", "a.safetensors"})
    EXPECT_EQ(openStateFile(folder.path() / name).state.leaves()[0].second->as<State::Tensor>()->read().use_count(), 1);
}

void expectDamageToShowOrNotToMatter(int firstSeed, int count) {
  const ScratchFolder folder;
  State state(Settings{{"global_step", 20}});
  state.set("model", tensorsOfEveryType());
  saveMdl(state, folder.path() / "whole.mdl");
  const std::string whole = readFile(folder.path() / "whole.mdl");
  int refusals = 0;
  for (int seed = firstSeed; seed < firstSeed + count; ++seed) {
    std::mt19937 generator(seed);
    std::string bytes = whole;
    char& byte = bytes[generator() % bytes.size()];
    byte = static_cast<char>(byte ^ (1 << generator() % 8));
    if (seed % 10 == 0) bytes.resize(generator() % bytes.size());
    try {
      const State read = openStateFile(folder.write(fmt::format("{}.mdl", seed), bytes)).state;
      EXPECT_TRUE(areClose(tensorsOf(read), tensorsOf(state), 0, 0)) << "seed " << seed;
      EXPECT_EQ(read.toSettings(), state.toSettings()) << "seed " << seed;
    } catch (const Error& error) {
      EXPECT_EQ(error.status(), Status::InvalidInput) << error.what();
      ++refusals;
    }
  }
  EXPECT_GT(refusals, count / 3);
}

TEST(OurCheckpoint, AFlippedBitOrACutIsRefusedOrChangesNothing) { expectDamageToShowOrNotToMatter(0, 200); }
TEST(LongSweep, AFlippedBitOrACutIsRefusedOrChangesNothing) { expectDamageToShowOrNotToMatter(200, 5000); }

TEST(StateFiles, DamageThatHangsTheLibraryIsRefused) {
  const ScratchFolder folder;
  saveMdl(State(Settings{{"global_step", 20}}), folder.path() / "a.mdl");
  std::string bytes = readFile(folder.path() / "a.mdl");
  // The first object of the heap of strings now has the length 0, and so is followed by itself.
  constexpr size_t kHeaderBytes = 16;
  bytes.replace(bytes.find("GCOL") + kHeaderBytes, kHeaderBytes, kHeaderBytes, '\0');
  EXPECT_THAT([&] { openStateFile(folder.write("a.mdl", bytes)); }, failsWith(Status::InvalidInput, "is damaged"));
}

TEST(StateFiles, WhatCannotBeReadSafelyIsRefused) {
  const ScratchFolder folder;
  const std::string path = folder.path() / "a.mdl";
  const auto afterChanging = [&](const std::function<void(HighFive::File&)>& change) {
    State state;
    state.set("w", State(at::ones({4})));
    saveMdl(state, path);
    HighFive::File file(path, HighFive::File::ReadWrite);
    change(file);
  };
  const auto opening = [&] { return openStateFile(path); };
  afterChanging([](HighFive::File& file) { file.deleteAttribute("__SUCCESS__"); });
  EXPECT_THAT(opening, failsWith(Status::InvalidInput, "did not finish"));
  afterChanging([](HighFive::File& file) { file.getAttribute("__version__").write(0.4); });
  EXPECT_THAT(opening, failsWith(Status::Unsupported, "format 0.4"));
  afterChanging(
      [](HighFive::File& file) { file.getAttribute("__waferloom__").write(std::string(R"({"version": 2})")); });
  EXPECT_THAT(opening, failsWith(Status::Unsupported, "from a newer waferloom"));
  afterChanging([](HighFive::File& file) {
    file.unlink("w");
    file.createExternalLink("w", "other.h5", "w");
  });
  EXPECT_THAT(opening().state.find("w")->describe(), ::testing::HasSubstr("never follows"));
  afterChanging([](HighFive::File& file) {
    file.deleteAttribute("__waferloom__");
    file.getAttribute("w.__metadata__")
        .write(std::string(R"({"w.__metadata__": {"__TYPE__": "LinkedObject", "key": "w"}})"));
  });
  EXPECT_THAT(opening, failsWith(Status::InvalidInput, "form a circle"));

  folder.write("a.mdl", "PK\x03\x04 and so on");
  EXPECT_THAT(opening, failsWith(Status::Unsupported, "unpickling"));
  for (const auto& [entry, complaint] :
       std::map<std::string, std::string>{{R"("shape":[4],"data_offsets":[0,16])", "'w' lies beyond its end"},
                                          {R"("shape":[1.5],"data_offsets":[0,4])", "1.5 is no 64-bit integer"},
                                          {R"("shape":[1],"data_offsets":[0,1e300])", "1e+300 is no 64-bit integer"}}) {
    const std::string header = R"({"w":{"dtype":"F32",)" + entry + "}}";
    folder.write("a.mdl", static_cast<char>(header.size()) + std::string(7, '\0') + header + "short");
    EXPECT_THAT(opening, failsWith(Status::InvalidInput, complaint));
  }
}

}  // namespace
}  // namespace waferloom::testing
