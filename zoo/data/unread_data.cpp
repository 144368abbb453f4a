// Model Zoo's processors that have no reader here. Their keys give the shapes of a batch, so their configs compile.
#include <fmt/ranges.h>

#include "zoo/data/checked_data.h"
#include "zoo/data/data_config.h"

namespace waferloom::zoo {
namespace {

constexpr const char* kUnread = "here, where this data is not read";

struct UnreadConfig : DataConfig {
  using DataConfig::DataConfig;
  SourcePtr open(const Inputs& /*inputs*/) const override { return nullptr; }
};

struct TextPairsConfig : UnreadConfig {
  using UnreadConfig::UnreadConfig;
  Keys sourceDir = field("src_data_dir", pathsType(), kRequired, "The source texts");
  std::optional<Keys> targetDir = field("tgt_data_dir", pathsType(), kUnset, "The target texts");
  std::string sourceVocabulary = field("src_vocab_file", types::path(), kRequired, "The source's vocabulary");
  std::optional<std::string> targetVocabulary = field("tgt_vocab_file", types::path(), kUnset, "The target's");
  int64_t sourceLength = field("src_max_sequence_length", types::integer(), kRequired, "The tokens of a source");
  int64_t targetLength = field("tgt_max_sequence_length", types::integer(), kRequired, "And of a target");
  OtherKeys ofReading = withoutEffect(
      {"buckets", "do_lower", "dynamic_loss_weight", "eos_token", "extra_ids", "input_pad_id", "labels_pad_id",
       "num_documents_to_concatenate", "oov_token", "pack_sequences", "pad_token", "shuffle_buffer", "sos_token"},
      kUnread);

  Keys gives() const override {
    return {"input_ids", "attention_mask", "decoder_input_ids", "decoder_attention_mask", "labels", "loss_weight"};
  }
  std::vector<YamlValue> paths() const override {
    return pathsAt({"src_data_dir", "tgt_data_dir", "src_vocab_file", "tgt_vocab_file"});
  }
  std::vector<Length> lengths() const override {
    return {{"length", "src_max_sequence_length", sourceLength},
            {"target length", "tgt_max_sequence_length", targetLength}};
  }
};

struct ImageNetConfig : UnreadConfig {
  using UnreadConfig::UnreadConfig;
  using Size = std::array<int64_t, 2>;
  Keys dataDir = field("data_dir", pathsType(), kRequired, "The images");
  Size imageSize =
      field("image_size", types::pairOf(types::integer(), types::integer()), Size{224, 224}, "Their height and width");
  int64_t classes = field("num_classes", types::integer(), 1000, "The count of labels");
  OtherKeys ofReading = withoutEffect(
      {"cutmix_alpha", "mixup_alpha", "ra_sampler_num_repeat", "sampler", "split", "transforms", "use_fake_data"},
      kUnread);

  Keys gives() const override { return {"inputs", "labels"}; }

  void requireOwnFit(const Inputs& inputs) const override {
    const std::vector<int64_t> image = {3, imageSize[0], imageSize[1]};
    for (const Input& input : inputs) {
      if (input.name == "inputs" && shapeOf(input, {}) != image)
        placeOf("image_size")
            .invalid(fmt::format("gives images of {}, but the model needs {}", image, shapeOf(input, {})));
      if (input.count && input.count->value < classes)
        placeOf("num_classes")
            .invalid(fmt::format("is {}, but the model's {} is {}", classes, input.count->key, input.count->value));
    }
  }
};

}  // namespace

void addProcessorsWithoutReader(Registry<DataConfig>& registry) {
  const std::string summary = "Gives only shapes, for compiling. To train, use `ArrayDataProcessor`";
  registry.add<TextPairsConfig>({"T5DynamicDataProcessor", "TransformerDynamicDataProcessor"}, summary);
  registry.add<ImageNetConfig>({"ImageNet1KProcessor"}, summary);
}

}  // namespace waferloom::zoo
