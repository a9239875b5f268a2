#include "taper/compiler/trace/modules.h"

#include "taper/compiler/trace/trace.h"
#include "taper/core/base/fail.h"

namespace taper::detail {

void note_attribute(const Tensor& tensor, std::string path) {
  if (tensor.defined()) Trace::current()->attribute_paths.emplace(key_of(tensor), std::move(path));
}

ModuleCall::ModuleCall(const nn::Module& module, std::string path)
    : module_(module),
      outer_(std::exchange(Trace::current()->origin,
                           std::make_shared<const fx::Origin>(std::move(path)))) {}

ModuleCall::~ModuleCall() { Trace::current()->origin = std::move(outer_); }

bool ModuleCall::is_leaf() const {
  const Trace& trace = *Trace::current();
  return trace.extension != nullptr && trace.extension->is_leaf(module_, trace.origin->module_path);
}

Tensors ModuleCall::record_leaf(const ModuleFunction& function, const Tensors& arguments) const {
  return Trace::current()->extension->call_leaf(module_, function, arguments);
}

void ModuleCall::refuse_leaf() {
  fail<TraceError>("the module {:?} cannot be a leaf: a leaf takes and returns only tensors",
                   Trace::current()->origin->module_path);
}

}  // namespace taper::detail
