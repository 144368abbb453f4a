#include <zlib.h>

#include "tests/helpers/training.h"
#include "zoo/mnist_data.h"

namespace waferloom::testing {
namespace {

std::shared_ptr<const Dataset> textData(const std::string& keys, int64_t vocabSize = 256) {
  YamlMap loader(yaml(keys));
  return zoo::readTextData(loader, {.length = 4, .vocabSize = vocabSize});
}

std::string asText(const at::Tensor& tokens) {
  const at::Tensor bytes = tokens.to(at::kByte).contiguous();
  return {static_cast<const char*>(bytes.data_ptr()), static_cast<size_t>(bytes.numel())};
}

TEST(TextData, AFolderIsItsVisibleFilesInOrderWithLabelsOneByteOn) {
  const ScratchFolder folder;
  folder.write("b/c.txt", "fgh\xC3\xA9k");
  folder.write("a.txt", "abcde");
  folder.write(".git/x", "hidden");
  const Tensors batch = DataLoader(textData("data_dir: " + folder.path().string()), 2, std::nullopt).next();
  EXPECT_EQ(asText(batch.at("input_ids")), "abcdefgh");
  EXPECT_EQ(asText(batch.at("labels")), "bcdefgh\xC3");
  EXPECT_EQ(batch.at("labels").max().item<int>(), 0xC3);
}

TEST(TextData, SubsetsSelectFractionsAndLeftoversOpenTheNextEpoch) {
  const ScratchFolder folder;
  const std::string file = "data_dir: " + folder.write("t", "0000111122223333444455556666777788889999.");
  DataLoader loader(textData(file + "\ndata_subset: 0.0-0.2, 0.9-1.0"), 2, std::nullopt);
  EXPECT_EQ(asText(loader.next().at("input_ids")), "00001111");
  EXPECT_EQ(asText(loader.next().at("input_ids")), "99990000");
  for (const std::string subset : {"0.5", "0.5-0.2", "0-2", "0-0.5,0.4-1", "a-b"})
    EXPECT_THAT([&] { textData(fmt::format("{}\ndata_subset: {}", file, subset)); },
                failsWith(Status::InvalidInput, "rising fractions"));
}

TEST(TextData, EachEpochIsShuffledAsTorchShufflesIt) {
  const ScratchFolder folder;
  DataLoader loader(textData("data_dir: " + folder.write("t", "0000111122223333444455556666777788889999.")), 10, 7);
  for (const int seed : {7, 8}) {
    at::manual_seed(seed);
    EXPECT_EQ(asText(loader.next().at("input_ids").select(1, 0)), asText(at::randperm(10) + '0'));
  }
}

TEST(TextData, AByteBeyondTheVocabularyIsLocated) {
  const ScratchFolder folder;
  EXPECT_THAT([&] { textData("data_dir: " + folder.write("t", "abcd\xFF"), 128); },
              failsWith(Status::InvalidInput, "byte 4 of " + (folder.path() / "t").string() + " is 255"));
}

class MnistData : public ::testing::Test {
 protected:
  static std::string idx(const Shape& shape, const std::string& data) {
    std::string bytes = {0, 0, 8, static_cast<char>(shape.size())};
    for (const int64_t extent : shape)
      for (const int shift : {24, 16, 8, 0}) bytes += static_cast<char>(extent >> shift);
    return bytes + data;
  }
  static std::string twoImages() { return idx({2, 28, 28}, std::string(784, '\0') + std::string(784, '\xFF')); }

  std::string gzipped(const std::string& bytes) const {
    const std::string path = folder_.write("scratch.gz", "");
    gzFile file = gzopen(path.c_str(), "wb");
    gzwrite(file, bytes.data(), bytes.size());
    gzclose(file);
    return readFile(path);
  }

  DataLoader load(const std::string& images, const std::string& labels) const {
    folder_.write("MNIST/raw/t10k-images-idx3-ubyte.gz", images);
    folder_.write("t10k-labels-idx1-ubyte", labels);
    YamlMap loader(yaml("split: val\ndata_dir: " + folder_.path().string()));
    return {zoo::readMnistData(loader), 2, std::nullopt};
  }

 private:
  ScratchFolder folder_;
};

TEST_F(MnistData, ReadsGzippedAndPlainFilesAndNormalises) {
  const Tensors batch = load(gzipped(twoImages()), idx({2}, "\x03\x09")).next();
  const at::Tensor pixels =
      at::tensor({-0.1307F / 0.3081F, 0.8693F / 0.3081F}).view({2, 1, 1, 1}).expand({2, 1, 28, 28});
  EXPECT_TRUE(areClose(batch, {{"inputs", pixels}, {"labels", at::tensor({3, 9}, at::kInt)}}, 0, 1e-6));
}

TEST_F(MnistData, IsKnownByItsContents) {
  const std::string labels = idx({2}, "\x03\x09");
  const Settings known = load(twoImages(), labels).settings();
  EXPECT_EQ(load(gzipped(twoImages()), labels).settings(), known);
  EXPECT_NE(load(twoImages(), idx({2}, "\x03\x08")).settings(), known);
  EXPECT_NE(load(idx({2, 28, 28}, std::string(1568, '\0')), labels).settings(), known);
}

TEST_F(MnistData, BadFilesAreNamedWithTheirNumbers) {
  const std::string labels = idx({2}, "\x03\x09");
  const auto loading = [&](const std::string& images, const std::string& labelBytes) {
    return [=, this] { load(images, labelBytes); };
  };
  const auto isInvalid = [](const std::string& text) { return failsWith(Status::InvalidInput, text); };
  EXPECT_THAT(loading(twoImages().substr(0, 116), labels), isInvalid("2 x 28 x 28 = 1568 bytes, but has 100"));
  EXPECT_THAT(loading(gzipped(twoImages()).substr(0, 30), labels), isInvalid("unexpected end of file"));
  EXPECT_THAT(loading(idx({1 << 30, 1 << 30, 1 << 30}, ""), labels), isInvalid("but has 0"));
  EXPECT_THAT(loading("<html>", labels), isInvalid("not an IDX file"));
  EXPECT_THAT(loading(twoImages(), idx({1}, "\x03")), isInvalid("has shape [2, 28, 28], but"));
  EXPECT_THAT(loading(twoImages(), idx({2}, "\x03\x0A")), isInvalid("label 1 of"));
}

}  // namespace
}  // namespace waferloom::testing
