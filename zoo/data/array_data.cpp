// Named arrays with a row for each sample, which can feed any model.
#include <fmt/ranges.h>

#include <ranges>

#include "support/text.h"
#include "zoo/data/data_config.h"
#include "zoo/data/selections.h"
#include "zoo/data/shards.h"

namespace waferloom::zoo {
namespace {

/// The arrays of one HDF5 file, or of one folder of `.npy` files.
struct ArrayGroup {
  std::filesystem::path path;
  std::vector<ArrayPtr> arrays;
};

class NamedArrays final : public SampleSource {
 public:
  explicit NamedArrays(std::map<std::string, Shards> arrays) : arrays_(std::move(arrays)) {}

  int64_t size() const override { return arrays_.begin()->second.rows(); }

  std::string placeOf(int64_t sample) const override {
    const std::filesystem::path place = arrays_.begin()->second.placeOf(sample);
    return "sample " + (place.extension() == ".npy" ? place.parent_path() / "*.npy" : place).string();
  }

  Tensors gather(std::span<const int64_t> samples) const override {
    return joinSamples(samples, [&](int64_t sample) {
      Tensors rows;
      for (const auto& [name, shards] : arrays_) rows[name] = shards.read(sample, 1);
      return rows;
    });
  }

 private:
  std::map<std::string, Shards> arrays_;
};

struct ArrayConfig : DataConfig {
  using DataConfig::DataConfig;
  using Renames = std::vector<std::pair<std::string, std::string>>;
  Keys dataDir = field("data_dir", pathsType(), kRequired,
                       "Folders with a `NAME.npy` for each input, or `.h5` shards with a dataset for each");
  Renames renames = field("arrays", types::mappingOf(types::text()), Renames(),
                          "For an input, the name of its array, where the two differ");
  std::optional<Subset> subset = field("data_subset", subsetType(), kUnset, "The shares of the samples to use");

  std::string arrayFor(const Input& input) const {
    const auto rename = std::ranges::find(renames, input.name, &Renames::value_type::first);
    return rename == renames.end() ? input.name : rename->second;
  }

  void requireOwnFit(const Inputs& inputs) const override {
    for (const auto& [input, array] : renames)
      if (findInput(inputs, input) == nullptr)
        placeOf("arrays").invalid(fmt::format("the model has no input '{}'; it has {}", input,
                                              fmt::join(inputs | std::views::transform(&Input::name), ", ")));
  }

  std::vector<ArrayGroup> groups(const Keys& wanted) const {
    std::vector<ArrayGroup> found;
    std::vector<std::filesystem::path> shards;
    for (const std::filesystem::path& file : filesWith({".npy", ".h5", ".hdf5"}, placeOf("data_dir"))) {
      if (file.extension() == ".npz")
        placeOf("data_dir").invalid("is an archive; save each of its arrays with numpy.save");
      if (file.extension() != ".npy") {
        shards.push_back(file);
      } else if (std::ranges::count(wanted, file.stem().string()) == 0) {
        noteUnused(file.stem().string());
      } else {
        // A folder may be listed twice.
        if (found.empty() || found.back().path != file.parent_path() ||
            std::ranges::count(found.back().arrays, file, &StoredArray::path) > 0)
          found.push_back({file.parent_path()});
        found.back().arrays.push_back(openNpy(file));
      }
    }
    if (!found.empty() && !shards.empty())
      placeOf("data_dir").invalid("has both .npy and .h5 files; name those to use");
    const std::vector<std::vector<ArrayPtr>> contents = openHdf5(shards);
    for (size_t i = 0; i < shards.size(); ++i) found.push_back({shards[i], contents[i]});
    if (found.empty()) found.push_back({dataDir.front()});
    return found;
  }

  void noteUnused(const std::string& name) const {
    placeOf("data_dir").notice(fmt::format("the model takes no '{}'", printable(name)));
  }

  /// Absent for an optional input that the data lacks.
  std::optional<Shards> shardsOf(const Input& input, const std::vector<ArrayGroup>& all) const {
    const std::string name = arrayFor(input);
    const auto has = [&](const ArrayGroup& group) {
      return std::ranges::count(group.arrays, name, &StoredArray::name) > 0;
    };
    if (input.isOptional && name == input.name && std::ranges::none_of(all, has)) return std::nullopt;
    std::vector<ArrayPtr> parts;
    for (const ArrayGroup& group : all) {
      if (has(group)) {
        parts.push_back(*std::ranges::find(group.arrays, name, &StoredArray::name));
      } else {
        place().invalid(
            fmt::format("{} has no numeric array '{}' at its top, which the model needs. If it has another name there, "
                        "add `arrays: {{{}: NAME}}`",
                        group.path.string(), name, input.name));
      }
    }
    return Shards(parts);
  }

  static void requireEqualRows(const ArrayGroup& group) {
    for (const ArrayPtr& array : group.arrays)
      if (const StoredArray& first = *group.arrays.front();
          !array->shape.empty() && !first.shape.empty() && array->shape[0] != first.shape[0])
        fail(Status::InvalidInput, "in {}, '{}' has {} samples, but '{}' has {}", group.path.string(), array->name,
             array->shape[0], first.name, first.shape[0]);
  }

  SourcePtr open(const Inputs& inputs) const override {
    Keys wanted;
    for (const Input& input : inputs) wanted.push_back(arrayFor(input));
    std::vector<ArrayGroup> all = groups(wanted);
    for (ArrayGroup& group : all) {
      const auto isUnused = [&](const ArrayPtr& array) { return std::ranges::count(wanted, array->name) == 0; };
      for (const ArrayPtr& array : group.arrays | std::views::filter(isUnused)) noteUnused(array->name);
      std::erase_if(group.arrays, isUnused);
      requireEqualRows(group);
    }
    std::map<std::string, Shards> arrays;
    for (const Input& input : inputs)
      if (std::optional<Shards> shards = shardsOf(input, all)) arrays.emplace(input.name, std::move(*shards));
    return subsetOf(std::make_shared<NamedArrays>(std::move(arrays)), subset);
  }
};

}  // namespace

void addArrayProcessor(Registry<DataConfig>& registry) {
  registry.add<ArrayConfig>({"ArrayDataProcessor"}, "Named arrays with a row for each sample, for any model");
}

}  // namespace waferloom::zoo
