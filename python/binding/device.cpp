// The csx device, and the steps of loops that users write.
#include "frontend/device.h"

#include "frontend/autocast.h"
#include "frontend/dispatch.h"
#include "frontend/lowerings/call.h"
#include "frontend/pending.h"
#include "frontend/scope.h"
#include "python/binding/binding.h"
#include "trainer/step/traced_step.h"
#include "trainer/trainer_config.h"

namespace waferloom::python {
namespace {

/// The innermost line that is in none of these folders.
std::string lineOutside(const std::vector<std::string>& folders) {
  const py::gil_scoped_acquire gil;
  auto frame = py::reinterpret_borrow<py::object>(reinterpret_cast<PyObject*>(PyEval_GetFrame()));
  while (frame) {
    auto* raw = reinterpret_cast<PyFrameObject*>(frame.ptr());
    const auto code = py::reinterpret_steal<py::object>(reinterpret_cast<PyObject*>(PyFrame_GetCode(raw)));
    // As bytes, since a file's name need not be UTF-8.
    const std::string file =
        py::reinterpret_steal<py::bytes>(PyUnicode_EncodeFSDefault(code.attr("co_filename").ptr()));
    if (std::ranges::none_of(folders, [&](const std::string& folder) { return file.starts_with(folder); }))
      return fmt::format("{}:{}", file, PyFrame_GetLineNumber(raw));
    frame = py::reinterpret_steal<py::object>(reinterpret_cast<PyObject*>(PyFrame_GetBack(raw)));
  }
  return "";
}

/// PyTorch would turn any exception of C++ into a RuntimeError, but lets one of Python through.
void raiseInPython(const Error& error) {
  const py::gil_scoped_acquire gil;
  setPythonError(error);
  throw py::error_already_set();
}

void registerDevice(const std::vector<std::string>& libraryFolders) {
  csx::device();
  csx::caller() = {std::bind_front(lineOutside, libraryFolders), raiseInPython};
  py::module_::import("atexit").attr("register")(py::cpp_function([] { csx::caller() = {}; }));
}

BackendOptions backendOf(const YamlValue& init) {
  return readConfig<TrainerConfig>(init).options({}, /*trains=*/false).backend;
}

void configureDevice(const BackendOptions& options, bool halfIsCbfloat16) {
  csx::setDeviceOptions(
      {options.compile.wafer, options.compile.grid, options.engine, halfIsCbfloat16 ? kCbfloat16 : kFloat16});
}

}  // namespace

void bindDevice(py::module_& module) {
  module.def("register_device", registerDevice);
  module.def("source_line", [] { return csx::caller().sourceLine(); });
  module.def("lowered_ops", [] {
    const auto names = std::views::keys(csx::lowerings());
    return Keys(names.begin(), names.end());
  });
  module.def("refuse_op", csx::refuseOp, WithoutGil());
  module.def("compile_count", compileCount);
  module.def("is_tracing", csx::isTracing);
  module.def("outside_step", csx::outsideStep);
  module.def("begin_update", csx::beginUpdate, WithoutGil());
  module.def("run_pending", csx::runPending, WithoutGil());
  module.def("enter_module", csx::enterModule);
  module.def("leave_module", csx::leaveModule);

  py::class_<BackendOptions>(module, "BackendOptions")
      .def(py::init(&backendOf))
      .def("configure_device", configureDevice, WithoutGil());
  py::class_<TracedStep>(module, "TracedStep")
      .def(py::init<BackendOptions>())
      .def("__call__", &TracedStep::operator(), WithoutGil())
      .def("restart", &TracedStep::restart)
      .def_property_readonly("simulated_samples_per_second", &TracedStep::simulatedSamplesPerSecond);
  module.def("start_autocast", [](c10::Device device, at::ScalarType type, bool keepsActivationsWide) {
    auto guard = std::make_shared<std::optional<csx::Autocast>>(std::in_place, device, type, keepsActivationsWide);
    return py::cpp_function([guard] { *guard = std::nullopt; });
  });
}

}  // namespace waferloom::python
