#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "trainer/tensors.h"

namespace waferloom {

class Dataset {
 public:
  virtual ~Dataset() = default;
  virtual int64_t size() const = 0;
  virtual Tensors gather(std::span<const int64_t> samples) const = 0;
};

/// An endless stream of whole batches, in Model Zoo's order: what one epoch leaves over opens the next.
/// A copy goes on from the same position by itself.
class DataLoader {
 public:
  /// With a seed, epoch e is shuffled by that seed plus e.
  DataLoader(std::shared_ptr<const Dataset> dataset, int64_t batchSize, std::optional<uint32_t> shuffleSeed);

  int64_t batchSize() const { return batchSize_; }
  int64_t sampleCount() const { return dataset_->size(); }
  int64_t batchesPerEpoch() const { return sampleCount() / batchSize_; }

  Tensors next();
  Tensors peek() const { return DataLoader(*this).next(); }

 private:
  void beginEpoch();

  std::shared_ptr<const Dataset> dataset_;
  int64_t batchSize_;
  std::optional<uint32_t> shuffleSeed_;
  uint32_t epoch_ = 0;
  std::vector<int64_t> order_;
  size_t position_ = 0;
};

}  // namespace waferloom
