#pragma once

namespace waferloom {

/// All of the `waferloom` command; returns its exit status. A program that first registers models, data processors or
/// callbacks of its own has them in every subcommand.
int runCommandLine(int argc, char** argv);

}  // namespace waferloom
