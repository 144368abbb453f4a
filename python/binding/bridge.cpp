#include "python/binding/bridge.h"

namespace waferloom::python {
namespace {

class Closing {
 public:
  explicit Closing(py::object stack) : stack_(hold(std::move(stack))) {}
  // In Python's C interface, which does not throw.
  ~Closing() {
    const PyGILState_STATE gil = PyGILState_Ensure();
    PyObject* const closed = PyObject_CallMethod(stack_->ptr(), "close", nullptr);
    if (closed == nullptr) PyErr_WriteUnraisable(stack_->ptr());
    Py_XDECREF(closed);
    PyGILState_Release(gil);
  }
  Closing(const Closing&) = delete;
  Closing& operator=(const Closing&) = delete;

 private:
  std::shared_ptr<py::object> stack_;
};

}  // namespace

void Bridge::onLoadCheckpoint(Trainer& /*trainer*/, const State& state) {
  State unchanged = state;
  edit("on_load_checkpoint", unchanged);
}

void Bridge::enter(const char* hook, ExitStack& stack) const {
  const py::gil_scoped_acquire gil;
  stack.enter<Closing>(target_->attr(hook)());
}

void Bridge::edit(const char* hook, State& state) const {
  const py::gil_scoped_acquire gil;
  if (!target_->attr("wants")(hook).cast<bool>()) return;
  const py::object tree = fromState(state);
  target_->attr(hook)(tree);
  state = toState(tree);
}

void Bridge::tell(const char* hook, const std::exception& error) const {
  const py::gil_scoped_acquire gil;
  target_->attr(hook)(toException(error));
}

ptrdiff_t Bridge::numberOf(Trainer& trainer, const Scheduler& scheduler) {
  const std::vector<Schedule>& all = trainer.learner().optimization().schedules();
  return std::ranges::find(all, &scheduler, [](const Schedule& schedule) { return &schedule.scheduler; }) - all.begin();
}

}  // namespace waferloom::python
