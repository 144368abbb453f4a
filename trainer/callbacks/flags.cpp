#include "trainer/callbacks/flags.h"

#include "support/text.h"

namespace waferloom {
namespace {

struct ExploreConfig : Config {
  using Config::Config;
  std::optional<int64_t> lowest = field("min", types::integer(), kUnset, "The smallest to try");
  std::optional<int64_t> highest = field("max", types::integer(), kUnset, "The largest");

 protected:
  void check() override {
    require(!lowest || !highest || lowest <= highest, {"min", "max"}, "min must be at most max");
  }
};

}  // namespace

Keys idleFlags() {
  Keys flags = {"csx.performance.transfer_processes"};
  for (const char* name :
       {"act_memory_gi", "chf_memory_gi", "cmd_memory_gi", "compile_crd_memory_gi", "debug_args", "drop_data",
        "execute_crd_memory_gi", "fabric_type_blacklist", "implicit_cast_cb16_to_fp32", "ini", "lazy_initialization",
        "log_initialization", "retrace_every_iteration", "wgt_memory_gi", "wrk_memory_gi"})
    flags.push_back(std::string("csx.debug.") + name);
  return flags;
}

Type<MicroBatching> microBatchType() {
  using Mode = MicroBatching::Mode;
  const auto read = [](const YamlValue& given) -> MicroBatching {
    if (given.isMap()) {
      const auto [name, range] = given.onlyEntry();
      if (name != "explore") range.unknownKey(name, {"explore"});
      const auto limits = readConfig<ExploreConfig>(range);
      return {.mode = Mode::Explore,
              .explored = {limits.lowest.value_or(1), limits.highest.value_or(YamlValue::kLargestCount) + 1}};
    }
    const std::string text = given.isList() ? "" : lowerCase(given.text());
    if (parseNumber(text)) return {Mode::Pinned, given.integer()};
    if (text != "auto" && text != "explore")
      given.invalid("must be a number of samples, auto, explore, or null to keep the batch whole");
    return {text == "auto" ? Mode::Auto : Mode::Explore};
  };
  return {read,
          {{"title", "integer from 1, `auto`, `explore`, `explore: {min, max}` or null"},
           {"anyOf", {types::integer().schema, types::oneOf({"auto", "explore"}).schema, {{"type", "object"}}}}},
          {},
          MicroBatching{Mode::Whole}};
}

void FlagsConfig::setFlags(BackendOptions& options, bool areForAllSteps) const {
  if (!microBatch || areForAllSteps != (inTraining && inValidation)) return;
  if (options.device == DeviceKind::Cpu) noteWithoutEffect({kMicroBatch}, "on the CPU");
  if (inTraining) options.compile.microBatch = *microBatch;
  if (inValidation) options.validationMicroBatch = *microBatch;
}

}  // namespace waferloom
