#include "runtime/simulated_wafer.h"

#include <oneapi/tbb/task_arena.h>

#include "runtime/routine_compiler.h"
#include "support/error.h"

namespace waferloom {

void SimulatedWafer::load(Executable executable) {
  tbb::task_arena compilers(
      std::min(options_.threads.value_or(std::numeric_limits<int>::max()), tbb::info::default_concurrency()));
  for (Program& source : executable.programs) {
    auto loaded = std::make_unique<Loaded>(std::move(source));
    const Program& program = loaded->program;
    loaded->engine = std::make_unique<FastEngine>(
        program, compilers.execute([&] { return compileRoutines(program.routines); }), memory_, options_);
    programs_[program.name] = std::move(loaded);
  }
}

FastEngine& SimulatedWafer::engine(const std::string& program) {
  const auto loaded = programs_.find(program);
  if (loaded == programs_.end()) fail(Status::InvalidInput, "no program named '{}' is loaded", program);
  return *loaded->second->engine;
}

}  // namespace waferloom
