#include "zoo/data/shard_writer.h"

#include "support/error.h"
#include "trainer/storage/hdf5.h"
#include "zoo/data/manifest.h"

namespace waferloom::zoo {
namespace {

constexpr const char* kDraftName = ".partial";
constexpr const char* kLockName = ".lock";

bool isLeftOver(const std::filesystem::path& entry) {
  return entry.filename() == kDraftName || entry.filename() == kLockName;
}

}  // namespace

OutputFolder::OutputFolder(std::filesystem::path path) : path_(std::move(path)), isNew_(!exists(path_)) {
  if (!isNew_ && (!is_directory(path_) || !std::ranges::all_of(std::filesystem::directory_iterator(path_), isLeftOver)))
    fail(Status::InvalidInput, "{} is not an empty folder; nothing is overwritten", path_.string());
  lock_.emplace(path_);
  remove_all(draft());
}

OutputFolder::~OutputFolder() {
  std::error_code ignored;
  remove_all(draft(), ignored);
  remove(path_ / kLockName, ignored);
  // Only an empty folder is removed.
  if (isNew_) remove(path_, ignored);
}

std::filesystem::path OutputFolder::draft() const { return path_ / kDraftName; }

void OutputFolder::publish() const {
  rename(draft() / kManifestName, path_ / kManifestName);
  const std::vector<std::filesystem::path> shards(std::filesystem::directory_iterator(draft()), {});
  for (const std::filesystem::path& shard : shards) rename(shard, path_ / shard.filename());
}

void ShardWriter::add(std::span<const int32_t> row) {
  values_.insert(values_.end(), row.begin(), row.end());
  if (++rows_ == rowsPerShard_) flush();
}

void ShardWriter::flush() {
  if (rows_ == 0) return;
  // Readers order shards by their names as text.
  const std::filesystem::path path = folder_ / names_.emplace_back(fmt::format("shard_{:06}.h5", names_.size()));
  publishFile(path, [&](const std::filesystem::path& draft) {
    try {
      write(draft);
      mdl::requireNoErrorInClosing();
    } catch (const HighFive::Exception& error) {
      fail(Status::RunFailed, "cannot write {}: {}", path.string(), mdl::causeOf(error));
    }
  });
  values_.clear();
  rows_ = 0;
}

void ShardWriter::write(const std::filesystem::path& path) const {
  constexpr hsize_t kValuesPerChunk = 1 << 14;
  std::vector<size_t> shape = {static_cast<size_t>(rows_)};
  shape.insert(shape.end(), rowShape_.begin(), rowShape_.end());
  std::vector<hsize_t> chunk(shape.begin(), shape.end());
  chunk.front() = std::clamp<hsize_t>(kValuesPerChunk / (values_.size() / rows_), 1, rows_);
  HighFive::DataSetCreateProps layout;
  layout.add(HighFive::Chunking(chunk));
  layout.add(HighFive::Deflate(1));
  HighFive::File file(path.string(), HighFive::File::Truncate, mdl::fileAccess());
  const HighFive::DataType type = mdl::storedTypeOf(at::kInt);
  file.createDataSet("data", HighFive::DataSpace(shape), isNarrow_ ? HighFive::create_datatype<uint16_t>() : type,
                     layout)
      .write_raw(values_.data());
  if (!rowShape_.empty()) file.createAttribute("n_examples", rows_);
}

}  // namespace waferloom::zoo
