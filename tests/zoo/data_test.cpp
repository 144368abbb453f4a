#include <ATen/Parallel.h>
#include <zlib.h>

#include <numeric>

#include "tests/helpers/runs.h"
#include "zoo/data/numpy_random.h"
#include "zoo/data/preprocess.h"
#include "zoo/data/tokenizer.h"
#include "zoo/phase_config.h"

namespace waferloom::testing {
namespace {

using ::testing::ElementsAre;

constexpr const char* kByteModel = "{name: gpt2, vocab_size: 256, max_position_embeddings: 4}";

Inputs inputsOf(const std::string& model) { return zoo::modelRegistry().taggedBy("name").read(yaml(model))->inputs(); }

DataLoader loaderOf(const std::string& processorAndKeys, const std::string& model = kByteModel) {
  return zoo::loaderType()
      .read(yaml("{data_processor: " + processorAndKeys + "}"))
      ->loaderFor(inputsOf(model), /*needsValues=*/true);
}

Shape valuesOf(const at::Tensor& tensor) {
  const at::Tensor flat = tensor.to(at::kLong).contiguous();
  return {flat.data_ptr<int64_t>(), flat.data_ptr<int64_t>() + flat.numel()};
}

std::string asText(const at::Tensor& tokens) {
  const Shape bytes = valuesOf(tokens);
  return {bytes.begin(), bytes.end()};
}

TEST(Hdf5Data, GivesModelZoosBatches) {
  const WorkingFolder inGolden(goldenPath(""));
  const Settings cases = golden("batches.json");
  ASSERT_EQ(cases.size(), 5);
  for (const Settings& each : cases) {
    Settings config = each["config"];
    config["data_processor"] = "GptHDF5MapDataProcessor";
    SCOPED_TRACE(config.dump());
    DataLoader loader =
        zoo::loaderType().read(yaml(config.dump()))->loaderFor(inputsOf("{name: gpt2}"), /*needsValues=*/true);
    for (const Settings& epoch : each["epochs"])
      for (size_t i = 0; i < epoch["input_ids"].size(); ++i) {
        const Tensors batch = loader.next();
        for (const char* name : {"input_ids", "labels"}) {
          Shape expected;
          for (const Shape row : epoch[name][i]) expected.insert(expected.end(), row.begin(), row.end());
          EXPECT_EQ(valuesOf(batch.at(name)), expected) << name;
        }
      }
  }
}

TEST(Hdf5Data, SourcesAreInterleavedAsNumpyShuffles) {
  // `numpy.random.default_rng(seed).shuffle` of 0 to 199, by NumPy 1.25.
  for (const auto& [seed, start] : std::map<uint32_t, Shape>{{0, {105, 6, 168, 90, 65, 159}},
                                                             {1337, {70, 37, 193, 125, 15, 117}},
                                                             {4294967295, {89, 59, 158, 166, 170, 8}}}) {
    std::vector<uint8_t> items(200);
    std::iota(items.begin(), items.end(), 0);
    zoo::shuffleAsNumpy(items, seed);
    EXPECT_EQ(Shape(items.begin(), items.begin() + 6), start);
  }
}

/// Shards of one-token samples, each of which is its number plus `first`.
std::string countingShards(const ScratchFolder& folder, const std::string& name, int first, int count) {
  Shape ids(count + 1);
  std::iota(ids.begin(), ids.end(), first);
  const std::string lines = folder.write(name + ".jsonl", Settings{{"text", ids}}.dump());
  zoo::preprocess({.inputs = {lines}, .output = folder.path() / name, .length = 1, .tokensPerShard = count / 3 + 1});
  return folder.path() / name;
}

Shape streamOf(DataLoader loader, int batches, const std::string& array = "input_ids") {
  Shape all;
  for (int i = 0; i < batches; ++i) std::ranges::copy(valuesOf(loader.next().at(array)), std::back_inserter(all));
  return all;
}

TEST(Hdf5Data, TheLastShortBatchIsCarriedDroppedPaddedOrRefused) {
  const ScratchFolder folder;
  const std::string keys = ", batch_size: 4, shuffle: false, data_dir: " + countingShards(folder, "ten", 1, 10);
  const std::string map = "GptHDF5MapDataProcessor" + keys;
  EXPECT_THAT(streamOf(loaderOf(map), 3), ElementsAre(1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 1, 2));
  EXPECT_THAT(streamOf(loaderOf("GptHDF5DataProcessor" + keys), 3), ElementsAre(1, 2, 3, 4, 5, 6, 7, 8, 1, 2, 3, 4));
  EXPECT_THAT(streamOf(loaderOf(map + ", num_samples: 6"), 2), ElementsAre(1, 2, 3, 4, 5, 6, 1, 2));
  EXPECT_THAT(streamOf(loaderOf(map + ", num_samples: 11"), 3), ElementsAre(1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 1, 1));
  const DataLoader padded = loaderOf(map + ", drop_last: false, pad_last: true");
  EXPECT_EQ(padded.batchesPerEpoch(), 3);
  EXPECT_THAT(streamOf(padded, 4), ElementsAre(1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 0, 0, 1, 2, 3, 4));
  EXPECT_THAT(streamOf(padded, 3, "attention_mask"), ElementsAre(1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 0, 0));
  EXPECT_THAT([&] { loaderOf(map + ", drop_last: false"); },
              failsWith(Status::Unsupported, "would have 2 samples and the others 4"));
}

TEST(Hdf5Data, PaddingLeavesTheMetricsOfExactlyAllSamples) {
  const ScratchFolder folder;
  const auto metricsWith = [&](const std::string& keys) {
    TrainerOptions run = {
        .model = gptTask().model, .callbacks = {std::make_shared<ModelEvalMetrics>()}, .seed = 1, .backend = onCpu()};
    run.backend.modelDir = folder.path();
    const std::shared_ptr<Journal> journal = Journal::addTo(run);
    Trainer(run).validate(loaderOf(
        fmt::format("GptHDF5MapDataProcessor, data_dir: {}, {}", goldenPath("data/sample"), keys), "{name: gpt2}"));
    return (*journal)["validate_0/eval/lm_perplexity"].at(0);
  };
  const double ofAll = metricsWith("batch_size: 10");
  EXPECT_NEAR(metricsWith("batch_size: 4, drop_last: false, pad_last: true"), ofAll, 1e-3);
  EXPECT_GT(std::abs(metricsWith("batch_size: 4") - ofAll), 1e-2);
}

TEST(Hdf5Data, AMixtureKeepsEachSourcesOrderAndShare) {
  const ScratchFolder folder;
  const std::string mixture = fmt::format(
      "GptHDF5MapDataProcessor, batch_size: 4500, mixture: [{{data_dir: {}, weight: 1}}, {{data_dir: {}, weight: 2}}]",
      countingShards(folder, "a", 0, 1500), countingShards(folder, "b", 2000, 700));
  Shape stream = streamOf(loaderOf(mixture, "{name: gpt2}"), 1);
  EXPECT_FALSE(std::ranges::is_partitioned(stream, [](int64_t id) { return id < 2000; }));
  std::ranges::stable_partition(stream, [](int64_t id) { return id < 2000; });
  EXPECT_EQ(stream, valuesOf(at::cat({at::arange(1500), at::arange(3000) % 700 + 2000})));
  Shape shuffled = streamOf(loaderOf(mixture + ", shuffle: true", "{name: gpt2}"), 1);
  std::ranges::sort(shuffled);
  std::ranges::sort(stream);
  EXPECT_EQ(shuffled, stream);
}

TEST(Hdf5Data, SinkTokensComeFirstAndDoNotCount) {
  const ScratchFolder folder;
  const Tensors batch =
      loaderOf(
          "GptHDF5MapDataProcessor, batch_size: 1, data_transforms: [{name: add_sink_tokens, sink_token_id: 99, "
          "num_sink_tokens: 2}], data_dir: " +
          countingShards(folder, "a", 5, 3))
          .next();
  EXPECT_THAT(valuesOf(batch.at("input_ids")), ElementsAre(99, 99, 5));
  EXPECT_THAT(valuesOf(batch.at("attention_mask")), ElementsAre(0, 0, 1));
}

TEST(Preprocessing, PackedSamplesKeepDocumentsApart) {
  const ScratchFolder folder;
  const std::string lines = folder.write("a.jsonl", "{\"text\": [1, 2]}\n\n{\"text\": [3, 4, 5, 6]}\r\n");
  zoo::preprocess({.inputs = {lines}, .output = folder.path() / "out", .format = "packed", .length = 4, .endToken = 9});
  const Tensors batch =
      loaderOf("GptHDF5DataProcessor, shuffle: false, batch_size: 2, data_dir: " + (folder.path() / "out").string())
          .next();
  EXPECT_THAT(valuesOf(batch.at("input_ids")), ElementsAre(1, 2, 3, 4, 5, 6, 0, 0));
  EXPECT_THAT(valuesOf(batch.at("labels")), ElementsAre(2, 9, 4, 5, 6, 9, 0, 0));
  EXPECT_THAT(valuesOf(batch.at("attention_mask")), ElementsAre(1, 1, 1, 1, 1, 1, 0, 0));
  EXPECT_THAT(valuesOf(batch.at("attention_span")), ElementsAre(1, 0, 1, 0, 1, 0, 0, 0));
  EXPECT_THAT(valuesOf(batch.at("position_ids")), ElementsAre(0, 1, 0, 1, 0, 1, 0, 0));
}

TEST(Preprocessing, TokenizersGiveHuggingFacesIds) {
  const std::string folder = WAFERLOOM_SOURCE_DIR "/tests/data/tokenizers/";
  const Settings expected = Settings::parse(readFile(folder + "expected.json"));
  ASSERT_EQ(expected["ids"].size(), 3);
  for (const auto& [name, ids] : expected["ids"].items())
    EXPECT_EQ(zoo::loadTokenizer(folder + name)->encode(expected["text"].get<std::string>()), ids.get<Shape>()) << name;
}

TEST(TokenData, ATokenizerWithAnImpossibleIdIsRefused) {
  const ScratchFolder folder;
  for (const char* place : {"/model/vocab/!", "/added_tokens/0/id"})
    for (const Settings& id : {Settings(1.5), Settings(-1), Settings(INT64_MAX)}) {
      Settings file = Settings::parse(readFile(WAFERLOOM_SOURCE_DIR "/tests/data/tokenizers/plain.json"));
      file.at(Settings::json_pointer(place)) = id;
      EXPECT_THAT([&] { zoo::loadTokenizer(folder.write("tokenizer.json", file.dump())); },
                  failsWith(Status::InvalidInput, id.dump() + " is no integer from 0"));
    }
}

TEST(TokenData, LargeIdsStayAsTheyAre) {
  const ScratchFolder folder;
  const std::string model = "{name: gpt2, vocab_size: 100000, max_position_embeddings: 2}";
  zoo::Preprocessing job = {.inputs = {folder.write("a.jsonl", R"({"text": [40000, 70000, 1]})")},
                            .output = folder.path() / "wide",
                            .length = 2};
  zoo::preprocess(job);
  EXPECT_THAT(streamOf(loaderOf("GptHDF5MapDataProcessor, batch_size: 1, data_dir: " + job.output.string(), model), 1),
              ElementsAre(40000, 70000));
  EXPECT_THAT(streamOf(loaderOf("TokenDataProcessor, batch_size: 1, dtype: uint16, data_dir: " +
                                    folder.write("t.bin", "\x40\x9C\xFF\xFF\x01\x01"),
                                model),
                       1),
              ElementsAre(40000, 65535));
  job.output = folder.path() / "narrow";
  job.format = "corpus";
  job.type = "uint16";
  EXPECT_THAT([&] { zoo::preprocess(job); },
              failsWith(Status::InvalidInput, "a.jsonl:1: it has the id 70000, but uint16 holds 0 to 65535"));
  EXPECT_FALSE(exists(job.output));
}

DataLoader textData(const std::string& keys, const std::string& model = kByteModel) {
  return loaderOf("TextDataProcessor, " + keys, model);
}

TEST(TextData, AFolderIsItsVisibleFilesInOrderWithLabelsOneByteOn) {
  const ScratchFolder folder;
  folder.write("b/c.txt", "fgh\xC3\xA9k");
  folder.write("a.txt", "abcde");
  folder.write("b/b.txt", "");
  folder.write(".git/x", "hidden");
  const Tensors batch = textData("batch_size: 2, data_dir: " + folder.path().string()).next();
  EXPECT_EQ(asText(batch.at("input_ids")), "abcdefgh");
  EXPECT_EQ(asText(batch.at("labels")), "bcdefgh\xC3");
  EXPECT_EQ(batch.at("labels").max().item<int>(), 0xC3);
}

TEST(TextData, SubsetsSelectFractionsAndLeftoversOpenTheNextEpoch) {
  const ScratchFolder folder;
  const std::string file = "batch_size: 2, data_dir: " + folder.write("t", "0000111122223333444455556666777788889999.");
  DataLoader loader = textData(file + ", data_subset: '0.0-0.2, 0.9-1.0'");
  EXPECT_EQ(asText(loader.next().at("input_ids")), "00001111");
  EXPECT_EQ(asText(loader.next().at("input_ids")), "99990000");
  for (const std::string subset : {"", "0.5", "0.5-0.2", "0-2", "0-0.5,0.4-1", "a-b"})
    EXPECT_THAT([&] { textData(fmt::format("{}, data_subset: '{}'", file, subset)); },
                failsWith(Status::InvalidInput, "rising fractions"));
}

TEST(TextData, AByteBeyondTheVocabularyIsLocated) {
  const ScratchFolder folder;
  EXPECT_THAT(
      [&] {
        textData("batch_size: 1, data_dir: " + folder.write("t", "abcd\xFF"),
                 "{name: gpt2, vocab_size: 128, max_position_embeddings: 4}");
      },
      failsWith(Status::InvalidInput, "byte 4 of " + (folder.path() / "t").string() + " is 255"));
}

TEST(DataLoader, ShufflesEachEpochAsTorchDoesFromAnyPosition) {
  DataLoader loader(std::make_shared<TensorDataset>(Tensors{{"input_ids", at::arange(1000)}}), 500, 7);
  std::vector<at::Tensor> epochs;
  for (const int seed : {7, 8}) {
    at::manual_seed(seed);
    epochs.push_back(at::randperm(1000));
  }
  EXPECT_EQ(streamOf(loader, 4), valuesOf(at::cat(epochs)));
  for (const int64_t position : {1300, 750, 100}) {
    loader.seek(position);
    EXPECT_EQ(valuesOf(loader.next().at("input_ids")), valuesOf(at::cat(epochs).narrow(0, position, 500)));
  }
}

class BertData : public ::testing::Test {
 protected:
  static constexpr int kRows = 600;
  static constexpr int64_t kMask = 4;
  static constexpr const char* kRow =
      R"("['[CLS]', ""it's"", '""', '\xe9', 'W1', '[SEP]', 'w{}', '##s', 'w2', '[SEP]']","[0, 0, 0, 0, 0, 0, 1, 1, 1, 1]",1)";
  static constexpr const char* kModel = "{name: bert, vocab_size: 1009, max_position_embeddings: 24}";

  BertData() {
    std::string vocabulary = "[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\nit's\n\"\n\u00e9\n##s\n";
    for (int i = 0; i < 1000; ++i) vocabulary += fmt::format("w{}\n", i);
    folder_.write("vocab.txt", vocabulary);
  }

  DataLoader load(const std::string& processorAndKeys, const std::string& header, const std::string& row,
                  int rows = kRows) const {
    std::string text = header + "\r\n";
    for (int i = 0; i < rows; ++i) text += fmt::format(fmt::runtime(row), i) + "\r\n";
    folder_.write("a.csv", text);
    folder_.write("meta.dat", fmt::format("a.csv {}\n", kRows));
    return loaderOf(fmt::format("{}, shuffle: false, batch_size: {}, data_dir: {}", processorAndKeys, kRows,
                                folder_.path().string()),
                    kModel);
  }

  DataLoader dynamic(const std::string& keys, int rows = kRows, const std::string& row = kRow) const {
    return load("BertCSVDynamicMaskDataProcessor, max_sequence_length: 12, max_predictions_per_seq: 4, vocab_file: " +
                    (folder_.path() / "vocab.txt").string() + keys,
                "tokens,segment_ids,is_random_next", row, rows);
  }

  /// The ids with the labels put back.
  static at::Tensor unmasked(const Tensors& batch) {
    const auto count = batch.at("masked_lm_mask")[0].sum().item<int64_t>();
    return batch.at("input_ids")
        .scatter(1, batch.at("masked_lm_positions").narrow(1, 0, count).to(at::kLong),
                 batch.at("labels").narrow(1, 0, count));
  }

 private:
  ScratchFolder folder_;
};

TEST_F(BertData, MasksAShareOfThePlainTokensAfreshInEachEpoch) {
  DataLoader loader = dynamic(", masked_lm_prob: 0.25, dynamic_mlm_scale: true");
  const Tensors batch = loader.next();
  // Python rounds 2.5 to 2.
  EXPECT_TRUE(batch.at("masked_lm_mask").equal(at::tensor({1, 1, 0, 0}).expand({kRows, 4})));
  at::Tensor plain = at::tensor({2, 5, 6, 7, 1, 3, 0, 8, 11, 3, 0, 0}).repeat({kRows, 1});
  plain.select(1, 6).copy_(at::arange(kRows) + 9);
  EXPECT_TRUE(unmasked(batch).equal(plain));
  EXPECT_THAT(valuesOf(batch.at("attention_mask")[7] + batch.at("token_type_ids")[7]),
              ElementsAre(1, 1, 1, 1, 1, 1, 2, 2, 2, 2, 0, 0));
  EXPECT_EQ(batch.at("mlm_loss_scale").mean().item<double>(), 0.5);
  EXPECT_FALSE(at::isin(batch.at("labels"), at::tensor({2, 3})).any().item<bool>());

  const auto shareOfChosen = [&](const at::Tensor& holds) { return holds.sum().item<double>() / (2 * kRows); };
  EXPECT_NEAR(shareOfChosen(batch.at("input_ids") == kMask), 0.8, 0.04);
  EXPECT_NEAR(shareOfChosen(batch.at("input_ids") != plain), 0.9, 0.03);
  const Tensors second = loader.next();
  EXPECT_FALSE(second.at("masked_lm_positions").equal(batch.at("masked_lm_positions")));
  loader.seek(kRows);
  EXPECT_TRUE(areClose(loader.next(), second, 0, 0));
}

TEST_F(BertData, CanMaskWholeWordsAndIgnoreCase) {
  const Tensors batch = dynamic(", mask_whole_word: true, do_lower: true, masked_lm_prob: 0.3").next();
  const at::Tensor positions = batch.at("masked_lm_positions");
  EXPECT_TRUE((positions == 6).any(1).equal((positions == 7).any(1)));
  EXPECT_TRUE((positions == 6).any().item<bool>());
  EXPECT_EQ(unmasked(batch)[0][4].item<int>(), 10);
}

TEST_F(BertData, ReadsRowsThatAreMaskedAlready) {
  const std::string header =
      "input_ids,attention_mask,labels,masked_lm_weights,masked_lm_positions,token_type_ids,next_sentence_label";
  const Tensors batch =
      load("BertCSVDataProcessor", header, R"("[2, 4, 3]","[1, 1, 1]",[{}],[1.0],[1],"[0, 0, 1]",0)").next();
  EXPECT_EQ(valuesOf(batch.at("labels")), valuesOf(at::arange(kRows)));
  EXPECT_EQ(batch.at("masked_lm_mask").sum().item<int>(), kRows);
  EXPECT_THAT([&] { load("BertCSVDataProcessor", header, R"("[2, 4, 3]","[1, 1, 1]",[{}],[1],[3],"[0, 0, 1]",0)"); },
              failsWith(Status::InvalidInput,
                        "a.csv: 'masked_lm_positions' is 3, but it must be below the length, which is 3"));
  EXPECT_THAT([&] { load("BertCSVDataProcessor", header, R"(open('x'),[1],[{}],[1],[0],[0],0)"); },
              failsWith(Status::InvalidInput, "where a whole number is needed"));
}

TEST_F(BertData, TokensThatWouldAllBeUnknownAreRefused) {
  EXPECT_THAT([&] { dynamic("", kRows, R"("['[CLS]', 'x', 'y', 'w1']","[0, 0, 0, 0]",1)"); },
              failsWith(Status::InvalidInput, "lacks 64 of the 96 word pieces"));
  EXPECT_THAT([&] { dynamic("", kRows, "[CLS] w1 [SEP],[0],1"); },
              failsWith(Status::InvalidInput, "no list of quoted strings"));
}

TEST_F(BertData, AnEmptyCellAndAnotherSeparatorAreNamed) {
  EXPECT_THAT([&] { dynamic("", kRows, ",[0],1"); }, failsWith(Status::InvalidInput, "'tokens' is no list"));
  EXPECT_THAT([&] { load("BertCSVDataProcessor", "input_ids;labels", "[2, 4];[{}]"); },
              failsWith(Status::InvalidInput, "a.csv has semicolons or tabs"));
}

TEST_F(BertData, ACutFileIsNamed) {
  EXPECT_THAT([&] { dynamic("", kRows - 1); },
              failsWith(Status::InvalidInput, "a.csv has 599 rows, but meta.dat says 600"));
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
    return loaderOf(
        "MNISTDataProcessor, split: val, shuffle: false, batch_size: 2, data_dir: " + folder_.path().string(),
        "{name: fc_mnist, hidden_sizes: []}");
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
  EXPECT_THAT(loading(idx({1 << 30, 1 << 30, 1 << 30}, ""), labels), isInvalid("at most 8.0 GiB"));
  EXPECT_THAT(loading(idx({1 << 20, 1 << 6, 1 << 6}, ""), labels), isInvalid("but has 0"));
  EXPECT_THAT(loading("<html>", labels), isInvalid("not an IDX file"));
  EXPECT_THAT(loading(twoImages(), idx({1}, "\x03")), isInvalid("has shape [2, 28, 28], but"));
  EXPECT_THAT(loading(twoImages(), idx({2}, "\x03\x0A")), isInvalid("label 1 of"));
}

TEST(ReadingAhead, TakesOneThreadAndLeavesTheCallerItsOwn) {
  struct ThreadCounts final : Dataset {
    int64_t size() const override { return 4; }
    bool isWorthReadingAhead() const override { return true; }
    Tensors gather(std::span<const int64_t> /*samples*/) const override {
      return {{"threads", at::tensor({at::get_num_threads()})}};
    }
  };
  const int before = at::get_num_threads();
  at::set_num_threads(2);
  DataLoader loader(std::make_shared<ThreadCounts>(), 1);
  EXPECT_EQ(loader.next().at("threads").item<int>(), 2);
  EXPECT_EQ(loader.next().at("threads").item<int>(), 1);
  EXPECT_EQ(at::get_num_threads(), 2);
  at::set_num_threads(before);
}

}  // namespace
}  // namespace waferloom::testing
