#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

namespace waferloom::zoo {

struct IdxArray {
  std::vector<int64_t> shape;
  std::vector<uint8_t> bytes;
};

/// An IDX file of unsigned bytes, the format of MNIST, gzipped or not.
IdxArray readIdx(const std::filesystem::path& path);

}  // namespace waferloom::zoo
