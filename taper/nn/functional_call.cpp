#include "taper/nn/functional_call.h"

#include <unordered_map>

#include "taper/autograd/parameter_substitution.h"
#include "taper/core/base/fail.h"
#include "taper/core/symbolic/expect.h"
#include "taper/core/tensor/tensor_impl.h"

namespace taper::detail {
namespace {

class ReplacementMode final : public ParameterSubstitution {
 public:
  explicit ReplacementMode(Replacements replacements) : pairs_(std::move(replacements)) {
    for (const auto& [own, other] : pairs_) {
      const auto [entry, is_new] = others_.try_emplace(&own.impl(), other);
      if (!is_new && !entry->second.is_same(other))
        fail<ValueError>("functional_call: two names of a tied tensor are given different tensors");
    }
  }

  bool replaces(const Tensor& tensor) const override {
    return tensor.defined() && others_.contains(&tensor.impl());
  }

  Tensor stand_in_for(const Tensor& tensor) const {
    return replaces(tensor) ? others_.at(&tensor.impl()) : tensor;
  }

  Results intercept(const Operator& op, Arguments arguments) override {
    return dispatch(op, map_tensors(arguments, [&](const Tensor& x) { return stand_in_for(x); }));
  }

 private:
  Replacements pairs_;
  std::unordered_map<const TensorImpl*, Tensor> others_;
};

std::pair<Tensor, Tensor> checked_replacement(std::string_view name, const Tensor& own,
                                              const Tensor& other) {
  if (!own.defined() || !other.defined())
    fail<ValueError>("functional_call: {:?} is undefined, in the module or as given", name);
  // The module still reads the sizes and the dtype of its own.
  if (other.dtype() != own.dtype() || !expect_equal(other.sizes(), own.sizes())) {
    fail<ShapeError>("functional_call: {:?} is {}, but is given {}", name, to_string(type_of(own)),
                     to_string(type_of(other)));
  }
  return {own, other};
}

}  // namespace

Replacements replacements_for(const nn::Module& module, const Tensors& parameters) {
  const nn::Named<Tensor> own = module.named_parameters();
  if (own.size() != parameters.size()) {
    fail<ValueError>("functional_call: the module has {} parameters, but is given {}", own.size(),
                     parameters.size());
  }
  Replacements replacements;
  for (size_t i = 0; i < own.size(); ++i)
    replacements.push_back(checked_replacement(own[i].first, own[i].second, parameters[i]));
  return replacements;
}

Replacements replacements_for(const nn::Module& module, const nn::Named<Tensor>& tensors) {
  Replacements replacements;
  for (const auto& [name, tensor] : tensors)
    replacements.push_back(checked_replacement(name, *module.attribute(name), tensor));
  return replacements;
}

Tensors run_with_replacements(Replacements replacements, const std::function<Tensors()>& action) {
  const auto mode = std::make_shared<ReplacementMode>(std::move(replacements));
  const ModeScope scope(Slot::Override, *mode);
  Tensors results = action();
  for (Tensor& result : results) result = mode->stand_in_for(result);
  return results;
}

}  // namespace taper::detail
