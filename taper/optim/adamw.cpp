#include "taper/optim/adamw.h"

namespace taper::optim {
namespace {

std::vector<Adam::Group> with_decoupled_decay(const std::vector<AdamW::Group>& groups) {
  std::vector<Adam::Group> converted;
  for (const auto& [parameters, options] : groups) {
    const auto& [lr, beta1, beta2, eps, weight_decay, amsgrad] = options;
    converted.push_back({parameters, {lr, beta1, beta2, eps, weight_decay, amsgrad, true}});
  }
  return converted;
}

}  // namespace

AdamW::AdamW(const Tensors& parameters, const AdamWOptions& options)
    : AdamW(std::vector{Group{parameters, options}}) {}

AdamW::AdamW(const std::vector<Group>& groups) : Adam("AdamW", with_decoupled_decay(groups)) {}

}  // namespace taper::optim
