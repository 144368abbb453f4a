#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace waferloom {

/// A folder of cached code. Whoever can write there can run anything as whoever loads from it, and a checksum is no
/// defence, since they can compute that too. So it is used only while it, and the file, are the user's alone.
class OwnFolder {
 public:
  explicit OwnFolder(std::filesystem::path path) : path_(std::move(path)) {}

  const std::filesystem::path& path() const { return path_; }

  /// Absent if there is no such file, or if it is not the user's alone, which is logged.
  std::optional<std::string> read(const std::string& name) const;
  /// Creates the folder closed to others. Writes nothing, and returns false, if it is not the user's alone.
  bool write(const std::string& name, std::string_view contents) const;

 private:
  std::filesystem::path path_;
};

}  // namespace waferloom
