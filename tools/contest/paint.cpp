#include "tools/contest/paint.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "support/text.h"
#include "tools/contest/statements.h"

namespace waferloom::contest {
namespace {

void readDefinition(Statement& line, const Node& node, Parameters& parameters) {
  if (!parameters.c.empty()) line.refuse("k{} is defined twice", node.number);
  NodeSizes sizes = node.sizes;
  const std::string kind = line.word("conv, dblock or cblock");
  if (kind != sizes.kindName()) line.refuse("k{} is a {} in the graph, not a {}", node.number, sizes.kindName(), kind);
  line.expect("(");
  for (int64_t& size : sizes.values) size = line.integer("a problem size", 1, kLargestSize);
  if (sizes != node.sizes)
    line.refuse("k{} has the sizes {} in the graph, not {}", node.number, fmt::join(node.sizes.values, " "),
                fmt::join(sizes.values, " "));
  parameters.h = line.integer("h", 1, kLargestSize);
  parameters.w = line.integer("w", 1, kLargestSize);
  for (size_t i = 0; i < node.model->convolutionCount(); ++i)
    parameters.c.push_back(line.integer("c", 1, kLargestSize));
  for (size_t i = 0; i < node.model->convolutionCount(); ++i)
    parameters.k.push_back(line.integer("k", 1, kLargestSize));
  line.expect(")");
  line.expectEnd();
}

void readPosition(Statement& line, const Node& node, Painted& painted) {
  if (!painted.place.empty()) line.refuse("k{} is already placed at {}", node.number, painted.place);
  line.expect("(");
  painted.x = line.integer("x", 0, kLargestSize);
  painted.y = line.integer("y", 0, kLargestSize);
  const std::string rotation = line.word("R0 or R90");
  if (rotation != "R0" && rotation != "R90") line.refuse("the rotation must be R0 or R90, not {}", rotation);
  painted.isRotated = rotation == "R90";
  painted.place = line.place();
  line.expect(")");
  line.expectEnd();
}

}  // namespace

Painting paintingOf(const KernelGraph& graph, const placer::FloorPlan& plan) {
  Painting painting;
  for (size_t i = 0; i < plan.size(); ++i)
    painting.push_back({graph.nodes[i].model->parametersOf(plan[i].variant), plan[i].x, plan[i].y, plan[i].isRotated,
                        "internal error"});
  return painting;
}

std::string toPaintText(const KernelGraph& graph, const Painting& painting) {
  std::string text = "include \"common.paint\"\n";
  std::string names;
  for (size_t i = 0; i < painting.size(); ++i) {
    const Node& node = graph.nodes[i];
    const auto& [parameters, x, y, isRotated, place] = painting[i];
    text += fmt::format("k{} = {}( {} {} {} {} {} )\n", node.number, node.sizes.kindName(),
                        fmt::join(node.sizes.values, " "), parameters.h, parameters.w, fmt::join(parameters.c, " "),
                        fmt::join(parameters.k, " "));
    text += fmt::format("k{0} : name('k{0})\nk{0} : place({1} {2} {3})\n", node.number, x, y, isRotated ? "R90" : "R0");
    names += fmt::format(" k{}", node.number);
  }
  return text + "kmap = union(" + names + " )\n";
}

Painting readPainting(const KernelGraph& graph, const std::filesystem::path& path) {
  Painting painting(graph.nodes.size());
  bool isInUnion = false;
  for (Statement& line : readStatements(path).outsideComments) {
    if (isInUnion || line.contains("union")) {
      isInUnion = !line.contains(")");
      continue;
    }
    const std::string name = line.word("a kernel, as in k1");
    if (name == "include") continue;
    const std::optional<int64_t> number = name.starts_with('k') ? parseInteger(name.substr(1)) : std::nullopt;
    const auto node = std::ranges::find(graph.nodes, number.value_or(-1), &Node::number);
    if (node == graph.nodes.end()) line.refuse("the graph has no kernel {}", name);
    Painted& painted = painting[node - graph.nodes.begin()];
    if (line.accept("=")) {
      readDefinition(line, *node, painted.parameters);
      continue;
    }
    line.expect(":");
    if (line.accept("name")) continue;
    line.expect("place");
    readPosition(line, *node, painted);
  }
  for (size_t i = 0; i < painting.size(); ++i)
    if (painting[i].parameters.c.empty() || painting[i].place.empty())
      fail(Status::InvalidInput, "{} does not {} {}", path.string(),
           painting[i].parameters.c.empty() ? "define" : "place", graph.problem.kernels[i].name);
  return painting;
}

}  // namespace waferloom::contest
