#include "trainer/callbacks/checkpoints.h"

#include <fmt/ranges.h>
#include <spdlog/spdlog.h>

#include <ranges>

#include "support/text.h"
#include "trainer/trainer.h"

namespace waferloom {
namespace {

constexpr const char* kSkippedSamples = "skipped_samples";

/// Metadata stays too.
void keepOnly(State& state, const std::vector<std::string>& keys) {
  state.eraseIf([&](const std::string& key) { return !key.starts_with("__") && std::ranges::count(keys, key) == 0; });
}

/// Null unless `params` has the `trainer:` layout.
Settings modelSettingsIn(const Settings& params) {
  const Settings::json_pointer place("/trainer/init/model");
  return params.contains(place) && params[place].is_object() ? params[place] : Settings();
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
  for (const std::string& key : keys_)
    if (state.find(key) == nullptr)
      fail(Status::InvalidInput, "LoadCheckpointStates names '{}', but the checkpoint's entries are {}", key,
           printable(fmt::to_string(fmt::join(std::views::keys(state.entries()), ", "))));
  keepOnly(state, keys_);
  hasLoaded_ = true;
}

void LoadCheckpointStates::onFitStart(Trainer& trainer, DataLoader& /*training*/) {
  if (!hasLoaded_ && trainer.options().backend.goal == Goal::Run)
    spdlog::warn("load_checkpoint_states names {}, but no checkpoint is loaded; name one with --checkpoint_path",
                 fmt::join(keys_, ", "));
}

SaveCheckpointState::SaveCheckpointState(int64_t interval, std::vector<std::string> keys, std::string name)
    : interval_(requireAtLeast(1, interval, "SaveCheckpointState")), keys_(std::move(keys)), name_(std::move(name)) {
  try {
    // A path could lead back to the checkpoint's own name, and autoload would then take the part for the whole.
    const std::string filled = fillName(name_, keys_, "a");
    if (filled != fillName(name_, keys_, "b") && filled != "a" && filled.find('/') == std::string::npos) return;
  } catch (const fmt::format_error&) {  // NOLINT(bugprone-empty-catch): the same advice serves.
  }
  fail(Status::InvalidInput, "SaveCheckpointState needs as checkpoint_name a file name like {}, not '{}'", kDefaultName,
       name_);
}

void SaveCheckpointState::postprocessCheckpoint(Trainer& /*trainer*/, State& state) { selected_ = state; }

void SaveCheckpointState::onAfterSaveCheckpoint(Trainer& trainer, const std::filesystem::path& path) {
  State state = std::exchange(selected_, {});
  for (const std::string& key : keys_)
    if (saves_ == 0 && state.find(key) == nullptr)
      spdlog::warn("SaveCheckpointState names '{}', which this run does not have", key);
  if (++saves_ % interval_ != 0 && trainer.globalStep() != trainer.progress().plan.endStep) return;
  keepOnly(state, keys_);
  std::filesystem::path extra = path.parent_path() / fillName(name_, keys_, path.filename());
  if (std::error_code ignored; exists(extra, ignored))
    extra.replace_filename(fmt::format("{}_{}{}", extra.stem().string(), timeStamp(), extra.extension().string()));
  saveMdl(state, extra);
  spdlog::info("Saved a part of it as {}", extra.string());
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

// The shapes do not tell every model from another: those of 2 heads and of 4 are the same.
void ModelZooParamsMetadata::onLoadCheckpoint(Trainer& /*trainer*/, const State& state) {
  const State* recorded = findMetadata(state, "params");
  const Settings before = modelSettingsIn(recorded != nullptr ? recorded->toSettings() : Settings());
  const Settings now = modelSettingsIn(params_);
  if (before.is_null() || now.is_null()) return;
  Settings either = before;
  either.update(now);
  std::vector<std::string> changes;
  const auto shown = [](const Settings& value) { return value.is_null() ? "unset" : toJsonText(value); };
  for (const auto& [key, ignored] : either.items())
    if (const Settings old = before.value(key, Settings()), own = now.value(key, Settings()); old != own)
      changes.push_back(fmt::format("{} from {} to {}", key, shown(old), shown(own)));
  if (!changes.empty()) spdlog::warn("Since the checkpoint, the model's settings have changed: {}", firstFew(changes));
}

void ModelZooParamsMetadata::onSaveCheckpoint(Trainer& trainer, State& state) {
  const std::string& type = trainer.learner().model().name();
  const Settings entry = {
      {"version", kModelZooRelease}, {"model_name", type.substr(type.rfind(':') + 1)}, {"params", params_}};
  state.set(kMetadataKey, State(Settings::array({entry})));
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
