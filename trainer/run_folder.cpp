#include "trainer/run_folder.h"

#include <fmt/format.h>

#include "support/text.h"

namespace waferloom {

RunFolder::RunFolder(const std::filesystem::path& modelDir) : lock_(modelDir) {
  const std::filesystem::path logs = modelDir / "cerebras_logs";
  const std::string stamp = timeStamp();
  std::error_code ignored;
  artifacts_ = logs / stamp;
  for (int number = 1; exists(artifacts_, ignored); ++number) artifacts_ = logs / fmt::format("{}_{}", stamp, number);
  summary_ = modelDir / artifacts_.filename();

  const std::filesystem::path log = artifacts_ / "run.log";
  writeFile(log, "");
  log_.emplace(log);
  linkTo(log, summary_ / "run.log");
  linkTo(log, modelDir / "latest_run.log");
  linkTo(artifacts_, logs / "latest");
}

void RunFolder::saveParams(const std::string& yaml) const {
  for (const std::filesystem::path& folder : {summary_, artifacts_}) writeFile(folder / "trainer_params.yaml", yaml);
}

void linkTo(const std::filesystem::path& target, const std::filesystem::path& path) {
  // These are conveniences, and some file systems have no links.
  std::error_code ignored;
  create_directories(path.parent_path(), ignored);
  if (is_symlink(path, ignored)) remove(path, ignored);
  create_symlink(target.lexically_relative(path.parent_path()), path, ignored);
}

}  // namespace waferloom
