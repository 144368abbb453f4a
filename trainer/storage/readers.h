// The formats behind `openStateFile`.
#pragma once

#include "support/error.h"
#include "support/text.h"
#include "trainer/storage/state_file.h"

namespace waferloom {

StateFile openMdl(const std::filesystem::path& path);
/// Trusts libhdf5 with the structure of the file, though not the records in it.
StateFile openMdlWithoutTrial(const std::filesystem::path& path);
StateFile openSafetensors(const std::filesystem::path& path);

[[noreturn]] inline void refuseAsDamaged(const std::filesystem::path& path, const std::string& reason) {
  fail(Status::InvalidInput, "{} is damaged: {}", path.string(), printable(reason));
}

/// A tensor's bytes, which a double holds for any shape that a file may claim. Negative for an impossible shape.
double claimedBytes(const std::vector<int64_t>& sizes, at::ScalarType type);

/// Parses JSON from a file. Throws `std::exception` if it is not JSON, or is larger than any real file's.
Settings parseShallowJson(std::string_view text);

}  // namespace waferloom
