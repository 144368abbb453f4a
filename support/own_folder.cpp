#include "support/own_folder.h"

#include <fcntl.h>
#include <spdlog/spdlog.h>
#include <sys/stat.h>
#include <unistd.h>

#include <mutex>
#include <set>

#include "support/files.h"

namespace waferloom {
namespace {

/// What is checked through a descriptor is what is then read, whatever happens to the path meanwhile.
class Opened {
 public:
  Opened(int folder, const std::filesystem::path& path, int flags)
      : descriptor_(openat(folder, path.c_str(), flags | O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
    if (descriptor_ >= 0) fstat(descriptor_, &status_);
  }
  Opened(const Opened&) = delete;
  Opened& operator=(const Opened&) = delete;
  ~Opened() {
    if (descriptor_ >= 0) close(descriptor_);
  }

  int descriptor() const { return descriptor_; }
  bool exists() const { return descriptor_ >= 0; }
  const struct stat& status() const { return status_; }

 private:
  int descriptor_;
  struct stat status_ = {};
};

void warnOnceOf(const std::filesystem::path& path, std::string_view reason) {
  static std::mutex mutex;
  static std::set<std::filesystem::path> warnedOf;
  const std::scoped_lock lock(mutex);
  if (warnedOf.insert(path).second)
    spdlog::warn("{} {}, so no code is loaded from there. Use a compile folder that only you can write", path.string(),
                 reason);
}

bool isOwn(const Opened& opened, const std::filesystem::path& path, bool isReachable = true) {
  const bool isTheirs = opened.status().st_uid != geteuid();
  const bool isOpen = isReachable && (opened.status().st_mode & (S_IWGRP | S_IWOTH)) != 0;
  if (isTheirs || isOpen) warnOnceOf(path, isTheirs ? "belongs to another user" : "can be written by other users");
  return !isTheirs && !isOpen;
}

}  // namespace

std::optional<std::string> OwnFolder::read(const std::string& name) const {
  const Opened folder(AT_FDCWD, path_, O_DIRECTORY);
  if (!folder.exists() || !isOwn(folder, path_)) return std::nullopt;
  const Opened file(folder.descriptor(), name, O_NOFOLLOW);
  if (!file.exists() || !isOwn(file, path_ / name, (folder.status().st_mode & (S_IXGRP | S_IXOTH)) != 0))
    return std::nullopt;
  // Whoever parses it finds a file that is too large, or a short read, to be damaged.
  std::string bytes(std::min<int64_t>(file.status().st_size, kLargestFileBytes), '\0');
  bytes.resize(std::max<ssize_t>(0, ::read(file.descriptor(), bytes.data(), bytes.size())));
  return bytes;
}

bool OwnFolder::write(const std::string& name, std::string_view contents) const {
  std::error_code reportedByWriteFile;
  create_directories(path_.parent_path(), reportedByWriteFile);
  mkdir(path_.c_str(), S_IRWXU);
  if (const Opened folder(AT_FDCWD, path_, O_DIRECTORY); folder.exists() && !isOwn(folder, path_)) return false;
  // A link is replaced, not written through.
  if (is_symlink(path_ / name, reportedByWriteFile)) remove(path_ / name, reportedByWriteFile);
  writeFile(path_ / name, contents);
  return true;
}

}  // namespace waferloom
