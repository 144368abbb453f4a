#include "trainer/data_loader.h"

#include "python/binding/binding.h"

namespace waferloom::python {
namespace {

/// The batches of a Python iterable, which are asked for by their number in the stream.
class PythonBatches final : public Dataset {
 public:
  PythonBatches(py::object stream, int64_t batchSize, int64_t batchCount)
      : stream_(hold(std::move(stream))), batchSize_(batchSize), batchCount_(batchCount) {}

  int64_t size() const override { return batchSize_ * batchCount_; }
  Tensors gather(std::span<const int64_t> samples) const override { return gatherAt(samples, samples.front()); }
  Tensors gatherAt(std::span<const int64_t> /*samples*/, int64_t position) const override {
    return ask<Tensors>("batch_at", position / batchSize_);
  }
  /// Python divides the loaders that it can.
  bool isDivisible() const override { return false; }
  Tensors example(int64_t /*batchSize*/) const override { return ask<Tensors>("example"); }
  bool hasClosedStep() const override { return ask<bool>("has_closed_step"); }

 private:
  template <typename Answer, typename... Args>
  Answer ask(const char* method, const Args&... args) const {
    const py::gil_scoped_acquire gil;
    return stream_->attr(method)(args...).template cast<Answer>();
  }

  std::shared_ptr<py::object> stream_;
  int64_t batchSize_;
  int64_t batchCount_;
};

}  // namespace

void bindDataLoader(py::module_& module) {
  py::class_<DataLoader>(module, "DataLoader")
      .def(py::init([](py::object stream, int64_t batchSize, int64_t batchCount) {
        return DataLoader(std::make_shared<PythonBatches>(std::move(stream), batchSize, batchCount), batchSize,
                          std::nullopt, {Remainder::IsDropped});
      }));
}

}  // namespace waferloom::python
