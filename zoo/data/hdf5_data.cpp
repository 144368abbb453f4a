// Model Zoo's two processors for tokens in HDF5 shards.
#include <ATen/ops/cat.h>
#include <fmt/ranges.h>

#include "support/json_limits.h"
#include "support/text_file.h"
#include "zoo/data/data_config.h"
#include "zoo/data/manifest.h"
#include "zoo/data/selections.h"
#include "zoo/data/text_data.h"

namespace waferloom::zoo {
namespace {

constexpr int64_t kLargestManifestBytes = 64 << 20;

/// An empty mapping if the folder has none.
Settings manifestOf(const std::filesystem::path& folder) {
  const std::filesystem::path path = folder / kManifestName;
  if (std::error_code ignored; !exists(path, ignored)) return Settings::object();
  const std::string text = readText(path, kLargestManifestBytes);
  if (const std::optional<std::string> excess = excessOf(text, {.depth = 32, .values = 1 << 20}))
    fail(Status::InvalidInput, "{} {}", path.string(), *excess);
  const Settings manifest = Settings::parse(text, nullptr, /*allow_exceptions=*/false);
  if (!manifest.is_object()) fail(Status::InvalidInput, "{} is not a JSON object", path.string());
  return manifest;
}

void requireListedShards(const std::filesystem::path& folder) {
  const Settings manifest = manifestOf(folder);
  if (!manifest.contains(kManifestKey)) return;
  const YamlValue own = YamlValue::fromSettings(manifest[kManifestKey], (folder / kManifestName).string());
  YamlMap record(own);
  if (const YamlValue version = record.require("version"); version.integer() > kManifestVersion)
    version.unsupported(fmt::format("this build reads shards of version {}", kManifestVersion));
  for (const YamlValue& name : record.require("shards").items())
    if (std::error_code ignored; !exists(fileListedIn(folder / kManifestName, name.text()), ignored))
      fail(Status::InvalidInput, "the shard {} is missing; {} lists it", (folder / name.text()).string(),
           kManifestName);
}

Shards tokenShards(const YamlValue& dataDir, bool sorts) {
  for (const YamlValue& folder : dataDir.items()) requireListedShards(expandedPath(folder));
  std::vector<std::filesystem::path> files = filesWith({".h5"}, dataDir);
  if (sorts)
    std::ranges::sort(files, {},
                      [](const std::filesystem::path& path) { return absolute(path).lexically_normal().native(); });
  const std::vector<std::vector<ArrayPtr>> contents = openHdf5(files);
  std::vector<ArrayPtr> arrays;
  for (size_t i = 0; i < files.size(); ++i) {
    const auto data = std::ranges::find(contents[i], "data", &StoredArray::name);
    if (data == contents[i].end())
      fail(Status::InvalidInput, "{} has no dataset 'data'; ArrayDataProcessor reads datasets by their names",
           files[i].string());
    arrays.push_back(*data);
  }
  return Shards(arrays);
}

/// The sample format: [samples, arrays, length].
class StackedSamples final : public SampleSource {
 public:
  StackedSamples(Shards shards, Keys names) : shards_(std::move(shards)), names_(std::move(names)) {}

  int64_t size() const override { return shards_.rows(); }
  std::string placeOf(int64_t sample) const override { return "sample " + shards_.placeOf(sample); }

  Tensors gather(std::span<const int64_t> samples) const override {
    return joinSamples(samples, [&](int64_t sample) {
      const at::Tensor rows = shards_.read(sample, 1);
      Tensors arrays;
      for (int64_t i = 0; i < std::ssize(names_); ++i) arrays[names_[i]] = rows.select(1, i);
      return arrays;
    });
  }

 private:
  Shards shards_;
  Keys names_;
};

/// Puts tokens that do not count in the loss before each sample.
class WithSinks final : public SampleSource {
 public:
  WithSinks(SourcePtr plain, int64_t token, int64_t count) : plain_(std::move(plain)), token_(token), count_(count) {}

  int64_t size() const override { return plain_->size(); }
  std::string placeOf(int64_t sample) const override { return plain_->placeOf(sample) + ", with its sink tokens"; }
  Settings settings() const override { return plain_->settings(); }

  Tensors gather(std::span<const int64_t> samples) const override {
    Tensors batch = plain_->gather(samples);
    for (auto& [name, tensor] : batch)
      tensor = at::cat({tensor.new_full({tensor.size(0), count_}, name == "attention_mask" ? 0 : token_), tensor}, 1);
    return batch;
  }

 private:
  SourcePtr plain_;
  int64_t token_;
  int64_t count_;
};

struct Hdf5Config : DataConfig {
  using DataConfig::DataConfig;
  std::optional<int64_t> length =
      field("max_sequence_length", types::integer(), kUnset, "The tokens of a sample. A corpus needs it");
  bool isPacked =
      field("use_vsl", types::boolean(), false, "Samples are packed, and have `attention_span` and `position_ids`");

  Keys gives() const override {
    Keys names = nextTokenArrays();
    if (isPacked) names.insert(names.end(), {"attention_span", "position_ids"});
    return names;
  }

  std::vector<Length> lengths() const override {
    return length ? std::vector<Length>{{"length", "max_sequence_length", *length}} : std::vector<Length>();
  }

  /// Compares what each folder's manifest says with how its shards are about to be read.
  void checkManifests(const Keys& rows, const Inputs& inputs) const {
    const Input* ids = findInput(inputs, "input_ids");
    for (const YamlValue& folder : paths()) {
      const Settings manifest = manifestOf(expandedPath(folder));
      if (const Settings listed = manifest.value("features", Settings::array());
          listed != Settings(rows) && std::ranges::is_permutation(listed, Settings(rows)))
        folder.invalid(fmt::format("its {} has the rows {}, but they would be read as {}", kManifestName,
                                   toJsonText(listed), fmt::join(rows, ", ")));
      const Settings needed = manifest.flatten().value(fmt::format("/{}/vocab_size", kManifestKey), Settings());
      if (ids != nullptr && ids->count && needed.is_number() && needed > ids->count->value)
        folder.warn(fmt::format("was made for {} tokens, but the model's {} is {}", needed.dump(), ids->count->key,
                                ids->count->value));
    }
  }

  SourcePtr samplesIn(Shards shards, const Keys& names) const {
    const StoredArray& first = shards.first();
    if (first.shape.size() != 3 || first.shape[1] != std::ssize(names) ||
        first.shape[2] != length.value_or(first.shape[2]))
      place().invalid(fmt::format(
          "{} has shape {}, but this loader needs [samples, {}, {}] for {}{}", first.path.string(), first.shape,
          names.size(), length ? fmt::to_string(*length) : "length", fmt::join(names, ", "), adviceOn(first.shape)));
    return std::make_shared<StackedSamples>(std::move(shards), names);
  }

  std::string adviceOn(const std::vector<int64_t>& shape) const {
    if (shape.size() == 1) return isPacked ? "; a corpus is not packed" : "; GptHDF5MapDataProcessor reads a corpus";
    return shape.size() == 3 && shape[1] == 5 && !isPacked ? "; for packed samples, set use_vsl" : "";
  }
};

struct IngredientConfig : Config {
  using Config::Config;
  Keys dataDir = field("data_dir", pathsType(), kRequired, "Folders of `.h5` shards");
  double weight =
      field("weight", types::positive(), kRequired, "Its share of the samples, before the weights are normalised");
  std::optional<Subset> subset = field("data_subset", subsetType(), kUnset, "The shares of its samples to use");
};

struct SinksConfig : Config {
  using Config::Config;
  std::string name =
      field("name", types::oneOf({"add_sink_tokens"}), kRequired, "Puts tokens before each sample, outside the loss");
  int64_t token = field("sink_token_id", types::integer(0), kRequired, "That token");
  int64_t count = field("num_sink_tokens", types::integer(1, 1 << 20), kRequired, "How often");
};

struct MapConfig : Hdf5Config {
  using Hdf5Config::Hdf5Config;
  std::optional<Keys> dataDir = field("data_dir", pathsType(), kUnset, "Folders of `.h5` shards");
  std::optional<Subset> subset = field("data_subset", subsetType(), kUnset, "The shares of the samples to use");
  std::optional<std::vector<IngredientConfig>> mixture =
      field("mixture", types::listOf(types::section<IngredientConfig>()), kUnset,
            "Or else several sources, each with a weight");
  std::optional<int64_t> epochSamples =
      field("num_samples", types::integer(1, int64_t{1} << 48), kUnset, "The samples of an epoch; by default all");
  bool padsLast = field("pad_last", types::boolean(), false,
                        "With `drop_last: false`, fills an epoch's last batch with samples that do not count");
  bool sortsFiles = field("sort_files", types::boolean(), true, "Orders shards by their paths as text, across folders");
  std::vector<SinksConfig> sinks = field("data_transforms", types::listOf(types::section<SinksConfig>()),
                                         std::vector<SinksConfig>(), "Changes to each sample");

  bool usesSeed() const override { return shuffles || mixture; }
  Epoch epoch() const override {
    return {padsLast && !dropsLast ? Remainder::IsPaddedWithZeros : Remainder::OpensNextEpoch, epochSamples};
  }

  std::vector<Length> lengths() const override {
    std::vector<Length> all = Hdf5Config::lengths();
    for (Length& each : all)
      for (const SinksConfig& added : sinks) each.value += added.count;
    return all;
  }

  std::vector<YamlValue> paths() const override {
    std::vector<YamlValue> all = Hdf5Config::paths();
    for (const IngredientConfig& part : mixture.value_or(std::vector<IngredientConfig>()))
      std::ranges::copy(part.placeOf("data_dir").items(), std::back_inserter(all));
    return all;
  }

  SourcePtr samplesOrCorpus(Shards shards) const {
    if (shards.first().shape.size() != 1 || isPacked) return samplesIn(std::move(shards), gives());
    if (!length)
      place().invalid(fmt::format("{} is a corpus, which needs max_sequence_length", shards.first().path.string()));
    return std::make_shared<TokenStream>(std::move(shards), *length);
  }

  SourcePtr mix(const std::vector<IngredientConfig>& parts) const {
    std::vector<Ingredient> ingredients;
    std::vector<int64_t> firstShape;
    for (const IngredientConfig& part : parts) {
      const Shards shards = tokenShards(part.placeOf("data_dir"), sortsFiles);
      const std::vector<int64_t> shape(shards.first().shape.begin() + 1, shards.first().shape.end());
      if (ingredients.empty()) firstShape = shape;
      if (shape != firstShape)
        part.place().invalid(fmt::format("{} has rows of shape {}, but the first source has {}",
                                         shards.first().path.string(), shape, firstShape));
      ingredients.push_back({subsetOf(samplesOrCorpus(shards), part.subset), part.weight});
      if (ingredients.back().source->size() == 0) part.place().invalid("has no samples");
    }
    return mixtureOf(ingredients, shuffles ? std::nullopt : std::optional<uint32_t>(seed));
  }

  SourcePtr open(const Inputs& inputs) const override {
    checkManifests(gives(), inputs);
    SourcePtr source =
        mixture ? mix(*mixture) : subsetOf(samplesOrCorpus(tokenShards(placeOf("data_dir"), sortsFiles)), subset);
    for (const SinksConfig& added : sinks) source = std::make_shared<WithSinks>(source, added.token, added.count);
    return source;
  }

  void check() override {
    DataConfig::check();
    require(dataDir.has_value() != mixture.has_value(), {"mixture", "data_dir"}, "needs either data_dir or mixture");
    require(!mixture || (!mixture->empty() && mixture->size() <= kMostIngredients), {"mixture"},
            fmt::format("needs 1 to {} sources", kMostIngredients));
    require(!mixture || !subset, {"data_subset"}, "belongs to each source of a mixture, not to the whole");
    require(sinks.empty() || !isPacked, {"data_transforms"}, "waferloom adds no sink tokens to packed samples",
            Status::Unsupported);
    if (padsLast && dropsLast) noteWithoutEffect({"pad_last"}, "without `drop_last: false`");
  }
};

struct IterableConfig : Hdf5Config {
  explicit IterableConfig(const Source& source = {}) : Hdf5Config(source) { makeRequired("shuffle"); }
  Keys dataDir = field("data_dir", pathsType(), kRequired, "Folders of `.h5` shards");
  std::optional<Keys> features = field("features_list", types::listOf(types::text()), kUnset,
                                       "The names of a sample's rows; by default those in `data_params.json`");
  OtherKeys ofBuffers = withoutEffect({"shuffle_buffer"}, "here: a whole epoch is shuffled");

  Keys gives() const override { return features.value_or(Hdf5Config::gives()); }
  Epoch epoch() const override { return {Remainder::IsDropped}; }

  SourcePtr open(const Inputs& inputs) const override {
    const Shards shards = tokenShards(placeOf("data_dir"), /*sorts=*/true);
    const std::filesystem::path folder = shards.first().path.parent_path();
    const Settings listed = manifestOf(folder).value("features", Settings());
    const Keys rows =
        features || listed.is_null()
            ? gives()
            : types::listOf(types::text()).read(YamlValue::fromSettings(listed, (folder / kManifestName).string()));
    if (!features) checkManifests(rows, inputs);
    return samplesIn(shards, rows);
  }
};

}  // namespace

void addHdf5Processors(Registry<DataConfig>& registry) {
  registry.add<MapConfig>({"GptHDF5MapDataProcessor"},
                          "Tokens in HDF5 shards, as samples or as a corpus. What an epoch leaves over opens the next");
  registry.add<IterableConfig>({"GptHDF5DataProcessor"},
                               "Samples of tokens in HDF5 shards. What an epoch leaves over is dropped");
}

}  // namespace waferloom::zoo
