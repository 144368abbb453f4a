// Writes a folder of shards so that no reader ever takes a part of it for the whole.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "support/files.h"

namespace waferloom::zoo {

/// Files are written into a hidden draft, which a failure removes, as does the next run if this one is killed.
class OutputFolder {
 public:
  /// It must be absent or empty.
  explicit OutputFolder(std::filesystem::path path);
  ~OutputFolder();
  OutputFolder(const OutputFolder&) = delete;
  OutputFolder& operator=(const OutputFolder&) = delete;

  std::filesystem::path draft() const;
  /// The manifest goes first, so that readers would miss any shard that a crash leaves behind.
  void publish() const;

 private:
  std::filesystem::path path_;
  bool isNew_;
  std::optional<FolderLock> lock_;
};

/// Collects rows of one shape, and writes a file whenever there are enough.
class ShardWriter {
 public:
  /// `isNarrow` stores uint16 in place of int32.
  ShardWriter(std::filesystem::path folder, std::vector<size_t> rowShape, bool isNarrow, int64_t rowsPerShard)
      : folder_(std::move(folder)), rowShape_(std::move(rowShape)), isNarrow_(isNarrow), rowsPerShard_(rowsPerShard) {}

  void add(std::span<const int32_t> row);
  void flush();
  const std::vector<std::string>& names() const { return names_; }

 private:
  void write(const std::filesystem::path& path) const;

  std::filesystem::path folder_;
  std::vector<size_t> rowShape_;
  bool isNarrow_;
  int64_t rowsPerShard_;
  std::vector<int32_t> values_;
  int64_t rows_ = 0;
  std::vector<std::string> names_;
};

}  // namespace waferloom::zoo
