// The one reader of text that people have saved. Whatever the editor did, the rest of the code sees UTF-8 without a
// byte order mark, in lines that end in LF.
#pragma once

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <optional>
#include <string>

namespace waferloom {

/// Reads UTF-8, or UTF-16 behind a byte order mark. As in Python, CRLF and a lone CR end a line too.
class TextFile {
 public:
  /// A book on one line is a tenth of this.
  static constexpr int64_t kLongestLineBytes = int64_t{64} << 20;

  /// A file that cannot be opened, or that `startsAsText` denies, is invalid input.
  explicit TextFile(std::filesystem::path path);

  /// False for most binary files, for UTF-32, and for UTF-16 without its mark.
  static bool startsAsText(const std::filesystem::path& path);

  /// The next line with its end, if it has one. A long one comes in several pieces. Empty at the end of the file.
  std::string readPiece();
  /// Without its end.
  std::optional<std::string> readLine();

  /// Between lines: where the next one starts, in the file's own bytes.
  int64_t offset() const { return offset_; }
  void seek(int64_t offset);

 private:
  enum class Encoding : unsigned char { Utf8, LittleEndian16, BigEndian16 };

  int unitBytes() const { return encoding_ == Encoding::Utf8 ? 1 : 2; }
  /// Whether `ahead_` holds another code unit, if need be after reading more.
  bool hasUnit() { return next_ + unitBytes() <= ahead_.size() || refill(); }
  bool refill();
  char16_t peekUnit() const;
  void skip(size_t bytes);
  template <typename Units>
  Units takePiece();

  std::filesystem::path path_;
  std::ifstream stream_;
  Encoding encoding_ = Encoding::Utf8;
  std::string ahead_;
  size_t next_ = 0;
  int64_t offset_ = 0;
};

/// All of such a file. A larger one is invalid input.
std::string readText(const std::filesystem::path& path, int64_t mostBytes);

}  // namespace waferloom
