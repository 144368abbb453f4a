#include "trainer/data_loader.h"

#include <numeric>
#include <random>

#include "support/error.h"

namespace waferloom {

DataLoader::DataLoader(std::shared_ptr<const Dataset> dataset, int64_t batchSize, std::optional<uint32_t> shuffleSeed)
    : dataset_(std::move(dataset)), batchSize_(batchSize), shuffleSeed_(shuffleSeed) {
  if (batchSize < 1 || batchSize > sampleCount())
    fail(Status::InvalidInput, "{} samples make no batch of {}", sampleCount(), batchSize);
}

void DataLoader::beginEpoch() {
  order_.resize(sampleCount());
  std::iota(order_.begin(), order_.end(), 0);
  if (shuffleSeed_) {
    // Not std::shuffle, whose order differs between libraries. This is that of torch.randperm.
    std::mt19937 generator(*shuffleSeed_ + epoch_);
    for (size_t i = 0; i + 1 < order_.size(); ++i) std::swap(order_[i], order_[i + generator() % (order_.size() - i)]);
  }
  ++epoch_;
  position_ = 0;
}

Tensors DataLoader::next() {
  std::vector<int64_t> samples;
  while (std::ssize(samples) < batchSize_) {
    if (position_ == order_.size()) beginEpoch();
    samples.push_back(order_[position_++]);
  }
  return dataset_->gather(samples);
}

}  // namespace waferloom
