#include "trainer/data_loader.h"

#include <ATen/ops/tensor.h>

#include <numeric>
#include <random>

#include "support/error.h"

namespace waferloom {

TensorDataset::TensorDataset(Tensors tensors) : tensors_(std::move(tensors)) {
  if (tensors_.empty()) fail(Status::InvalidInput, "a data set needs at least one tensor");
  for (const auto& [name, tensor] : tensors_)
    if (tensor.dim() == 0 || tensor.size(0) != tensors_.begin()->second.size(0))
      fail(Status::InvalidInput, "each tensor of a data set has one row for each sample, but '{}' does not", name);
}

Tensors TensorDataset::gather(std::span<const int64_t> samples) const {
  const at::Tensor rows = at::tensor(at::IntArrayRef(samples.data(), samples.size()), at::kLong);
  Tensors batch;
  for (const auto& [name, tensor] : tensors_) batch[name] = tensor.index_select(0, rows);
  return batch;
}

DataLoader::DataLoader(std::shared_ptr<const Dataset> dataset, int64_t batchSize, std::optional<uint32_t> shuffleSeed)
    : dataset_(std::move(dataset)), batchSize_(batchSize), shuffleSeed_(shuffleSeed) {
  if (batchSize < 1 || batchSize > sampleCount())
    fail(Status::InvalidInput, "{} samples make no batch of {}", sampleCount(), batchSize);
}

Settings DataLoader::settings() const {
  Settings settings = dataset_->settings();
  settings.update({{"sample_count", sampleCount()}, {"shuffle", shuffleSeed_.has_value()}});
  if (shuffleSeed_) settings["shuffle_seed"] = *shuffleSeed_;
  return settings;
}

void DataLoader::orderEpoch(int64_t epoch) {
  order_.resize(sampleCount());
  std::iota(order_.begin(), order_.end(), 0);
  if (shuffleSeed_) {
    // Not std::shuffle, whose order differs between libraries. This is that of torch.randperm.
    std::mt19937 generator(static_cast<uint32_t>(*shuffleSeed_ + epoch));
    for (size_t i = 0; i + 1 < order_.size(); ++i) std::swap(order_[i], order_[i + generator() % (order_.size() - i)]);
  }
  orderedEpoch_ = epoch;
}

Tensors DataLoader::next() {
  std::vector<int64_t> samples;
  while (std::ssize(samples) < batchSize_) {
    if (const int64_t epoch = samplesStreamed_ / sampleCount(); epoch != orderedEpoch_) orderEpoch(epoch);
    samples.push_back(order_[samplesStreamed_++ % sampleCount()]);
  }
  return dataset_->gather(samples);
}

}  // namespace waferloom
