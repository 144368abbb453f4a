#include "zoo/data/text_bytes.h"

#include <ATen/ops/empty.h>
#include <llvm/Support/ConvertUTF.h>
#include <spdlog/spdlog.h>

#include "support/error.h"
#include "support/files.h"
#include "support/text.h"
#include "support/text_file.h"

namespace waferloom::zoo {
namespace {

class ConvertedText final : public StoredArray {
 public:
  explicit ConvertedText(const std::filesystem::path& file) : text_(readText(file, kLargestFileBytes)) {
    path = file;
    shape = {std::ssize(text_)};
  }

  at::Tensor read(int64_t firstRow, int64_t rows) const override {
    at::Tensor bytes = at::empty({rows}, at::kByte);
    text_.copy(static_cast<char*>(bytes.data_ptr()), rows, firstRow);
    return bytes;
  }

 private:
  std::string text_;
};

}  // namespace

void Utf8Watch::see(std::string_view piece) {
  const auto* begin = reinterpret_cast<const llvm::UTF8*>(piece.data());
  if (!hasWarned_ && llvm::isLegalUTF8String(&begin, begin + piece.size()) == 0) {
    spdlog::warn("{}:{}: this is not UTF-8, so its bytes are read as they are; if it is text, save it as UTF-8",
                 path_.string(), line_);
    hasWarned_ = true;
  }
  line_ += piece.ends_with('\n') ? 1 : 0;
}

ArrayPtr openText(const std::filesystem::path& path) {
  ArrayPtr raw = openRaw(path, at::kByte);
  TextFile text(path);
  std::ifstream stored = openFile(path);
  Utf8Watch watch(path);
  bool isAsStored = text.offset() == 0;
  for (std::string piece, bytes; !(piece = text.readPiece()).empty();) {
    watch.see(piece);
    bytes.resize(piece.size());
    isAsStored = isAsStored && stored.read(bytes.data(), std::ssize(bytes)) && bytes == piece;
    if (!isAsStored && raw->shape.front() > kLargestFileBytes)
      fail(Status::InvalidInput,
           "{} has a byte order mark or CR line ends, and above {} that is not mended in memory; save it as plain "
           "UTF-8, or use `waferloom data preprocess`",
           path.string(), formatBytes(kLargestFileBytes));
  }
  return isAsStored ? raw : std::make_shared<ConvertedText>(path);
}

}  // namespace waferloom::zoo
