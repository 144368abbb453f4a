// Checkpoint files. docs/checkpoints.md describes the formats.
#pragma once

#include <filesystem>

#include "trainer/storage/state.h"

namespace waferloom {

/// The release of Model Zoo whose behaviour and files waferloom follows.
inline constexpr std::string_view kModelZooRelease = "2.10.0";

inline constexpr const char* kMetadataKey = "__metadata__";
/// What the last run that saved a checkpoint has recorded under this key, or null.
const State* findMetadata(const State& checkpoint, std::string_view key);

struct StateFile {
  State state;
  /// For people to read.
  std::string format;
  bool isOurs = false;
};

/// Opens a `.mdl` file, or a safetensors file as the entry "model". Nothing in it is ever run or unpickled.
///
/// A damaged file is invalid input; a sound one in a format that this build does not read is unsupported. Damage within
/// a tensor shows only when that is read.
StateFile openStateFile(const std::filesystem::path& path);
/// Reads each tensor once, and so finds such damage.
void readThrough(const State& state);

/// Both give the file its name only once it is whole.
void saveMdl(const State& state, const std::filesystem::path& path);
/// `tensors` is a mapping of names to tensors.
void saveSafetensors(const State& tensors, const std::filesystem::path& path);

}  // namespace waferloom
