#include "passes/pe/builder.h"

#include <set>
#include <span>

#include "support/random.h"

namespace waferloom::pe {
namespace {

uint64_t hashOf(const Instruction& instruction) {
  uint64_t detail = instruction.action.index();
  if (const auto* vector = std::get_if<Vector>(&instruction.action)) detail = vector->hash();
  if (const auto* call = std::get_if<Call>(&instruction.action)) detail = call->slice;
  return random::bits(instruction.place, detail);
}

/// Turns "which group is each node in" into a short set of PEs for each group. Negative groups are left out.
std::vector<PeSet> setsOf(const Rectangle& area, size_t groupCount, const std::function<int(int64_t)>& groupOfNode) {
  std::vector<std::map<std::vector<Span>, std::vector<Span>>> rowsByColumns(groupCount);
  std::vector<std::vector<Span>> columns(groupCount);
  std::vector<int> inRow;
  for (int64_t y = area.origin[kY]; y < area.end(kY); ++y) {
    for (int64_t x = 0; x < area.size[kX]; ++x) {
      const int group = groupOfNode(area.indexOf({}, {x, y}));
      if (group < 0) continue;
      if (columns[group].empty()) inRow.push_back(group);
      append(columns[group], {x, x + 1});
    }
    for (const int group : inRow) append(rowsByColumns[group][std::exchange(columns[group], {})], {y, y + 1});
    inRow.clear();
  }
  std::vector<PeSet> sets(groupCount);
  for (size_t group = 0; group < groupCount; ++group)
    for (const auto& [xs, ys] : rowsByColumns[group])
      for (const Span& y : ys)
        for (const Span& x : xs) sets[group].push_back({x, y});
  return sets;
}

/// The distinct values that `pick` finds in the drafts, each with the PEs that have it. `pick` gives null for none.
template <typename Value, typename Pick>
std::vector<std::pair<const Value*, PeSet>> distinct(const std::deque<Builder::Draft>& drafts,
                                                     const std::vector<int>& draftOfNode, const Rectangle& area,
                                                     const Pick& pick) {
  const auto byValue = [](const Value* first, const Value* second) { return *first < *second; };
  std::map<const Value*, int, decltype(byValue)> groups;
  std::vector<int> groupOfDraft;
  for (const Builder::Draft& draft : drafts) {
    const Value* value = pick(draft);
    groupOfDraft.push_back(value == nullptr ? -1 : groups.try_emplace(value, groups.size()).first->second);
  }
  std::vector<PeSet> sets = setsOf(area, groups.size(), [&](int64_t node) { return groupOfDraft[draftOfNode[node]]; });
  std::vector<std::pair<const Value*, PeSet>> result;
  result.reserve(groups.size());
  for (const auto& [value, group] : groups) result.emplace_back(value, std::move(sets[group]));
  std::ranges::sort(result, {}, [](const auto& entry) {
    return std::pair(entry.second.front()[kY].begin, entry.second.front()[kX].begin);
  });
  return result;
}

}  // namespace

Rectangle strip(int axis, Interval along, Interval across) {
  const Interval x = axis == kX ? along : across;
  const Interval y = axis == kX ? across : along;
  return {{x.begin, y.begin}, {x.size(), y.size()}};
}

Builder::Builder(Program program)
    : program_(std::move(program)),
      drafts_(1),
      draftOfNode_(program_.area().peCount()),
      censuses_{{program_.area().peCount()}} {}

const std::vector<int>& Builder::separate(const Rectangle& pes) {
  const auto forEachNode = [&, area = program_.area()](const auto& visit) {
    for (int64_t y = 0; y < pes.size[kY]; ++y)
      for (int& draft : std::span(draftOfNode_).subspan(area.indexOf(pes, {0, y}), pes.size[kX])) visit(draft);
  };
  separated_.clear();
  forEachNode([&](int draft) {
    if (censuses_[draft].nodesInRectangle++ == 0) separated_.push_back(draft);
  });
  const size_t draftsBefore = drafts_.size();
  for (int& draft : separated_) {
    const int64_t inside = std::exchange(censuses_[draft].nodesInRectangle, 0);
    censuses_[draft].replacement = draft;
    if (inside == censuses_[draft].nodes) continue;
    censuses_[draft].nodes -= inside;
    censuses_[draft].replacement = static_cast<int>(drafts_.size());
    drafts_.push_back(drafts_[draft]);
    censuses_.push_back({inside});
    draft = censuses_[draft].replacement;
  }
  if (drafts_.size() > draftsBefore) forEachNode([&](int& draft) { draft = censuses_[draft].replacement; });
  return separated_;
}

int Builder::intern(Instruction instruction) {
  const uint64_t hash = hashOf(instruction);
  for (auto [known, end] = instructionsByHash_.equal_range(hash); known != end; ++known)
    if (instructions_[known->second] == instruction) return known->second;
  instructions_.push_back(std::move(instruction));
  return instructionsByHash_.emplace(hash, instructions_.size() - 1)->second;
}

void Builder::append(Draft& draft, Action action) {
  if (const auto* vector = std::get_if<Vector>(&action); vector != nullptr && vector->microthread) {
    draft.busyMicrothreads |= 1U << *vector->microthread;
    draft.startedAt[*vector->microthread] = moment_;
  }
  draft.instructions.push_back(intern({std::move(action), place_}));
}

void Builder::append(const Rectangle& pes, const Action& action) {
  edit(pes, [&](Draft& draft) { append(draft, action); });
}

void Builder::wait(Draft& draft, unsigned microthreads) {
  for (int microthread = 0; microthread < kMicrothreads; ++microthread)
    if ((draft.busyMicrothreads & microthreads) >> microthread & 1U) append(draft, Wait{microthread});
  draft.busyMicrothreads &= ~microthreads;
}

void Builder::waitForStartsAt(Draft& draft, int64_t moment) {
  for (int microthread = 0; microthread < kMicrothreads; ++microthread)
    if (draft.startedAt[microthread] == moment) wait(draft, 1U << microthread);
}

void Builder::route(const Rectangle& pes, int color, const RouteStep& step) {
  edit(pes, [&](Draft& draft) {
    std::vector<RouteStep>& steps = draft.routes[color];
    if (steps.empty() || steps.back().from != step.from || steps.back().to != step.to) {
      steps.push_back(step);
      return;
    }
    steps.back().wavelets.value() += step.wavelets.value();
  });
}

Program Builder::finish() && {
  std::set<int> colors;
  for (Draft& draft : drafts_)
    for (auto& [color, steps] : draft.routes) {
      colors.insert(color);
      // Nothing follows, so it need not count, and routes that differ only there become one.
      steps.back().wavelets.reset();
    }
  for (const int color : colors) {
    const auto pick = [color](const Draft& draft) {
      return draft.routes.contains(color) ? &draft.routes.at(color) : nullptr;
    };
    for (auto& [steps, pes] : distinct<std::vector<RouteStep>>(drafts_, draftOfNode_, program_.area(), pick))
      program_.routes.push_back({std::move(pes), color, *steps, program_.place});
  }

  // Ports end their code with a mark, since they may not share it with PEs.
  static constexpr int kPortMark = -1;
  edit({{0, kPortRow}, {program_.size[kX], 1}}, [](Draft& draft) {
    if (!draft.instructions.empty()) draft.instructions.push_back(kPortMark);
  });
  const auto pick = [](const Draft& draft) { return draft.instructions.empty() ? nullptr : &draft.instructions; };
  for (auto& [numbers, pes] : distinct<std::vector<int>>(drafts_, draftOfNode_, program_.area(), pick)) {
    Block& body = program_.codes.emplace_back(std::move(pes), std::vector{Task{"main"}}, program_.place).tasks[0].body;
    for (const int number : *numbers)
      if (number != kPortMark) body.push_back(instructions_[number]);
  }
  return std::move(program_);
}

}  // namespace waferloom::pe
