// An element travels along its source's row, then along the columns of those who want it, and is multicast on the way.
// So the two axes are planned apart, as legs, and a transfer is what a row leg and a column leg have in common.
// Where columns go first, read "row" as "column" and the other way round.
//
// Each PE has one instruction that sends and one that receives. The routers' steps decide which wavelets reach it.
#include "passes/pe/exchange.h"

#include <algorithm>

#include "passes/pe/lines.h"

namespace waferloom::pe {
namespace {

struct Leg {
  std::vector<Box> boxes;
  Multicast path;
};

/// Each holder serves the positions that are nearer to it than to the holders beside it.
void addLegs(std::vector<Leg>& legs, int axis, const std::vector<Box>& boxes, const std::vector<Interval>& holders,
             const std::vector<Interval>& wanting) {
  for (size_t group = 0; group < holders.size(); ++group)
    for (int64_t holder = holders[group].begin; holder < holders[group].end; ++holder) {
      Interval served = only(holder);
      if (holder == holders[group].begin)
        served.begin = group == 0 ? kPortRow : (holders[group - 1].end - 1 + holder) / 2 + 1;
      if (holder == holders[group].end - 1)
        served.end = group + 1 == holders.size() ? wanting.back().end : (holder + holders[group + 1].begin) / 2 + 1;
      std::vector<Interval> targets;
      for (const Interval& wanted : wanting)
        if (const Interval both = wanted & served; !both.empty()) targets.push_back(both);
      if (!targets.empty()) legs.push_back({boxes, Multicast(axis, holder, std::move(targets))});
    }
}

/// The first and the last indices of `dims` in some boxes.
struct Reach {
  using Indices = std::array<int64_t, kMaxRank>;
  Indices first = {kMostElements};
  Indices last = {};

  Reach(const std::vector<Box>& boxes, const Dims& dims) {
    for (const Box& box : boxes) {
      Indices low = {};
      Indices high = {};
      for (size_t i = 0; i < dims.size(); ++i)
        std::tie(low[i], high[i]) = std::pair(box.ranges[dims[i]].begin, box.ranges[dims[i]].end - 1);
      first = std::min(first, low);
      last = std::max(last, high);
    }
  }
};

std::vector<Leg> legsAlong(int axis, const PlacedTensor& source, const PlacedTensor& destination) {
  // All ports are one memory, so an element leaves only through the port above its first holder.
  const bool leavesOnce = axis == kX && destination.isExternal();
  const Dims& dims = destination.layout().axes[axis].dims;
  const std::vector<PlacedTensor::Share>& shares = destination.shares(axis);
  const auto reachOf = [&](const PlacedTensor::Share& share) { return Reach(share.boxes, dims); };
  std::vector<Leg> legs;
  for (const PlacedTensor::Share& held : source.shares(axis)) {
    const Reach reach = reachOf(held);
    auto wanted =
        std::ranges::partition_point(shares, [&](const auto& share) { return reachOf(share).last < reach.first; });
    for (; wanted != shares.end() && reachOf(*wanted).first <= reach.last; ++wanted)
      if (const std::vector<Box> boxes = common(held.boxes, wanted->boxes); !boxes.empty())
        addLegs(legs, axis, boxes, held.holders,
                leavesOnce ? std::vector{only(held.holders.front().begin)} : wanted->holders);
  }
  return legs;
}

/// Legs that take a line one after another.
using Turn = std::vector<Leg>;

bool travels(const Leg& leg) { return leg.path.span().size() > 1; }

/// In the order in which they go.
std::vector<Turn> inTurns(std::vector<Leg> legs, int64_t (*turnOf)(const Leg&)) {
  std::ranges::stable_sort(legs, {}, turnOf);
  std::vector<Turn> turns;
  std::vector<Interval> spans;
  for (Leg& leg : legs) {
    if (turns.empty() || turnOf(leg) != turnOf(turns.back().front())) {
      turns.emplace_back();
      spans.emplace_back();
    }
    spans.back() = spans.back().around(leg.path.span());
    turns.back().push_back(std::move(leg));
  }
  std::vector<Turn> ordered;
  for (const size_t turn : inRounds(spans)) ordered.push_back(std::move(turns[turn]));
  return ordered;
}

Box boundsOf(const Turn& turn) {
  Box bounds;
  for (const Leg& leg : turn)
    for (const Box& box : leg.boxes)
      for (int dim = 0; dim < kMaxRank; ++dim) bounds.ranges[dim] = bounds.ranges[dim].around(box.ranges[dim]);
  return bounds;
}

/// What one row sends in one of its turns.
struct Visit {
  /// Among that row's visits.
  int64_t number;
  int64_t laterVisits;
  const Turn* columnLegs;
  std::vector<const Leg*> rowLegs;
};

std::vector<Visit> visitsOf(const std::vector<Turn>& rowTurns, const std::vector<Turn>& columnTurns) {
  std::vector<Visit> visits;
  for (const Turn& fromOneRow : columnTurns) {
    const Box bounds = boundsOf(fromOneRow);
    const int64_t first = std::ssize(visits);
    for (const Turn& turn : rowTurns) {
      Visit visit = {std::ssize(visits) - first, 0, &fromOneRow};
      for (const Leg& leg : turn)
        if (std::ranges::any_of(leg.boxes, [&](const Box& box) { return box.meets(bounds); }))
          visit.rowLegs.push_back(&leg);
      if (!visit.rowLegs.empty()) visits.push_back(std::move(visit));
    }
    for (int64_t index = first; index < std::ssize(visits); ++index)
      visits[index].laterVisits = std::ssize(visits) - 1 - index;
  }
  return visits;
}

int64_t sourceOf(const Leg& leg) { return leg.path.source(); }

/// What a PE keeps for itself goes last, where it holds no neighbour up.
std::vector<Turn> bySource(std::vector<Leg> legs) {
  const auto staying = std::ranges::stable_partition(legs, travels);
  std::vector<Turn> turns = inTurns({legs.begin(), staying.begin()}, sourceOf);
  std::ranges::move(inTurns({staying.begin(), staying.end()}, sourceOf), std::back_inserter(turns));
  return turns;
}

int64_t firstTargetOf(const Leg& leg) { return leg.path.targets().front().begin; }

class Exchange {
 public:
  Exchange(Builder& builder, const PlacedTensor& source, const PlacedTensor& destination,
           const ExchangeOptions& options)
      : builder_(builder), source_(source), destination_(destination), options_(options) {}

  void plan() {
    std::vector<Leg> rowLegs = legsAlong(first_, source_, destination_);
    std::vector<Leg> columnLegs = legsAlong(1 - first_, source_, destination_);
    if (const std::optional<Interval>& columns = options_.columns)
      std::erase_if(rowLegs, [&](const Leg& leg) { return (only(sourceOf(leg)) & *columns).empty(); });
    // On one colour, rows and columns would block each other wherever they cross. Where they can, a core relays.
    const auto startsElsewhere = [&](const Leg& leg) { return sourceOf(leg) != sourceOf(columnLegs.front()); };
    isRelayed_ = std::ranges::any_of(rowLegs, travels) && std::ranges::any_of(columnLegs, travels) &&
                 std::ranges::any_of(columnLegs, startsElsewhere);

    // Then a row serves one column after another, and all rows start at once on whichever column is their first.
    const std::vector<Turn> rowTurns =
        isRelayed_ ? inTurns(std::move(rowLegs), firstTargetOf) : bySource(std::move(rowLegs));
    const std::vector<Turn> columnTurns =
        isRelayed_ ? inTurns(std::move(columnLegs), sourceOf) : bySource(std::move(columnLegs));
    std::vector<Visit> visits = visitsOf(rowTurns, columnTurns);
    // Of rows that meet at a column, the one with more still to do goes first.
    if (isRelayed_)
      std::ranges::stable_sort(visits, {},
                               [](const Visit& visit) { return std::pair(visit.number, -visit.laterVisits); });
    for (const Visit& visit : visits)
      for (const Leg* row : visit.rowLegs)
        for (const Leg& column : *visit.columnLegs)
          if (const std::vector<Box> boxes = common(row->boxes, column.boxes); !boxes.empty())
            transfer(row->path, column.path, boxes);

    const Rectangle involved = source_.layout().rectangle.around(destination_.layout().rectangle);
    const int64_t ports = involved.origin[kY] == kPortRow ? 1 : 0;
    const Interval columns = {involved.origin[kX], involved.end(kX)};
    builder_.edit(strip(kX, columns, {kPortRow, kPortRow + ports}),
                  [&](Builder::Draft& port) { emit(port, options_.asyncOnPorts); });
    builder_.edit(strip(kX, columns, {involved.origin[kY] + ports, involved.end(kY)}),
                  [&](Builder::Draft& pe) { emit(pe, options_.async); });
  }

 private:
  Scalar scalar() const { return destination_.half() ? pairOf(*destination_.half()) : source_.scalar(); }

  /// A last element without a partner goes twice.
  void appendRuns(std::vector<Span>& runs, const PlacedTensor& tensor, const Position& position,
                  const std::vector<Box>& boxes) const {
    tensor.appendRuns(runs, position, boxes);
    if (tensor.waveletCount(boxes) % positionsPerElement(scalar()) != 0)
      runs.push_back({runs.back().last(), runs.back().last() + 1});
  }

  Position at(int64_t alongRow, int64_t alongColumn) const {
    return first_ == kX ? Position{alongRow, alongColumn} : Position{alongColumn, alongRow};
  }

  int arrivalColor() const { return options_.colors[isRelayed_ ? 1 : 0]; }

  void transfer(const Multicast& row, const Multicast& column, const std::vector<Box>& boxes) {
    const int64_t wavelets = ceilDiv(source_.waveletCount(boxes), positionsPerElement(scalar()));
    const Position from = at(row.source(), column.source());
    builder_.edit({.origin = from}, [&](Builder::Draft& sender) { appendRuns(sender.sent, source_, from, boxes); });

    row.route(builder_, only(column.source()), options_.colors[0], wavelets,
              isRelayed_ ? bitOf(Ramp) : column.firstOutputs());
    for (const Interval& xs : row.targets()) {
      if (isRelayed_) {
        builder_.edit(strip(first_, xs, only(column.source())),
                      [&](Builder::Draft& corner) { corner.relayedWavelets += wavelets; });
        column.route(builder_, xs, arrivalColor(), wavelets);
      } else {
        column.routeOnward(builder_, xs, arrivalColor(), wavelets);
      }
      for (const Interval& ys : column.targets()) {
        std::vector<Span> runs;
        appendRuns(runs, destination_, at(xs.begin, ys.begin), boxes);
        builder_.edit(strip(first_, xs, ys), [&](Builder::Draft& receiver) {
          for (const Span& run : runs) append(receiver.received, run);
        });
      }
    }
  }

  void emit(Builder::Draft& draft, bool async) {
    enum Role : unsigned char { Receive, Send, Relay };
    std::vector<Vector> vectors;
    const auto add = [&](Role role, Operand from, Operand to, int64_t length) {
      if (length > 0)
        vectors.push_back(
            {Opcode::Copy, scalar(), {std::move(from)}, std::move(to), length, options_.microthreads[role]});
    };
    const Memory sent = {source_.buffer(), std::exchange(draft.sent, {})};
    const Memory received = {destination_.buffer(), std::exchange(draft.received, {})};
    add(Send, sent, Color{options_.colors[0]}, sent.size() / positionsPerElement(scalar()));
    add(Relay, Color{options_.colors[0]}, Color{arrivalColor()}, std::exchange(draft.relayedWavelets, 0));
    add(Receive, Color{arrivalColor()}, received, received.size() / positionsPerElement(scalar()));
    if (vectors.empty()) return;
    if (options_.add && !received.runs.empty()) {
      vectors.back().opcode = Opcode::Add;
      vectors.back().sources.emplace_back(received);
    }
    if (!async) vectors.back().microthread.reset();
    for (Vector& vector : vectors) builder_.append(draft, std::move(vector));
    if (!async && vectors.size() > 1)
      builder_.wait(draft, 1U << options_.microthreads[Send] | 1U << options_.microthreads[Relay]);
  }

  Builder& builder_;
  const PlacedTensor& source_;
  const PlacedTensor& destination_;
  const ExchangeOptions& options_;
  int first_ = options_.columnsFirst ? kY : kX;
  bool isRelayed_ = false;
};

}  // namespace

void exchange(Builder& builder, const PlacedTensor& source, const PlacedTensor& destination,
              const ExchangeOptions& options) {
  Exchange(builder, source, destination, options).plan();
}

}  // namespace waferloom::pe
