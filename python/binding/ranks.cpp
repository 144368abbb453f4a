#include "trainer/ranks/ranks.h"

#include "python/binding/binding.h"
#include "trainer/logging.h"
#include "trainer/step/backend_options.h"

namespace waferloom::python {
namespace {

template <Merge kHow>
void mergeOverRanks(const std::string& what, const std::vector<at::Tensor>& tensors) {
  Ranks::ofProcess().merge(what, kHow, tensors);
}

}  // namespace

void bindRanks(py::module_& module) {
  module.def("launched_rank", [] { return Launch::from().rank; });
  module.def(
      "join_ranks",
      [](const BackendOptions& options) {
        if (Launch::from().ranks > 1) startLogging();
        Ranks::join(options.mostRanks());
      },
      WithoutGil());
  module.def("rank_share", [] {
    const Share share = Ranks::ofProcess().share();
    return std::pair(share.index, share.count);
  });
  module.def("wait_for_ranks", [](const std::string& what) { Ranks::ofProcess().waitForAll(what); }, WithoutGil());
  module.def("require_same_on_ranks", [](const std::string& what, const py::handle& plain) {
    const Settings settings = toSettings(plain);
    const py::gil_scoped_release release;
    Ranks::ofProcess().requireSame(what, settings);
  });
  module.def("join_over_ranks", mergeOverRanks<Merge::Join>, WithoutGil());
  module.def("copy_from_first_rank", mergeOverRanks<Merge::First>, WithoutGil());
}

}  // namespace waferloom::python
