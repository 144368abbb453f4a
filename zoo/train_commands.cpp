#include "zoo/train_commands.h"

#include <fmt/ranges.h>
#include <spdlog/spdlog.h>

#include <csignal>

#include "support/terminal.h"
#include "support/text.h"
#include "zoo/legacy_layout.h"

namespace waferloom {

struct TrainCommands::Flag {
  std::string name;
  /// Empty for a switch. "TEXT..." takes any number of values.
  std::string valueName;
  std::string help;
  std::string shortName;
  /// The key that it sets, if that is not its name, and for a switch the value.
  std::string key;
  std::string value = "true";
};

namespace {

constexpr const char* kDeviceKey = "target_device";

/// A flag with an open number of values takes a device that follows it for one of them.
void refuseDeviceAsValue(const std::string& flag, const std::string& value) {
  if (value == "CSX" || value == "CPU" || value == "GPU")
    fail(Status::InvalidInput, "{0} would take {1} as its value; put {1} before it", flag, value);
}

zoo::Mode modeNamed(const std::string& name) {
  if (name == "train") return zoo::Mode::Train;
  if (name == "eval" || name == "validate") return zoo::Mode::Validate;
  return name == "eval_all" || name == "validate_all" ? zoo::Mode::ValidateAll : zoo::Mode::Fit;
}

/// `problem`, unless the command lacks one of its own commands.
std::string findCause(const CLI::App& command, const std::string& problem) {
  std::vector<std::string> names;
  for (const CLI::App* each : command.get_subcommands({})) names.push_back(each->get_name());
  if (names.empty() || command.get_require_subcommand_min() == 0) return problem;
  const std::vector<std::string> words = command.remaining();
  if (const std::optional<std::string> meant = words.empty() ? std::nullopt : nearestName(words.front(), names))
    return fmt::format("there is no command '{}'; did you mean '{}'?", printable(words.front()), *meant);
  return fmt::format("a command is needed: {}", fmt::join(names, ", "));
}

std::string describeUsageError(const CLI::App* command, const CLI::Error& error) {
  std::string words = command->get_name();
  while (!command->get_subcommands().empty()) {
    command = command->get_subcommands().front();
    words += " " + command->get_name();
  }
  return fmt::format("{} {}\nSee `{} --help`\n", inked("error:", Ink::Red, stderr), findCause(*command, error.what()),
                     words);
}

}  // namespace

std::optional<Status> parseArguments(CLI::App& app, std::vector<std::string> arguments) {
  // CLI11 takes them in reverse, and has no short flag of two letters.
  std::ranges::reverse(arguments);
  std::ranges::replace(arguments, std::string("-cs"), std::string("--cs_ip"));
  for (std::string& word : arguments)
    if (word.starts_with("--")) std::replace(word.begin() + 2, std::ranges::find(word, '='), '-', '_');
  app.failure_message(describeUsageError);
  try {
    app.parse(arguments);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? Status::Done : Status::InvalidInput;
  }
  return std::nullopt;
}

TrainCommands::TrainCommands(CLI::App& app) {
  for (const auto& [name, summary, example] : std::initializer_list<std::array<const char*, 3>>{
           {"fit", "Train a model, or check that it compiles and fits", "demo.yaml --compile_only --grid 32x32"},
           {"validate", "Evaluate the newest checkpoint, or one that is named", "params.yaml -o model_dir"},
           {"validate_all", "Evaluate every checkpoint on every loader",
            "params.yaml --checkpoint_path 'model_dir/*00.mdl'"}})
    addCommand(app, name, summary, example)
        .add_option("params", params_, "A Model Zoo config")
        ->type_name("PARAMS.yaml")
        ->required();
  addRunOptions(addCommand(app, "run", "The same, with the arguments of Model Zoo's run.py",
                           "CSX --params params.yaml --mode train_and_eval"));
}

CLI::App& TrainCommands::addCommand(CLI::App& app, const std::string& name, const std::string& summary,
                                    const std::string& example) {
  CLI::App& command = *app.add_subcommand(name, summary);
  command.callback([this, name] { command_ = name; });
  command.footer(
      fmt::format("Example: waferloom {} {}\nExit status: 0 done, 1 the run failed, 2 invalid input, 3 not supported, "
                  "4 does not fit",
                  name, example));
  const std::vector<std::pair<std::string, std::vector<Flag>>> groups = {
      {"The run",
       {{kDeviceKey, "CSX|CPU", "The simulated wafer, or eager libtorch (default: the file's, else CSX)"},
        {"model_dir", "DIR", "For checkpoints, logs and reports; using one again resumes (default: ./model_dir)", "-o"},
        {"validate_only", "", "Check the config, trace and verify the graph, then stop"},
        {"compile_only", "", "Run all passes, save the executable and the report, then stop"},
        {"compile_dir", "DIR", "Where executables are saved and reused (default: MODEL_DIR/compile)", "-c"},
        {"max_steps", "N", "Stop after this global step"},
        {"eval_steps", "N", "Batches for each validation (default: one pass)"},
        {"checkpoint_path", "FILE", "A .mdl or .safetensors file to load (default: the newest in MODEL_DIR)"},
        {"load_checkpoint_states", "KEY,...", "Load only these entries of it, such as model"},
        {"disable_strict_checkpoint_loading", "", "Load it even if its tensors or data are not this run's"},
        {"model", "NAME", "The model, for a file that does not name it"},
        {"logging", "LEVEL", "DEBUG, INFO, WARNING, ERROR or CRITICAL"}}},
      {"The wafer",
       {{"wafer", "NAME|FILE", "wse1, wse2, wse3 or a wafer file (default: wse3)"},
        {"grid", "WxH", "Spread over exactly this rectangle of PEs (default: chosen by cost)"},
        {"block", "WxH", "PEs whose tiles the host joins; 1x1 runs each PE on its planned SRAM (default: all)"},
        {"threads", "N", "Host threads; results on CSX do not depend on it (default: all cores)"},
        {"engine", "fast|cycle", "Estimate simulated time, or count it wavelet by wavelet (default: fast)"},
        {"execution_strategy", "NAME", "weight_streaming (default), pipeline, or auto for the faster that fits"},
        {"stages", "N", "The rectangles of a pipeline (default: the fastest number)"},
        {"num_csx", "N", "The wafers that share each batch; ranks of torchrun or srun divide them (default: 1)"},
        {"dump_ir", "", "Write the IR after each pass to MODEL_DIR/ir"},
        {"verify_pe", "", "Lower to each PE's code and routes, and verify them; minutes at full size"}}},
      {"For Cerebras's clusters; accepted, without effect",
       {{"cbcore_image", "TEXT"},
        {"credentials_path", "TEXT"},
        {"debug_args", "TEXT..."},
        {"debug_args_path", "TEXT"},
        {"disable_version_check"},
        {"ini", "TEXT..."},
        {"job_labels", "TEXT..."},
        {"job_priority", "TEXT"},
        {"job_time_sec", "N"},
        {"mgmt_address", "TEXT"},
        {"mgmt_namespace", "TEXT"},
        {"mount_dirs", "TEXT..."},
        {"multireplica"},
        {"num_act_servers", "N"},
        {"num_wgt_servers", "N"},
        {"num_workers_per_csx", "N"},
        {"python_paths", "TEXT..."},
        {"wsc_log_level", "TEXT..."}}}};
  for (const auto& [group, flags] : groups)
    for (const Flag& flag : flags) addFlag(command, flag, group);
  if (name == "fit" || name == "run")
    command.add_flag("--skip_finished", skipsFinished_, "Exit with 0 if a checkpoint has already reached max_steps")
        ->group(groups.front().first);
  return command;
}

void TrainCommands::addRunOptions(CLI::App& command) {
  const auto choose = [this](const std::string& flag, const std::string& device) {
    settings_.emplace_back(kDeviceKey, YamlValue::fromFlag(flag, device));
  };
  command.add_option_function<std::string>("target", std::bind_front(choose, "the device"), "As --target_device")
      ->type_name("CSX|CPU");
  command.add_option("-p,--params", params_, "A Model Zoo config (default: configs/params.yaml)")
      ->type_name("FILE")
      ->take_last();
  command
      .add_option("-m,--mode", mode_,
                  fmt::format("{} (default: runconfig.mode, else train)", fmt::join(zoo::runModes(), ", ")))
      ->type_name("MODE")
      ->take_last();

  const std::string older = "From older releases";
  command
      .add_option_function<std::string>(
          "--cs_ip",
          [choose](const std::string& address) {
            refuseDeviceAsValue("--cs_ip", address);
            choose("--cs_ip", "CSX");
          },
          "Selects CSX; the address is never contacted. Also -cs")
      ->type_name("[HOST[:PORT]]")
      ->expected(0, 1)
      ->take_last()
      ->group(older);
  for (const Flag& flag : std::initializer_list<Flag>{
           {"appliance", "", "As CSX", "", kDeviceKey, "CSX"},
           {"cpu", "", "As CPU", "", kDeviceKey, "CPU"},
           {"device", "CSX|CPU", "As --target_device", "", kDeviceKey},
           {"is_pretrained_checkpoint", "", "As --load_checkpoint_states model", "", "load_checkpoint_states", "model"},
           {"steps", "N", "Train this many further steps", "", "num_steps"}})
    addFlag(command, flag, older);
}

void TrainCommands::addFlag(CLI::App& command, const Flag& flag, const std::string& group) {
  const std::string names = (flag.shortName.empty() ? "--" : flag.shortName + ",--") + flag.name;
  const auto set = [this, flag](const std::string& text) {
    settings_.emplace_back(flag.key.empty() ? flag.name : flag.key, YamlValue::fromFlag("--" + flag.name, text));
  };
  CLI::Option* option = nullptr;
  if (flag.valueName.empty()) {
    option = command.add_flag_callback(names, std::bind_front(set, flag.value), flag.help);
  } else if (flag.valueName == "TEXT...") {
    option = command.add_option_function<std::vector<std::string>>(
        names,
        [set, names](const std::vector<std::string>& values) {
          for (const std::string& value : values) refuseDeviceAsValue(names, value);
          set("");
        },
        flag.help);
  } else {
    option = command.add_option_function<std::string>(names, set, flag.help)->type_name(flag.valueName)->take_last();
  }
  option->group(group);
}

void TrainCommands::checkDeviceFlags() const {
  const YamlValue* first = nullptr;
  for (const auto& [key, value] : settings_) {
    if (key != kDeviceKey) continue;
    if (first == nullptr) first = &value;
    if (lowerCase(first->text()) != lowerCase(value.text()))
      value.invalid(fmt::format("selects {}, but {} is {}; keep one", value.text(), first->place(), first->text()));
    if (value.place() == "--cs_ip") spdlog::info("--cs_ip: selects the simulated CSX; no address is contacted");
  }
}

Status TrainCommands::run(const zoo::Extension& extension) const {
  // The reader of the log may go away at any time, which is no reason to lose the run or its exit status.
  std::signal(SIGPIPE, SIG_IGN);
  startLogging();
  checkDeviceFlags();
  Mistakes mistakes;
  const YamlValue file = extension.adaptFile(YamlValue::load(params_, &mistakes), settings_);
  std::string name = command_;
  if (command_ == "run") {
    const std::optional<YamlValue> given = mode_ ? YamlValue::fromFlag("--mode", *mode_) : zoo::findLegacyMode(file);
    name = given ? given->oneOf(zoo::runModes()) : "train";
  }
  const zoo::Mode mode = modeNamed(name);
  YamlValue::Entries flags = settings_;
  if (name.ends_with("_only")) flags.emplace_back(name, YamlValue::fromFlag("--mode", "true"));
  for (const auto& [key, value] : flags)
    if (!zoo::trains(mode) && (key == "max_steps" || key == "num_steps"))
      value.notice("has no effect, since nothing is trained; --eval_steps limits a validation");
  const std::vector<zoo::Phase> phases = zoo::readPhases(file, flags, mode, mistakes, extension);
  zoo::joinRanks(phases).together([&] {
    std::vector<zoo::RunConfig> runs = zoo::planRuns(phases, mode);
    std::ranges::for_each(runs, extension.amendRun);
    zoo::execute(runs, skipsFinished_);
  });
  return Status::Done;
}

}  // namespace waferloom
