// Every algorithm is a tree over the PEs of a line, rooted at the first. A PE adds its children's wavelets to its tile,
// nearest child first. The last child's it adds and sends on element by element, so a chain is one pipeline.
//
// An edge has the colour of its depth's parity, which is all that keeps a PE's input apart from its output.
#include "passes/pe/reduce.h"

#include <bit>
#include <limits>
#include <ranges>

#include "passes/cost/sliced_movement.h"
#include "passes/pe/lanes.h"
#include "passes/pe/lines.h"

namespace waferloom::pe {
namespace {

/// The reduce of the same elements on each of the neighbouring lines `across`.
class LineReduce {
 public:
  LineReduce(Builder& builder, const PlacedTensor& tensor, const ReduceOptions& options, int axis, Interval across,
             std::vector<Box> boxes)
      : builder_(builder),
        tensor_(tensor),
        options_(options),
        axis_(axis),
        across_(across),
        boxes_(std::move(boxes)),
        wavelets_(tensor.waveletCount(boxes_)),
        takesMax_(tensor.layout().partial() == Combine::Max) {}

  void plan(const std::vector<Interval>& holders, const Wafer& wafer) {
    for (const Interval& peers : holders) {
      Memory& tile = tiles_.emplace_back(tensor_.buffer());
      tensor_.appendRuns(tile.runs, strip(axis_, peers, across_).origin, boxes_);
      for (int64_t position = peers.begin; position < peers.end; ++position)
        members_.push_back({position, tiles_.size() - 1});
    }
    const int64_t count = std::ssize(members_);
    if (count == 1 || wavelets_ == 0) return;
    const double spacing =
        static_cast<double>(members_.back().position - members_.front().position) / static_cast<double>(count - 1);
    const ReduceAlgorithm algorithm = options_.algorithm.value_or(cheapestReduce(wafer, {count, wavelets_, spacing}));
    for (int64_t member = 1; member < count; ++member)
      members_[parentOf(algorithm, member, count)].children.push_back(member);
    planSubtree(0, 0);
  }

 private:
  struct Member {
    int64_t position;
    size_t tile;
    std::vector<int64_t> children;
  };

  void planSubtree(int64_t number, int depth) {
    const Member& member = members_[number];
    const Color input = {options_.colors[depth % 2]};
    const Color output = {options_.colors[(depth + 1) % 2]};
    for (const int64_t child : member.children) {
      planSubtree(child, depth + 1);
      Multicast(axis_, members_[child].position, {only(member.position)})
          .route(builder_, across_, input.number, wavelets_);
    }

    const Rectangle pes = strip(axis_, only(member.position), across_);
    const Memory& tile = tiles_[member.tile];
    const Opcode combine = takesMax_ ? Opcode::Max : Opcode::Add;
    if (const int64_t kept = std::ssize(member.children) - (depth == 0 ? 0 : 1); kept > 0) {
      Memory again = {tile.buffer};
      for (int64_t child = 0; child < kept; ++child)
        again.runs.insert(again.runs.end(), tile.runs.begin(), tile.runs.end());
      builder_.append(pes, Vector{combine, Scalar::F32, {again, input}, again, kept * wavelets_});
    }
    if (depth == 0) return;
    builder_.append(pes, member.children.empty() ? Vector{Opcode::Copy, Scalar::F32, {tile}, output, wavelets_}
                                                 : Vector{combine, Scalar::F32, {tile, input}, output, wavelets_});
    if (!options_.keepsPartial) return;
    const Constant identity = {std::bit_cast<uint32_t>(takesMax_ ? -std::numeric_limits<float>::infinity() : 0.0F)};
    builder_.append(pes, Vector{Opcode::Copy, Scalar::F32, {identity}, tile, wavelets_});
  }

  Builder& builder_;
  const PlacedTensor& tensor_;
  const ReduceOptions& options_;
  int axis_;
  Interval across_;
  std::vector<Box> boxes_;
  int64_t wavelets_;
  bool takesMax_;
  std::vector<Memory> tiles_;
  std::vector<Member> members_;
};

/// Each group of lines that hold the same, with all that it holds.
std::vector<std::pair<Interval, std::vector<Box>>> linesOf(const std::vector<PlacedTensor::Share>& shares) {
  std::map<int64_t, std::pair<Interval, std::vector<Box>>> lines;
  for (const PlacedTensor::Share& share : shares)
    for (const Interval& peers : share.holders) {
      auto& [positions, boxes] = lines[peers.begin];
      positions = peers;
      boxes.insert(boxes.end(), share.boxes.begin(), share.boxes.end());
    }
  const auto values = std::views::values(lines);
  return {values.begin(), values.end()};
}

}  // namespace

int64_t parentOf(ReduceAlgorithm algorithm, int64_t member, int64_t memberCount) {
  switch (algorithm) {
    case ReduceAlgorithm::Star:
      return 0;
    case ReduceAlgorithm::Chain:
      return member - 1;
    case ReduceAlgorithm::Tree:
      return member & (member - 1);
    default:
      return member - (member % twoPhaseGroupSize(memberCount) == 0 ? twoPhaseGroupSize(memberCount) : 1);
  }
}

ReduceChoices::ReduceChoices(const waferloom::Program& program, std::optional<ReduceAlgorithm> algorithm)
    : program_(program), algorithm_(algorithm), readerCounts_(program.buffers.size()) {
  waferloom::walk(program.body, [&](const waferloom::Instruction& instruction) {
    for (const BufferId buffer : accessesOf(instruction).reads) ++readerCounts_[buffer];
  });
}

ReduceOptions ReduceChoices::of(BufferId partial) const {
  return {Lanes::kCollectiveColors, algorithm_, readerCounts_[program_.wholeOf(partial)] > 1};
}

ReduceOptions ReduceChoices::of(const Movement& movement, const Loop* loop) const {
  ReduceOptions options = of(movement.source);
  if (!algorithm_ && spillsThroughAChain(program_, movement, loop)) options.algorithm = ReduceAlgorithm::Chain;
  return options;
}

void reduceInPlace(Builder& builder, PlacedTensor& tensor, const Wafer& wafer, const ReduceOptions& options) {
  for (const int axis : kAxes) {
    if (!tensor.layout().axes[axis].partial) continue;
    const std::vector<PlacedTensor::Share>& shares = tensor.shares(axis);
    std::vector<Interval> spans;
    spans.reserve(shares.size());
    for (const auto& [boxes, holders] : shares)
      spans.push_back(holders.back().end - holders.front().begin > 1
                          ? Interval{holders.front().begin, holders.back().end}
                          : Interval{});
    const std::vector<size_t> order = inRounds(spans);
    for (const auto& [across, held] : linesOf(tensor.shares(axis == kX ? kY : kX)))
      for (const size_t share : order)
        if (!spans[share].empty())
          LineReduce(builder, tensor, options, axis, across, common(shares[share].boxes, held))
              .plan(shares[share].holders, wafer);
    tensor.keepFirstHolders(axis);
  }
}

}  // namespace waferloom::pe
