#include "trainer/checkpoint_folder.h"

#include <spdlog/spdlog.h>

#include <cstring>
#include <nlohmann/json.hpp>
#include <ranges>
#include <thread>

#include "support/error.h"
#include "support/text.h"
#include "trainer/ranks/ranks.h"

namespace waferloom {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kStepField = "{step}";
constexpr const char* kIndexName = "checkpoints_index.yaml";

/// A folder that does not exist has none.
std::vector<fs::path> entriesOf(const fs::path& folder) {
  std::error_code error;
  const fs::directory_iterator entries(folder.empty() ? "." : folder, error);
  if (error && error != std::errc::no_such_file_or_directory)
    fail(Status::RunFailed, "cannot read {}: {}", folder.string(), error.message());
  std::vector<fs::path> paths;
  for (const fs::directory_entry& entry : entries) paths.push_back(folder / entry.path().filename());
  return paths;
}

OpenCheckpoint openWhole(const fs::path& path) {
  OpenCheckpoint opened = {path, openStateFile(path)};
  readThrough(opened.file.state);
  return opened;
}

/// A sound file in a format that we do not read is no reason to fall back on an older one.
std::optional<OpenCheckpoint> openUnlessDamaged(const fs::path& path) {
  try {
    return openWhole(path);
  } catch (const Error& error) {
    if (error.status() != Status::InvalidInput) throw;
    spdlog::warn("Skipping a checkpoint: {}", error.what());
    return std::nullopt;
  }
}

}  // namespace

std::optional<std::string> Checkpointing::mistake() const {
  if (steps < 0) return fmt::format("steps must not be negative, and is {}", steps);
  std::string rest = name;
  const size_t field = rest.find(kStepField);
  if (field == std::string::npos || rest.erase(field, kStepField.size()).find_first_of("{}/") != std::string::npos)
    return fmt::format("checkpoint_name must be a file name with {} as its only field, not '{}'", kStepField, name);
  return std::nullopt;
}

CheckpointFolder::CheckpointFolder(Checkpointing options, fs::path modelDir)
    : options_(std::move(options)), modelDir_(std::move(modelDir)), root_(options_.root.value_or(modelDir_)) {}

void CheckpointFolder::claim() {
  std::error_code ignored;
  if (!equivalent(root_, modelDir_, ignored)) rootLock_.emplace(root_);
  for (const fs::path& path : entriesOf(root_))
    if (const std::optional<std::string> name = nameOfDraft(path); name && (ageOf(*name) || name->ends_with(".mdl")))
      remove(path, ignored);
}

std::optional<CheckpointFolder::Age> CheckpointFolder::ageOf(const std::string& fileName) const {
  const size_t field = options_.name.find(kStepField);
  const std::string suffix = options_.name.substr(field + kStepField.size());
  if (fileName.size() <= field + suffix.size() || !fileName.starts_with(options_.name.substr(0, field)) ||
      !fileName.ends_with(suffix))
    return std::nullopt;
  const std::string text = fileName.substr(field, fileName.size() - field - suffix.size());
  const std::string digits = text.substr(0, text.find_first_not_of("0123456789"));
  const std::string stamp = text.substr(digits.size());
  const std::optional<int64_t> step = parseInteger(digits);
  if (!step || (!stamp.empty() && !matchesGlob("_[0-9]???????_[0-9]?????", stamp))) return std::nullopt;
  return Age(*step, stamp);
}

std::vector<fs::path> CheckpointFolder::readIndex() const {
  std::vector<fs::path> paths;
  std::error_code ignored;
  if (!exists(modelDir_ / kIndexName, ignored)) return paths;
  try {
    if (const YamlValue index = YamlValue::load(modelDir_ / kIndexName); !index.isNull())
      for (const YamlValue& item : index.items())
        if (fs::exists(item.text(), ignored)) paths.emplace_back(item.text());
  } catch (const Error& error) {
    spdlog::warn("Going by the files alone, and not by their index: {}", printable(error.what()));
  }
  return paths;
}

std::vector<fs::path> CheckpointFolder::list() const {
  const auto sorted = [&](std::vector<fs::path> paths) {
    const auto age = [&](const fs::path& path) { return ageOf(path.filename()); };
    std::erase_if(paths, std::not_fn(age));
    std::ranges::sort(paths, {}, age);
    return paths;
  };
  // In a copied folder the index still names the originals, so it counts only where the root has nothing.
  const std::vector<fs::path> found = sorted(entriesOf(root_));
  return found.empty() ? sorted(readIndex()) : found;
}

std::vector<fs::path> CheckpointFolder::listSound() const {
  std::vector<fs::path> paths = list();
  std::erase_if(paths, std::not_fn(openUnlessDamaged));
  if (paths.empty())
    fail(Status::InvalidInput, "{} has no checkpoint that can be read; name one with --checkpoint_path",
         root_.string());
  return paths;
}

std::optional<OpenCheckpoint> CheckpointFolder::autoload() const {
  const std::vector<fs::path> paths = list();
  if (!paths.empty() && !holds(paths.back()))
    spdlog::warn("{} has no checkpoint, but {} names some in {}. To start again instead, delete that index",
                 root_.string(), (modelDir_ / kIndexName).string(), printable(paths.back().parent_path()));
  for (const fs::path& path : std::views::reverse(paths))
    if (std::optional<OpenCheckpoint> opened = openUnlessDamaged(path)) return opened;
  if (!paths.empty())
    fail(Status::RunFailed,
         "none of the {} checkpoint(s) in {} can be read, and starting again would hide that. Restore one, or use a "
         "new {}",
         paths.size(), paths.back().parent_path().string(), options_.folderKeys());
  const std::vector<fs::path> others = entriesOf(root_);
  if (const auto other = std::ranges::find(others, ".mdl", &fs::path::extension); other != others.end())
    spdlog::warn("{} is not named like {}, and so is not autoloaded", other->string(), options_.name);
  return std::nullopt;
}

std::optional<OpenCheckpoint> CheckpointFolder::open(const CheckpointPath& choice) const {
  if (const auto* path = std::get_if<fs::path>(&choice)) return openWhole(*path);
  return std::holds_alternative<Autoload>(choice) && options_.autoloads ? autoload() : std::nullopt;
}

std::optional<int64_t> CheckpointFolder::newestStep() const {
  const std::vector<std::filesystem::path> all = list();
  const std::optional<Age> age = all.empty() ? std::nullopt : ageOf(all.back().filename().string());
  return age ? std::optional(age->first) : std::nullopt;
}

bool CheckpointFolder::holds(const fs::path& path) const {
  std::error_code ignored;
  return ageOf(path.filename()) && equivalent(path, root_ / path.filename(), ignored);
}

void CheckpointFolder::warnOfLaterThan(int64_t step) const {
  if (!options_.autoloads && options_.steps == 0) return;
  if (const std::vector<fs::path> paths = list(); !paths.empty() && ageOf(paths.back().filename())->first > step)
    spdlog::warn(
        "This run starts from step {0}, but {1} is later, and autoload takes the latest. To go on from there, add "
        "--checkpoint_path {1} --load_checkpoint_states all; to start again, use a new {2}",
        step, paths.back().string(), options_.folderKeys());
}

fs::path CheckpointFolder::save(const State& state, int64_t step) const {
  const auto pathFor = [&](const std::string& label) {
    return root_ / std::string(options_.name).replace(options_.name.find(kStepField), kStepField.size(), label);
  };
  fs::path path = pathFor(std::to_string(step));
  for (std::error_code ignored; exists(symlink_status(path, ignored));) {
    const fs::path stamped = pathFor(fmt::format("{}_{}", step, timeStamp()));
    if (stamped == path) std::this_thread::sleep_for(std::chrono::milliseconds(100));
    path = stamped;
  }
  saveMdl(state, path);

  std::vector<fs::path> index = readIndex();
  index.push_back(absolute(path).lexically_normal());
  writeFile(modelDir_ / kIndexName, toYamlText(std::vector<std::string>(index.begin(), index.end())));
  return path;
}

std::vector<fs::path> expandGlob(const fs::path& pattern) {
  if (std::error_code ignored; exists(pattern, ignored)) return {pattern};
  std::vector<fs::path> paths = entriesOf(pattern.parent_path());
  std::erase_if(paths, [&](const fs::path& path) {
    return nameOfDraft(path) || !matchesGlob(pattern.filename(), path.filename());
  });
  if (paths.empty()) fail(Status::InvalidInput, "no checkpoint matches {}", pattern.string());
  std::ranges::sort(
      paths, [](const fs::path& left, const fs::path& right) { return strverscmp(left.c_str(), right.c_str()) < 0; });
  return paths;
}

std::vector<fs::path> pathsOfFirstRank(const std::function<std::vector<fs::path>()>& find) {
  const std::vector<std::string> paths = Ranks::ofProcess().fromFirst("the choice of checkpoints", [&] {
    const std::vector<fs::path> found = find();
    return std::vector<std::string>(found.begin(), found.end());
  });
  return {paths.begin(), paths.end()};
}

}  // namespace waferloom
