#include "zoo/text_data.h"

#include <ATen/ops/empty.h>
#include <ATen/ops/ones_like.h>
#include <crc32c/crc32c.h>

#include <algorithm>
#include <filesystem>
#include <sstream>

#include "support/error.h"
#include "support/files.h"
#include "support/text.h"

namespace waferloom::zoo {
namespace {

namespace fs = std::filesystem;

/// A file, or all files under a folder in the order of their paths. Hidden files and folders are left out.
std::vector<fs::path> filesAt(const YamlValue& place) {
  const fs::path path = place.text();
  std::vector<fs::path> files;
  try {
    if (!exists(path)) place.invalid(fmt::format("{} does not exist", path.empty() ? "''" : absolute(path).string()));
    if (!is_directory(path)) return {path};
    for (auto entry = fs::recursive_directory_iterator(path); entry != fs::recursive_directory_iterator(); ++entry) {
      if (entry->path().filename().string().starts_with('.')) {
        entry.disable_recursion_pending();
      } else if (entry->is_regular_file()) {
        files.push_back(entry->path());
      }
    }
  } catch (const fs::filesystem_error& error) {
    place.invalid(fmt::format("cannot read {}: {}", path.string(), error.code().message()));
  }
  if (files.empty()) place.invalid(fmt::format("the folder {} has no files", path.string()));
  std::ranges::sort(files);
  return files;
}

std::string readText(const YamlValue& dataDir, int64_t vocabSize) {
  std::string text;
  for (const YamlValue& place : dataDir.items())
    for (const fs::path& file : filesAt(place)) {
      const std::string bytes = readFile(file);
      const auto tooLarge =
          std::ranges::find_if(bytes, [&](unsigned char byte) { return std::cmp_greater_equal(byte, vocabSize); });
      if (tooLarge != bytes.end())
        place.invalid(fmt::format("byte {} of {} is {}, but vocab_size is {}; any text fits a vocab_size of 256",
                                  tooLarge - bytes.begin(), file.string(), static_cast<unsigned char>(*tooLarge),
                                  vocabSize));
      text += bytes;
    }
  return text;
}

/// The samples that "0.0-0.5,0.7-1.0" selects from `count`.
std::vector<int64_t> selectSamples(const std::optional<YamlValue>& subset, int64_t count) {
  std::vector<int64_t> samples;
  std::istringstream ranges(subset ? subset->text() : "0-1");
  double previousEnd = 0;
  for (std::string range; std::getline(ranges, range, ',');) {
    const size_t dash = range.find('-');
    const double begin = parseNumber(range.substr(0, dash)).value_or(-1);
    const double end = dash == std::string::npos ? -1 : parseNumber(range.substr(dash + 1)).value_or(-1);
    if (const bool rises = previousEnd <= begin && begin < end && end <= 1; subset && !rises)
      subset->invalid(fmt::format("expected rising fractions such as 0.0-0.5,0.7-1.0, found '{}'", subset->text()));
    const auto at = [&](double fraction) { return static_cast<int64_t>(static_cast<double>(count) * fraction); };
    for (int64_t sample = at(begin); sample < at(end); ++sample) samples.push_back(sample);
    previousEnd = end;
  }
  return samples;
}

class TextDataset final : public Dataset {
 public:
  TextDataset(std::string text, int64_t length, const std::optional<YamlValue>& subset)
      : text_(std::move(text)),
        length_(length),
        // A sample's last label is the byte after it.
        selected_(selectSamples(subset, std::max<int64_t>(0, std::ssize(text_) - 1) / length)) {
    for (const int64_t sample : selected_)
      checksum_ = crc32c::Extend(checksum_, reinterpret_cast<const uint8_t*>(&text_[sample * length_]), length_ + 1);
  }

  int64_t size() const override { return std::ssize(selected_); }

  Settings settings() const override { return {{"max_sequence_length", length_}, {"content_crc32c", checksum_}}; }

  Tensors gather(std::span<const int64_t> samples) const override {
    const at::Tensor tokens = at::empty({std::ssize(samples), length_ + 1}, at::kInt);
    auto* next = tokens.data_ptr<int32_t>();
    for (const int64_t sample : samples)
      for (const unsigned char byte : std::string_view(text_).substr(selected_[sample] * length_, length_ + 1))
        *next++ = byte;
    return nextTokenBatch(tokens);
  }

 private:
  std::string text_;
  int64_t length_;
  std::vector<int64_t> selected_;
  uint32_t checksum_ = 0;
};

}  // namespace

std::shared_ptr<const Dataset> readTextData(YamlMap& loader, const TextShape& shape) {
  const YamlValue dataDir = loader.require("data_dir");
  const std::optional<YamlValue> subset = loader.find("data_subset");
  loader.finish();
  return std::make_shared<TextDataset>(readText(dataDir, shape.vocabSize), shape.length, subset);
}

Tensors nextTokenBatch(const at::Tensor& tokens) {
  const at::Tensor inputs = tokens.slice(1, 0, -1).contiguous();
  return {
      {"input_ids", inputs}, {"labels", tokens.slice(1, 1).contiguous()}, {"attention_mask", at::ones_like(inputs)}};
}

}  // namespace waferloom::zoo
