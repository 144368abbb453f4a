#include "zoo/mnist_data.h"

#include <ATen/ops/empty.h>
#include <crc32c/crc32c.h>
#include <fmt/ranges.h>

#include "support/error.h"
#include "zoo/fc_mnist.h"
#include "zoo/idx.h"

namespace waferloom::zoo {
namespace {

/// In the folder itself or, as torchvision leaves it, under MNIST/raw.
std::filesystem::path findIdx(const YamlValue& place, const std::filesystem::path& folder, const std::string& name) {
  std::error_code ignored;
  for (const std::filesystem::path& parent : {folder / "MNIST" / "raw", folder})
    for (const std::string& file : {name, name + ".gz"})
      if (exists(parent / file, ignored)) return parent / file;
  place.invalid(fmt::format("{0} or {0}.gz is in neither {1} nor its MNIST/raw; nothing is downloaded", name,
                            absolute(folder, ignored).string()));
}

class MnistDataset final : public Dataset {
 public:
  MnistDataset(const std::filesystem::path& imagePath, const std::filesystem::path& labelPath)
      : images_(readIdx(imagePath)), labels_(readIdx(labelPath)) {
    if (labels_.shape.size() != 1)
      fail(Status::InvalidInput, "{} has shape {}, but labels are one list", labelPath.string(), labels_.shape);
    if (const std::vector expected = {labels_.shape[0], kMnistSide, kMnistSide}; images_.shape != expected)
      fail(Status::InvalidInput, "{} has shape {}, but its labels and the model need {}", imagePath.string(),
           images_.shape, expected);
    const auto wrong = std::ranges::find_if(labels_.bytes, [](uint8_t label) { return label >= kMnistClasses; });
    if (wrong != labels_.bytes.end())
      fail(Status::InvalidInput, "label {} of {} is {}, but the model has {} classes", wrong - labels_.bytes.begin(),
           labelPath.string(), *wrong, kMnistClasses);
    for (const IdxArray* array : {&images_, &labels_})
      checksum_ = crc32c::Extend(checksum_, array->bytes.data(), array->bytes.size());
  }

  int64_t size() const override { return labels_.shape[0]; }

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
  IdxArray images_;
  IdxArray labels_;
  uint32_t checksum_ = 0;
};

}  // namespace

std::shared_ptr<const Dataset> readMnistData(YamlMap& loader) {
  const std::optional<YamlValue> dataDir = loader.find("data_dir");
  loader.refuseUnless("use_fake_data", "false");
  loader.acceptWithoutEffect({"to_float16", "fake_data_seed"});
  const std::string prefix = loader.require("split").oneOf({"train", "val"}) == "train" ? "train" : "t10k";
  loader.finish();
  const auto find = [&](const std::string& suffix) {
    return findIdx(dataDir.value_or(loader.value()), dataDir ? dataDir->text() : ".", prefix + suffix);
  };
  const std::filesystem::path images = find("-images-idx3-ubyte");
  return std::make_shared<MnistDataset>(images, find("-labels-idx1-ubyte"));
}

}  // namespace waferloom::zoo
