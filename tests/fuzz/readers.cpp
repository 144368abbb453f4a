#include "tests/fuzz/readers.h"

#include <ranges>

#include "ir/program/executable_file.h"
#include "ir/program/wafer.h"
#include "support/files.h"
#include "tools/contest/kgraph.h"
#include "trainer/storage/hdf5.h"
#include "trainer/storage/readers.h"
#include "zoo/data/csv_rows.h"
#include "zoo/data/idx.h"
#include "zoo/data/shards.h"
#include "zoo/run_config.h"

namespace waferloom::testing {
namespace {

namespace fs = std::filesystem;

fs::path written(const fs::path& path, std::string_view bytes) {
  writeFile(path, bytes);
  return path;
}

void readConfigFile(std::string_view bytes, const fs::path& folder) {
  const fs::path path = written(folder / "params.yaml", bytes);
  if (bytes.starts_with("version")) {
    loadWafer(path.string());
    return;
  }
  Mistakes mistakes;
  const YamlValue file = YamlValue::load(path, &mistakes);
  for (const zoo::Phase& phase : zoo::readPhases(file, {}, zoo::Mode::Fit, mistakes)) {
    phase.config.init.model->inputs();
    toYamlText(phase.config.resolved());
  }
}

void readState(const StateFile& file) {
  readThrough(file.state);
  for (const auto& [key, leaf] : file.state.leaves()) leaf->describe();
}

/// HDF5's checksums keep changed bytes from reaching the records. So here the lines are the names and the texts of
/// attributes in turn, in a sound file.
void readMdlRecords(std::string_view bytes, const fs::path& folder) {
  const fs::path path = folder / "records.mdl";
  {
    HighFive::File file(path, HighFive::File::Truncate, mdl::fileAccess());
    file.createAttribute("__version__", mdl::kVendorFormat);
    file.createAttribute("__SUCCESS__", true);
    file.createDataSet("weight", std::vector<std::vector<float>>(2, {1, 2, 3}));
    file.createDataSet("half", std::vector<int16_t>{1, 2});
    std::optional<std::string> name;
    for (const auto line : std::views::split(bytes, '\n')) {
      const std::string text(line.begin(), std::ranges::find(line, '\0'));
      if (name && !name->empty() && name->size() < 1000 && !file.hasAttribute(*name)) file.createAttribute(*name, text);
      name = name ? std::nullopt : std::optional(text);
    }
  }
  readState(openMdlWithoutTrial(path));
}

void readEnds(const std::vector<zoo::ArrayPtr>& arrays) {
  const zoo::Shards shards(arrays);
  if (shards.rows() == 0) return;
  for (const int64_t row : {int64_t{0}, shards.rows() / 2, shards.rows() - 1}) shards.read(row, 1);
  if (shards.rows() > 1) shards.read(shards.rows() / 2 - 1, 2);
}

void readTokens(std::string_view bytes, const fs::path& folder) {
  const fs::path path = written(folder / "tokens", bytes);
  const zoo::ArrayPtr array = bytes.starts_with('\x93') ? zoo::openNpy(path) : zoo::openRaw(path, at::kUInt16);
  readEnds({array, array});
}

void readShard(std::string_view bytes, const fs::path& folder) {
  for (const auto& arrays : zoo::openHdf5({written(folder / "shard.h5", bytes)}))
    for (const zoo::ArrayPtr& array : arrays) readEnds({array});
}

/// A form feed divides meta.dat from a.csv.
void readCsv(std::string_view bytes, const fs::path& folder) {
  const size_t cut = std::min(bytes.find('\f'), bytes.size());
  writeFile(folder / "meta.dat", bytes.substr(0, cut));
  writeFile(folder / "a.csv", bytes.substr(std::min(cut + 1, bytes.size())));
  const zoo::CsvRows rows({YamlValue::fromFlag("data_dir", folder)});
  Mistakes mistakes;
  for (int64_t number = 0; number < rows.size(); number += 1 + number / 2) {
    const zoo::CsvRow row = rows.read(number);
    for (const std::string& column : std::views::keys(row.cells))
      mistakes.attempt([&] { column == "tokens" ? void(row.strings(column)) : void(row.integers(column)); });
  }
  mistakes.raise();
}

void readKernelGraph(std::string_view bytes, const fs::path& folder) {
  contest::readKernelGraph(written(folder / "case.kgraph", bytes));
}

/// What starts as a CBOR array is the contents, and gets the envelope with their checksum.
void readExecutable(std::string_view bytes, const fs::path& /*folder*/) {
  std::string file(bytes);
  if (!bytes.empty() && static_cast<unsigned char>(bytes.front()) >> 5U == 4) {
    nlohmann::json envelope = nlohmann::json::from_cbor(encodeExecutable({}));
    envelope["contents"] = nlohmann::json::binary({bytes.begin(), bytes.end()});
    envelope["crc32"] = mdl::extendChecksum(0, bytes);
    file.clear();
    nlohmann::json::to_cbor(envelope, file);
  }
  decodeExecutable(file, "train.wlx");
}

}  // namespace

const std::map<std::string, Reader>& readers() {
  const auto checkpoint = [](std::string_view bytes, const fs::path& folder) {
    readState(openStateFile(written(folder / "checkpoint", bytes)));
  };
  static const std::map<std::string, Reader> kReaders = {
      {"config", readConfigFile},
      {"csv", readCsv},
      {"executable", readExecutable},
      {"idx", [](std::string_view bytes, const fs::path& folder) { zoo::readIdx(written(folder / "idx", bytes)); }},
      {"kgraph", readKernelGraph},
      {"mdl", checkpoint},
      {"mdl-records", readMdlRecords},
      {"safetensors", checkpoint},
      {"shards", readShard},
      {"tokens", readTokens}};
  return kReaders;
}

}  // namespace waferloom::testing
