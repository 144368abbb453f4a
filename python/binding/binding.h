// The parts of `waferloom._C`. python/waferloom/_C.pyi documents it.
#pragma once

#include <pybind11/functional.h>
#include <pybind11/stl.h>
#include <pybind11/stl/filesystem.h>
#include <torch/csrc/utils/pybind.h>

#include <nlohmann/json.hpp>

#include "support/error.h"
#include "trainer/storage/state.h"

namespace waferloom::python {

namespace py = pybind11;

/// For whatever may take long, run a backward pass or wait for the device, during which other threads need Python.
using WithoutGil = py::call_guard<py::gil_scoped_release>;

Settings toSettings(const py::handle& plain);
py::object fromSettings(const Settings& settings);

/// `key` is its place, for errors.
State toState(const py::handle& tree, const std::string& key = "");
/// It reads all tensors.
py::object fromState(const State& state);

/// The Python exception for one of ours, or the one that C++ was carrying.
py::object toException(const std::exception& error);
/// Makes that the exception which Python is raising.
void setPythonError(const Error& error);

/// Keeps a Python object alive from C++, which may let go of it on any thread.
std::shared_ptr<py::object> hold(py::object object);

void bindCommand(py::module_& module);
void bindConfig(py::module_& module);
void bindDataLoader(py::module_& module);
void bindDevice(py::module_& module);
void bindModels(py::module_& module);
void bindOptimization(py::module_& module);
void bindRanks(py::module_& module);
void bindTrainer(py::module_& module);

}  // namespace waferloom::python

namespace pybind11::detail {

template <>
struct type_caster<waferloom::Settings> {
  PYBIND11_TYPE_CASTER(waferloom::Settings, const_name("Any"));

  bool load(handle source, bool /*converts*/) {
    value = waferloom::python::toSettings(source);
    return true;
  }
  static handle cast(const waferloom::Settings& settings, return_value_policy /*policy*/, handle /*parent*/) {
    return waferloom::python::fromSettings(settings).release();
  }
};

}  // namespace pybind11::detail
