#include "passes/pe/builder.h"

#include <set>

#include "support/random.h"

namespace waferloom::pe {
namespace {

uint64_t hashOf(const Instruction& instruction) {
  uint64_t detail = instruction.action.index();
  if (const auto* vector = std::get_if<Vector>(&instruction.action)) detail = vector->hash();
  if (const auto* call = std::get_if<Call>(&instruction.action)) detail = call->slice;
  return random::bits(instruction.place, detail);
}

/// A short set of PEs for each group of drafts. Negative groups are left out.
std::vector<PeSet> setsOf(const Cells& draftOfCell, const std::vector<int>& groupOfDraft, size_t groupCount) {
  std::vector<std::map<std::vector<Span>, std::vector<Span>>> rowsByColumns(groupCount);
  std::vector<std::vector<Span>> columns(groupCount);
  std::vector<int> inRow;
  for (const std::vector<Interval> xs = draftOfCell.intervals(kX); const Interval& y : draftOfCell.intervals(kY)) {
    for (const Interval& x : xs) {
      const int group = groupOfDraft[draftOfCell.at(x, y)];
      if (group < 0) continue;
      if (columns[group].empty()) inRow.push_back(group);
      append(columns[group], {x.begin, x.end});
    }
    for (const int group : inRow) append(rowsByColumns[group][std::exchange(columns[group], {})], {y.begin, y.end});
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
std::vector<std::pair<const Value*, PeSet>> distinct(const std::deque<Builder::Draft>& drafts, const Cells& draftOfCell,
                                                     const Pick& pick) {
  const auto byValue = [](const Value* first, const Value* second) { return *first < *second; };
  std::map<const Value*, int, decltype(byValue)> groups;
  std::vector<int> groupOfDraft;
  for (const Builder::Draft& draft : drafts) {
    const Value* value = pick(draft);
    groupOfDraft.push_back(value == nullptr ? -1 : groups.try_emplace(value, groups.size()).first->second);
  }
  std::vector<PeSet> sets = setsOf(draftOfCell, groupOfDraft, groups.size());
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
    : program_(std::move(program)), drafts_(1), draftOfCell_(program_.area()), censuses_{{1}} {}

const std::vector<int>& Builder::separate(const Rectangle& pes) {
  separated_.clear();
  if (pes.peCount() == 0) return separated_;
  draftOfCell_.cutAround(pes, [&](int draft) { ++censuses_[draft].cells; });
  draftOfCell_.forEach(pes, [&](int draft) {
    if (censuses_[draft].cellsInRectangle++ == 0) separated_.push_back(draft);
  });
  const size_t draftsBefore = drafts_.size();
  for (int& draft : separated_) {
    const int64_t inside = std::exchange(censuses_[draft].cellsInRectangle, 0);
    censuses_[draft].replacement = draft;
    if (inside == censuses_[draft].cells) continue;
    censuses_[draft].cells -= inside;
    censuses_[draft].replacement = static_cast<int>(drafts_.size());
    drafts_.push_back(drafts_[draft]);
    censuses_.push_back({inside});
    draft = censuses_[draft].replacement;
  }
  if (drafts_.size() > draftsBefore)
    draftOfCell_.forEach(pes, [&](int& draft) { draft = censuses_[draft].replacement; });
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
  for (Draft& draft : drafts_)
    for (auto& [color, steps] : draft.routes) steps.back().wavelets.reset();
  return std::move(*this).finishPiece();
}

Program Builder::finishPiece() && {
  std::set<int> colors;
  for (const Draft& draft : drafts_)
    for (const auto& [color, steps] : draft.routes) colors.insert(color);
  for (const int color : colors) {
    const auto pick = [color](const Draft& draft) {
      return draft.routes.contains(color) ? &draft.routes.at(color) : nullptr;
    };
    for (auto& [steps, pes] : distinct<std::vector<RouteStep>>(drafts_, draftOfCell_, pick))
      program_.routes.push_back({std::move(pes), color, *steps, program_.place});
  }

  // Ports end their code with a mark, since they may not share it with PEs.
  static constexpr int kPortMark = -1;
  edit({{0, kPortRow}, {program_.size[kX], 1}}, [](Draft& draft) {
    if (!draft.instructions.empty()) draft.instructions.push_back(kPortMark);
  });
  const auto pick = [](const Draft& draft) { return draft.instructions.empty() ? nullptr : &draft.instructions; };
  for (auto& [numbers, pes] : distinct<std::vector<int>>(drafts_, draftOfCell_, pick)) {
    Block& body = program_.codes.emplace_back(std::move(pes), std::vector{Task{"main"}}, program_.place).tasks[0].body;
    for (const int number : *numbers)
      if (number != kPortMark) body.push_back(instructions_[number]);
  }
  return std::move(program_);
}

}  // namespace waferloom::pe
