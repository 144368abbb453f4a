#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "support/own_folder.h"

namespace waferloom {

/// Machine code on disk, by a digest of its source and of the CPU that it is for. Hosts of several kinds, and runs at
/// the same time, of one user can share the folder.
class HostCodeCache {
 public:
  /// Without a folder it keeps nothing.
  explicit HostCodeCache(const std::optional<std::filesystem::path>& folder) : folder_(folder) {}

  static std::string keyOf(std::string_view description);

  bool has(const std::string& key) const;
  /// A damaged entry is reported, and counts as none.
  std::optional<std::string> load(const std::string& key) const;
  /// A folder that cannot be written only costs the next run its time.
  void save(const std::string& key, const std::string& object) const;

 private:
  std::optional<OwnFolder> folder_;
};

}  // namespace waferloom
