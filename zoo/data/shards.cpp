#include "zoo/data/shards.h"

#include <ATen/ops/cat.h>
#include <fmt/ranges.h>

#include "support/error.h"
#include "support/shipped_files.h"
#include "support/text.h"
#include "trainer/inputs.h"

namespace waferloom::zoo {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kModelZooRoot = "$MODELZOO_ROOT";
constexpr std::string_view kShippedRoot = "$WAFERLOOM_SHARE";

std::optional<fs::path> valueOf(std::string_view variable) {
  if (const char* value = std::getenv(std::string(variable.substr(1)).c_str())) return value;
  return variable == kShippedRoot ? shippedFolder() : std::nullopt;
}

/// A header may claim any shape, and compressed chunks that were never written take no room.
void requirePossibleShape(const StoredArray& array, int64_t rowsBefore) {
  constexpr int64_t kMostRows = int64_t{1} << 48;
  if (array.shape.empty())
    fail(Status::InvalidInput, "{} holds one number, not a list of samples", array.path.string());
  double valuesPerRow = 1;
  for (const int64_t extent : std::span(array.shape).subspan(1)) valuesPerRow *= static_cast<double>(extent);
  if (std::ranges::min(array.shape) < 0 || array.shape.front() > kMostRows - rowsBefore || !(valuesPerRow >= 1) ||
      valuesPerRow > kMostValuesPerSample)
    fail(Status::InvalidInput, "{} has the shape {}, but data may have at most 2^48 rows, of 1 to 2^27 values each",
         array.path.string(), array.shape);
}

bool isHidden(const fs::path& path) { return path.filename().string().starts_with('.'); }

/// Turns a failure of the file system into an error at `place`.
std::vector<fs::path> listed(const YamlValue& place, const std::function<std::vector<fs::path>()>& list) {
  try {
    return list();
  } catch (const fs::filesystem_error& error) {
    place.invalid(fmt::format("cannot read {}: {}", place.text(), error.code().message()));
  }
}

}  // namespace

Shards::Shards(std::vector<ArrayPtr> arrays) : arrays_(std::move(arrays)) {
  for (const ArrayPtr& array : arrays_) {
    requirePossibleShape(*array, startOf(ends_.size()));
    if (!std::ranges::equal(std::span(array->shape).subspan(1), std::span(first().shape).subspan(1)) ||
        array->isReal != first().isReal)
      fail(Status::InvalidInput,
           "{} has {} of shape {}, but {} has {} of shape {}; shards may differ only in their first extent",
           array->path.string(), array->isReal ? "reals" : "integers", array->shape, first().path.string(),
           first().isReal ? "reals" : "integers", first().shape);
    ends_.push_back(startOf(ends_.size()) + array->shape.front());
  }
}

size_t Shards::shardOf(int64_t row) const { return std::ranges::upper_bound(ends_, row) - ends_.begin(); }

at::Tensor Shards::read(int64_t firstRow, int64_t rows) const {
  constexpr size_t kMostOpen = 8;
  std::vector<at::Tensor> parts;
  for (int64_t row = firstRow; row < firstRow + rows; row += parts.back().size(0)) {
    const size_t shard = shardOf(row);
    if (std::ranges::count(open_, shard) == 0) open_.push_back(shard);
    if (open_.size() > kMostOpen) {
      arrays_[open_.front()]->close();
      open_.pop_front();
    }
    parts.push_back(arrays_[shard]->read(row - startOf(shard), std::min(firstRow + rows, ends_[shard]) - row));
  }
  return parts.size() == 1 ? parts.front() : at::cat(parts);
}

std::string Shards::placeOf(int64_t row) const {
  return fmt::format("{} of {}", row - startOf(shardOf(row)), arrays_[shardOf(row)]->path.string());
}

fs::path expandedPath(const YamlValue& place) {
  std::string text = place.text();
  for (const std::string_view variable : {kModelZooRoot, kShippedRoot})
    if (const std::optional<fs::path> root = text.starts_with(variable) ? valueOf(variable) : std::nullopt)
      return root->string() + text.substr(variable.size());
  return text;
}

fs::path existingPath(const YamlValue& place) {
  fs::path path = expandedPath(place);
  if (path.string().starts_with(kModelZooRoot))
    place.invalid("set the variable MODELZOO_ROOT to Model Zoo's package folder, or give the whole path");
  if (path.string().starts_with(kShippedRoot))
    place.invalid("set the variable WAFERLOOM_SHARE to the share/waferloom folder of an installation");
  if (std::error_code ignored; !exists(path, ignored))
    place.invalid(
        fmt::format("{} does not exist", path.empty() ? "''" : absolute(path, ignored).lexically_normal().string()));
  return path;
}

fs::path fileListedIn(const fs::path& list, std::string_view name) {
  const fs::path relative = fs::path(name).lexically_normal();
  if (relative.empty() || relative.is_absolute() || *relative.begin() == ".." ||
      name.find('\0') != std::string_view::npos)
    fail(Status::InvalidInput, "{} lists '{:.200}', but may name only files in or below its own folder", list.string(),
         printable(std::string(name)));
  return list.parent_path() / relative;
}

std::vector<fs::path> filesWith(const std::vector<std::string>& extensions, const YamlValue& places) {
  std::vector<fs::path> all;
  for (const YamlValue& place : places.items()) {
    std::vector<fs::path> files = listed(place, [&] {
      const fs::path path = existingPath(place);
      if (!is_directory(path)) return std::vector{path};
      std::vector<fs::path> found;
      for (const fs::directory_entry& entry : fs::directory_iterator(path))
        if (!isHidden(entry) && std::ranges::count(extensions, entry.path().extension().string()) > 0)
          found.push_back(entry);
      return found;
    });
    if (files.empty())
      place.invalid(fmt::format("the folder {} has no {} files", place.text(), fmt::join(extensions, " or ")));
    std::ranges::sort(files, {}, [](const fs::path& path) { return path.native(); });
    all.insert(all.end(), files.begin(), files.end());
  }
  return all;
}

bool isKnownBinary(const fs::path& path) {
  constexpr std::array kExtensions = {".arrow", ".bz2",     ".gz", ".h5", ".hdf5", ".npy",
                                      ".npz",   ".parquet", ".pt", ".xz", ".zip",  ".zst"};
  return std::ranges::count(kExtensions, lowerCase(path.extension().string())) > 0;
}

std::vector<fs::path> filesUnder(const YamlValue& place) {
  std::vector<fs::path> files = listed(place, [&] {
    const fs::path path = existingPath(place);
    if (!is_directory(path)) return std::vector{path};
    std::vector<fs::path> found;
    for (auto entry = fs::recursive_directory_iterator(path, fs::directory_options::follow_directory_symlink);
         entry != fs::recursive_directory_iterator(); ++entry) {
      if (isHidden(*entry)) {
        entry.disable_recursion_pending();
      } else if (entry->is_regular_file() || !entry->exists()) {
        // A link that leads nowhere fails when it is opened.
        found.push_back(*entry);
      }
    }
    return found;
  });
  if (files.empty()) place.invalid(fmt::format("the folder {} has no files", place.text()));
  std::ranges::sort(files);
  return files;
}

}  // namespace waferloom::zoo
