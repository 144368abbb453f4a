// Reads the vendor's format 0.5. The file is not trusted: its type names are only data, and nothing that it names
// outside itself is followed.
#include <ATen/ops/empty.h>
#include <ATen/ops/full.h>
#include <fmt/ranges.h>

#include <map>

#include "support/json_integers.h"
#include "support/trial_run.h"
#include "trainer/storage/hdf5.h"
#include "trainer/storage/readers.h"
#include "trainer/storage/tensor_types.h"

namespace waferloom::mdl {
namespace {

/// Python writes NaN and Infinity bare, which JSON does not allow.
std::string quoteBareWords(std::string_view json) {
  std::string quoted;
  bool isInText = false;
  while (!json.empty()) {
    size_t length = isInText && json.front() == '\\' ? 2 : 1;
    isInText ^= json.front() == '"';
    std::string_view quote;
    for (const std::string_view word : {"NaN", "Infinity", "-Infinity"})
      if (!isInText && json.starts_with(word)) std::tie(length, quote) = std::pair(word.size(), "\"");
    quoted.append(quote).append(json.substr(0, length)).append(quote);
    json.remove_prefix(std::min(length, json.size()));
  }
  return quoted;
}

Settings scalarFrom(const Settings& value) {
  if (value.is_number() || value.is_boolean()) return value;
  return std::stod(value.get<std::string>());
}

const TensorType& typeNamed(const std::string& name) {
  const TensorType* type = findTensorType(&TensorType::name, name.substr(name.rfind('.') + 1));
  if (type == nullptr) fail(Status::Unsupported, "a tensor of the type {}", name);
  return *type;
}

class Reader {
 public:
  Reader(const std::filesystem::path& path, Heartbeat heartbeat)
      : path_(path), heartbeat_(std::move(heartbeat)), file_(openReadOnly(path)) {}

  StateFile read() {
    const std::optional<Settings> own = readMarks();
    const std::string outerSpec = checkedText("__spec__");
    const Settings spec = parseShallowJson(parseShallowJson(outerSpec).at(1).get<std::string>()).at(1);
    // A link may point ahead, so all records come first.
    buildTree(spec, "", [&](const std::string& key) {
      records_[key] = parseShallowJson(quoteBareWords(checkedText(recordName(key)))).value(recordName(key), Settings());
      return State();
    });
    if (own && own->at("crc32") != checksum_) throw std::runtime_error("its records do not match their checksum");
    StateFile file = {.state = buildTree(spec, "", [&](const std::string& key) { return leaf(key); }),
                      .format = fmt::format("Cerebras format {}", kVendorFormat),
                      .isOurs = own.has_value()};
    if (file.state.as<State::Map>() == nullptr) throw std::runtime_error("it holds no mapping");
    if (own) file.format += fmt::format(", written by waferloom (version {})", integerIn(own->at("version")));
    return file;
  }

 private:
  std::optional<Settings> readMarks() const {
    if (!file_.hasAttribute("__spec__"))
      fail(Status::InvalidInput, "{} is an HDF5 file, but no checkpoint", path_.string());
    const double format = file_.hasAttribute("__version__") ? file_.getAttribute("__version__").read<double>() : 0.1;
    if (format != kVendorFormat)
      fail(Status::Unsupported,
           "{} has Cerebras format {}, and waferloom reads {}; load and save it with cerebras.pytorch {}",
           path_.string(), format, kVendorFormat, kModelZooRelease);
    if (!file_.hasAttribute("__SUCCESS__") || !file_.getAttribute("__SUCCESS__").read<bool>())
      throw std::runtime_error("its writer did not finish it");
    if (!file_.hasAttribute(kOwnAttribute)) return std::nullopt;
    Settings own = parseShallowJson(file_.getAttribute(kOwnAttribute).read<std::string>());
    if (const int64_t version = integerIn(own.at("version")); version > kOwnVersion)
      fail(Status::Unsupported, "{} comes from a newer waferloom: it has version {}, and this build reads up to {}",
           path_.string(), version, kOwnVersion);
    return own;
  }

  std::string checkedText(const std::string& name) {
    heartbeat_();
    auto text = file_.getAttribute(name).read<std::string>();
    checksum_ = extendChecksum(checksum_, text);
    return text;
  }

  /// Tuples and sets become lists.
  static State buildTree(const Settings& node, const std::string& key,
                         const std::function<State(const std::string&)>& makeLeaf) {
    if (node.at("type").is_null()) return makeLeaf(key);
    const std::string type = node.at("type");
    const Settings& children = node.at("children_spec");
    if (type == "builtins.list" || type == "builtins.tuple" || type == "builtins.set") {
      State::List items;
      for (const Settings& child : children)
        items.push_back(buildTree(child, joinKeys(key, std::to_string(items.size())), makeLeaf));
      return State(std::move(items));
    }
    if (type != "builtins.dict" && type != "collections.OrderedDict") return State(State::Opaque{"a Python " + type});
    State::Map map;
    for (const Settings& name : parseShallowJson(node.at("context").get<std::string>())) {
      map.hasIntegerKeys = name.is_number_integer() && (map.entries.empty() || map.hasIntegerKeys);
      const std::string text = name.is_string() ? name.get<std::string>() : name.dump();
      map.entries.emplace_back(text, buildTree(children.at(map.entries.size()), joinKeys(key, text), makeLeaf));
    }
    return State(std::move(map));
  }

  State leaf(std::string key) const {
    heartbeat_();
    for (size_t hops = 0; hops <= records_.size(); ++hops) {
      if (!records_.contains(key)) throw std::runtime_error(fmt::format("a link leads to '{}', which it lacks", key));
      const Settings& record = records_.at(key);
      if (record.is_null()) return State(State::Opaque{"a wrapped object"});
      if (record.at("__TYPE__") != "LinkedObject") return valueOf(key, record);
      key = record.at("key");
    }
    throw std::runtime_error(fmt::format("the links through '{}' form a circle", key));
  }

  State valueOf(const std::string& key, const Settings& record) const try {
    const std::string kind = record.at("__TYPE__");
    if (record.contains("__RTFX__")) return State(State::Opaque{"a tensor in the wafer's raw form"});
    if (kind == "ScalarSerializer") return State(scalarFrom(record.at("scalar_value")));
    if (kind == "StringSerializer") return State(Settings(record.at("string_value").get<std::string>()));
    if (kind == "NoneSerializer") return State(Settings());
    if (kind == "DeferredFullTensor") return State(constantTensor(record));
    if (kind == "TorchTensorSerializer" || kind == "NumpyArraySerializer") return State(storedTensor(key, record));
    return State(State::Opaque{kind == "ObjectSerializer" ? "a pickle, which waferloom never loads" : "a " + kind});
  } catch (const Error& unsupported) {
    return State(State::Opaque{unsupported.what()});
  }

  static State::Tensor constantTensor(const Settings& record) {
    const std::vector<int64_t> sizes = integersIn(record.at("shape"));
    const at::ScalarType type = typeNamed(record.at("dtype")).scalar;
    const Settings fill = record.at("fill_value").is_null() ? Settings(0) : scalarFrom(record.at("fill_value"));
    if (claimedBytes(sizes, type) < 0) throw std::runtime_error(fmt::format("a tensor has the shape {}", sizes));
    const double number = fill.is_boolean() ? static_cast<double>(fill.get<bool>()) : fill.get<double>();
    return {sizes, type, [=] { return at::full({}, number, at::kDouble).to(type).expand(sizes); }};
  }

  HighFive::DataSet openDataset(const std::string& key) const {
    if (key.find('/') != std::string::npos) fail(Status::Unsupported, "a tensor inside an HDF5 group");
    if (!leadsElsewhere(file_, key)) return file_.getDataSet(key);
    fail(Status::Unsupported, "a reference to data elsewhere, which waferloom never follows");
  }

  static at::ScalarType typeOf(const Settings& record, const HighFive::DataType& stored) {
    if (record.contains("dtypes")) return typeNamed(record.at("dtypes").at(0)).scalar;
    if (record.value("is_bfloat16", false)) return at::kBFloat16;
    for (const TensorType& type : kTensorTypes)
      if (storedTypeOf(type.scalar) == stored) return type.scalar;
    fail(Status::Unsupported, "an array of {}", stored.string());
  }

  State::Tensor storedTensor(const std::string& key, const Settings& record) const {
    // No compression that the library knows does better.
    constexpr double kBestRatio = 1100;
    const HighFive::DataSet dataset = openDataset(key);
    const std::vector<size_t> extents = dataset.getDimensions();
    const std::vector<int64_t> sizes(extents.begin(), extents.end());
    const at::ScalarType type = typeOf(record, dataset.getDataType());
    const double bytes = claimedBytes(sizes, type);
    if (dataset.getDataType() != storedTypeOf(type) || bytes < 0 ||
        bytes > kBestRatio * static_cast<double>(std::min<uint64_t>(dataset.getStorageSize(), file_.getFileSize())) ||
        (record.contains("shapes") && record.at("shapes").at(0) != Settings(sizes)))
      throw std::runtime_error(fmt::format("the data of '{}' does not match its record", key));
    return {sizes, type, [=, file = file_, path = path_] {
              const at::Tensor tensor = at::empty(sizes, at::dtype(type));
              try {
                if (bytes > 0) file.getDataSet(key).read_raw(static_cast<char*>(tensor.data_ptr()), storedTypeOf(type));
              } catch (const HighFive::Exception& error) {
                refuseAsDamaged(path, fmt::format("'{}' cannot be read: {}", key, causeOf(error)));
              }
              return tensor;
            }};
  }

  std::filesystem::path path_;
  Heartbeat heartbeat_;
  HighFive::File file_;
  std::map<std::string, Settings> records_;
  uint64_t checksum_ = 0;
};

StateFile readOrRefuse(const std::filesystem::path& path, const Heartbeat& heartbeat) {
  try {
    return Reader(path, heartbeat).read();
  } catch (const Error&) {
    throw;
  } catch (const std::exception& error) {
    const std::string cause = causeOf(error);
    refuseAsDamaged(path, cause.find("truncated") != std::string::npos ? "it has been cut short" : cause);
  }
}

}  // namespace
}  // namespace waferloom::mdl

namespace waferloom {

StateFile openMdl(const std::filesystem::path& path) {
  // One flipped bit in the heap that holds the strings, which has no checksum, can keep libhdf5 in a loop for ever.
  constexpr std::chrono::seconds kLongestRecord(3);
  if (const TrialResult result =
          mdl::tryInChild(kLongestRecord, [&](const Heartbeat& heartbeat) { mdl::readOrRefuse(path, heartbeat); });
      result != TrialResult::Harmless)
    refuseAsDamaged(path, result == TrialResult::Hangs ? "libhdf5 hangs on it" : "libhdf5 crashes on it");
  return openMdlWithoutTrial(path);
}

StateFile openMdlWithoutTrial(const std::filesystem::path& path) {
  return mdl::readOrRefuse(path, [] {});
}

}  // namespace waferloom
