#include "trainer/callbacks/checkpoints.h"

#include <fmt/ranges.h>
#include <spdlog/spdlog.h>

#include <ranges>

#include "support/text.h"
#include "trainer/trainer.h"

namespace waferloom {
namespace {

constexpr const char* kSkippedSamples = "skipped_samples";

void requireEntries(const State& state, const std::vector<std::string>& keys, std::string_view callback) {
  for (const std::string& key : keys)
    if (state.find(key) == nullptr)
      fail(Status::InvalidInput, "{} names '{}', but the checkpoint's entries are {}", callback, key,
           printable(fmt::to_string(fmt::join(std::views::keys(state.entries()), ", "))));
}

int64_t requireAtLeast(int64_t lowest, int64_t count, std::string_view callback) {
  if (count < lowest) fail(Status::InvalidInput, "{} needs a count of at least {}, not {}", callback, lowest, count);
  return count;
}

std::string fillName(const std::string& pattern, const std::vector<std::string>& keys,
                     const std::string& checkpointName) {
  return fmt::format(fmt::runtime(pattern), fmt::arg("checkpoint_states", fmt::to_string(fmt::join(keys, "_"))),
                     fmt::arg("ckpt_name", checkpointName));
}

}  // namespace

void LoadCheckpointStates::preprocessCheckpoint(Trainer& /*trainer*/, State& state) {
  requireEntries(state, keys_, "LoadCheckpointStates");
  state.eraseIf([&](const std::string& key) { return std::ranges::count(keys_, key) == 0; });
}

SaveCheckpointState::SaveCheckpointState(int64_t interval, std::vector<std::string> keys, std::string name)
    : interval_(requireAtLeast(1, interval, "SaveCheckpointState")), keys_(std::move(keys)), name_(std::move(name)) {
  try {
    if (fillName(name_, keys_, "a") != fillName(name_, keys_, "b") && fillName(name_, keys_, "a") != "a") return;
  } catch (const fmt::format_error&) {  // NOLINT(bugprone-empty-catch): the same advice serves.
  }
  fail(Status::InvalidInput, "SaveCheckpointState needs a checkpoint_name like {}, not '{}'", kDefaultName, name_);
}

void SaveCheckpointState::postprocessCheckpoint(Trainer& /*trainer*/, State& state) { selected_ = state; }

void SaveCheckpointState::onAfterSaveCheckpoint(Trainer& trainer, const std::filesystem::path& path) {
  State state = std::exchange(selected_, {});
  requireEntries(state, keys_, "SaveCheckpointState");
  if (++saves_ % interval_ != 0 && trainer.globalStep() != trainer.progress().plan.endStep) return;
  state.eraseIf([&](const std::string& key) { return !key.starts_with("__") && std::ranges::count(keys_, key) == 0; });
  std::filesystem::path extra = path.parent_path() / fillName(name_, keys_, path.filename());
  if (std::error_code ignored; exists(extra, ignored))
    extra.replace_filename(fmt::format("{}_{}{}", extra.stem().string(), timeStamp(), extra.extension().string()));
  saveMdl(state, extra);
  spdlog::info("Saved {} of it as {}", fmt::join(keys_, ", "), extra.string());
}

KeepNCheckpoints::KeepNCheckpoints(int64_t count) : count_(requireAtLeast(1, count, "KeepNCheckpoints")) {}

void KeepNCheckpoints::onAfterSaveCheckpoint(Trainer& /*trainer*/, const std::filesystem::path& path) {
  for (saved_.push_back(path); std::ssize(saved_) > count_; saved_.pop_front()) {
    std::error_code error;
    if (remove(saved_.front(), error))
      spdlog::info("Deleted {}, to keep {} checkpoint(s)", saved_.front().string(), count_);
    if (error) spdlog::warn("Cannot delete {}: {}", saved_.front().string(), error.message());
  }
}

void ModelZooParamsMetadata::onSaveCheckpoint(Trainer& trainer, State& state) {
  const std::string& type = trainer.learner().model().name();
  const Settings entry = {
      {"version", kModelZooRelease}, {"model_name", type.substr(type.rfind(':') + 1)}, {"params", params_}};
  state.set("__metadata__", State(Settings::array({entry})));
}

SkipSamples::SkipSamples(int64_t count) : count_(requireAtLeast(0, count, "SkipSamples")) {}

void SkipSamples::onLoadCheckpoint(Trainer& /*trainer*/, const State& state) {
  if (const State* stored = state.find(kSkippedSamples))
    skipped_ =
        YamlValue::fromSettings(stored->toSettings(), kSkippedSamples).integer(0, std::numeric_limits<int64_t>::max());
}

void SkipSamples::onFitStart(Trainer& /*trainer*/, DataLoader& training) {
  if (count_ <= skipped_) return;
  spdlog::info("Skipping {} training sample(s)", count_ - skipped_);
  training.seek(training.samplesStreamed() + count_ - std::exchange(skipped_, count_));
}

void SkipSamples::onSaveCheckpoint(Trainer& /*trainer*/, State& state) {
  state.set(kSkippedSamples, State(Settings(skipped_)));
}

}  // namespace waferloom
