#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "support/files.h"
#include "trainer/storage/state_file.h"

namespace waferloom {

/// Model Zoo's `Checkpoint`.
struct Checkpointing {
  /// Save every so many steps of a run, and at its end. With 0, only a signal makes it save.
  int64_t steps = 0;
  bool autoloads = true;
  /// Whether a model with other tensors than the checkpoint's, or other data, is an error.
  bool isStrict = true;
  bool savesInitial = false;
  /// By default, the model directory.
  std::optional<std::filesystem::path> root;
  std::string name = "checkpoint_{step}.mdl";
  bool hasStrictVersion = true;
  /// Whether a checkpoint's seed, and the settings of its optimizer and schedulers, replace those that were given.
  bool restoresSettings = true;

  /// For messages: what must be new for a run to start again.
  const char* folderKeys() const { return root ? "model_dir and checkpoint_root" : "model_dir"; }
  /// What is wrong with these settings, if anything.
  std::optional<std::string> mistake() const;
};

/// The newest checkpoint of the model directory, if it has any.
struct Autoload {};
/// Model Zoo's `ckpt_path`, in its three states. `std::nullopt` loads nothing.
using CheckpointPath = std::variant<Autoload, std::nullopt_t, std::filesystem::path>;

struct OpenCheckpoint {
  std::filesystem::path path;
  StateFile file;
};

/// The checkpoints of one model directory.
class CheckpointFolder {
 public:
  CheckpointFolder(Checkpointing options, std::filesystem::path modelDir);

  /// Before anything is saved, and with the model directory locked: locks a separate root too, and removes the drafts
  /// of killed runs.
  void claim();

  /// Where they are saved.
  const std::filesystem::path& root() const { return root_; }
  /// Oldest first.
  std::vector<std::filesystem::path> list() const;
  /// By its name, the step of the last of those.
  std::optional<int64_t> newestStep() const;
  /// The list, less damaged ones, each with a warning. Fails if none is left.
  std::vector<std::filesystem::path> listSound() const;
  /// What it returns has been read through, and is whole. Autoload skips damaged files, but fails if all are.
  std::optional<OpenCheckpoint> open(const CheckpointPath& choice) const;

  bool holds(const std::filesystem::path& path) const;
  /// Warns if a run from this step would leave a later checkpoint to be autoloaded in place of its own.
  void warnOfLaterThan(int64_t step) const;
  /// Never overwrites, and lists the file in the index.
  std::filesystem::path save(const State& state, int64_t step) const;

 private:
  /// A checkpoint's step, and the time stamp that it has if its name was taken.
  using Age = std::pair<int64_t, std::string>;

  std::optional<Age> ageOf(const std::string& fileName) const;
  std::vector<std::filesystem::path> readIndex() const;
  std::optional<OpenCheckpoint> autoload() const;

  Checkpointing options_;
  std::filesystem::path modelDir_;
  std::filesystem::path root_;
  std::optional<FolderLock> rootLock_;
};

/// The files that match a path with a glob as its file name, in the order of their numbers. No match is an error.
std::vector<std::filesystem::path> expandGlob(const std::filesystem::path& pattern);
/// What `find` gives on rank 0. Other hosts may see the same folder a while later.
std::vector<std::filesystem::path> pathsOfFirstRank(const std::function<std::vector<std::filesystem::path>()>& find);

}  // namespace waferloom
