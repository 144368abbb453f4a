#include "zoo/data/source.h"

#include <ATen/ops/cat.h>

namespace waferloom::zoo {

std::array<int64_t, 8> probesOf(int64_t count) {
  std::array<int64_t, 8> samples = {};
  for (int64_t i = 0; i < std::ssize(samples); ++i) samples[i] = (count - 1) * i / (std::ssize(samples) - 1);
  return samples;
}

Tensors joinSamples(std::span<const int64_t> samples, const std::function<Tensors(int64_t)>& read) {
  std::map<std::string, std::vector<at::Tensor>> parts;
  for (const int64_t sample : samples)
    for (const auto& [name, tensor] : read(sample)) parts[name].push_back(tensor);
  Tensors batch;
  for (const auto& [name, rows] : parts) batch[name] = at::cat(rows);
  return batch;
}

}  // namespace waferloom::zoo
