#include "support/text_file.h"

#include <locale>

#include "support/error.h"
#include "support/files.h"
#include "support/text.h"

namespace waferloom {
namespace {

constexpr std::string_view kUtf8Mark = "\xEF\xBB\xBF";
constexpr std::string_view kLittleEndianMark = "\xFF\xFE";
constexpr std::string_view kBigEndianMark = "\xFE\xFF";
constexpr size_t kTellingBytes = 4;

bool isStartOfText(std::string_view bytes) {
  bytes = bytes.substr(0, kTellingBytes);
  if (bytes.starts_with(kLittleEndianMark) || bytes.starts_with(kBigEndianMark))
    return bytes.substr(2) != std::string_view("\0\0", 2);
  return bytes.find('\0') == std::string_view::npos;
}

std::optional<std::string> toUtf8(std::u16string_view units) {
  constexpr size_t kMostBytesPerUnit = 3;
  using Converter = std::codecvt<char16_t, char8_t, std::mbstate_t>;
  std::u8string bytes(kMostBytesPerUnit * units.size(), u8'\0');
  std::mbstate_t state = {};
  const char16_t* read = nullptr;
  char8_t* written = nullptr;
  std::use_facet<Converter>(std::locale::classic())
      .out(state, units.begin(), units.end(), read, bytes.data(), bytes.data() + bytes.size(), written);
  return read == units.end() ? std::optional(std::string(bytes.data(), written)) : std::nullopt;
}

bool isFirstOfPair(char16_t unit) { return unit >= 0xD800 && unit < 0xDC00; }

}  // namespace

TextFile::TextFile(std::filesystem::path path) : path_(std::move(path)), stream_(openFile(path_)) {
  refill();
  if (!isStartOfText(ahead_))
    fail(Status::InvalidInput,
         "{} starts with NUL bytes, so it is binary, UTF-32, or UTF-16 without a byte order mark; save it as UTF-8",
         path_.string());
  if (ahead_.starts_with(kLittleEndianMark)) encoding_ = Encoding::LittleEndian16;
  if (ahead_.starts_with(kBigEndianMark)) encoding_ = Encoding::BigEndian16;
  if (encoding_ != Encoding::Utf8) skip(kBigEndianMark.size());
  if (ahead_.starts_with(kUtf8Mark)) skip(kUtf8Mark.size());
}

bool TextFile::startsAsText(const std::filesystem::path& path) {
  std::string start(kTellingBytes, '\0');
  start.resize(openFile(path).read(start.data(), std::ssize(start)).gcount());
  return isStartOfText(start);
}

bool TextFile::refill() {
  constexpr size_t kBlockBytes = 1 << 14;
  ahead_.erase(0, std::exchange(next_, 0));
  const size_t held = ahead_.size();
  ahead_.resize(held + kBlockBytes);
  ahead_.resize(held + stream_.read(&ahead_[held], kBlockBytes).gcount());
  if (stream_.bad()) fail(Status::InvalidInput, "cannot read {} beyond byte {}", path_.string(), offset_);
  if (ahead_.size() == 1 && unitBytes() == 2)
    fail(Status::InvalidInput, "{} is UTF-16, and has been cut short within a letter", path_.string());
  return !ahead_.empty();
}

char16_t TextFile::peekUnit() const {
  const auto byte = [&](size_t index) { return static_cast<unsigned char>(ahead_[next_ + index]); };
  if (encoding_ == Encoding::Utf8) return byte(0);
  return encoding_ == Encoding::BigEndian16 ? byte(0) << 8U | byte(1) : byte(1) << 8U | byte(0);
}

void TextFile::skip(size_t bytes) {
  next_ += bytes;
  offset_ += static_cast<int64_t>(bytes);
}

template <typename Units>
Units TextFile::takePiece() {
  constexpr size_t kLongestPiece = 1 << 20;
  Units piece;
  while (hasUnit()) {
    const char16_t unit = peekUnit();
    // A piece never ends within a letter.
    const bool continuesLetter =
        unitBytes() == 1 ? (unit & 0xC0U) == 0x80 : !piece.empty() && isFirstOfPair(piece.back());
    if (piece.size() >= kLongestPiece + (continuesLetter ? 3 : 0)) break;
    skip(unitBytes());
    if (unit == '\r' && hasUnit() && peekUnit() == '\n') skip(unitBytes());
    piece += static_cast<Units::value_type>(unit == '\r' ? '\n' : unit);
    if (piece.back() == '\n') break;
  }
  return piece;
}

std::string TextFile::readPiece() {
  if (encoding_ == Encoding::Utf8) return takePiece<std::string>();
  const std::optional<std::string> piece = toUtf8(takePiece<std::u16string>());
  if (!piece)
    fail(Status::InvalidInput, "{} starts as UTF-16, but the line that ends at byte {} is not; save it as UTF-8",
         path_.string(), offset_);
  return *piece;
}

std::optional<std::string> TextFile::readLine() {
  if (!hasUnit()) return std::nullopt;
  const int64_t start = offset_;
  std::string line;
  while (!line.ends_with('\n') && hasUnit()) {
    line += readPiece();
    if (std::ssize(line) > kLongestLineBytes)
      fail(Status::InvalidInput, "{} has a line of more than {} at byte {}; divide it", path_.string(),
           formatBytes(kLongestLineBytes), start);
  }
  if (line.ends_with('\n')) line.pop_back();
  return line;
}

void TextFile::seek(int64_t offset) {
  stream_.clear();
  stream_.seekg(offset_ = offset);
  ahead_.clear();
  next_ = 0;
}

std::string readText(const std::filesystem::path& path, int64_t mostBytes) {
  TextFile file(path);
  requireAtMost(path, 0, mostBytes);
  std::string text;
  for (std::string piece; !(piece = file.readPiece()).empty(); text += piece)
    requireAtMost(path, file.offset(), mostBytes);
  return text;
}

}  // namespace waferloom
