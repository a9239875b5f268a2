#include "taper/distributed/parameters.h"

#include "taper/compiler/trace/assume.h"
#include "taper/core/base/fail.h"
#include "taper/core/tensor/grad_mode.h"
#include "taper/distributed/dtensor_parts.h"
#include "taper/subclasses/uninitialized.h"

namespace taper::detail {

void take_first_ranks_values(const Tensor& x, const distributed::Group& group) {
  const NoGrad no_grad;
  const Tensor local = local_of(x);
  local.copy_(broadcast(local, 0, group));
}

void replace_values(const Tensor& parameter, const Tensor& values) {
  parameter.set_grad({});
  parameter.set_data(values);
}

void expect_whole_parameters(const nn::Module& module, const distributed::Group& group,
                             std::string_view subject) {
  refuse_while_tracing(subject);
  for (const auto& [name, parameter] : module.named_parameters()) {
    if (nn::is_uninitialized(parameter)) {
      fail<ValueError>(
          "{}: the module has uninitialized parameters, such as {:?}. Call it once first, so that "
          "its lazy layers learn their sizes.",
          subject, name);
    }
    const auto subclass = dtensor_of(parameter);
    if (subclass == nullptr) continue;
    try {
      subclass->mesh().extended_by(group);
    } catch (const ValueError& error) {
      fail<ValueError>("{}: the parameter {:?} is distributed already, and {}", subject, name,
                       error.what());
    }
  }
}

}  // namespace taper::detail
