// Writes the vendor's format 0.5. Each leaf has a record in a root attribute, and each tensor a dataset too.
#include <cmath>
#include <cstring>

#include "support/arithmetic.h"
#include "support/files.h"
#include "trainer/storage/hdf5.h"
#include "trainer/storage/state_file.h"
#include "trainer/storage/tensor_types.h"

namespace waferloom::mdl {
namespace {

std::string asJson(const Settings& value) {
  return value.dump(-1, ' ', /*ensure_ascii=*/true, Settings::error_handler_t::replace);
}

Settings specNode(const Settings& type, const Settings& context, const Settings& children) {
  return {{"type", type}, {"context", context}, {"children_spec", children}};
}

Settings specOf(const State& state) {
  Settings children = Settings::array();
  if (const auto* map = state.as<State::Map>()) {
    Settings keys = Settings::array();
    for (const auto& [key, value] : map->entries) {
      keys.push_back(map->hasIntegerKeys ? Settings(std::stoll(key)) : Settings(key));
      children.push_back(specOf(value));
    }
    return specNode("builtins.dict", asJson(keys), children);
  }
  for (const State& item : state.items()) children.push_back(specOf(item));
  return state.as<State::List>() != nullptr ? specNode("builtins.list", "null", children) : specNode({}, {}, children);
}

/// The tree's shape, beside a preview that nothing reads.
Settings specPair(const State& state) { return {nullptr, asJson({1, specOf(state)})}; }

/// Python's JSON has words for the numbers that the standard lacks.
std::string scalarText(const Settings& value) {
  if (!value.is_number_float() || std::isfinite(value.get<double>())) return asJson(value);
  if (std::isnan(value.get<double>())) return "NaN";
  return value.get<double>() > 0 ? "Infinity" : "-Infinity";
}

std::string recordOf(const std::string& key, const State& leaf) {
  if (const auto* tensor = leaf.as<State::Tensor>()) {
    const TensorType& type = requireTensorType(tensor->type);
    return asJson({{"__TORCH__", true},
                   {"shapes", Settings::array({tensor->sizes})},
                   {"dtypes", Settings::array({fmt::format("torch.{}", type.name)})},
                   {"rtfx_dtypes", Settings::array({type.vendorCode})},
                   {"__TYPE__", "TorchTensorSerializer"},
                   {"__NUMPY__", true},
                   {"compressed", false}});
  }
  const auto* plain = leaf.as<Settings>();
  if (plain == nullptr) fail(Status::Unsupported, "'{}' is {}, and cannot be saved again", key, leaf.describe());
  if (plain->is_null()) return R"({"__TYPE__":"NoneSerializer","__NONE__":true})";
  return fmt::format(R"({{"{}_value":{},"__TYPE__":"{}Serializer","__NONE__":true}})",
                     plain->is_string() ? "string" : "scalar", scalarText(*plain),
                     plain->is_string() ? "String" : "Scalar");
}

/// A record stands in a description of the mapping that holds only its leaf.
std::string attributeOf(const std::string& key, const State& leaf) {
  State alone;
  alone.set(key, leaf);
  return fmt::format(R"({{"__spec__":{},"__objects__":[{}],{}:{}}})", asJson(specPair(alone)), asJson(key),
                     asJson(recordName(key)), recordOf(key, leaf));
}

/// Every tensor gets a checksum: a chunked one from a filter, a scalar by lying in its dataset's header.
HighFive::DataSetCreateProps layoutFor(const at::Tensor& tensor) {
  HighFive::DataSetCreateProps layout;
  // Adding a property is what gives the list an identifier.
  layout.add(HighFive::AllocationTime(H5D_ALLOC_TIME_DEFAULT));
  H5Pset_obj_track_times(layout.getId(), /*track_times=*/false);
  if (tensor.dim() == 0 || tensor.numel() == 0) {
    H5Pset_layout(layout.getId(), H5D_COMPACT);
    return layout;
  }
  int64_t elementsLeft = 1 << 20;
  std::vector<hsize_t> chunk(tensor.dim());
  for (int64_t dim = tensor.dim() - 1; dim >= 0; --dim) {
    // Even parts, since a last chunk takes its full size however little it holds.
    const int64_t extent = ceilDiv(tensor.size(dim), ceilDiv(tensor.size(dim), elementsLeft));
    chunk[dim] = extent;
    elementsLeft /= extent;
  }
  layout.add(HighFive::Chunking(chunk));
  H5Pset_fletcher32(layout.getId());
  return layout;
}

void writeDataset(HighFive::File& file, const std::string& key, const at::Tensor& tensor) {
  if (key.find('/') != std::string::npos)
    fail(Status::InvalidInput, "'{}' cannot be saved, since HDF5 would take its '/' for a group; rename it", key);
  const TensorType& type = requireTensorType(tensor.scalar_type());
  const HighFive::DataSpace space = tensor.dim() == 0
                                        ? HighFive::DataSpace::Scalar()
                                        : HighFive::DataSpace(tensor.sizes().begin(), tensor.sizes().end());
  const HighFive::DataType stored = storedTypeOf(type.scalar);
  // Without a cache, a full disk shows in the write and not in a destructor.
  HighFive::DataSetAccessProps uncached;
  uncached.add(HighFive::Caching(/*numSlots=*/0, /*cacheSize=*/0));
  HighFive::DataSet dataset = file.createDataSet(key, space, stored, layoutFor(tensor), uncached);
  if (tensor.numel() > 0) dataset.write_raw(static_cast<const char*>(tensor.contiguous().const_data_ptr()), stored);

  // The vendor's loader looks for the record here too.
  dataset.createAttribute("__TYPE__", std::string("TorchTensorSerializer"));
  dataset.createAttribute("__TORCH__", true);
  dataset.createAttribute("__NUMPY__", true);
  dataset.createAttribute("compressed", false);
  dataset.createAttribute("dtypes", std::vector{fmt::format("torch.{}", type.name)});
  dataset.createAttribute("rtfx_dtypes", std::vector<int64_t>{type.vendorCode});
  const HighFive::DataSpace row({1, tensor.sizes().size()});
  if (tensor.dim() == 0) {
    dataset.createAttribute<double>("shapes", row);
  } else {
    dataset.createAttribute<int64_t>("shapes", row).write_raw(tensor.sizes().data());
  }
}

void write(const State& state, const std::filesystem::path& path) {
  HighFive::FileAccessProps access = fileAccess();
  // A later library must not write what the vendor's cannot read.
  access.add(HighFive::FileVersionBounds(H5F_LIBVER_V110, H5F_LIBVER_V110));
  HighFive::File file(path, HighFive::File::Truncate, access);
  uint64_t checksum = 0;
  const auto addText = [&](const std::string& name, const std::string& text) {
    file.createAttribute(name, text);
    checksum = extendChecksum(checksum, text);
  };
  file.createAttribute("__version__", kVendorFormat);
  file.createAttribute("__cstorch_version__", std::string(kModelZooRelease));
  addText("__spec__", asJson(specPair(state)));
  for (const auto& [key, leaf] : state.leaves()) {
    addText(recordName(key), attributeOf(key, *leaf));
    if (const auto* tensor = leaf->as<State::Tensor>()) writeDataset(file, key, tensor->read());
  }
  file.createAttribute(kOwnAttribute, asJson({{"version", kOwnVersion}, {"crc32", checksum}}));
  file.createAttribute("__SUCCESS__", true);
  file.flush();
}

/// The library's message for a failed write is a page long, and quotes the system's.
std::string systemMessageIn(const std::string& cause) {
  constexpr std::string_view kLabel = "error message = '";
  const size_t label = cause.find(kLabel);
  if (label == std::string::npos) return cause;
  const size_t begin = label + kLabel.size();
  return cause.substr(begin, cause.find('\'', begin) - begin);
}

}  // namespace
}  // namespace waferloom::mdl

namespace waferloom {

void saveMdl(const State& state, const std::filesystem::path& path) {
  publishFile(path, [&](const std::filesystem::path& draft) {
    try {
      mdl::write(state, draft);
      mdl::requireNoErrorInClosing();
    } catch (const HighFive::Exception& error) {
      fail(Status::RunFailed, "cannot write {}: {}. Earlier checkpoints are untouched", path.string(),
           mdl::systemMessageIn(mdl::causeOf(error)));
    }
  });
}

}  // namespace waferloom
