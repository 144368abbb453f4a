#include "runtime/report/layer_names.h"

#include <fmt/ranges.h>

#include <ranges>

#include "support/text.h"

namespace waferloom {
namespace {

struct ModuleNode {
  std::map<std::string, ModuleNode> children;
  /// Null for a path that only leads to modules.
  const WeightShapes::value_type* module = nullptr;

  /// Empty if there are no weights in it.
  std::string signature() const {
    std::string text = module == nullptr || module->second.empty() ? "" : fmt::format("{}", module->second);
    for (const auto& [name, child] : children)
      if (const std::string inner = child.signature(); !inner.empty()) text += fmt::format("{}({})", name, inner);
    return text;
  }
};

std::optional<int64_t> layerNumber(const std::string& name) {
  const std::optional<int64_t> number = parseInteger(name);
  return number >= 0 && std::to_string(*number) == name ? number : std::nullopt;
}

/// "{0,2-5}".
std::string describeNumbers(const std::set<int64_t>& numbers) {
  std::vector<Interval> runs;
  for (const int64_t number : numbers)
    if (!runs.empty() && runs.back().end == number - 1) {
      runs.back().end = number;
    } else {
      runs.push_back({number, number});
    }
  std::vector<std::string> texts;
  texts.reserve(runs.size());
  for (const auto [first, last] : runs)
    texts.push_back(first == last ? std::to_string(first) : fmt::format("{}-{}", first, last));
  return fmt::format("{{{}}}", fmt::join(texts, ","));
}

void nameModules(const ModuleNode& node, const std::string& prefix, std::map<std::string, std::string>& folded) {
  std::map<std::string, std::set<int64_t>> alike;
  size_t numbered = 0;
  for (const auto& [name, child] : node.children)
    if (const std::optional<int64_t> number = layerNumber(name)) {
      alike[child.signature()].insert(*number);
      ++numbered;
    }
  std::map<std::string, std::string> labels;
  for (const auto& [signature, numbers] : alike)
    if (!signature.empty() && (numbers.size() > 1 || numbered == 1)) {
      const std::string label = numbers.size() == numbered ? "*" : describeNumbers(numbers);
      for (const int64_t number : numbers) labels[std::to_string(number)] = label;
    }
  for (const auto& [name, child] : node.children) {
    const std::string path = prefix + labels.try_emplace(name, name).first->second;
    if (child.module != nullptr) folded[child.module->first] = path;
    nameModules(child, path + ".", folded);
  }
}

}  // namespace

std::map<std::string, std::string> foldLayerNames(const WeightShapes& modules) {
  ModuleNode root;
  for (const WeightShapes::value_type& module : modules) {
    ModuleNode* node = &root;
    for (const auto name : std::views::split(module.first, '.')) node = &node->children[{name.begin(), name.end()}];
    node->module = &module;
  }
  std::map<std::string, std::string> folded;
  if (root.module != nullptr) folded[""] = "";
  nameModules(root, "", folded);
  return folded;
}

}  // namespace waferloom
