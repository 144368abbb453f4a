#include "python/binding/binding.h"
#include "support/signals.h"
#include "trainer/ranks/ranks.h"

namespace waferloom::python {
namespace {

bool isA(const py::handle& value, const char* module, const char* type) {
  return py::isinstance(value, py::module_::import(module).attr(type));
}

bool isListLike(const py::handle& value) { return py::isinstance<py::list>(value) || py::isinstance<py::tuple>(value); }

std::optional<Settings> toScalar(const py::handle& value) {
  if (value.is_none()) return Settings();
  if (py::isinstance<py::bool_>(value)) return Settings(value.cast<bool>());
  if (py::isinstance<py::str>(value)) return Settings(value.cast<std::string>());
  if (isA(value, "os", "PathLike")) return Settings(value.cast<std::filesystem::path>().string());
  if (isA(value, "numbers", "Integral")) {
    int overflow = 0;
    const int64_t number =
        PyLong_AsLongLongAndOverflow(py::int_(py::reinterpret_borrow<py::object>(value)).ptr(), &overflow);
    if (overflow == 0) return Settings(number);
  }
  if (isA(value, "numbers", "Real")) return Settings(value.cast<double>());
  return std::nullopt;
}

std::string typeNameOf(const py::handle& value) { return py::type::of(value).attr("__name__").cast<std::string>(); }

}  // namespace

Settings toSettings(const py::handle& plain) {
  if (std::optional<Settings> scalar = toScalar(plain)) return std::move(*scalar);
  Settings settings = isListLike(plain) ? Settings::array() : Settings::object();
  if (isListLike(plain)) {
    for (const py::handle item : plain) settings.push_back(toSettings(item));
  } else if (isA(plain, "collections.abc", "Mapping")) {
    for (const py::handle key : plain) settings[py::str(key).cast<std::string>()] = toSettings(plain[key]);
  } else {
    fail(Status::InvalidInput, "a setting is a number, text, None, a list or a dict, and not a {}", typeNameOf(plain));
  }
  return settings;
}

py::object fromSettings(const Settings& settings) {
  if (settings.is_array()) {
    py::list items;
    for (const Settings& item : settings) items.append(fromSettings(item));
    return items;
  }
  if (settings.is_object()) {
    py::dict entries;
    for (const auto& [key, value] : settings.items()) entries[py::str(key)] = fromSettings(value);
    return entries;
  }
  if (settings.is_string()) return py::str(settings.get<std::string>());
  if (settings.is_boolean()) return py::bool_(settings.get<bool>());
  if (settings.is_number_integer()) return py::int_(settings.get<int64_t>());
  return settings.is_number() ? py::object(py::float_(settings.get<double>())) : py::none();
}

State toState(const py::handle& tree, const std::string& key) {
  if (const std::optional<Settings> scalar = toScalar(tree)) return State(*scalar);
  if (isA(tree, "torch", "Tensor")) return State(tree.attr("detach")().attr("cpu")().cast<at::Tensor>());
  if (py::isinstance<State::Opaque>(tree)) return State(tree.cast<State::Opaque>());
  if (isListLike(tree)) {
    State::List items;
    for (const py::handle item : tree) items.push_back(toState(item, joinKeys(key, std::to_string(items.size()))));
    return State(std::move(items));
  }
  if (!isA(tree, "collections.abc", "Mapping"))
    fail(Status::InvalidInput,
         "'{}' is a {}, and a checkpoint holds only tensors, numbers, text, lists and dicts, since it is never "
         "unpickled",
         key, typeNameOf(tree));
  State::Map map = {.hasIntegerKeys = py::len(tree) > 0};
  for (const py::handle name : tree) {
    const auto text = py::str(name).cast<std::string>();
    map.hasIntegerKeys &= py::isinstance<py::int_>(name);
    map.entries.emplace_back(text, toState(tree[name], joinKeys(key, text)));
  }
  return State(std::move(map));
}

py::object fromState(const State& state) {
  if (const auto* plain = state.as<Settings>()) return fromSettings(*plain);
  if (const auto* tensor = state.as<State::Tensor>()) return py::cast(tensor->read());
  if (const auto* opaque = state.as<State::Opaque>()) return py::cast(*opaque);
  if (const auto* map = state.as<State::Map>()) {
    py::dict entries;
    for (const auto& [key, value] : map->entries)
      entries[map->hasIntegerKeys ? py::object(py::int_(py::str(key))) : py::str(key)] = fromState(value);
    return entries;
  }
  py::list items;
  for (const State& item : state.items()) items.append(fromState(item));
  return items;
}

py::object toException(const std::exception& error) {
  if (const auto* carried = dynamic_cast<const py::error_already_set*>(&error)) return carried->value();
  if (dynamic_cast<const Dismissed*>(&error) != nullptr) return py::handle(PyExc_SystemExit)(0);
  const py::module_ errors = py::module_::import("waferloom.errors");
  // A path in a message need not be UTF-8.
  const py::object message = py::bytes(error.what()).attr("decode")("utf-8", "backslashreplace");
  if (const auto* stop = dynamic_cast<const Interrupted*>(&error))
    return errors.attr("from_signal")(stop->signal(), message);
  const auto* ours = dynamic_cast<const Error*>(&error);
  return errors.attr("from_status")(static_cast<int>(ours != nullptr ? ours->status() : Status::RunFailed), message);
}

void setPythonError(const Error& error) {
  const py::object exception = toException(error);
  py::set_error(py::type::of(exception), exception);
}

std::shared_ptr<py::object> hold(py::object object) {
  return {new py::object(std::move(object)), [](const py::object* held) {
            const py::gil_scoped_acquire gil;
            delete held;
          }};
}

}  // namespace waferloom::python
