#include <spdlog/spdlog.h>
#include <torch/csrc/Exceptions.h>

#include "python/binding/binding.h"
#include "support/files.h"
#include "trainer/logging.h"
#include "trainer/storage/state_file.h"

namespace waferloom::python {
namespace {

// NOLINTNEXTLINE(performance-unnecessary-value-param): pybind11 asks for this signature.
void translate(std::exception_ptr thrown) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    setPythonError(error);
  } catch (...) {
    torch::translate_exception_to_python(thrown);
  }
}

/// Through Python's own stdout, so that lines keep their order and reach a notebook.
void writeToPython(const std::string& text) {
  const py::gil_scoped_acquire gil;
  const py::error_scope exceptionInFlight;
  try {
    const py::object out = py::module_::import("sys").attr("stdout");
    py::object line = py::bytes(text).attr("decode")("utf-8", "backslashreplace");
    if (const py::object encoding = py::getattr(out, "encoding", py::none()); !encoding.is_none())
      line = line.attr("encode")(encoding, "backslashreplace").attr("decode")(encoding);
    out.attr("write")(line);
    out.attr("flush")();
  } catch (const py::error_already_set& error) {
    // A log that cannot be written is no reason to lose the run, but Ctrl-C must not get lost here.
    if (error.matches(PyExc_KeyboardInterrupt)) PyErr_SetInterrupt();
  }
}

void bindLogging(py::module_& module) {
  redirectConsole(writeToPython);
  py::module_::import("atexit").attr("register")(py::cpp_function([] { redirectConsole(nullptr); }));
  module.def("inform", [](const std::string& text) { spdlog::info("{}", text); }, WithoutGil());
  module.def("warn", [](const std::string& text) { spdlog::warn("{}", text); }, WithoutGil());
  module.def("swap_log_level", [](int level) {
    const int before = spdlog::get_level();
    spdlog::set_level(static_cast<spdlog::level::level_enum>(level));
    return before;
  });
}

void bindStorage(py::module_& module) {
  py::class_<State::Opaque>(module, "Opaque").def("__repr__", [](const State::Opaque& opaque) {
    return fmt::format("<not loaded: {}>", opaque.reason);
  });
  module.def("save", [](const py::handle& tree, const std::filesystem::path& path) { saveMdl(toState(tree), path); });
  module.def("load", [](const std::filesystem::path& path) { return fromState(openStateFile(path).state); });
}

}  // namespace
}  // namespace waferloom::python

PYBIND11_MODULE(_C, module) {
  using namespace waferloom::python;
  module.attr("version") = WAFERLOOM_VERSION;
  py::register_local_exception_translator(translate);
  waferloom::FolderLock::shareWithinProcess();
  for (const auto bind : {bindLogging, bindStorage, bindConfig, bindDevice, bindModels, bindOptimization, bindRanks,
                          bindDataLoader, bindTrainer, bindCommand})
    bind(module);
}
