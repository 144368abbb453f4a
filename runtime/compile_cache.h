#pragma once

#include <filesystem>
#include <string>

#include "passes/compile.h"
#include "support/own_folder.h"

namespace waferloom {

/// One graph's place in a folder of executables, which runs may share while they are running.
///
/// An entry is named for a digest of all that decides it, and is written whole or not at all. So runs never undo each
/// other's work, and a reader needs no lock. `NAME.wlx` is a link to the entry that was used last.
class CacheEntry {
 public:
  CacheEntry(const std::filesystem::path& folder, const std::string& name, mlir::ModuleOp graph,
             const CompileOptions& options, int64_t batchesPerStep);

  const std::filesystem::path& path() const { return latest_; }

  /// Says why, if there is something that it cannot use.
  std::optional<Executable> load() const;
  void save(Executable& executable) const;
  /// Before a compile that may fail, so that no earlier executable contradicts its report.
  void forgetLatest() const;

 private:
  void markLatest() const;

  std::string digest_;
  /// An executable holds the source of its kernels, so it is code.
  OwnFolder entries_;
  std::filesystem::path entry_;
  std::filesystem::path latest_;
};

}  // namespace waferloom
