// How `.mdl` files use libhdf5, which shards of data do alike.
#pragma once

#include <c10/core/ScalarType.h>
#include <zlib.h>

#include <filesystem>
#include <highfive/highfive.hpp>

#include "support/trial_run.h"

namespace waferloom::mdl {

inline constexpr double kVendorFormat = 0.5;
/// The root attribute that marks a file as ours: JSON, with our `version` and the `crc32` of the spec and all records.
inline constexpr const char* kOwnAttribute = "__waferloom__";
inline constexpr int kOwnVersion = 1;

inline std::string recordName(const std::string& key) { return key + ".__metadata__"; }

/// HDF5 has no checksum over strings of variable length.
inline uint64_t extendChecksum(uint64_t checksum, std::string_view text) {
  return crc32_z(checksum, reinterpret_cast<const Bytef*>(text.data()), text.size());
}

/// Also sets the library up: it decodes LZ4 chunks, loads no plugin and prints nothing.
HighFive::FileAccessProps fileAccess();

HighFive::File openReadOnly(const std::filesystem::path& path);

/// A `trialRun` of work that uses the library, which other threads may be doing too.
TrialResult tryInChild(std::chrono::seconds patience, const std::function<void(const Heartbeat&)>& work);

/// Whether this entry of the root is a link, or a dataset whose values are in other files. Opening or reading one would
/// let a file make us read any path.
bool leadsElsewhere(const HighFive::File& file, const std::string& name);

/// As h5py stores it. bfloat16 is int16.
HighFive::DataType storedTypeOf(at::ScalarType type);

/// The innermost cause in the library's chain of errors.
std::string causeOf(const std::exception& error);

/// Throws if closing a file or a dataset has failed since `fileAccess`, which their destructors cannot report.
void requireNoErrorInClosing();

}  // namespace waferloom::mdl
