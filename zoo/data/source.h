#pragma once

#include "trainer/data_loader.h"

namespace waferloom::zoo {

/// A data set that can say where each sample lies. Only one thread reads it at a time.
class SampleSource : public Dataset {
 public:
  /// Such as "sample 3 of data/part_0.h5".
  virtual std::string placeOf(int64_t sample) const = 0;
};

using SourcePtr = std::shared_ptr<const SampleSource>;

/// A few samples from end to end. They identify data of which the whole may be terabytes.
std::array<int64_t, 8> probesOf(int64_t count);

/// A batch of samples that `read` gives one by one, each as a batch of one.
Tensors joinSamples(std::span<const int64_t> samples, const std::function<Tensors(int64_t)>& read);

}  // namespace waferloom::zoo
