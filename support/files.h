#pragma once

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace waferloom {

/// For any file that is read whole.
inline constexpr int64_t kLargestFileBytes = int64_t{512} << 20;

// A file that cannot be read, or that is too large, is invalid input.
std::ifstream openFile(const std::filesystem::path& path);
/// The file's bytes as they are. What people type is read through support/text_file.h.
std::string readFile(const std::filesystem::path& path);
/// Before anything is read, it goes by the file's size. A pipe has none, so a reader asks again as it goes.
void requireAtMost(const std::filesystem::path& path, int64_t bytesRead, int64_t mostBytes);

/// Creates missing folders and replaces the file in one step, so that readers never see half of it. A link or a device
/// is written through.
void writeFile(const std::filesystem::path& path, std::string_view contents);

/// For a file that must survive a crash or a power cut: `write` fills a hidden draft, which gets the name `path` only
/// once all of it is on the disk. If anything fails, the draft is removed.
void publishFile(const std::filesystem::path& path, const std::function<void(const std::filesystem::path&)>& write);
/// If `path` is a draft that a killed process left, the name that it was to get.
std::optional<std::string> nameOfDraft(const std::filesystem::path& path);

/// Creates a folder if need be, and keeps other runs out of it. The system releases it when the process ends, however
/// that happens.
class FolderLock {
 public:
  explicit FolderLock(const std::filesystem::path& folder);
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;

  /// From now on a lock keeps out only other processes. That is for Python, where an object that is done with may live
  /// on for any time.
  static void shareWithinProcess();

 private:
  std::shared_ptr<const int> descriptor_;
};

}  // namespace waferloom
