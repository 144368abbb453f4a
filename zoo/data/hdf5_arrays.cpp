#include <ATen/ops/empty.h>

#include "support/error.h"
#include "support/text.h"
#include "support/trial_run.h"
#include "trainer/storage/hdf5.h"
#include "zoo/data/shards.h"

namespace waferloom::zoo {
namespace {

HighFive::File openForReading(const std::filesystem::path& path) {
  if (std::error_code ignored; !exists(path, ignored))
    fail(Status::InvalidInput, "the shard {} is missing", path.string());
  return mdl::openReadOnly(path);
}

/// Turns a failure of the library into an error that names the file.
void readingHdf5(const std::filesystem::path& path, const std::function<void()>& read) {
  try {
    // The library reports errors thread by thread.
    mdl::fileAccess();
    read();
  } catch (const HighFive::Exception& error) {
    const std::string cause = mdl::causeOf(error);
    if (cause.find("plugin") != std::string::npos)
      fail(Status::Unsupported, "{} is compressed with a filter such as LZF; waferloom reads gzip and LZ4",
           path.string());
    fail(Status::InvalidInput, "{} cannot be read as HDF5: {}", path.string(),
         cause.find("truncated") != std::string::npos ? "it has been cut short" : cause);
  }
}

class Hdf5Array final : public StoredArray {
 public:
  at::Tensor read(int64_t firstRow, int64_t rows) const override {
    std::vector<size_t> start(shape.size());
    std::vector<size_t> counts(shape.begin(), shape.end());
    start.front() = firstRow;
    counts.front() = rows;
    at::Tensor values = at::empty(std::vector<int64_t>(counts.begin(), counts.end()), isReal ? at::kFloat : at::kLong);
    readingHdf5(path, [&] {
      if (!dataset_) dataset_ = openForReading(path).getDataSet(name, withChunkCache());
      for (const int64_t row : {firstRow, firstRow + rows - 1}) requireWritten(*dataset_, row);
      dataset_->select(start, counts)
          .read_raw(static_cast<char*>(values.data_ptr()), mdl::storedTypeOf(values.scalar_type()));
    });
    return values;
  }

  void close() const override { dataset_.reset(); }

 private:
  /// h5py's own choice of chunks spreads a sample over many, each of which it shares with hundreds of others.
  static HighFive::DataSetAccessProps withChunkCache() {
    constexpr size_t kSlots = 10007;
    constexpr size_t kBytes = 32 << 20;
    HighFive::DataSetAccessProps access;
    access.add(HighFive::Caching(kSlots, kBytes));
    return access;
  }

  /// What a writer never reached would be read as zeros.
  void requireWritten(const HighFive::DataSet& dataset, int64_t row) const {
    HighFive::DataSetCreateProps creation = dataset.getCreatePropertyList();
    hsize_t bytes = 0;
    if (H5Pget_layout(creation.getId()) == H5D_CHUNKED) {
      std::vector<hsize_t> corner(shape.size());
      const hsize_t chunkRows = HighFive::Chunking(creation).getDimensions().front();
      corner.front() = row / chunkRows * chunkRows;
      H5Dget_chunk_storage_size(dataset.getId(), corner.data(), &bytes);
    } else {
      bytes = dataset.getStorageSize();
    }
    if (bytes == 0)
      fail(Status::InvalidInput, "row {} of '{}' in {} was never written; the file is unfinished", row, name,
           path.string());
  }

  mutable std::optional<HighFive::DataSet> dataset_;
};

void requireStatedCount(const HighFive::File& file, const StoredArray& array) {
  constexpr const char* kCount = "n_examples";
  if (array.name != "data" || array.shape.size() != 3 || !file.hasAttribute(kCount)) return;
  if (file.getAttribute(kCount).getDataType().getClass() == HighFive::DataTypeClass::String)
    fail(Status::InvalidInput, "the attribute {} of {} is text, not a number", kCount, array.path.string());
  if (const auto stated = file.getAttribute(kCount).read<int64_t>(); stated != array.shape.front())
    fail(Status::InvalidInput, "{} says that it has {} samples, but has {}", array.path.string(), stated,
         array.shape.front());
}

std::vector<ArrayPtr> arraysIn(const std::filesystem::path& path) {
  std::vector<ArrayPtr> arrays;
  readingHdf5(path, [&] {
    using Class = HighFive::DataTypeClass;
    const HighFive::File file = openForReading(path);
    for (const std::string& name : file.listObjectNames()) {
      if (mdl::leadsElsewhere(file, name))
        fail(Status::Unsupported,
             "'{}' of {} is a link, or is virtual or external, and waferloom never follows a file to another path; "
             "name the files that hold the data instead",
             printable(name), path.string());
      if (file.getObjectType(name) != HighFive::ObjectType::Dataset) continue;
      const HighFive::DataSet dataset = file.getDataSet(name);
      const Class type = dataset.getDataType().getClass();
      if (type != Class::Integer && type != Class::Float && type != Class::Enum) continue;
      auto array = std::make_shared<Hdf5Array>();
      array->path = path;
      array->name = name;
      array->isReal = type == Class::Float;
      for (const size_t extent : dataset.getDimensions()) array->shape.push_back(static_cast<int64_t>(extent));
      requireStatedCount(file, *array);
      arrays.push_back(std::move(array));
    }
  });
  return arrays;
}

/// A damaged file can crash the library or keep it in a loop. One trial covers many files, and halving finds the
/// culprit.
void requireHarmless(std::span<const std::filesystem::path> paths) {
  constexpr std::chrono::seconds kLongestOpening(3);
  const TrialResult result = mdl::tryInChild(kLongestOpening, [&](const Heartbeat& heartbeat) {
    for (const std::filesystem::path& path : paths) {
      arraysIn(path);
      heartbeat();
    }
  });
  if (result == TrialResult::Harmless) return;
  if (paths.size() == 1)
    fail(Status::InvalidInput, "{} is damaged: libhdf5 {} on it", paths.front().string(),
         result == TrialResult::Hangs ? "hangs" : "crashes");
  requireHarmless(paths.first(paths.size() / 2));
  requireHarmless(paths.subspan(paths.size() / 2));
}

}  // namespace

std::vector<std::vector<ArrayPtr>> openHdf5(const std::vector<std::filesystem::path>& paths) {
  requireHarmless(paths);
  std::vector<std::vector<ArrayPtr>> files(paths.size());
  std::ranges::transform(paths, files.begin(), arraysIn);
  return files;
}

}  // namespace waferloom::zoo
