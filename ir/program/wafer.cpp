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
  std::optional<YamlValue> find(const std::string& key) {
    const bool hasDefault =
        hasBase_ || key.starts_with("streamed_") || key.starts_with("pipeline_") || key == "tree_fan_out";
    return hasDefault ? file_.find(key) : file_.require(key);
  }

  YamlMap& file_;
  bool hasBase_;
};

/// Calls `visit` with the key of each value, its field and its limits.
template <typename Visit>
void forEachValue(Wafer& wafer, const Visit& visit) {
  visit("width", wafer.size[kX], 1, kLongestSide);
  visit("height", wafer.size[kY], 1, kLongestSide);
  visit("clock_hz", wafer.clockHz);
  visit("sram_bytes", wafer.sramBytes, 1);
  visit("reserved_sram_bytes", wafer.reservedSramBytes, 0);
  visit("code_bytes_per_kernel", wafer.codeBytesPerKernel, 0);
  visit("code_bytes_per_op", wafer.codeBytesPerOp, 0);
  visit("hop_cycles", wafer.hopCycles);
  visit("ramp_cycles", wafer.rampCycles, Bounds::nonNegative());
  visit("cycles_per_wavelet", wafer.cyclesPerWavelet);
  visit("colors", wafer.colors, 1, kMostColors);
  visit("router_buffer_words", wafer.routerBufferWords, 1, kDeepestQueueWords);
  visit("input_queue_words", wafer.inputQueueWords);
  visit("output_queue_words", wafer.outputQueueWords);
  visit("vector_setup_cycles", wafer.vectorSetupCycles, Bounds::nonNegative());
  visit("fabric_setup_cycles", wafer.fabricSetupCycles, Bounds::nonNegative());
  visit("task_switch_cycles", wafer.taskSwitchCycles, Bounds::nonNegative());
  visit("fp32_multiply_adds_per_cycle", wafer.multiplyAddsPerCycle);
  visit("fp32_simple_ops_per_cycle", wafer.simpleOpsPerCycle);
  visit("fp32_special_ops_per_cycle", wafer.specialOpsPerCycle);
  visit("fp16_multiply_adds_per_cycle", wafer.halfMultiplyAddsPerCycle);
  visit("fp16_simple_ops_per_cycle", wafer.halfSimpleOpsPerCycle);
  visit("streamed_multiply_adds_per_cycle", wafer.streamedMultiplyAddsPerCycle);
  visit("streamed_setup_cycles", wafer.streamedSetupCycles, Bounds::nonNegative());
  visit("external_capacity_bytes", wafer.externalCapacityBytes);
  visit("external_link_bytes_per_second", wafer.externalLinkBytesPerSecond);
  visit("external_memory_bytes_per_second", wafer.externalMemoryBytesPerSecond);
  visit("step_overhead_seconds", wafer.stepOverheadSeconds, Bounds::nonNegative());
  visit("pipeline_step_overhead_seconds", wafer.pipelineStepOverheadSeconds, Bounds::nonNegative());
  visit("tree_fan_out", wafer.treeFanOut, 2);
}

Wafer readWafer(const YamlValue& root) {
  YamlMap file(root);
  if (const YamlValue version = file.require("version"); version.integer() != kWaferFileVersion)
    version.unsupported(fmt::format("this build reads wafer files of version {}", kWaferFileVersion));
  const std::optional<YamlValue> base = file.find("base");
  Wafer wafer = base ? loadWafer(base->oneOf(shippedNames())) : Wafer();
  wafer.name = file.require("name").text();
  if (const std::optional<YamlValue> flag = file.find("unvalidated")) wafer.unvalidated = flag->boolean();

  const std::string inherited = describeValues(wafer);
  WaferReader reader(file, base.has_value());
  forEachValue(wafer, [&](auto&&... value) { reader.read(value...); });
  if (!base && !file.find("streamed_multiply_adds_per_cycle"))
    wafer.streamedMultiplyAddsPerCycle = wafer.halfMultiplyAddsPerCycle;
  if (!base && !file.find("streamed_setup_cycles")) wafer.streamedSetupCycles = wafer.vectorSetupCycles;
  if (!base && !file.find("pipeline_step_overhead_seconds"))
    wafer.pipelineStepOverheadSeconds = wafer.stepOverheadSeconds;

  if (describeValues(wafer) != inherited) {
    wafer.estimateError.reset();
    wafer.calibration.clear();
  }
  if (const std::optional<YamlValue> error = file.find("estimate_error")) {
    wafer.estimateError = error->number(Bounds::positive());
    wafer.calibration = file.require("calibration").text();
  } else if (const std::optional<YamlValue> calibration = file.find("calibration")) {
    calibration->invalid("says what estimate_error rests on; add that key, or remove this one");
  }
  file.finish();
  if (wafer.usableSramBytes() <= 0)
    root.invalid(fmt::format("reserved_sram_bytes ({}) must be less than sram_bytes ({})", wafer.reservedSramBytes,
                             wafer.sramBytes));
  return wafer;
}

}  // namespace

std::string describeValues(Wafer wafer) {
  std::string text;
  forEachValue(wafer, [&](std::string_view key, const auto& field, const auto&... /*limits*/) {
    text += fmt::format("{}: {}\n", key, field);
  });
  return text;
}

Wafer loadWafer(std::string_view nameOrPath) {
  if (const auto shipped = shippedWafers().find(nameOrPath); shipped != shippedWafers().end())
    return readWafer(YamlValue::parse(shipped->second, shipped->first + ".yaml"));
  if (std::error_code ignored; !std::filesystem::exists(nameOrPath, ignored))
    fail(Status::InvalidInput, "wafer '{}' is neither a file nor one of {}", nameOrPath,
         fmt::join(shippedNames(), ", "));
  return readWafer(YamlValue::load(nameOrPath));
}

}  // namespace waferloom
