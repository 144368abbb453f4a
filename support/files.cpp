#include "support/files.h"

#include <fcntl.h>
#include <spdlog/spdlog.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <map>

#include "support/error.h"
#include "support/text.h"

namespace waferloom {
namespace {

constexpr std::string_view kDraftSuffix = ".part";

std::error_code lastSystemError() { return {errno, std::generic_category()}; }

std::error_code flushToDisk(const std::filesystem::path& path) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return lastSystemError();
  const std::error_code error = fsync(descriptor) == 0 ? std::error_code() : lastSystemError();
  close(descriptor);
  return error;
}

}  // namespace

std::ifstream openFile(const std::filesystem::path& path) {
  std::error_code ignored;
  if (is_directory(path, ignored)) fail(Status::InvalidInput, "{} is a folder; a file is needed", path.string());
  std::ifstream file(path, std::ios::binary);
  if (!file) fail(Status::InvalidInput, "cannot read {}: {}", path.string(), lastSystemError().message());
  return file;
}

void requireAtMost(const std::filesystem::path& path, int64_t bytesRead, int64_t mostBytes) {
  std::error_code hasNoSize;
  if (bytesRead > mostBytes ||
      (bytesRead == 0 && std::cmp_greater(file_size(path, hasNoSize), mostBytes) && !hasNoSize))
    fail(Status::InvalidInput, "{} is larger than {}, the limit for such a file; is it the right one?", path.string(),
         formatBytes(static_cast<double>(mostBytes)));
}

std::string readFile(const std::filesystem::path& path) {
  std::ifstream file = openFile(path);
  std::string contents;
  for (std::string block(1 << 16, '\0'); file; contents.append(block, 0, file.gcount())) {
    requireAtMost(path, std::ssize(contents), kLargestFileBytes);
    file.read(block.data(), std::ssize(block));
  }
  if (file.bad()) fail(Status::InvalidInput, "cannot read {} beyond byte {}", path.string(), contents.size());
  return contents;
}

void writeFile(const std::filesystem::path& path, std::string_view contents) {
  // Renaming would replace a link or a device, such as /dev/stdout, rather than write to it.
  std::error_code ignored;
  const std::filesystem::file_status existing = symlink_status(path, ignored);
  const bool replaces = !exists(existing) || is_regular_file(existing);
  const std::filesystem::path draft = replaces ? fmt::format("{}.{}.part", path.string(), getpid()) : path.string();
  std::error_code error;
  if (path.has_parent_path()) create_directories(path.parent_path(), error);
  if (!error) {
    std::ofstream file(draft, std::ios::binary);
    file << contents;
    file.close();
    if (!file) error = lastSystemError();
  }
  if (!error && replaces) rename(draft, path, error);
  if (error) {
    if (replaces) remove(draft, ignored);
    fail(Status::RunFailed, "cannot write {}: {}", path.string(), error.message());
  }
}

void publishFile(const std::filesystem::path& path, const std::function<void(const std::filesystem::path&)>& write) {
  const std::filesystem::path folder = path.has_parent_path() ? path.parent_path() : ".";
  const std::filesystem::path draft = folder / fmt::format(".{}{}", path.filename().string(), kDraftSuffix);
  std::error_code error;
  const auto check = [&] {
    if (error) fail(Status::RunFailed, "cannot write {}: {}", path.string(), error.message());
  };
  try {
    create_directories(folder, error);
    check();
    write(draft);
    error = flushToDisk(draft);
    if (!error) rename(draft, path, error);
    check();
  } catch (...) {
    remove(draft, error);
    throw;
  }
  // Some file systems cannot flush a folder. The file is whole either way.
  error = flushToDisk(folder);
}

std::optional<std::string> nameOfDraft(const std::filesystem::path& path) {
  const std::string name = path.filename();
  if (!name.starts_with('.') || path.extension() != kDraftSuffix) return std::nullopt;
  return path.stem().string().substr(1);
}

namespace {

/// By the device and the inode of the lock's file. Absent unless locks are shared.
std::optional<std::map<std::pair<dev_t, ino_t>, std::weak_ptr<const int>>> sharedLocks;

}  // namespace

void FolderLock::shareWithinProcess() {
  if (!sharedLocks) sharedLocks.emplace();
}

FolderLock::FolderLock(const std::filesystem::path& folder) {
  std::error_code error;
  create_directories(folder, error);
  const int descriptor = error ? -1 : open((folder / ".lock").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
  if (descriptor < 0)
    fail(Status::RunFailed, "cannot write {}: {}", folder.string(), (error ? error : lastSystemError()).message());
  descriptor_ = std::shared_ptr<const int>(new int(descriptor), [](const int* owned) {
    close(*owned);
    delete owned;
  });
  if (struct stat file = {}; sharedLocks && fstat(descriptor, &file) == 0) {
    std::weak_ptr<const int>& shared = (*sharedLocks)[{file.st_dev, file.st_ino}];
    if (std::shared_ptr<const int> held = shared.lock()) descriptor_ = std::move(held);
    shared = descriptor_;
  }
  if (flock(*descriptor_, LOCK_EX | LOCK_NB) == 0) return;
  if (errno == EWOULDBLOCK)
    fail(Status::InvalidInput, "another run is using {}; wait for it to end, or choose another folder with -o",
         folder.string());
  spdlog::warn("{} cannot be locked ({}); see to it that no other run uses it", folder.string(),
               lastSystemError().message());
}

}  // namespace waferloom
