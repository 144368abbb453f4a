#include "tools/config_command.h"

#include <fmt/ranges.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>

#include "support/files.h"
#include "zoo/legacy_layout.h"

namespace waferloom {
namespace {

const std::map<std::string, std::string_view>& shippedExamples() {
  static const std::map<std::string, std::string_view> kExamples = {
#include "tools/shipped_examples.inc"
  };
  return kExamples;
}

/// Notices go to stderr, so that stdout is the config alone.
void logToStandardError() {
  spdlog::set_default_logger(
      std::make_shared<spdlog::logger>("config", std::make_shared<spdlog::sinks::stderr_sink_st>()));
  spdlog::set_pattern("%l: %v");
}

std::vector<zoo::Phase> phasesIn(const std::string& path, const std::optional<std::string>& model) {
  YamlValue::Entries flags;
  if (model) flags.emplace_back("model", YamlValue::fromFlag("--model", *model));
  Mistakes mistakes;
  const YamlValue file = YamlValue::load(path, &mistakes);
  const bool onlyValidates = file.find("eval_input") && !file.find("train_input");
  return zoo::readPhases(file, flags, onlyValidates ? zoo::Mode::Validate : zoo::Mode::Fit, mistakes);
}

template <typename Base>
void printRegistry(const std::string& title, const Registry<Base>& registry) {
  fmt::print("{}\n", title);
  for (const auto& entry : registry.entries())
    fmt::print("  {}\n      {}\n", fmt::join(entry.names, ", "), entry.summary);
}

void printNames() {
  printRegistry("Models, for `model.name`:", zoo::modelRegistry());
  printRegistry("\nData processors, for `data_processor`:", zoo::dataRegistry());
  fmt::print("\nExamples, for `config pull`:\n");
  // Each opens with a comment that says what it is.
  for (const auto& [name, text] : shippedExamples())
    fmt::print("  {:<13}{}\n", name, text.substr(2, text.find('\n') - 2));
}

}  // namespace

ConfigCommand::ConfigCommand(CLI::App& app)
    : command_(app.add_subcommand("config", "Check, explain and fetch configs")) {
  command_->require_subcommand(1);
  CLI::App& validate = *command_->add_subcommand("validate", "Report every mistake; needs no data");
  validate.footer(
      "Example: waferloom config validate params.yaml\nExit status: 0 valid, 2 invalid, 3 valid but not supported");
  CLI::App& show =
      *command_->add_subcommand("show", "Print a config in the `trainer:` layout, with its defaults filled in");
  show.footer("Example: waferloom config show old_params.yaml --model gpt2 > params.yaml");
  for (CLI::App* each : {&validate, &show}) {
    each->add_option("params", paths_, "A Model Zoo config")
        ->type_name("PARAMS.yaml")
        ->required()
        ->expected(1, each == &show ? 1 : -1);
    each->add_option("--model", model_, "The model, for a file that does not name it")->type_name("NAME");
  }
  command_->add_subcommand("schema", "Print a JSON Schema for editors")
      ->footer("Example: waferloom config schema > waferloom.schema.json")
      ->add_flag("--markdown", isMarkdown_, "Print the reference of all keys instead");
  command_->add_subcommand("list", "List models, data processors and examples")
      ->footer("Example: waferloom config list");
  CLI::App& pull = *command_->add_subcommand("pull", "Write an example config to NAME.yaml");
  pull.footer("Example: waferloom config pull llama -o configs");
  pull.add_option("name", example_, "As `config list` has it")->type_name("NAME")->required();
  pull.add_option("-o,--outdir", folder_, "The folder (default: this one)")->type_name("DIR");
  command_->footer("Example: waferloom config pull llama && waferloom config validate llama.yaml");
}

Status ConfigCommand::run() const {
  logToStandardError();
  if (command_->got_subcommand("validate")) validate();
  if (command_->got_subcommand("show")) show();
  if (command_->got_subcommand("schema"))
    fmt::print("{}", isMarkdown_ ? zoo::configReference() : zoo::configSchema().dump(2) + "\n");
  if (command_->got_subcommand("list")) printNames();
  if (command_->got_subcommand("pull")) pull();
  return Status::Done;
}

void ConfigCommand::validate() const {
  Mistakes mistakes;
  for (const std::string& path : paths_)
    if (mistakes.attempt([&] { zoo::rehearse(phasesIn(path, model_)); })) fmt::print("{} is valid\n", path);
  mistakes.raise();
}

void ConfigCommand::show() const {
  Settings phases = Settings::array();
  for (const zoo::Phase& phase : phasesIn(paths_.front(), model_))
    phases.push_back(Settings::object({{"trainer", phase.config.resolved()}}));
  fmt::print("{}", toYamlText(phases.size() == 1 ? phases.front() : Settings::object({{"trainer", phases}})));
}

void ConfigCommand::pull() const {
  const auto names = std::views::keys(shippedExamples());
  const std::string name = YamlValue::fromFlag("config pull", example_).oneOf({names.begin(), names.end()});
  const std::filesystem::path path = (std::filesystem::path(folder_) / (name + ".yaml")).lexically_normal();
  if (std::error_code ignored; exists(path, ignored))
    fail(Status::InvalidInput, "{} exists already; choose another folder with -o", path.string());
  writeFile(path, shippedExamples().at(name));
  fmt::print("Wrote {0}. To train it: waferloom fit {0}\n", path.string());
}

}  // namespace waferloom
