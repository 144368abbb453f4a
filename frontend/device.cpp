// Registers the device with PyTorch: storage, views, copies, and the fallback that records every other op.
#include "frontend/device.h"

#include <ATen/EmptyTensor.h>
#include <ATen/detail/PrivateUse1HooksInterface.h>
#include <ATen/ops/_reshape_alias_native.h>
#include <ATen/ops/as_strided_native.h>
#include <ATen/ops/set_native.h>
#include <ATen/ops/unfold_native.h>
#include <ATen/ops/view_native.h>
#include <c10/core/CPUAllocator.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>
#include <torch/library.h>

#include "frontend/autocast.h"
#include "frontend/cell.h"
#include "frontend/dispatch.h"
#include "frontend/views.h"
#include "support/error.h"

namespace waferloom::csx {
namespace {

constexpr auto kDeviceType = c10::DeviceType::PrivateUse1;
c10::Device onlyDevice() { return {kDeviceType, 0}; }

class CellAllocator final : public c10::Allocator {
 public:
  /// The address is that of the cell. So it is unique, and libraries find tied weights by comparing data pointers.
  c10::DataPtr allocate(size_t /*bytes*/) override {
    auto* cell = new CellPtr(std::make_shared<Cell>());
    return {cell, cell, release, onlyDevice()};
  }
  void copy_data(void* /*dest*/, const void* /*src*/, size_t /*count*/) const override {
    fail(Status::Unsupported, "a csx storage has no bytes to copy");
  }

 private:
  static void release(void* context) {
    const std::unique_ptr<CellPtr> cell(static_cast<CellPtr*>(context));
    (*cell)->isReleased = true;
  }
};

class Guard final : public c10::impl::NoOpDeviceGuardImpl<kDeviceType> {
 public:
  c10::Device getDevice() const override { return onlyDevice(); }
  c10::Device exchangeDevice(c10::Device /*device*/) const override { return onlyDevice(); }
  c10::Stream getStream(c10::Device /*device*/) const noexcept override { return onlyStream(); }
  c10::Stream exchangeStream(c10::Stream /*stream*/) const noexcept override { return onlyStream(); }
  // Autograd orders streams by events, and with one stream there is nothing to order.
  void record(void** /*event*/, const c10::Stream& /*stream*/, c10::DeviceIndex /*index*/,
              c10::EventFlag /*flag*/) const override {}
  void block(void* /*event*/, const c10::Stream& /*stream*/) const override {}

 private:
  static c10::Stream onlyStream() { return c10::Stream(c10::Stream::DEFAULT, onlyDevice()); }
};

class Hooks final : public at::PrivateUse1HooksInterface {
 public:
  bool isBuilt() const override { return true; }
  bool isAvailable() const override { return true; }
  bool hasPrimaryContext(c10::DeviceIndex /*index*/) const override { return true; }
  // For loaders that were written with a GPU in mind. Any host memory will do here.
  c10::Allocator* getPinnedMemoryAllocator() const override { return c10::GetCPUAllocator(); }
};

at::Tensor emptyStrided(at::IntArrayRef sizes, at::IntArrayRef strides, std::optional<at::ScalarType> dtype,
                        std::optional<at::Layout> /*layout*/, std::optional<at::Device> /*device*/,
                        std::optional<bool> /*pinned*/) {
  return at::detail::empty_strided_generic(sizes, strides, c10::GetAllocator(kDeviceType),
                                           c10::DispatchKeySet(c10::DispatchKey::PrivateUse1),
                                           c10::dtype_or_default(dtype));
}

at::Tensor emptyDense(at::IntArrayRef sizes, std::optional<at::ScalarType> dtype, std::optional<at::Layout> /*layout*/,
                      std::optional<at::Device> /*device*/, std::optional<bool> /*pinned*/,
                      std::optional<at::MemoryFormat> format) {
  return at::detail::empty_generic(sizes, c10::GetAllocator(kDeviceType),
                                   c10::DispatchKeySet(c10::DispatchKey::PrivateUse1), c10::dtype_or_default(dtype),
                                   format);
}

/// Ops that fill an `out` tensor start from an empty one.
const at::Tensor& resize(const at::Tensor& tensor, at::IntArrayRef sizes, std::optional<at::MemoryFormat> format) {
  c10::TensorImpl& impl = *tensor.unsafeGetTensorImpl();
  if (tensor.sizes() != sizes) {
    if (at::detail::computeStorageNbytesContiguous(sizes, tensor.itemsize(), tensor.storage_offset()) >
        tensor.storage().nbytes()) {
      if (tensor.numel() != 0) fail(Status::Unsupported, "a csx tensor that has elements cannot grow; use torch.cat");
      impl.set_storage_keep_dtype(emptyDense(sizes, tensor.scalar_type(), {}, {}, {}, {}).storage());
      impl.set_storage_offset(0);
    }
    impl.set_sizes_contiguous(sizes);
  }
  if (format) impl.empty_tensor_restride(*format);
  return tensor;  // NOLINT(bugprone-return-const-ref-from-parameter): the op's schema requires it.
}

at::Tensor& setStorage(at::Tensor& tensor, at::Storage storage, int64_t offset, at::IntArrayRef sizes,
                       at::IntArrayRef strides) {
  TORCH_CHECK(storage.device_type() == kDeviceType, "a csx tensor cannot be set to a storage on ", storage.device());
  const Geometry geometry = strides.empty() ? Geometry::contiguous(sizes.vec()) : Geometry{sizes.vec(), strides.vec()};
  TORCH_CHECK(at::detail::computeStorageNbytes(sizes, geometry.strides, tensor.itemsize(), offset) <= storage.nbytes(),
              "a csx storage of ", storage.nbytes(), " bytes is too small for a tensor ", sizes);
  tensor.unsafeGetTensorImpl()->set_storage_keep_dtype(std::move(storage));
  tensor.unsafeGetTensorImpl()->set_sizes_and_strides(sizes, geometry.strides, offset);
  return tensor;
}

at::Tensor copyFrom(const at::Tensor& source, const at::Tensor& destination, bool /*nonBlocking*/) {
  TORCH_CHECK_NOT_IMPLEMENTED(!source.is_neg() && !destination.is_neg(), "csx has no lazily negated views");
  if (!destination.is_privateuseone()) return destination.copy_(readValues(source));
  recordCopy(source, destination);
  return destination;
}

bool alwaysCompatible(const at::Tensor& /*tensor*/, const at::Tensor& /*other*/) { return true; }

class Registration {
 public:
  Registration() {
    c10::register_privateuse1_backend("csx");
    c10::impl::registerDeviceGuard(kDeviceType, &guard_);
    at::RegisterPrivateUse1HooksInterface(&hooks_);
    c10::SetAllocator(kDeviceType, &allocator_);

    everything_.fallback(recorder());
    aten_.impl("empty.memory_format", emptyDense);
    aten_.impl("empty_strided", emptyStrided);
    aten_.impl("resize_", resize);
    aten_.impl("_copy_from", copyFrom);
    aten_.impl("_local_scalar_dense", [](const at::Tensor& tensor) { return readValues(tensor).item(); });
    aten_.impl("equal", [](const at::Tensor& left, const at::Tensor& right) {
      return left.sizes() == right.sizes() && left.eq(right).all().item<bool>();
    });
    aten_.impl("set_.source_Storage_storage_offset", setStorage);
    aten_.impl("set_.source_Storage", at::native::set_);
    aten_.impl("set_.source_Tensor", at::native::set_tensor_);
    // Every other view is built on these, which change only sizes and strides.
    aten_.impl("as_strided", at::native::as_strided_tensorimpl);
    aten_.impl("view", at::native::view);
    aten_.impl("_reshape_alias", at::native::_reshape_alias);
    aten_.impl("unfold", at::native::unfold);
    // Lets Module::to move a parameter in place, which keeps tied weights tied.
    aten_.impl("_has_compatible_shallow_copy_type", alwaysCompatible);
    autograd_.impl("_has_compatible_shallow_copy_type", alwaysCompatible);
    // PyTorch would otherwise take these apart before the fallback saw them.
    for (const char* name : {"_safe_softmax", "constant_pad_nd", "convolution", "convolution_backward", "embedding",
                             "index.Tensor", "native_layer_norm", "select_backward", "slice_backward"})
      aten_.impl(name, recorder());
    // Resolving such a view takes a copy, which would come back here without end.
    negated_.impl("_copy_from", torch::CppFunction::makeFallthrough());
    registerAutocastRules();
  }

 private:
  static torch::CppFunction recorder() { return torch::CppFunction::makeFromBoxedFunction<recordCall>(); }

  Guard guard_;
  Hooks hooks_;
  CellAllocator allocator_;
  torch::Library everything_{torch::Library::IMPL, "_", c10::DispatchKey::PrivateUse1, __FILE_NAME__, __LINE__};
  torch::Library aten_{torch::Library::IMPL, "aten", c10::DispatchKey::PrivateUse1, __FILE_NAME__, __LINE__};
  torch::Library negated_{torch::Library::IMPL, "aten", c10::DispatchKey::Negative, __FILE_NAME__, __LINE__};
  torch::Library autograd_{torch::Library::IMPL, "aten", c10::DispatchKey::AutogradPrivateUse1, __FILE_NAME__,
                           __LINE__};
};

}  // namespace

c10::Device device() {
  // Never destroyed: tensors and autograd's threads may outlive static objects.
  [[maybe_unused]] static const Registration* const kRegistration = new Registration;
  return onlyDevice();
}

Caller& caller() {
  static auto* const kCaller = new Caller;
  return *kCaller;
}

}  // namespace waferloom::csx
