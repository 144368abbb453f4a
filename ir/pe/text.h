#pragma once

#include <string>

#include "ir/program/pe_program.h"

namespace waferloom::pe {

/// The program as MLIR text, which `waferloom bench` and `waferloom-opt` read.
std::string toText(const Program& program);

}  // namespace waferloom::pe
