#pragma once

#include "trainer/config/registry.h"
#include "trainer/inputs.h"
#include "zoo/data/source.h"

namespace waferloom::zoo {

/// One file or folder, or several.
Type<Keys> pathsType();

/// A data processor: the keys of a loader, and how to read what they name.
struct DataConfig : Config {
  using Config::Config;
  int64_t batchSize = field("batch_size", types::integer(1, 1 << 24), kRequired, "Samples in a batch");
  bool shuffles = field("shuffle", types::boolean(), false, "Each epoch has an order of its own");
  int64_t seed =
      field("shuffle_seed", types::integer(0, std::numeric_limits<uint32_t>::max()).orNull(0), 0, "Of that order");
  bool dropsLast = field({"drop_last", "drop_last_batch"}, types::boolean(), true,
                         "Every batch has one shape, so `false` needs a batch size that divides the data");
  OtherKeys ofWorkers = withoutEffect(
      {"num_workers", "persistent_workers", "prefetch_factor", "repeat", "use_worker_cache", "vocab_size"});
  OtherKeys refused =
      unsupported({"micro_batch_size"}, "give csx.performance.micro_batch_size to the GlobalFlags callback instead");

  /// Throws unless its batches can feed such a model. It reads no file.
  void requireFits(const Inputs& inputs) const;
  /// Without `needsValues`, data that is not there gets a warning, and the loader gives only shapes.
  /// A model without any inputs gets all that the processor gives.
  virtual DataLoader loaderFor(const Inputs& inputs, bool needsValues) const;

 protected:
  /// The value of a key that sets an extent of the model's inputs.
  struct Length {
    std::string extent;
    std::string key;
    int64_t value = 0;
  };

  /// The arrays of a batch. Empty means whatever the model takes.
  virtual Keys gives() const { return {}; }
  /// Those, for a model that does not say what it takes.
  virtual Inputs ownInputs() const;
  virtual std::vector<Length> lengths() const { return {}; }
  /// The files and folders that it reads.
  virtual std::vector<YamlValue> paths() const;
  virtual Keys missingPaths() const;
  /// Null if there is no reader for this processor.
  virtual SourcePtr open(const Inputs& inputs) const = 0;
  virtual Epoch epoch() const { return {}; }
  virtual void requireOwnFit(const Inputs& /*inputs*/) const {}
  virtual bool usesSeed() const { return shuffles; }
  void check() override;

  /// The items of these keys.
  std::vector<YamlValue> pathsAt(const Keys& keys) const;
  std::map<std::string, int64_t> extents() const;

 private:
  DataLoader standIn(Inputs inputs) const;
  void requireWholeBatches(int64_t samples) const;
};

/// Add your own with `dataRegistry().add<MyConfig>({"MyDataProcessor"}, "What it reads")`, before a config is read.
Registry<DataConfig>& dataRegistry();

// Each adds the processors of one file.
void addArrayProcessor(Registry<DataConfig>& registry);
void addBertProcessors(Registry<DataConfig>& registry);
void addHdf5Processors(Registry<DataConfig>& registry);
void addMnistProcessor(Registry<DataConfig>& registry);
void addRandomProcessor(Registry<DataConfig>& registry);
void addTextProcessors(Registry<DataConfig>& registry);
void addProcessorsWithoutReader(Registry<DataConfig>& registry);

}  // namespace waferloom::zoo
