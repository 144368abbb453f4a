#pragma once

#include "support/files.h"
#include "trainer/logging.h"

namespace waferloom {

/// One run's hold on a model directory: its lock, and its folders and log there, in Model Zoo's layout.
class RunFolder {
 public:
  explicit RunFolder(const std::filesystem::path& modelDir);

  /// `cerebras_logs/STAMP`, for whatever describes this run.
  const std::filesystem::path& artifacts() const { return artifacts_; }
  void saveParams(const std::string& yaml) const;
  void resumeLog() const { log_->resume(); }

 private:
  FolderLock lock_;
  std::filesystem::path artifacts_;
  std::filesystem::path summary_;
  std::optional<LogFile> log_;
};

/// Replaces any link at `path`. It is relative, so it survives a move of the folder.
void linkTo(const std::filesystem::path& target, const std::filesystem::path& path);

}  // namespace waferloom
