// The other checks take a repeat's rounds one after another. These make sure that overlapping them changes nothing.
#include <fmt/format.h>

#include <map>
#include <set>

#include "ir/program/phases.h"
#include "ir/program/verify.h"

namespace waferloom {
namespace {

std::optional<Fault> checkMarkers(const Sequence& body) {
  constexpr int64_t kLongestLag = 1 << 20;
  const Phase* previous = nullptr;
  for (const Instruction& instruction : body) {
    const auto* phase = std::get_if<Phase>(&instruction.action);
    if (phase == nullptr) continue;
    if (phase->lag < 0 || phase->lag > kLongestLag || phase->turn < 0)
      return Fault{instruction.origin, "has an impossible lag or turn", {}};
    if (previous != nullptr && *phase < *previous)
      return Fault{instruction.origin, "must not run before the phase above it; order them by lag, then by turn", {}};
    previous = phase;
  }
  return std::nullopt;
}

std::optional<Fault> checkTurns(const Program& program, const std::vector<PhaseBody>& phases) {
  std::vector<Claims> claims;
  for (const PhaseBody& body : phases) {
    const Claims& own = claims.emplace_back(claimsOf(program, body));
    for (size_t other = 0; other + 1 < claims.size(); ++other)
      if (phases[other].phase.turn == body.phase.turn && overlap(own, claims[other]))
        return Fault{body.instructions.front().origin,
                     fmt::format("takes PEs or links that another phase has in turn {}", body.phase.turn),
                     phases[other].instructions.front().origin};
  }
  return std::nullopt;
}

std::optional<Fault> checkCopies(const Program& program, const Repeat& repeat) {
  struct Use {
    const Phase* phase;
    const Origin* origin;
    bool writes;
    bool adds;
  };
  std::map<std::string, BufferId> firstWithName;
  std::map<BufferId, std::vector<Use>> uses;
  const Phase* phase = nullptr;
  walk(repeat.body, [&](const Instruction& instruction) {
    if (const auto* marker = std::get_if<Phase>(&instruction.action)) phase = marker;
    const auto note = [&](BufferId id, bool writes) {
      const auto* movement = std::get_if<Movement>(&instruction.action);
      id = program.wholeOf(id);
      if (program.buffers[id].isPersistent())
        id = firstWithName.try_emplace(program.buffers[id].name, id).first->second;
      uses[id].push_back({phase, &instruction.origin, writes, writes && movement != nullptr && movement->add});
    };
    const Accesses accesses = accessesOf(instruction);
    for (const BufferId id : accesses.reads) note(id, /*writes=*/false);
    for (const BufferId id : accesses.writes) note(id, /*writes=*/true);
  });

  for (const auto& [id, all] : uses) {
    if (std::ranges::none_of(all, &Use::writes) || std::ranges::all_of(all, &Use::adds)) continue;
    const Buffer& buffer = program.buffers[id];
    const Phase* owner = all.front().phase;
    for (const Use& use : all) {
      if (use.phase == owner) continue;
      if (use.writes && repeat.count > 1)
        return Fault{*use.origin, fmt::format("writes {}, which an earlier phase uses", describe(buffer)), {}};
      if (const int64_t needed = copiesBetween(*owner, *use.phase, repeat.count); buffer.type.copies < needed)
        return Fault{*use.origin,
                     fmt::format("reads {} after a later round has overwritten it; it needs {} copies, and has {}",
                                 describe(buffer), needed, buffer.type.copies),
                     buffer.origin};
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<Fault> verifyPhases(const Program& program) {
  std::optional<Fault> fault;
  // A round finds its copy by its number, so a buffer with copies belongs to one repeat.
  std::map<BufferId, const Instruction*> repeatOfCopies;
  for (const Instruction& outer : program.body) {
    const auto* repeat = std::get_if<Repeat>(&outer.action);
    const bool isPhased = repeat != nullptr && hasPhases(*repeat);
    walk({&outer, 1}, [&](const Instruction& inner) {
      const Accesses accesses = accessesOf(inner);
      for (const auto* ids : {&accesses.reads, &accesses.writes})
        for (const BufferId id : *ids)
          if (program.buffers[id].type.copies > 1 &&
              (!isPhased || repeatOfCopies.try_emplace(id, &outer).first->second != &outer))
            fault = Fault{inner.origin,
                          fmt::format("uses {}, which has copies, outside its phases", describe(program.buffers[id])),
                          {}};
    });
    if (!fault && isPhased) fault = checkMarkers(repeat->body);
    if (!fault && isPhased) fault = checkTurns(program, phasesOf(*repeat));
    if (!fault && isPhased) fault = checkCopies(program, *repeat);
    if (fault) break;
  }
  return fault;
}

}  // namespace waferloom
