#include "support/files.h"

#include <unistd.h>

#include <cerrno>
#include <fstream>
#include <sstream>

#include "support/error.h"

namespace waferloom {
namespace {
std::error_code lastSystemError() { return {errno, std::generic_category()}; }
}  // namespace

std::string readFile(const std::filesystem::path& path) {
  std::error_code ignored;
  if (is_directory(path, ignored)) fail(Status::InvalidInput, "{} is a folder; a file is needed", path.string());
  const std::ifstream file(path, std::ios::binary);
  if (!file) fail(Status::InvalidInput, "cannot read {}: {}", path.string(), lastSystemError().message());
  std::ostringstream contents;
  contents << file.rdbuf();
  return std::move(contents).str();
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

}  // namespace waferloom
