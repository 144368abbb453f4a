#include "tools/checkpoint_command.h"

#include <ATen/TensorOperators.h>

#include <map>

#include "support/text.h"
#include "trainer/storage/state_file.h"

namespace waferloom {
namespace {

std::string summaryOf(const State& entry) {
  const auto leaves = entry.leaves();
  if (leaves.size() == 1 && leaves.front().second == &entry) return entry.describe();
  int64_t tensors = 0;
  int64_t elements = 0;
  double bytes = 0;
  for (const auto& [key, leaf] : leaves)
    if (const auto* tensor = leaf->as<State::Tensor>()) {
      const int64_t count = c10::multiply_integers(tensor->sizes);
      ++tensors;
      elements += count;
      bytes += static_cast<double>(count) * static_cast<double>(c10::elementSize(tensor->type));
    }
  std::string text;
  if (tensors > 0)
    text = fmt::format("{} tensor(s), {} elements, {}", tensors, withCommas(elements), formatBytes(bytes));
  if (const int64_t others = std::ssize(leaves) - tensors; others > 0)
    text += fmt::format("{}{} plain value(s)", tensors > 0 ? "; " : "", others);
  return text.empty() ? "empty" : text;
}

/// How two leaves differ, if they do. Tensors are the same only bit for bit.
std::optional<std::string> differenceOf(const State& left, const State& right) {
  if (left.describe() != right.describe()) return fmt::format("{} against {}", left.describe(), right.describe());
  const auto* tensor = left.as<State::Tensor>();
  if (tensor == nullptr || tensor->sizes.empty()) return std::nullopt;
  const at::Tensor first = tensor->read().contiguous();
  const at::Tensor second = right.as<State::Tensor>()->read().contiguous();
  if (first.numel() == 0 || std::memcmp(first.const_data_ptr(), second.const_data_ptr(), first.nbytes()) == 0)
    return std::nullopt;
  int64_t count = 0;
  at::Tensor widest = first.new_zeros({}, at::kDouble);
  // In pieces, since whole tensors in float64 would take several times their own memory.
  constexpr int64_t kPiece = 1 << 20;
  for (int64_t begin = 0; begin < first.numel(); begin += kPiece) {
    const auto pieceOf = [&](const at::Tensor& whole) { return whole.view(-1).slice(0, begin, begin + kPiece); };
    const at::Tensor differs = pieceOf(first) != pieceOf(second);
    const at::Tensor gaps = (pieceOf(first).to(at::kDouble) - pieceOf(second).to(at::kDouble)).abs_();
    count += differs.sum().item<int64_t>();
    widest = widest.maximum(gaps.masked_fill_(differs.logical_not(), 0).max());
  }
  return fmt::format("{} of {} elements differ, by up to {:.3g}", withCommas(count), withCommas(first.numel()),
                     widest.item<double>());
}

}  // namespace

CheckpointCommand::CheckpointCommand(CLI::App& app)
    : command_(app.add_subcommand("checkpoint", "Look into, compare or export checkpoints")->require_subcommand(1)) {
  const auto add = [&](const std::string& name, const std::string& summary, const std::string& example) {
    CLI::App* action = command_->add_subcommand(name, summary);
    action->footer(fmt::format("Example: waferloom checkpoint {} {}", name, example));
    action->add_option("checkpoint", path_, "A .mdl or .safetensors file")->type_name("FILE")->required();
    return action;
  };
  add("info", "Check that a checkpoint is whole, and say what it holds", "model_dir/checkpoint_100.mdl --all")
      ->add_flag("--all", listsAll_, "List every tensor and value");
  CLI::App* comparing = add("diff", "List what differs between two checkpoints. Exits 0 if nothing does, else 1",
                            "a/checkpoint_100.mdl b/checkpoint_100.mdl --only model");
  comparing->add_option("other", otherPath_, "The second file")->type_name("FILE")->required();
  comparing->add_option("--only", onlyKeys_, "Compare only these top-level entries, such as model")
      ->type_name("KEY,...")
      ->delimiter(',')
      ->allow_extra_args(false);
  add("export", "Write the model's tensors as safetensors", "model_dir/checkpoint_100.mdl -o weights.safetensors")
      ->add_option("-o,--output,output", otherPath_,
                   "Never overwritten (default: the checkpoint's name, with .safetensors)")
      ->type_name("FILE");
  command_->footer("Example: waferloom checkpoint info model_dir/checkpoint_100.mdl");
}

Status CheckpointCommand::run() const {
  if (command_->got_subcommand("info")) return info();
  return command_->got_subcommand("diff") ? diff() : exportWeights();
}

Status CheckpointCommand::info() const {
  const StateFile file = openStateFile(path_);
  readThrough(file.state);
  fmt::print("{}: {}, {}\n", path_, file.format, formatBytes(static_cast<double>(std::filesystem::file_size(path_))));
  for (const auto& [name, entry] : file.state.entries()) {
    fmt::print("{:<16} {}\n", printable(name), summaryOf(entry));
    for (const auto& [key, leaf] : entry.leaves(name))
      if (leaf != &entry && (listsAll_ || leaf->as<State::Opaque>() != nullptr))
        fmt::print("  {}: {}\n", printable(key), leaf->describe());
  }
  return Status::Done;
}

Status CheckpointCommand::diff() const {
  std::array states = {openStateFile(path_).state, openStateFile(otherPath_).state};
  for (const std::string& key : onlyKeys_)
    if (states[0].find(key) == nullptr && states[1].find(key) == nullptr)
      fail(Status::InvalidInput, "--only: neither file has the entry '{}'", key);
  // The config, which says where each run took place, is no part of the state.
  for (State& state : states)
    state.eraseIf([&](const std::string& key) {
      return onlyKeys_.empty() ? key == kMetadataKey : std::ranges::count(onlyKeys_, key) == 0;
    });

  std::map<std::string, std::array<const State*, 2>> pairs;
  for (const size_t side : {0, 1})
    for (const auto& [key, leaf] : states[side].leaves()) pairs[key][side] = leaf;
  int64_t differences = 0;
  for (const auto& [key, leaves] : pairs) {
    const auto [left, right] = leaves;
    std::optional<std::string> difference = "only in " + (left != nullptr ? path_ : otherPath_);
    if (left != nullptr && right != nullptr) difference = differenceOf(*left, *right);
    differences += difference.has_value();
    if (!difference && left->as<State::Opaque>() != nullptr) difference = "not compared: " + left->describe();
    if (difference) fmt::print("{}: {}\n", printable(key), *difference);
  }
  fmt::print("{} of {} tensors and values differ\n", differences, pairs.size());
  return differences == 0 ? Status::Done : Status::RunFailed;
}

Status CheckpointCommand::exportWeights() const {
  const std::filesystem::path output = otherPath_.empty()
                                           ? std::filesystem::path(path_).replace_extension(".safetensors")
                                           : std::filesystem::path(otherPath_);
  const StateFile file = openStateFile(path_);
  const State* model = file.state.find("model");
  if (model == nullptr) fail(Status::InvalidInput, "{} has no entry 'model' to export", path_);
  if (std::error_code ignored; exists(symlink_status(output, ignored)))
    fail(Status::InvalidInput, "{} exists already; remove it, or give another name with -o", output.string());
  saveSafetensors(*model, output);
  fmt::print("Wrote {}: {}\n", output.string(), summaryOf(*model));
  return Status::Done;
}

}  // namespace waferloom
