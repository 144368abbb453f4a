#include "zoo/data/idx.h"

#include <fmt/ranges.h>
#include <zlib.h>

#include <memory>

#include "support/error.h"
#include "support/text.h"

namespace waferloom::zoo {
namespace {

/// zlib passes a file that is not gzipped through as it is.
class MaybeGzipped {
 public:
  explicit MaybeGzipped(const std::filesystem::path& path)
      : name_(path.string()), file_(gzopen(path.c_str(), "rb"), gzclose) {
    if (!file_) fail(Status::InvalidInput, "cannot read {}: {}", name_, std::generic_category().message(errno));
  }

  /// Fewer at the end of the file. Memory grows with what is really there, not with what a header claims.
  std::vector<uint8_t> read(double count) {
    constexpr double kBlockBytes = 1 << 20;
    std::vector<uint8_t> bytes;
    for (int got = 1; got > 0 && static_cast<double>(bytes.size()) < count;) {
      const size_t held = bytes.size();
      const auto wanted = static_cast<unsigned>(std::min(kBlockBytes, count - static_cast<double>(held)));
      bytes.resize(held + wanted);
      got = gzread(file_.get(), bytes.data() + held, wanted);
      int status = Z_OK;
      if (const char* reason = gzerror(file_.get(), &status); status != Z_OK)
        fail(Status::InvalidInput, "cannot read {}; fetch the file again", reason);
      bytes.resize(held + got);
    }
    return bytes;
  }

 private:
  std::string name_;
  std::unique_ptr<gzFile_s, int (*)(gzFile)> file_;
};

}  // namespace

IdxArray readIdx(const std::filesystem::path& path) {
  constexpr uint8_t kUnsignedByteType = 0x08;
  constexpr double kLargestBytes = 0x1p33;
  MaybeGzipped file(path);
  const std::vector<uint8_t> magic = file.read(4);
  if (magic.size() < 4 || magic[0] != 0 || magic[1] != 0 || magic[2] != kUnsignedByteType)
    fail(Status::InvalidInput, "{} is not an IDX file of unsigned bytes, which starts 00 00 08", path.string());

  IdxArray array;
  double expected = 1;
  for (uint8_t dim = 0; dim < magic[3]; ++dim) {
    const std::vector<uint8_t> bigEndian = file.read(4);
    if (bigEndian.size() < 4)
      fail(Status::InvalidInput, "{} ends within its header; fetch the file again", path.string());
    int64_t extent = 0;
    for (const uint8_t byte : bigEndian) extent = extent * 256 + byte;
    array.shape.push_back(extent);
    expected *= static_cast<double>(extent);
    if (expected > kLargestBytes)
      fail(Status::InvalidInput, "{} claims {} bytes, but may have at most {}, since it is held in memory",
           path.string(), fmt::join(array.shape, " x "), formatBytes(kLargestBytes));
  }
  array.bytes = file.read(expected + 1);
  if (const auto found = static_cast<double>(array.bytes.size()); found != expected)
    fail(Status::InvalidInput, "{} should hold {} = {:.0f} bytes, but has {}; fetch the file again", path.string(),
         fmt::join(array.shape, " x "), expected, found > expected ? "more" : std::to_string(array.bytes.size()));
  return array;
}

}  // namespace waferloom::zoo
