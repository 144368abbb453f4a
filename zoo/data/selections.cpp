#include "zoo/data/selections.h"

#include <fmt/ranges.h>
#include <spdlog/spdlog.h>

#include <sstream>

#include "support/error.h"
#include "support/text.h"
#include "zoo/data/numpy_random.h"

namespace waferloom::zoo {
namespace {

/// Each of its samples is one of another source.
class Selection : public SampleSource {
 public:
  Tensors gather(std::span<const int64_t> samples) const override {
    return joinSamples(samples, [&](int64_t sample) {
      const auto [source, index] = locate(sample);
      return source->gather({&index, 1});
    });
  }

  std::string placeOf(int64_t sample) const override {
    const auto [source, index] = locate(sample);
    return source->placeOf(index);
  }

 private:
  virtual std::pair<const SampleSource*, int64_t> locate(int64_t sample) const = 0;
};

class Ranges final : public Selection {
 public:
  Ranges(SourcePtr whole, std::vector<std::array<int64_t, 2>> ranges)
      : whole_(std::move(whole)), ranges_(std::move(ranges)) {
    for (const auto& [begin, end] : ranges_) size_ += end - begin;
  }

  int64_t size() const override { return size_; }
  Settings settings() const override { return whole_->settings(); }

 private:
  std::pair<const SampleSource*, int64_t> locate(int64_t sample) const override {
    auto range = ranges_.begin();
    for (; sample >= range->back() - range->front(); ++range) sample -= range->back() - range->front();
    return {whole_.get(), range->front() + sample};
  }

  SourcePtr whole_;
  std::vector<std::array<int64_t, 2>> ranges_;
  int64_t size_ = 0;
};

class Mixture final : public Selection {
 public:
  Mixture(std::vector<Ingredient> ingredients, std::optional<uint32_t> seed) : ingredients_(std::move(ingredients)) {
    shareOutSlots();
    for (size_t i = 0; i < ends_.size(); ++i)
      if (ends_[i] == startOf(i))
        spdlog::warn("Source {} of the mixture is too light to get one of an epoch's {} samples", i + 1, ends_.back());
    if (seed) interleave(*seed);
  }

  int64_t size() const override { return ends_.back(); }
  Settings settings() const override {
    Settings sources = Settings::array();
    for (size_t i = 0; i < ends_.size(); ++i)
      sources.push_back({{"samples", ingredients_[i].source->size()}, {"slots", ends_[i] - startOf(i)}});
    return {{"mixture", sources}};
  }

 private:
  static constexpr int64_t kSlotsPerTally = 4096;

  /// Enough for one pass over each source, leaving the very light ones out of account.
  void shareOutSlots() {
    constexpr double kLightest = 0.05;
    double sum = 0;
    for (const Ingredient& ingredient : ingredients_) sum += ingredient.weight;
    const bool areAllLight = std::ranges::max(ingredients_, {}, &Ingredient::weight).weight / sum <= kLightest;
    double total = 0;
    for (const auto& [source, weight] : ingredients_)
      if (weight / sum > kLightest || areAllLight)
        total = std::max(total, static_cast<double>(source->size()) / (weight / sum));
    for (const auto& [source, weight] : ingredients_)
      ends_.push_back(startOf(ends_.size()) + static_cast<int64_t>(total * (weight / sum)));
  }

  void interleave(uint32_t seed) {
    for (size_t i = 0; i < ends_.size(); ++i) owners_.resize(ends_[i], static_cast<uint8_t>(i));
    shuffleAsNumpy(owners_, seed);
    std::vector<int64_t> counts(ends_.size());
    for (int64_t slot = 0; slot < size(); ++counts[owners_[slot++]])
      if (slot % kSlotsPerTally == 0) tallies_.push_back(counts);
  }

  int64_t startOf(size_t ingredient) const { return ingredient == 0 ? 0 : ends_[ingredient - 1]; }

  std::pair<const SampleSource*, int64_t> locate(int64_t slot) const override {
    const size_t owner = owners_.empty() ? std::ranges::upper_bound(ends_, slot) - ends_.begin() : owners_[slot];
    const int64_t earlier = owners_.empty()
                                ? slot - startOf(owner)
                                : tallies_[slot / kSlotsPerTally][owner] +
                                      std::count(&owners_[slot - slot % kSlotsPerTally], &owners_[slot], owner);
    const SampleSource& source = *ingredients_[owner].source;
    return {&source, earlier % source.size()};
  }

  std::vector<Ingredient> ingredients_;
  std::vector<int64_t> ends_;
  /// If interleaved: each slot's ingredient, and how many slots each has before every `kSlotsPerTally`th.
  std::vector<uint8_t> owners_;
  std::vector<std::vector<int64_t>> tallies_;
};

}  // namespace

Type<Subset> subsetType() {
  const auto read = [](const YamlValue& given) {
    Subset subset;
    std::istringstream ranges(given.text() + ",");
    for (std::string range; std::getline(ranges, range, ',');) {
      const size_t dash = range.find('-');
      const double begin = parseNumber(range.substr(0, dash)).value_or(-1);
      const double end = dash == std::string::npos ? -1 : parseNumber(range.substr(dash + 1)).value_or(-1);
      if (const bool rises = (subset.empty() ? 0 : subset.back()[1]) <= begin && begin < end && end <= 1; !rises)
        given.invalid(fmt::format("expected rising fractions such as 0.0-0.5,0.7-1.0, found '{}'", given.text()));
      subset.push_back({begin, end});
    }
    return subset;
  };
  return {read, {{"title", "ranges, as in `0.0-0.5,0.7-1.0`"}, {"type", "string"}}};
}

std::vector<std::array<int64_t, 2>> rangesOf(const std::optional<Subset>& subset, int64_t count) {
  const auto at = [&](double fraction) { return static_cast<int64_t>(static_cast<double>(count) * fraction); };
  std::vector<std::array<int64_t, 2>> ranges;
  for (const auto& [begin, end] : subset.value_or(Subset{{0, 1}})) ranges.push_back({at(begin), at(end)});
  return ranges;
}

SourcePtr subsetOf(SourcePtr whole, const std::optional<Subset>& subset) {
  if (!subset) return whole;
  const int64_t count = whole->size();
  return std::make_shared<Ranges>(std::move(whole), rangesOf(subset, count));
}

SourcePtr mixtureOf(std::vector<Ingredient> ingredients, std::optional<uint32_t> interleavingSeed) {
  return std::make_shared<Mixture>(std::move(ingredients), interleavingSeed);
}

}  // namespace waferloom::zoo
