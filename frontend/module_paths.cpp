#include "frontend/module_paths.h"

#include <ATen/SequenceNumber.h>
#include <torch/csrc/autograd/function.h>

#include "frontend/recorder.h"
#include "frontend/scope.h"

namespace waferloom::csx {

Scope::Scope(const std::string& name) {
  if (Recorder* recorder = Recorder::active()) recorder->modules().enter(name);
}

Scope::~Scope() {
  if (Recorder* recorder = Recorder::active()) recorder->modules().leave();
}

void ModulePaths::enter(const std::string& name) {
  scopes_.push_back(scopes_.empty() ? name : scopes_.back() + "." + name);
}

void ModulePaths::leave() {
  if (!scopes_.empty()) scopes_.pop_back();
}

std::string ModulePaths::attribute(const std::string& parameterModule) {
  if (const auto node = torch::autograd::get_current_node()) {
    const auto forward = forwardOps_.upper_bound(node->sequence_nr());
    return forward != forwardOps_.end() ? forward->second : parameterModule;
  }
  if (!parameterModule.empty()) lastParameterModule_ = parameterModule;
  const std::string& path = parameterModule.empty() && !scopes_.empty() ? scopes_.back() : lastParameterModule_;
  forwardOps_.try_emplace(at::sequence_number::peek(), path);
  return path;
}

}  // namespace waferloom::csx
