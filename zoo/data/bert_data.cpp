// Model Zoo's two processors for BERT's CSV files.
#include <ATen/TensorOperators.h>
#include <ATen/ops/ones.h>
#include <ATen/ops/tensor.h>
#include <crc32c/crc32c.h>

#include <cmath>
#include <set>
#include <sstream>

#include "support/random.h"
#include "support/text.h"
#include "support/text_file.h"
#include "zoo/data/csv_rows.h"
#include "zoo/data/data_config.h"
#include "zoo/data/shards.h"

namespace waferloom::zoo {
namespace {

using Ids = std::vector<int64_t>;

at::Tensor asRow(const Ids& values) { return at::tensor(values, at::kLong).unsqueeze(0); }

class CsvSamples final : public SampleSource {
 public:
  /// The key seeds whatever is random in the sample.
  using Reader = std::function<Tensors(const CsvRow&, uint64_t key)>;

  CsvSamples(CsvRows rows, Reader reader, uint64_t seed, bool scalesLoss)
      : rows_(std::move(rows)), reader_(std::move(reader)), seed_(seed), scalesLoss_(scalesLoss) {}

  int64_t size() const override { return rows_.size(); }
  std::string placeOf(int64_t sample) const override { return rows_.placeOf(sample); }

  /// Of the rows as they are stored, since how they are masked may change without making them other data.
  Settings settings() const override {
    uint32_t checksum = 0;
    for (const int64_t sample : probesOf(size()))
      for (const auto& [column, cell] : rows_.read(sample).cells)
        checksum = crc32c::Extend(checksum, reinterpret_cast<const uint8_t*>(cell.data()), cell.size());
    return {{"sampled_crc32c", checksum}};
  }

  Tensors gather(std::span<const int64_t> samples) const override { return gatherAt(samples, 0); }

  Tensors gatherAt(std::span<const int64_t> samples, int64_t position) const override {
    Tensors batch = joinSamples(samples, [&](int64_t sample) {
      Tensors arrays = reader_(rows_.read(sample), random::bits(seed_, position++));
      for (const auto& [name, tensor] : arrays)
        if (const int64_t usual = lengths_.try_emplace(name, tensor.size(1)).first->second; tensor.size(1) != usual)
          fail(Status::InvalidInput, "{}: '{}' has {} items, but {} in the rows before", placeOf(sample), name,
               tensor.size(1), usual);
      return arrays;
    });
    if (scalesLoss_) batch[kLossScale] = lossScaleOf(batch.at("masked_lm_mask"));
    return batch;
  }

  void amendJoined(Tensors& batch) const override {
    if (scalesLoss_ && batch.contains(kLossScale)) batch[kLossScale].copy_(lossScaleOf(batch.at("masked_lm_mask")));
  }

 private:
  static constexpr const char* kLossScale = "mlm_loss_scale";

  static at::Tensor lossScaleOf(const at::Tensor& mask) {
    return at::ones({mask.size(0), 1}) * mask.size(0) / mask.sum().clamp_min(1);
  }

  CsvRows rows_;
  Reader reader_;
  uint64_t seed_;
  bool scalesLoss_;
  mutable std::map<std::string, int64_t> lengths_;
};

/// A word piece on each line, whose number is its id.
class Vocabulary {
 public:
  Vocabulary(const YamlValue& place, bool lowers) : lowers_(lowers) {
    constexpr int64_t kLargestBytes = 16 << 20;
    std::istringstream lines(readText(existingPath(place), kLargestBytes));
    for (std::string line; std::getline(lines, line); ++size_) ids_.try_emplace(spelling(trimmed(line)), size_);
    for (const char* name : {"[UNK]", "[MASK]"})
      if (!ids_.contains(spelling(name))) place.invalid(fmt::format("{} has no {}", place.text(), name));
    for (const char* name : {"[CLS]", "[SEP]", "[PAD]", "[MASK]"})
      if (ids_.contains(spelling(name))) special_.insert(idOf(name));
  }

  int64_t size() const { return size_; }
  bool isSpecial(int64_t id) const { return special_.contains(id); }
  int64_t idOf(std::string_view piece) const {
    const auto found = ids_.find(spelling(piece));
    return found == ids_.end() ? idOf("[UNK]") : found->second;
  }

 private:
  std::string spelling(std::string_view piece) const { return lowers_ ? lowerCase(piece) : std::string(piece); }

  bool lowers_;
  int64_t size_ = 0;
  std::unordered_map<std::string, int64_t> ids_;
  std::set<int64_t> special_;
};

struct BertCsvConfig : DataConfig {
  explicit BertCsvConfig(const Source& source = {}) : DataConfig(source) { changeDefault("shuffle", shuffles, true); }
  Keys dataDir = field("data_dir", pathsType(), kRequired, "Folders of CSV files, each with a `meta.dat`");
  bool scalesLoss =
      field("dynamic_mlm_scale", types::boolean(), false, "The loss is the mean over the batch's masked tokens");
  OtherKeys ofBuffers = withoutEffect({"shuffle_buffer"}, "here: a whole epoch is shuffled");
  OtherKeys ofModels = withoutEffect({"disable_nsp"}, "here: the model's setting counts");

  Keys gives() const override {
    Keys names = {"input_ids",      "attention_mask",     "labels", "masked_lm_positions", "masked_lm_mask",
                  "token_type_ids", "next_sentence_label"};
    if (scalesLoss) names.emplace_back("mlm_loss_scale");
    return names;
  }
  Epoch epoch() const override { return {Remainder::IsDropped}; }

  SourcePtr samplesBy(const CsvSamples::Reader& reader) const {
    return std::make_shared<CsvSamples>(CsvRows(pathsAt({"data_dir"})), reader, seed, scalesLoss);
  }
};

struct MaskedCsvConfig : BertCsvConfig {
  using BertCsvConfig::BertCsvConfig;

  SourcePtr open(const Inputs& inputs) const override {
    return samplesBy([inputs](const CsvRow& row, uint64_t /*key*/) {
      Tensors arrays;
      for (const Input& input : inputs)
        if (!input.isOptional)
          arrays[input.name] = asRow(row.integers(input.name == "masked_lm_mask" ? "masked_lm_weights" : input.name));
      return arrays;
    });
  }
};

struct DynamicCsvConfig : BertCsvConfig {
  using BertCsvConfig::BertCsvConfig;
  std::string vocabFile = field("vocab_file", types::path(), kRequired, "A word piece on each line");
  int64_t length = field("max_sequence_length", types::integer(1, 1 << 20), kRequired, "Rows are padded to this");
  int64_t predictions =
      field("max_predictions_per_seq", types::integer(1, 1 << 20), kRequired, "The most tokens to mask in a row");
  double maskedShare = field("masked_lm_prob", types::fraction(), 0.15, "The share of its tokens to mask");
  bool lowers = field("do_lower", types::boolean(), false, "Matches word pieces whatever the case of A to Z");
  bool masksWords = field("mask_whole_word", types::boolean(), false, "Masks all the pieces of a word together");

  bool usesSeed() const override { return true; }
  std::vector<YamlValue> paths() const override { return pathsAt({"data_dir", "vocab_file"}); }
  std::vector<Length> lengths() const override {
    return {{"length", "max_sequence_length", length}, {"predictions", "max_predictions_per_seq", predictions}};
  }

  SourcePtr open(const Inputs& inputs) const override {
    const auto vocabulary = std::make_shared<const Vocabulary>(placeOf("vocab_file"), lowers);
    if (const Input* labels = findInput(inputs, "labels");
        labels != nullptr && labels->count && vocabulary->size() > labels->count->value)
      placeOf("vocab_file")
          .invalid(fmt::format("has {} tokens, but the model's {} is {}", vocabulary->size(), labels->count->key,
                               labels->count->value));
    requireMostlyKnown(*vocabulary);
    return samplesBy([config = *this, vocabulary, inputs](const CsvRow& row, uint64_t key) {
      const Keys pieces = row.strings("tokens");
      if (std::ssize(pieces) > config.length)
        fail(Status::InvalidInput, "{} has {} tokens, but max_sequence_length is {}", row.place, pieces.size(),
             config.length);
      Tensors arrays = config.masked(pieces, *vocabulary, key);
      if (findInput(inputs, "token_type_ids") != nullptr) {
        const Ids segments = row.integers("segment_ids");
        if (segments.size() != pieces.size())
          fail(Status::InvalidInput, "{} has {} tokens, but {} segment_ids", row.place, pieces.size(), segments.size());
        arrays["token_type_ids"] = padded(segments, config.length);
      }
      if (findInput(inputs, "next_sentence_label") != nullptr)
        arrays["next_sentence_label"] = asRow(row.integers("is_random_next"));
      return arrays;
    });
  }

  /// With another model's vocabulary nearly every token is [UNK], and predicting those looks like success.
  void requireMostlyKnown(const Vocabulary& vocabulary) const {
    constexpr int64_t kRowsToTry = 32;
    const CsvRows rows(pathsAt({"data_dir"}));
    int64_t plain = 0;
    int64_t unknown = 0;
    for (int64_t row = 0; row < std::min(kRowsToTry, rows.size()); ++row)
      for (const std::string& piece : rows.read(row).strings("tokens")) {
        plain += vocabulary.isSpecial(vocabulary.idOf(piece)) ? 0 : 1;
        unknown += vocabulary.idOf(piece) == vocabulary.idOf("[UNK]") ? 1 : 0;
      }
    if (2 * unknown > plain)
      placeOf("vocab_file")
          .invalid(
              fmt::format("lacks {} of the {} word pieces in the first rows; check that it is the data's, and do_lower",
                          unknown, plain));
  }

  static at::Tensor padded(Ids values, int64_t count) {
    values.resize(count);
    return asRow(values);
  }

  /// In rising order.
  Ids choosePositions(const Keys& pieces, const Ids& ids, const Vocabulary& vocabulary, uint64_t key) const {
    std::vector<Ids> words;
    for (int64_t i = 0; i < std::ssize(ids); ++i) {
      if (vocabulary.isSpecial(ids[i])) continue;
      if (words.empty() || !masksWords || !pieces[i].starts_with("##")) words.emplace_back();
      words.back().push_back(i);
    }
    std::ranges::sort(words, {}, [&](const Ids& word) { return random::bits(key, word.front()); });
    const int64_t wanted =
        std::clamp<int64_t>(std::llrint(static_cast<double>(ids.size()) * maskedShare), 1, predictions);
    Ids positions;
    for (const Ids& word : words)
      if (std::ssize(positions) + std::ssize(word) <= wanted)
        positions.insert(positions.end(), word.begin(), word.end());
    std::ranges::sort(positions);
    return positions;
  }

  /// Of the chosen tokens, 80% become [MASK], 10% become any other, and 10% stay.
  Tensors masked(const Keys& pieces, const Vocabulary& vocabulary, uint64_t key) const {
    Ids ids(pieces.size());
    std::ranges::transform(pieces, ids.begin(), std::bind_front(&Vocabulary::idOf, &vocabulary));
    const Ids positions = choosePositions(pieces, ids, vocabulary, random::keyFor(key, "positions"));
    Ids labels;
    uint64_t draws = 0;
    for (const int64_t position : positions) {
      labels.push_back(ids[position]);
      if (const float fate = random::uniform(key, draws++); fate < 0.8F) {
        ids[position] = vocabulary.idOf("[MASK]");
      } else if (fate < 0.9F) {
        do {
          ids[position] = static_cast<int64_t>(random::bits(key, draws++) % vocabulary.size());
        } while (vocabulary.isSpecial(ids[position]));
      }
    }
    return {{"input_ids", padded(ids, length)},
            {"attention_mask", padded(Ids(ids.size(), 1), length)},
            {"labels", padded(labels, predictions)},
            {"masked_lm_positions", padded(positions, predictions)},
            {"masked_lm_mask", padded(Ids(positions.size(), 1), predictions)}};
  }
};

}  // namespace

void addBertProcessors(Registry<DataConfig>& registry) {
  registry.add<DynamicCsvConfig>({"BertCSVDynamicMaskDataProcessor"},
                                 "Word pieces in CSV files, masked afresh as they are read");
  registry.add<MaskedCsvConfig>({"BertCSVDataProcessor"}, "Ids in CSV files, masked beforehand");
}

}  // namespace waferloom::zoo
