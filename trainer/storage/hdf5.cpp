#include "trainer/storage/hdf5.h"

#include <hdf5.h>
#include <lz4.h>

#include <cstring>
#include <mutex>
#include <span>

namespace waferloom::mdl {
namespace {

/// Takes a big-endian number off the front. Gives 0 past the end.
size_t takeNumber(std::span<const char>& bytes, size_t length) {
  if (bytes.size() < length) return 0;
  size_t number = 0;
  for (const unsigned char byte : bytes.first(length)) number = number << 8U | byte;
  bytes = bytes.subspan(length);
  return number;
}

bool decodeBlocks(std::span<const char> stored, size_t blockBytes, std::span<char> raw) {
  while (!raw.empty()) {
    const size_t rawBytes = std::min(blockBytes, raw.size());
    const size_t storedBytes = takeNumber(stored, 4);
    if (storedBytes == 0 || storedBytes > std::min<size_t>(stored.size(), LZ4_MAX_INPUT_SIZE)) return false;
    if (storedBytes == rawBytes) {
      std::memcpy(raw.data(), stored.data(), rawBytes);
    } else if (std::cmp_not_equal(rawBytes,
                                  LZ4_decompress_safe(stored.data(), raw.data(), static_cast<int>(storedBytes),
                                                      static_cast<int>(rawBytes)))) {
      return false;
    }
    stored = stored.subspan(storedBytes);
    raw = raw.subspan(rawBytes);
  }
  return true;
}

/// A chunk is its raw size, its block size, and then each block behind its stored size. Returning 0 is failure.
size_t decodeLz4Chunk(unsigned flags, size_t /*optionCount*/, const unsigned* /*options*/, size_t storedBytes,
                      size_t* bufferBytes, void** buffer) {
  constexpr size_t kBestRatio = 256;
  std::span stored(static_cast<const char*>(*buffer), storedBytes);
  const size_t rawBytes = takeNumber(stored, 8);
  const size_t blockBytes = std::min(takeNumber(stored, 4), rawBytes);
  if ((flags & H5Z_FLAG_REVERSE) == 0 || blockBytes == 0 || blockBytes > LZ4_MAX_INPUT_SIZE ||
      rawBytes > kBestRatio * storedBytes)
    return 0;
  void* raw = H5allocate_memory(rawBytes, /*clear=*/false);
  const bool isWhole = raw != nullptr && decodeBlocks(stored, blockBytes, {static_cast<char*>(raw), rawBytes});
  H5free_memory(isWhole ? std::exchange(*buffer, raw) : raw);
  return isWhole ? *bufferBytes = rawBytes : 0;
}

void setUpLibrary() {
  constexpr H5Z_filter_t kLz4Filter = 32004;
  static const H5Z_class2_t kLz4 = {
      .version = H5Z_CLASS_T_VERS, .id = kLz4Filter, .decoder_present = 1, .name = "lz4", .filter = decodeLz4Chunk};
  // Its clean-up at exit would try again to flush a file for which the disk had no room.
  H5dont_atexit();
  H5PLset_loading_state(0);
  // One that h5py's user has registered can also encode.
  if (H5Zfilter_avail(kLz4Filter) <= 0) H5Zregister(&kLz4);
  HighFive::register_logging_callback([](const auto&... /*message*/) {});
}

/// HighFive's exceptions keep only the class of each error, such as "Write failed", and its destructors throw none.
/// The errors that follow the first are its consequences.
thread_local std::string firstCause;

herr_t rememberCause(hid_t errors, void* /*unused*/) {
  const auto keepInnermost = [](unsigned depth, const H5E_error2_t* error, void* /*unused*/) -> herr_t {
    if (depth == 0 && error->desc != nullptr && firstCause.empty()) firstCause = error->desc;
    return 0;
  };
  return H5Ewalk2(errors, H5E_WALK_UPWARD, keepInnermost, nullptr);
}

class Float16 final : public HighFive::DataType {
 public:
  Float16() { _hid = H5Tcopy(H5T_IEEE_F16LE); }
};

}  // namespace

HighFive::FileAccessProps fileAccess() {
  static std::once_flag once;
  std::call_once(once, setUpLibrary);
  firstCause.clear();
  H5Eset_auto2(H5E_DEFAULT, rememberCause, nullptr);
  HighFive::FileAccessProps access;
  // From 1.10 on, the file's own structures have checksums, and thousands of attributes are quick.
  access.add(HighFive::FileVersionBounds(H5F_LIBVER_V110, H5F_LIBVER_LATEST));
  // A checkpoint never changes once it has its name, and many cluster file systems have no locks.
  H5Pset_file_locking(access.getId(), /*use_file_locking=*/false, /*ignore_when_disabled=*/true);
  return access;
}

HighFive::File openReadOnly(const std::filesystem::path& path) {
  try {
    return HighFive::File(path.string(), HighFive::File::ReadOnly, fileAccess());
  } catch (const HighFive::FileException&) {
    if (firstCause.find("locking flag") == std::string::npos) throw;
  }
  // h5py has it open in this process, and every opening must lock alike.
  const HighFive::FileAccessProps access = fileAccess();
  H5Pset_file_locking(access.getId(), /*use_file_locking=*/true, /*ignore_when_disabled=*/true);
  return HighFive::File(path.string(), HighFive::File::ReadOnly, access);
}

TrialResult tryInChild(std::chrono::seconds patience, const std::function<void(const Heartbeat&)>& work) {
  fileAccess();
  return trialRun(patience, work, [] {
    // The library's lock, if another thread held it at the fork, is never released in the child.
    bool isFree = false;
    unsigned count = 0;
    if (H5TSmutex_acquire(1, &isFree) < 0) return true;
    if (isFree) H5TSmutex_release(&count);
    return isFree;
  });
}

bool leadsElsewhere(const HighFive::File& file, const std::string& name) {
  if (file.getLinkType(name) != HighFive::LinkType::Hard) return true;
  if (file.getObjectType(name) != HighFive::ObjectType::Dataset) return false;
  const HighFive::DataSetCreateProps layout = file.getDataSet(name).getCreatePropertyList();
  return H5Pget_external_count(layout.getId()) != 0 || H5Pget_layout(layout.getId()) == H5D_VIRTUAL;
}

HighFive::DataType storedTypeOf(at::ScalarType type) {
  switch (type) {
    case at::kFloat:
      return HighFive::create_datatype<float>();
    case at::kDouble:
      return HighFive::create_datatype<double>();
    case at::kHalf:
      return Float16();
    case at::kLong:
      return HighFive::create_datatype<int64_t>();
    case at::kInt:
      return HighFive::create_datatype<int32_t>();
    case at::kChar:
      return HighFive::create_datatype<int8_t>();
    case at::kByte:
      return HighFive::create_datatype<uint8_t>();
    case at::kBool:
      return HighFive::create_datatype<bool>();
    default:
      return HighFive::create_datatype<int16_t>();
  }
}

std::string causeOf(const std::exception& error) {
  const auto* wrapper = dynamic_cast<const HighFive::Exception*>(&error);
  const bool comesFromLibrary = wrapper != nullptr && wrapper->nextException() != nullptr;
  const std::string cause = std::exchange(firstCause, {});
  return comesFromLibrary && !cause.empty() ? cause : error.what();
}

void requireNoErrorInClosing() {
  if (!firstCause.empty()) throw HighFive::FileException(std::exchange(firstCause, {}));
}

}  // namespace waferloom::mdl
