#include "ir/program/liveness.h"

#include <algorithm>
#include <map>

namespace waferloom {

namespace {

class LivenessWalk {
 public:
  explicit LivenessWalk(const Program& program) : program_(program), lives_(program.buffers.size()) {}

  std::vector<Interval> ranges() && {
    visit(program_.body);
    std::vector<Interval> ranges;
    ranges.reserve(lives_.size());
    for (const Life& life : lives_) {
      Interval& range = ranges.emplace_back(life.range);
      if (life.phasedSpan != kOutside) range = range.around(spans_[life.phasedSpan].range);
      // What crosses the edge of a repeat must last through all its rounds.
      for (int span = life.firstSpan; span != kOutside && life.range.end > spans_[span].range.end;
           span = spans_[span].outer)
        range.begin = spans_[span].range.begin;
      for (int span = life.lastSpan; span != kOutside && life.range.begin < spans_[span].range.begin;
           span = spans_[span].outer)
        range.end = spans_[span].range.end;
    }
    return ranges;
  }

 private:
  static constexpr int kOutside = -1;
  /// The instructions of one repeat.
  struct Span {
    Interval range;
    int outer;
  };
  struct Life {
    Interval range;
    int firstSpan = kOutside;
    int lastSpan = kOutside;
    /// The position of the marker under which it was last used, and the latest repeat in which that has changed.
    int64_t marker = 0;
    int phasedSpan = kOutside;
  };

  void touch(BufferId buffer) {
    const Interval now = position_ < loop_.end ? loop_ : Interval{position_, position_ + 1};
    Life& life = lives_[program_.wholeOf(buffer)];
    if (life.range.empty()) life = {now, span_};
    life.range.end = now.end;
    life.lastSpan = span_;
    if (phasedSpan_ == kOutside) return;
    if (life.marker > spans_[phasedSpan_].range.begin && life.marker != marker_) life.phasedSpan = phasedSpan_;
    life.marker = marker_;
  }

  void visit(const Sequence& sequence) {
    for (const Instruction& instruction : sequence) {
      if (const auto* loop = std::get_if<Loop>(&instruction.action))
        loop_ = {position_, position_ + 1 + std::ssize(loop->body)};
      if (const auto* movement = std::get_if<Movement>(&instruction.action); movement != nullptr && movement->async)
        asyncSources_[movement->destination].push_back(movement->source);
      if (const auto* wait = std::get_if<Wait>(&instruction.action)) touchSources(*wait);
      if (std::holds_alternative<Phase>(instruction.action))
        std::tie(marker_, phasedSpan_) = std::pair(position_, span_);
      const Accesses accesses = accessesOf(instruction);
      for (const BufferId buffer : accesses.reads) touch(buffer);
      for (const BufferId buffer : accesses.writes) touch(buffer);
      ++position_;
      visitContents(instruction);
    }
  }

  void touchSources(const Wait& wait) {
    std::vector<BufferId>& sources = asyncSources_[wait.buffer];
    for (const BufferId source : sources) touch(source);
    if (position_ >= loop_.end && (wait.leaving == 0 || (!wait.leaving && sources.size() == 1))) sources.clear();
  }

  void visitContents(const Instruction& instruction) {
    if (const auto* loop = std::get_if<Loop>(&instruction.action)) visit(loop->body);
    if (const auto* parallel = std::get_if<Parallel>(&instruction.action))
      for (const Sequence& region : parallel->regions) visit(region);
    if (const auto* repeat = std::get_if<Repeat>(&instruction.action)) {
      spans_.push_back({{position_ - 1}, span_});
      span_ = static_cast<int>(spans_.size() - 1);
      visit(repeat->body);
      spans_[span_].range.end = position_;
      if (phasedSpan_ == span_) phasedSpan_ = kOutside;
      span_ = spans_[span_].outer;
    }
  }

  const Program& program_;
  std::vector<Life> lives_;
  std::vector<Span> spans_;
  int span_ = kOutside;
  int phasedSpan_ = kOutside;
  int64_t marker_ = 0;
  Interval loop_;
  int64_t position_ = 0;
  std::map<BufferId, std::vector<BufferId>> asyncSources_;
};

}  // namespace

std::vector<Interval> liveRanges(const Program& program) { return LivenessWalk(program).ranges(); }

Peak findPeak(const std::vector<Interval>& ranges, const std::vector<int64_t>& bytes) {
  std::map<int64_t, int64_t> changes;
  for (size_t i = 0; i < ranges.size(); ++i) {
    changes[ranges[i].begin] += bytes[i];
    changes[ranges[i].end] -= bytes[i];
  }
  Peak peak;
  int64_t live = 0;
  for (const auto& [instruction, change] : changes) {
    live += change;
    if (live > peak.bytes) peak = {instruction, live};
  }
  return peak;
}

}  // namespace waferloom
