#include "tools/contest/kgraph.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <utility>

#include "support/text.h"
#include "tools/contest/statements.h"

namespace waferloom::contest {
namespace {

constexpr int64_t kLongestGridSide = 2048;
constexpr size_t kMostKernels = 1000;
constexpr double kLargestWeight = 1e9;

double weightFrom(Statement& setting, std::string_view key) {
  const std::string text = setting.upTo("\n");
  const std::optional<double> number = parseNumber(text);
  if (!number || std::isnan(*number) || *number < 0 || *number > kLargestWeight)
    setting.refuse("{} must be a number from 0 to {:g}, but is '{}'", key, kLargestWeight, printable(text));
  return *number;
}

class GraphReader {
 public:
  KernelGraph read(const std::filesystem::path& path) && {
    Statements statements = readStatements(path);
    readSettings(statements.inFirstComment, path);
    const auto edges = std::ranges::stable_partition(statements.outsideComments,
                                                     [](const Statement& line) { return !line.contains("->"); });
    for (Statement& line : std::span(statements.outsideComments.begin(), edges.begin())) readNode(line);
    for (Statement& line : edges) readEdge(line);
    if (graph_.nodes.empty()) fail(Status::InvalidInput, "{} has no conv, dblock or cblock to place", path.string());
    return std::move(graph_);
  }

 private:
  struct Declared {
    std::string kind;
    std::string place;
    /// Absent for the input and the output.
    std::optional<int> kernel;
  };

  void readSettings(std::vector<Statement>& settings, const std::filesystem::path& path) {
    placer::Problem& problem = graph_.problem;
    const std::map<std::string, int*> sides = {{"width", &problem.width}, {"height", &problem.height}};
    const std::map<std::string, double*> numbers = {{"wdeltat", &problem.weights.time},
                                                    {"wlength", &problem.weights.wireLength},
                                                    {"wadapter", &problem.weights.adapter},
                                                    {"memlimit", &graph_.memoryLimit}};
    std::set<std::string> given;
    for (Statement& setting : settings) {
      if (!setting.contains("=")) continue;
      const std::string key = printable(setting.upTo("="));
      if (!given.insert(key).second) setting.refuse("{} is set twice", key);
      if (sides.contains(key)) {
        *sides.at(key) = static_cast<int>(setting.integer(key, 1, kLongestGridSide));
        setting.expectEnd();
      } else if (numbers.contains(key)) {
        *numbers.at(key) = weightFrom(setting, key);
      } else if (key != "test") {
        setting.refuse("'{}' is no setting; there are test, width, height, memlimit, wdeltat, wlength and wadapter",
                       key);
      }
    }
    // The contest's first statement had no adapters.
    for (const char* key : {"width", "height", "memlimit", "wdeltat", "wlength"})
      if (!given.contains(key))
        fail(Status::InvalidInput, "{}:1: the file must open with a comment that sets {}, as in (* {}=... *)",
             path.string(), key, key);
  }

  static std::pair<std::string, int64_t> readName(Statement& line) {
    std::string kind = line.word("a node, as in conv[1]");
    line.expect("[");
    const int64_t number = line.integer("the node's number", 0, kLargestSize * kLargestSize);
    line.expect("]");
    return {std::move(kind), number};
  }

  static NodeSizes readSizes(Statement& line, NodeKind kind) {
    const std::string_view keys = kind == NodeKind::Conv ? "HWCKRSTU" : "hwf";
    NodeSizes sizes = {kind, std::vector<int64_t>(keys.size())};
    while (!line.isAtEnd()) {
      const std::string key = line.word("a size, as in K=64");
      line.expect("=");
      if (key == "name") {
        line.expect("'");
        line.upTo("'");
        continue;
      }
      if (key.size() > 1 || keys.find(key) == std::string_view::npos)
        line.refuse("a {} has no size '{}'; it has {}", sizes.kindName(), key, fmt::join(keys, ", "));
      if (std::exchange(sizes.values[keys.find(key)], line.integer(key, 1, kLargestSize)) != 0)
        line.refuse("{} is given twice", key);
    }
    const std::vector<int64_t>& values = sizes.values;
    if (const auto missing = std::ranges::find(values, 0); missing != values.end())
      line.refuse("this {} lacks its size {}", sizes.kindName(), keys[missing - values.begin()]);
    if (kind == NodeKind::Conv && values[6] != values[7])
      fail(Status::Unsupported, "{}: the strides T={} and U={} differ, and the contest's model has only one",
           line.place(), values[6], values[7]);
    if (kind != NodeKind::Conv && values[2] % 4 != 0) line.refuse("f must be a multiple of 4, but is {}", values[2]);
    if (kind == NodeKind::CBlock && (values[0] % 2 != 0 || values[1] % 2 != 0))
      line.refuse("a cblock halves its image, so h and w must be even, but they are {} and {}", values[0], values[1]);
    return sizes;
  }

  void readNode(Statement& line) {
    const auto [kind, number] = readName(line);
    const auto [entry, isNew] = declared_.try_emplace(number, kind, line.place());
    if (!isNew) line.refuse("node {} is already defined at {}", number, entry->second.place);
    if (kind == "input" || kind == "output") return;
    const auto* known = std::ranges::find(kNodeKinds, kind);
    if (known == kNodeKinds.end())
      line.refuse("'{}' is no kind of node; there are {}, input and output", kind, fmt::join(kNodeKinds, ", "));
    if (graph_.nodes.size() == kMostKernels) line.refuse("a graph may have at most {} kernels", kMostKernels);

    placer::Problem& problem = graph_.problem;
    const NodeSizes sizes = readSizes(line, static_cast<NodeKind>(known - kNodeKinds.begin()));
    std::shared_ptr<const NodeModel>& model = models_[sizes];
    if (!model) model = std::make_shared<NodeModel>(sizes, graph_.memoryLimit, std::max(problem.width, problem.height));
    entry->second.kernel = static_cast<int>(graph_.nodes.size());
    graph_.nodes.push_back({number, sizes, model});
    problem.kernels.push_back({fmt::format("k{} ({}[{}] at {})", number, kind, number, line.place()), model});
  }

  std::optional<int> readEnd(Statement& line) const {
    const auto [kind, number] = readName(line);
    const auto node = declared_.find(number);
    if (node == declared_.end()) line.refuse("{}[{}] is not defined", kind, number);
    if (node->second.kind != kind)
      line.refuse("this calls node {} '{}', but {} defines it as '{}'", number, kind, node->second.place,
                  node->second.kind);
    if (line.accept(":")) line.word("a port, such as x or y");
    return node->second.kernel;
  }

  void readEdge(Statement& line) {
    const std::optional<int> from = readEnd(line);
    line.expect("->");
    const std::optional<int> to = readEnd(line);
    // The shape that follows does not enter the score.
    if (!line.accept(",")) line.expectEnd();
    if (line.upTo("->"); !line.isAtEnd()) line.refuse("each edge needs a line of its own");
    if (!from || !to) return;
    if (from == to) line.refuse("this edge leads from a kernel to itself");
    if (const auto [earlier, isNew] = edges_.try_emplace({*from, *to}, line.place()); !isNew)
      line.refuse("this edge is already given at {}", earlier->second);
    graph_.problem.wires.push_back({*from, *to});
  }

  KernelGraph graph_;
  std::map<int64_t, Declared> declared_;
  std::map<NodeSizes, std::shared_ptr<const NodeModel>> models_;
  std::map<std::pair<int, int>, std::string> edges_;
};

}  // namespace

KernelGraph readKernelGraph(const std::filesystem::path& path) { return GraphReader().read(path); }

}  // namespace waferloom::contest
