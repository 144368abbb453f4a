// Arrays in files, read a few rows at a time.
#pragma once

#include <ATen/core/Tensor.h>

#include <deque>
#include <filesystem>
#include <memory>

#include "support/yaml.h"

namespace waferloom::zoo {

class StoredArray {
 public:
  virtual ~StoredArray() = default;
  /// Along the first dimension.
  virtual at::Tensor read(int64_t firstRow, int64_t rows) const = 0;
  /// Frees what reading has kept open.
  virtual void close() const {}

  std::filesystem::path path;
  /// Within its file, if that has several.
  std::string name;
  std::vector<int64_t> shape;
  bool isReal = false;
};

using ArrayPtr = std::shared_ptr<const StoredArray>;

/// A `.npy` file.
ArrayPtr openNpy(const std::filesystem::path& path);
/// A file that is nothing but little-endian numbers of this type.
ArrayPtr openRaw(const std::filesystem::path& path, at::ScalarType type);
/// For each file, the numeric datasets in its root.
std::vector<std::vector<ArrayPtr>> openHdf5(const std::vector<std::filesystem::path>& paths);

/// Arrays whose rows have one shape, end to end.
class Shards {
 public:
  explicit Shards(std::vector<ArrayPtr> arrays);

  int64_t rows() const { return ends_.back(); }
  const StoredArray& first() const { return *arrays_.front(); }
  at::Tensor read(int64_t firstRow, int64_t rows) const;
  /// Such as "7 of data/part_1.h5".
  std::string placeOf(int64_t row) const;

 private:
  size_t shardOf(int64_t row) const;
  int64_t startOf(size_t shard) const { return shard == 0 ? 0 : ends_[shard - 1]; }

  std::vector<ArrayPtr> arrays_;
  std::vector<int64_t> ends_;
  mutable std::deque<size_t> open_;
};

/// The files that `places` name. A folder stands for those directly in it that have one of these extensions, in the
/// order of their names as text. Finding none is an error.
std::vector<std::filesystem::path> filesWith(const std::vector<std::string>& extensions, const YamlValue& places);
/// The file or folder that `place` names, which must exist.
std::filesystem::path existingPath(const YamlValue& place);
/// With `$MODELZOO_ROOT` or `$WAFERLOOM_SHARE` replaced, if that is known.
std::filesystem::path expandedPath(const YamlValue& place);
/// A file that the data file `list` names, which cannot lead out of its folder.
std::filesystem::path fileListedIn(const std::filesystem::path& list, std::string_view name);
/// A file, or all files under a folder in the order of their paths. Hidden files and folders are left out.
std::vector<std::filesystem::path> filesUnder(const YamlValue& place);

/// By its extension: whether it is an archive or holds arrays, so that its bytes are no text.
bool isKnownBinary(const std::filesystem::path& path);

}  // namespace waferloom::zoo
