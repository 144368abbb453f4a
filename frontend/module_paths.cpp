#include "frontend/module_paths.h"

#include <ATen/SequenceNumber.h>
#include <torch/csrc/autograd/function.h>

#include "frontend/recorder.h"
#include "frontend/scope.h"

namespace waferloom::csx {

void enterModule(const std::string& path) {
  if (Recorder* recorder = Recorder::ofStep()) recorder->modules().enter(path);
}

void leaveModule() {
  if (Recorder* recorder = Recorder::ofStep()) recorder->modules().leave();
}

Scope::Scope(const std::string& name) {
  Recorder* recorder = Recorder::ofStep();
  const std::string outer = recorder != nullptr ? recorder->modules().present() : "";
  enterModule(outer.empty() ? name : outer + "." + name);
}

void ModulePaths::leave() {
  if (!scopes_.empty()) scopes_.pop_back();
}

Origin ModulePaths::attribute(Origin call) {
  if (const auto node = torch::autograd::get_current_node()) {
    call.isBackward = true;
    if (const auto forward = forwardOps_.upper_bound(node->sequence_nr()); forward != forwardOps_.end()) {
      call.module = forward->second.module;
      call.source = forward->second.source;
    }
    return call;
  }
  if (!call.module.empty()) lastParameterModule_ = call.module;
  if (call.module.empty()) call.module = scopes_.empty() ? lastParameterModule_ : scopes_.back();
  forwardOps_.try_emplace(at::sequence_number::peek(), call);
  return call;
}

}  // namespace waferloom::csx
