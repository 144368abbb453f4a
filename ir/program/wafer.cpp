#include "ir/program/wafer.h"

#include <fmt/ranges.h>

#include <filesystem>
#include <map>
#include <ranges>

#include "support/error.h"
#include "support/yaml.h"

namespace waferloom {
namespace {

constexpr int64_t kWaferFileVersion = 1;
constexpr int64_t kLongestSide = 1 << 14;
constexpr int64_t kMostColors = 1 << 10;
constexpr int64_t kDeepestQueueWords = 1 << 10;

const std::map<std::string, std::string, std::less<>>& shippedWafers() {
  static const std::map<std::string, std::string, std::less<>> kFiles = {
#include "ir/program/shipped_wafers.inc"
  };
  return kFiles;
}

std::vector<std::string> shippedNames() {
  const auto names = std::views::keys(shippedWafers());
  return {names.begin(), names.end()};
}

/// Reads values into a wafer. With a base wafer to fall back on, any of them may be left out.
class WaferReader {
 public:
  WaferReader(YamlMap& file, bool hasBase) : file_(file), hasBase_(hasBase) {}

  void read(const std::string& key, int64_t& field, int64_t lowest, int64_t highest = YamlValue::kLargestCount) {
    if (const std::optional<YamlValue> value = find(key)) field = value->integer(lowest, highest);
  }
  void read(const std::string& key, double& field, const Bounds& bounds = Bounds::positive()) {
    if (const std::optional<YamlValue> value = find(key)) field = value->number(bounds);
  }
  void read(const std::string& key, std::vector<int64_t>& field) {
    if (const std::optional<YamlValue> value = find(key)) {
      field.clear();
      for (const YamlValue& item : value->items()) field.push_back(item.integer(1, kDeepestQueueWords));
    }
  }

 private:
  std::optional<YamlValue> find(const std::string& key) { return hasBase_ ? file_.find(key) : file_.require(key); }

  YamlMap& file_;
  bool hasBase_;
};

Wafer readWafer(const YamlValue& root) {
  YamlMap file(root);
  if (const YamlValue version = file.require("version"); version.integer() != kWaferFileVersion)
    version.unsupported(fmt::format("this build reads wafer files of version {}", kWaferFileVersion));
  const std::optional<YamlValue> base = file.find("base");
  Wafer wafer = base ? loadWafer(base->oneOf(shippedNames())) : Wafer();
  wafer.name = file.require("name").text();
  wafer.unvalidated = file.boolean("unvalidated", wafer.unvalidated);

  WaferReader reader(file, base.has_value());
  reader.read("width", wafer.size[kX], 1, kLongestSide);
  reader.read("height", wafer.size[kY], 1, kLongestSide);
  reader.read("clock_hz", wafer.clockHz);
  reader.read("sram_bytes", wafer.sramBytes, 1);
  reader.read("reserved_sram_bytes", wafer.reservedSramBytes, 0);
  reader.read("code_bytes_per_kernel", wafer.codeBytesPerKernel, 0);
  reader.read("code_bytes_per_op", wafer.codeBytesPerOp, 0);
  reader.read("hop_cycles", wafer.hopCycles);
  reader.read("ramp_cycles", wafer.rampCycles, Bounds::nonNegative());
  reader.read("cycles_per_wavelet", wafer.cyclesPerWavelet);
  reader.read("colors", wafer.colors, 1, kMostColors);
  reader.read("router_buffer_words", wafer.routerBufferWords, 1, kDeepestQueueWords);
  reader.read("input_queue_words", wafer.inputQueueWords);
  reader.read("output_queue_words", wafer.outputQueueWords);
  reader.read("vector_setup_cycles", wafer.vectorSetupCycles, Bounds::nonNegative());
  reader.read("fabric_setup_cycles", wafer.fabricSetupCycles, Bounds::nonNegative());
  reader.read("task_switch_cycles", wafer.taskSwitchCycles, Bounds::nonNegative());
  reader.read("fp32_multiply_adds_per_cycle", wafer.multiplyAddsPerCycle);
  reader.read("fp32_simple_ops_per_cycle", wafer.simpleOpsPerCycle);
  reader.read("fp32_special_ops_per_cycle", wafer.specialOpsPerCycle);
  reader.read("fp16_multiply_adds_per_cycle", wafer.halfMultiplyAddsPerCycle);
  reader.read("fp16_simple_ops_per_cycle", wafer.halfSimpleOpsPerCycle);
  reader.read("external_capacity_bytes", wafer.externalCapacityBytes);
  reader.read("external_link_bytes_per_second", wafer.externalLinkBytesPerSecond);
  reader.read("external_memory_bytes_per_second", wafer.externalMemoryBytesPerSecond);
  reader.read("step_overhead_seconds", wafer.stepOverheadSeconds, Bounds::nonNegative());
  file.finish();
  if (wafer.usableSramBytes() <= 0)
    root.invalid(fmt::format("reserved_sram_bytes ({}) must be less than sram_bytes ({})", wafer.reservedSramBytes,
                             wafer.sramBytes));
  return wafer;
}

}  // namespace

Wafer loadWafer(std::string_view nameOrPath) {
  if (const auto shipped = shippedWafers().find(nameOrPath); shipped != shippedWafers().end())
    return readWafer(YamlValue::parse(shipped->second, shipped->first + ".yaml"));
  if (std::error_code ignored; !std::filesystem::exists(nameOrPath, ignored))
    fail(Status::InvalidInput, "wafer '{}' is neither a file nor one of {}", nameOrPath,
         fmt::join(shippedNames(), ", "));
  return readWafer(YamlValue::load(nameOrPath));
}

}  // namespace waferloom
