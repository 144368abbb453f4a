#include "ir/program/verify.h"

namespace waferloom {

std::optional<Fault> verify(const Program& program) {
  for (const auto check : {verifyInstructions, verifyPhases, verifyDataflow, verifySram})
    if (std::optional<Fault> fault = check(program)) return fault;
  return std::nullopt;
}

}  // namespace waferloom
