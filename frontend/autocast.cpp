#include "frontend/autocast.h"

#include <ATen/autocast_mode.h>
#include <torch/library.h>

namespace waferloom::csx {
namespace {

constexpr auto kAutocastKey = c10::DispatchKey::AutocastPrivateUse1;
thread_local bool softmaxIsWidened = true;

enum class Cast : unsigned char { Narrow, Widen, WidenSoftmax };

/// Autocast stays on beneath the op, so the products inside attention are narrowed too.
template <Cast Rule>
void castOperands(const c10::OperatorHandle& op, c10::DispatchKeySet keys, torch::jit::Stack* stack) {
  const at::ScalarType type = Rule == Cast::Narrow ? at::autocast::get_autocast_dtype(at::kPrivateUse1) : at::kFloat;
  if (Rule != Cast::WidenSoftmax || softmaxIsWidened)
    for (c10::IValue& argument : std::span(*stack).last(op.schema().arguments().size()))
      if (argument.isTensor() && at::autocast::is_eligible(argument.toTensor(), at::kPrivateUse1))
        argument = argument.toTensor().to(type);
  op.redispatchBoxed(keys & c10::DispatchKeySet(c10::DispatchKeySet::FULL_AFTER, kAutocastKey), stack);
}

class AutocastRules {
 public:
  AutocastRules() {
    everything_.fallback(torch::CppFunction::makeFallthrough());
    add<Cast::Narrow>({"addmm", "baddbmm", "bmm", "linear", "matmul", "mm", "scaled_dot_product_attention"});
    add<Cast::Widen>({"cross_entropy_loss", "exp", "layer_norm", "linalg_vector_norm", "log", "log_softmax.int", "mean",
                      "mean.dim", "mse_loss", "native_layer_norm", "nll_loss", "pow.Scalar", "pow.Tensor_Scalar",
                      "pow.Tensor_Tensor", "reciprocal", "rsqrt", "sum", "sum.dim_IntList"});
    add<Cast::WidenSoftmax>({"_safe_softmax", "softmax.int"});
  }

 private:
  template <Cast Rule>
  void add(std::initializer_list<const char*> names) {
    for (const char* name : names) aten_.impl(name, torch::CppFunction::makeFromBoxedFunction<castOperands<Rule>>());
  }

  torch::Library everything_{torch::Library::IMPL, "_", kAutocastKey, __FILE_NAME__, __LINE__};
  torch::Library aten_{torch::Library::IMPL, "aten", kAutocastKey, __FILE_NAME__, __LINE__};
};

}  // namespace

Autocast::Autocast(c10::Device device, at::ScalarType type, bool widensSoftmax)
    : device_(device.type()),
      wasEnabled_(at::autocast::is_autocast_enabled(device_)),
      outerType_(at::autocast::get_autocast_dtype(device_)),
      outerWidensSoftmax_(std::exchange(softmaxIsWidened, widensSoftmax)) {
  at::autocast::set_autocast_enabled(device_, true);
  at::autocast::set_autocast_dtype(device_, type);
}

Autocast::~Autocast() {
  // The CPU's cache holds casts of weights that are about to change.
  at::autocast::clear_cache();
  at::autocast::set_autocast_enabled(device_, wasEnabled_);
  at::autocast::set_autocast_dtype(device_, outerType_);
  softmaxIsWidened = outerWidensSoftmax_;
}

void registerAutocastRules() { [[maybe_unused]] static const AutocastRules* const kRules = new AutocastRules; }

}  // namespace waferloom::csx
