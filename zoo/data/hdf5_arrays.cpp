#include <ATen/ops/empty.h>

#include "support/error.h"
#include "support/trial_run.h"
#include "trainer/storage/hdf5.h"
#include "zoo/data/shards.h"

namespace waferloom::zoo {
namespace {

HighFive::File openForReading(const std::filesystem::path& path) {
  if (std::error_code ignored; !exists(path, ignored))
    fail(Status::InvalidInput, "the shard {} is missing", path.string());
  return HighFive::File(path.string(), HighFive::File::ReadOnly, mdl::fileAccess());
}

/// Turns a failure of the library into an error that names the file.
void readingHdf5(const std::filesystem::path& path, const std::function<void()>& read) {
  try {
    // The library reports errors thread by thread.
    mdl::fileAccess();
    read();
  } catch (const HighFive::Exception& error) {
    const std::string cause = mdl::causeOf(error);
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
      if (!dataset_) dataset_ = openForReading(path).getDataSet(name);
      dataset_->select(start, counts)
          .read_raw(static_cast<char*>(values.data_ptr()), mdl::storedTypeOf(values.scalar_type()));
    });
    return values;
  }

  void close() const override { dataset_.reset(); }

 private:
  mutable std::optional<HighFive::DataSet> dataset_;
};

void requireStatedCount(const HighFive::File& file, const StoredArray& array) {
  constexpr const char* kCount = "n_examples";
  if (array.name != "data" || array.shape.size() != 3 || !file.hasAttribute(kCount)) return;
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
  const TrialResult result = trialRun(kLongestOpening, [&](const Heartbeat& heartbeat) {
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
