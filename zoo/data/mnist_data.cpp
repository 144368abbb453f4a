#include <ATen/ops/empty.h>
#include <crc32c/crc32c.h>
#include <fmt/ranges.h>

#include "support/error.h"
#include "zoo/data/data_config.h"
#include "zoo/data/idx.h"
#include "zoo/data/random_data.h"

namespace waferloom::zoo {
namespace {

constexpr int64_t kMnistSide = 28;
constexpr int64_t kMnistClasses = 10;

/// In memory, since a gzipped file cannot be read at random, and all of MNIST is 55 MB.
class MnistDataset final : public SampleSource {
 public:
  MnistDataset(const std::filesystem::path& imagePath, const std::filesystem::path& labelPath)
      : imagePath_(imagePath), images_(readIdx(imagePath)), labels_(readIdx(labelPath)) {
    if (labels_.shape.size() != 1)
      fail(Status::InvalidInput, "{} has shape {}, but labels are one list", labelPath.string(), labels_.shape);
    if (const std::vector expected = {labels_.shape[0], kMnistSide, kMnistSide}; images_.shape != expected)
      fail(Status::InvalidInput, "{} has shape {}, but its labels and the model need {}", imagePath.string(),
           images_.shape, expected);
    const auto wrong = std::ranges::find_if(labels_.bytes, [](uint8_t label) { return label >= kMnistClasses; });
    if (wrong != labels_.bytes.end())
      fail(Status::InvalidInput, "label {} of {} is {}, but MNIST has {} classes", wrong - labels_.bytes.begin(),
           labelPath.string(), *wrong, kMnistClasses);
    for (const IdxArray* array : {&images_, &labels_})
      checksum_ = crc32c::Extend(checksum_, array->bytes.data(), array->bytes.size());
  }

  int64_t size() const override { return labels_.shape[0]; }

  std::string placeOf(int64_t sample) const override {
    return fmt::format("image {} of {}", sample, imagePath_.string());
  }
  Settings settings() const override { return {{"content_crc32c", checksum_}}; }

  Tensors gather(std::span<const int64_t> samples) const override {
    constexpr float kMean = 0.1307F;
    constexpr float kDeviation = 0.3081F;
    constexpr int64_t kPixels = kMnistSide * kMnistSide;
    const at::Tensor images = at::empty({std::ssize(samples), 1, kMnistSide, kMnistSide}, at::kFloat);
    const at::Tensor labels = at::empty({std::ssize(samples)}, at::kInt);
    auto* pixel = images.data_ptr<float>();
    auto* label = labels.data_ptr<int32_t>();
    for (const int64_t sample : samples) {
      for (const uint8_t byte : std::span(images_.bytes).subspan(sample * kPixels, kPixels))
        *pixel++ = (static_cast<float>(byte) / 255 - kMean) / kDeviation;
      *label++ = labels_.bytes[sample];
    }
    return {{"inputs", images}, {"labels", labels}};
  }

 private:
  std::filesystem::path imagePath_;
  IdxArray images_;
  IdxArray labels_;
  uint32_t checksum_ = 0;
};

/// One batch over and over: zeros, or the samples of another source.
class FakeMnist final : public SampleSource {
 public:
  FakeMnist(SourcePtr batch, bool isZero) : batch_(std::move(batch)), isZero_(isZero) {}

  int64_t size() const override { return std::max<int64_t>(1, kTrainingImages / batch_->size()) * batch_->size(); }
  std::string placeOf(int64_t sample) const override { return batch_->placeOf(sample % batch_->size()); }

  Tensors gather(std::span<const int64_t> samples) const override {
    Tensors batch =
        joinSamples(samples, [&](int64_t sample) { return batch_->gather(std::array{sample % batch_->size()}); });
    if (isZero_)
      for (auto& [name, tensor] : batch) tensor.zero_();
    return batch;
  }

 private:
  static constexpr int64_t kTrainingImages = 60000;

  SourcePtr batch_;
  bool isZero_;
};

struct MnistConfig : DataConfig {
  explicit MnistConfig(const Source& source = {}) : DataConfig(source) { changeDefault("shuffle", shuffles, true); }
  std::string dataDir =
      field("data_dir", types::path(), ".", "Holds the four IDX files, gzipped or not, itself or under `MNIST/raw`");
  std::optional<std::string> split =
      field("split", types::oneOf({"train", "val"}), kUnset, "Which two of them; needed for real data");
  bool isFake = field("use_fake_data", types::boolean(), false, "One batch of zeros, repeated");
  std::optional<int64_t> fakeSeed = field("fake_data_seed", types::integer(0), kUnset, "Makes that batch random");
  OtherKeys ofPrecision = withoutEffect({"to_float16"}, "here: `precision` chooses the type");

  Keys gives() const override { return {"inputs", "labels"}; }
  Inputs ownInputs() const override {
    return {{"inputs", Input::Kind::Reals, {{1}, {kMnistSide}, {kMnistSide}}},
            {"labels", Input::Kind::Ids, {}, Limit{kMnistClasses, "the count of digits"}}};
  }
  Keys missingPaths() const override {
    if (isFake || findIdx("-images-idx3-ubyte")) return {};
    return {(std::filesystem::path(dataDir) / nameOf("-images-idx3-ubyte")).string()};
  }

  /// In the folder itself or, as torchvision leaves it, under MNIST/raw.
  std::optional<std::filesystem::path> findIdx(const std::string& suffix) const {
    const std::filesystem::path folder = dataDir;
    for (const std::filesystem::path& parent : {folder / "MNIST" / "raw", folder})
      for (const std::string& file : {nameOf(suffix), nameOf(suffix) + ".gz"})
        if (std::error_code ignored; exists(parent / file, ignored)) return parent / file;
    return std::nullopt;
  }

  std::string nameOf(const std::string& suffix) const { return (split == "train" ? "train" : "t10k") + suffix; }

  std::filesystem::path requireIdx(const std::string& suffix) const {
    if (const std::optional<std::filesystem::path> path = findIdx(suffix)) return *path;
    std::error_code ignored;
    placeOf("data_dir")
        .invalid(fmt::format("{0} or {0}.gz is in neither {1} nor its MNIST/raw; nothing is downloaded", nameOf(suffix),
                             std::filesystem::absolute(dataDir, ignored).lexically_normal().string()));
  }

  SourcePtr open(const Inputs& inputs) const override {
    if (isFake) return std::make_shared<FakeMnist>(randomSamples(inputs, batchSize, fakeSeed.value_or(0)), !fakeSeed);
    const std::filesystem::path images = requireIdx("-images-idx3-ubyte");
    return std::make_shared<MnistDataset>(images, requireIdx("-labels-idx1-ubyte"));
  }

  void check() override {
    DataConfig::check();
    require(isFake || split, {"split", "use_fake_data"}, "'split' is missing");
    isFake ? noteWithoutEffect({"data_dir", "split"}, "with use_fake_data")
           : noteWithoutEffect({"fake_data_seed"}, "without use_fake_data");
  }
};

}  // namespace

void addMnistProcessor(Registry<DataConfig>& registry) {
  registry.add<MnistConfig>({"MNISTDataProcessor"}, "MNIST's images and labels. Nothing is downloaded");
}

}  // namespace waferloom::zoo
