#include "runtime/report/listing.h"

#include <map>

namespace waferloom {
namespace {

class Lister {
 public:
  Lister(std::vector<Listed>& list, size_t program, const Estimate* estimate, double& cycle)
      : list_(list), program_(program), estimate_(estimate), cycle_(cycle) {}

  void add(const Sequence& sequence, int64_t rounds, const Loop* loop) {
    for (const Instruction& instruction : sequence) {
      append(instruction, rounds, loop);
      if (const auto* repeat = std::get_if<Repeat>(&instruction.action))
        add(repeat->body, rounds * repeat->count, loop);
      if (const auto* inner = std::get_if<Loop>(&instruction.action)) addLoop(*inner, rounds);
      if (const auto* parallel = std::get_if<Parallel>(&instruction.action)) addRegions(*parallel, rounds);
    }
  }

 private:
  void append(const Instruction& instruction, int64_t rounds, const Loop* loop) {
    const int64_t position = std::ssize(list_);
    Listed& listed = list_.emplace_back(&instruction, program_, rounds, loop, position);
    if (estimate_ != nullptr)
      if (const auto cost = estimate_->instructions.find(instruction.origin.index);
          cost != estimate_->instructions.end())
        listed.cost = cost->second;
    listed.startCycle = std::exchange(cycle_, cycle_ + listed.cost.spent.total());
    if (const Movement* movement = listed.movement()) latestInto_[movement->destination] = position;
    findOwner(listed);
  }

  void findOwner(Listed& listed) const {
    if (const auto* wait = std::get_if<Wait>(&listed.instruction->action))
      if (const auto movement = latestInto_.find(wait->buffer); movement != latestInto_.end())
        listed.owner = movement->second;
  }

  /// A wait in a loop is mostly for what the iteration before has started.
  void addLoop(const Loop& loop, int64_t rounds) {
    const size_t first = list_.size();
    add(loop.body, rounds, &loop);
    for (Listed& listed : std::span(list_).subspan(first)) findOwner(listed);
  }

  void addRegions(const Parallel& parallel, int64_t rounds) {
    const double start = cycle_;
    double end = start;
    for (const Sequence& region : parallel.regions) {
      cycle_ = start;
      add(region, rounds, nullptr);
      end = std::max(end, cycle_);
    }
    cycle_ = end;
  }

  std::vector<Listed>& list_;
  size_t program_;
  const Estimate* estimate_;
  double& cycle_;
  std::map<BufferId, int64_t> latestInto_;
};

}  // namespace

Listing::Listing(std::span<const Program> programs, std::span<const Estimate> estimates)
    : programs(programs), isTimed(!estimates.empty()) {
  double cycle = 0;
  for (size_t i = 0; i < programs.size(); ++i)
    Lister(instructions, i, isTimed ? &estimates[i] : nullptr, cycle).add(programs[i].body, 1, nullptr);
  for (const Listed& listed : instructions) instructions[listed.owner].charged.add(listed.cost.spent);
}

}  // namespace waferloom
