#include "ir/program/verify.h"

namespace waferloom {

std::optional<Fault> verify(const Program& program) {
  for (const auto check : {verifyInstructions, verifyDataflow, verifySram})
    if (std::optional<Fault> fault = check(program)) return fault;
  return std::nullopt;
}

}  // namespace waferloom
