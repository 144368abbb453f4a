#include "zoo/data/text_data.h"

#include <ATen/ops/ones_like.h>
#include <crc32c/crc32c.h>
#include <fmt/ranges.h>

#include "support/text_file.h"
#include "zoo/data/data_config.h"
#include "zoo/data/selections.h"
#include "zoo/data/text_bytes.h"

namespace waferloom::zoo {
namespace {

/// Text is small enough to be read through once, which checks every byte and gives an exact checksum.
class TextStream final : public TokenStream {
 public:
  TextStream(Shards bytes, int64_t length, const std::optional<Subset>& subset, const Limit& vocabulary)
      : TokenStream(std::move(bytes), length, "byte") {
    const int64_t samplesPerBlock = std::max<int64_t>(1, (1 << 20) / length);
    for (const auto& [begin, end] : rangesOf(subset, TokenStream::size()))
      for (int64_t first = begin; first < end; first += samplesPerBlock) {
        const at::Tensor block = tokens().read(first * length, std::min(samplesPerBlock, end - first) * length + 1);
        const std::span<const uint8_t> text(block.data_ptr<uint8_t>(), block.numel());
        const auto wrong =
            std::ranges::find_if(text, [&](uint8_t byte) { return std::cmp_greater_equal(byte, vocabulary.value); });
        if (wrong != text.end())
          fail(Status::InvalidInput, "byte {} is {}, but {} is {}; any text fits one of 256",
               tokens().placeOf(first * length + (wrong - text.begin())), *wrong, vocabulary.key, vocabulary.value);
        for (int64_t start = 0; start + 1 < std::ssize(text); start += length)
          checksum_ = crc32c::Extend(checksum_, &text[start], length + 1);
      }
  }

  Settings settings() const override {
    Settings all = TokenStream::settings();
    all["content_crc32c"] = checksum_;
    return all;
  }

 private:
  uint32_t checksum_ = 0;
};

struct StreamConfig : DataConfig {
  using DataConfig::DataConfig;
  Keys dataDir = field("data_dir", pathsType(), kRequired, "Files or folders, joined in this order");
  std::optional<int64_t> length = field("max_sequence_length", types::integer(), kUnset,
                                        "The tokens of a sample; by default the model's `max_position_embeddings`");
  std::optional<Subset> subset = field("data_subset", subsetType(), kUnset, "The shares of the samples to use");

  Keys gives() const override { return nextTokenArrays(); }
  std::vector<Length> lengths() const override {
    return length ? std::vector<Length>{{"length", "max_sequence_length", *length}} : std::vector<Length>();
  }

  const Input& labelsAmong(const Inputs& inputs) const {
    const Input* labels = findInput(inputs, "labels");
    if (labels == nullptr || labels->shape.size() != 1)
      place().invalid("this data_processor is for models that predict the next token");
    return *labels;
  }
  int64_t lengthFor(const Inputs& inputs) const {
    const Input& labels = labelsAmong(inputs);
    if (!length && labels.kind == Input::Kind::AsGiven)
      place().invalid("needs max_sequence_length, which this model does not give");
    return length.value_or(labels.shape.front().usual);
  }
};

struct TextConfig : StreamConfig {
  using StreamConfig::StreamConfig;

  SourcePtr open(const Inputs& inputs) const override {
    std::vector<ArrayPtr> files;
    for (const YamlValue& path : paths())
      for (const std::filesystem::path& file : filesUnder(path)) {
        const bool isText = !isKnownBinary(file) && TextFile::startsAsText(file);
        if (!isText)
          path.warn(
              fmt::format("{} is no text, but its bytes are read as if it were. Save text as UTF-8", file.string()));
        files.push_back(isText ? openText(file) : openRaw(file, at::kByte));
      }
    return subsetOf(std::make_shared<TextStream>(Shards(files), lengthFor(inputs), subset,
                                                 labelsAmong(inputs).count.value_or(Limit{256})),
                    subset);
  }
};

struct TokenFileConfig : StreamConfig {
  using StreamConfig::StreamConfig;
  std::optional<std::string> type = field("dtype", types::oneOf({"uint8", "uint16", "int32", "uint32", "int64"}),
                                          kUnset, "The type of a `.bin` file's tokens, which the file does not say");

  SourcePtr open(const Inputs& inputs) const override {
    const std::map<std::string, at::ScalarType> types = {{"uint8", at::kByte},
                                                         {"uint16", at::kUInt16},
                                                         {"int32", at::kInt},
                                                         {"uint32", at::kUInt32},
                                                         {"int64", at::kLong}};
    std::vector<ArrayPtr> files;
    for (const std::filesystem::path& file : filesWith({".bin", ".npy"}, placeOf("data_dir"))) {
      const bool isNpy = file.extension() == ".npy";
      if (isNpy) noteWithoutEffect({"dtype"}, "on .npy files");
      if (!isNpy && !type)
        place().invalid(fmt::format("{} does not say its type; add one, such as `dtype: uint16`", file.string()));
      files.push_back(isNpy ? openNpy(file) : openRaw(file, types.at(*type)));
    }
    return subsetOf(std::make_shared<TokenStream>(Shards(files), lengthFor(inputs)), subset);
  }
};

}  // namespace

Tensors nextTokenBatch(const at::Tensor& tokens) {
  const at::Tensor inputs = tokens.slice(1, 0, -1).contiguous();
  return {
      {"input_ids", inputs}, {"labels", tokens.slice(1, 1).contiguous()}, {"attention_mask", at::ones_like(inputs)}};
}

std::vector<std::string> nextTokenArrays() { return {"input_ids", "attention_mask", "labels"}; }

TokenStream::TokenStream(Shards tokens, int64_t length, std::string unit)
    : tokens_(std::move(tokens)), length_(length), unit_(std::move(unit)) {
  if (const StoredArray& first = tokens_.first(); first.shape.size() != 1)
    fail(Status::InvalidInput, "{} has shape {}, but a stream of tokens has one dimension", first.path.string(),
         first.shape);
}

Tensors TokenStream::gather(std::span<const int64_t> samples) const {
  return joinSamples(samples, [&](int64_t sample) {
    return nextTokenBatch(tokens_.read(sample * length_, length_ + 1).unsqueeze(0));
  });
}

std::string TokenStream::placeOf(int64_t sample) const {
  return fmt::format("the sample from {} {} to {}", unit_, tokens_.placeOf(sample * length_),
                     tokens_.placeOf((sample + 1) * length_));
}

void addTextProcessors(Registry<DataConfig>& registry) {
  registry.add<TextConfig>({"TextDataProcessor"},
                           "Any files, each byte of which is a token. A folder is all the visible files under it");
  registry.add<TokenFileConfig>({"TokenDataProcessor"}, "Streams of tokens in `.bin` or `.npy` files");
}

}  // namespace waferloom::zoo
