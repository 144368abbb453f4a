#pragma once

#include <gmock/gmock.h>

#include <cstdlib>
#include <filesystem>
#include <string>

#include "support/error.h"
#include "support/files.h"

namespace waferloom::testing {

/// A temporary folder that is removed with its contents.
class ScratchFolder {
 public:
  ScratchFolder() {
    std::string pattern = std::filesystem::temp_directory_path() / "waferloom-test-XXXXXX";
    if (mkdtemp(pattern.data()) == nullptr) fail(Status::RunFailed, "cannot create {}", pattern);
    path_ = pattern;
  }
  ~ScratchFolder() {
    std::error_code ignored;
    remove_all(path_, ignored);
  }
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;

  const std::filesystem::path& path() const { return path_; }

  std::string write(const std::string& name, std::string_view contents) const {
    writeFile(path_ / name, contents);
    return path_ / name;
  }

 private:
  std::filesystem::path path_;
};

/// While it lives, relative paths start there.
class WorkingFolder {
 public:
  explicit WorkingFolder(const std::filesystem::path& path) { current_path(path); }
  ~WorkingFolder() {
    std::error_code ignored;
    current_path(outer_, ignored);
  }
  WorkingFolder(const WorkingFolder&) = delete;
  WorkingFolder& operator=(const WorkingFolder&) = delete;

 private:
  std::filesystem::path outer_ = std::filesystem::current_path();
};

/// Matches a function that throws `Error` with this status, and `text` in its message.
inline auto failsWith(Status status, const std::string& text) {
  using ::testing::Property;
  return ::testing::Throws<Error>(
      ::testing::AllOf(Property(&Error::status, status), Property(&Error::what, ::testing::HasSubstr(text))));
}

}  // namespace waferloom::testing
