#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace waferloom {

/// Uninitialised and aligned to a cache line, so that a library's choice of code path never depends on the address.
std::shared_ptr<std::byte> allocateBytes(int64_t bytes);

/// The tensors beside the wafer: weights, optimizer state, batches and outputs. Programs share them by name.
class ExternalMemory {
 public:
  /// Zero-filled on first use. The bytes stay where they are until they are discarded.
  std::span<std::byte> tensor(const std::string& name, int64_t bytes);

  /// From now on the tensor is these bytes, which others may hold too.
  void share(const std::string& name, std::shared_ptr<std::byte> data, int64_t bytes);
  /// Lets go of the tensors whose names start so.
  void discard(const std::string& prefix);
  /// Rises whenever a tensor moves or goes. The addresses that an engine holds are then stale.
  int64_t generation() const { return generation_; }

  void store(const std::string& name, const std::vector<float>& values);
  std::vector<float> floats(const std::string& name, int64_t count);

 private:
  struct Tensor {
    std::shared_ptr<std::byte> data;
    int64_t bytes = 0;
  };
  std::map<std::string, Tensor> tensors_;
  int64_t generation_ = 0;
};

}  // namespace waferloom
