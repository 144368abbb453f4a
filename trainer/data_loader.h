#pragma once

#include <cstdint>
#include <memory>
#include <nlohmann/json.hpp>
#include <span>
#include <vector>

#include "support/yaml.h"
#include "trainer/step/tensors.h"

namespace waferloom {

class Dataset {
 public:
  virtual ~Dataset() = default;
  virtual int64_t size() const = 0;
  virtual Tensors gather(std::span<const int64_t> samples) const = 0;
  /// What tells this data from other, wherever it lies. A checkpoint's position in it holds only while these stay the
  /// same.
  virtual Settings settings() const { return Settings::object(); }
};

/// Samples that are in memory: the first dimension of each tensor.
class TensorDataset final : public Dataset {
 public:
  explicit TensorDataset(Tensors tensors);
  int64_t size() const override { return tensors_.begin()->second.size(0); }
  Tensors gather(std::span<const int64_t> samples) const override;

 private:
  Tensors tensors_;
};

/// An endless stream of whole batches, in Model Zoo's order: what one epoch leaves over opens the next.
/// A copy goes on from the same position by itself.
class DataLoader {
 public:
  /// With a seed, epoch e is shuffled by that seed plus e.
  DataLoader(std::shared_ptr<const Dataset> dataset, int64_t batchSize, std::optional<uint32_t> shuffleSeed = {});

  int64_t batchSize() const { return batchSize_; }
  int64_t sampleCount() const { return dataset_->size(); }
  int64_t batchesPerEpoch() const { return sampleCount() / batchSize_; }

  Tensors next();
  Tensors peek() const { return DataLoader(*this).next(); }

  int64_t samplesStreamed() const { return samplesStreamed_; }
  void seek(int64_t samplesStreamed) { samplesStreamed_ = samplesStreamed; }
  /// The data set's, and those that decide the order.
  Settings settings() const;
  bool hasBatchesLike(const DataLoader& other) const {
    return dataset_ == other.dataset_ && batchSize_ == other.batchSize_;
  }

 private:
  void orderEpoch(int64_t epoch);

  std::shared_ptr<const Dataset> dataset_;
  int64_t batchSize_;
  std::optional<uint32_t> shuffleSeed_;
  int64_t samplesStreamed_ = 0;
  std::optional<int64_t> orderedEpoch_;
  std::vector<int64_t> order_;
};

}  // namespace waferloom
