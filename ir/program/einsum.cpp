#include "ir/program/einsum.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

namespace waferloom {
namespace {

/// Stands for a tensor with no dimensions, so that it differs from no tensor at all.
constexpr char kScalarMark = '.';

char letterOf(int dim) { return static_cast<char>('a' + dim); }

std::optional<std::vector<Dims>> parseSide(std::string_view text) {
  std::vector<Dims> tensors(text.empty() ? 0 : 1);
  for (const char letter : text) {
    if (letter == ',') {
      tensors.emplace_back();
    } else if (letter >= 'a' && letter <= 'z') {
      tensors.back().push_back(letter - 'a');
    } else if (letter != kScalarMark) {
      return std::nullopt;
    }
  }
  return tensors;
}

std::string printSide(const std::vector<Dims>& tensors) {
  std::string text;
  for (const Dims& dims : tensors) {
    if (!text.empty()) text += ',';
    if (dims.empty()) text += kScalarMark;
    text += lettersOf(dims);
  }
  return text;
}

}  // namespace

std::string lettersOf(const Dims& dims) {
  std::string letters;
  for (const int dim : dims) letters += letterOf(dim);
  return letters;
}

std::optional<Einsum> Einsum::parse(std::string_view text) {
  const size_t arrow = text.find("->");
  if (arrow == std::string_view::npos) return std::nullopt;
  const auto inputs = parseSide(text.substr(0, arrow));
  const auto outputs = parseSide(text.substr(arrow + 2));
  if (!inputs || !outputs) return std::nullopt;
  return Einsum{*inputs, *outputs};
}

std::string Einsum::toString() const { return printSide(inputs) + "->" + printSide(outputs); }

int Einsum::rank() const {
  int rank = 0;
  for (const auto* side : {&inputs, &outputs})
    for (const Dims& dims : *side)
      for (const int dim : dims) rank = std::max(rank, dim + 1);
  return rank;
}

std::vector<Dims> Einsum::subscripts() const {
  std::vector<Dims> all = inputs;
  all.insert(all.end(), outputs.begin(), outputs.end());
  return all;
}

bool Einsum::combinesAny() const {
  return std::ranges::any_of(outputs, [rank = rank()](const Dims& dims) { return std::ssize(dims) < rank; });
}

std::string Einsum::mismatch(const std::vector<Shape>& shapes) const {
  const std::vector<Dims> all = subscripts();
  for (const int dim : std::views::join(all))
    if (dim < 0 || dim > 'z' - 'a') return fmt::format("subscript {} is none of the letters a to z", dim);
  if (all.size() != shapes.size())
    return fmt::format("\"{}\" relates {} tensors, but there are {}", toString(), all.size(), shapes.size());
  std::vector<std::optional<int64_t>> seen(rank());
  for (size_t tensor = 0; tensor < all.size(); ++tensor) {
    if (all[tensor].size() != shapes[tensor].size())
      return fmt::format("tensor {} has rank {}, but {} subscripts", tensor, shapes[tensor].size(), all[tensor].size());
    for (size_t i = 0; i < all[tensor].size(); ++i) {
      const int dim = all[tensor][i];
      if (std::ranges::count(all[tensor], dim) > 1)
        return fmt::format("tensor {} repeats subscript '{}'", tensor, letterOf(dim));
      const int64_t extent = seen[dim].value_or(shapes[tensor][i]);
      if (extent != shapes[tensor][i])
        return fmt::format("dimension '{}' is both {} and {} long", letterOf(dim), extent, shapes[tensor][i]);
      seen[dim] = extent;
    }
  }
  for (const int dim : allDims(seen.size()))
    if (!seen[dim]) return fmt::format("no tensor has dimension '{}'", letterOf(dim));
  return {};
}

Shape Einsum::extents(const std::vector<Shape>& shapes) const {
  Shape extents(rank());
  const std::vector<Dims> all = subscripts();
  for (size_t tensor = 0; tensor < all.size(); ++tensor)
    for (size_t i = 0; i < all[tensor].size(); ++i) extents[all[tensor][i]] = shapes[tensor][i];
  return extents;
}

}  // namespace waferloom
