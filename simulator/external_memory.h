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

  /// Frees the tensors whose names start so. No program that is loaded may use them again.
  void discard(const std::string& prefix);

  void store(const std::string& name, const std::vector<float>& values);
  std::vector<float> floats(const std::string& name, int64_t count);

 private:
  struct Tensor {
    std::shared_ptr<std::byte> data;
    int64_t bytes = 0;
  };
  std::map<std::string, Tensor> tensors_;
};

}  // namespace waferloom
