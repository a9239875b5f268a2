#include "taper/ops/registry.h"

#include "taper/base/fail.h"

namespace taper::detail {

const Registry& Registry::instance() {
  static const Registry registry = [] {
    Registry all;
    register_activation(all);
    register_adaptive_pooling(all);
    register_attention(all);
    register_binary(all);
    register_channel_norm(all);
    register_convolution(all);
    register_copy(all);
    register_correlation(all);
    register_creation(all);
    register_data_dependent(all);
    register_division(all);
    register_einsum(all);
    register_indexing(all);
    register_logic(all);
    register_loss(all);
    register_matmul(all);
    register_mutation(all);
    register_normalization(all);
    register_pooling(all);
    register_random(all);
    register_rearrange(all);
    register_reduction(all);
    register_reshape(all);
    register_scan(all);
    register_selection(all);
    register_slice(all);
    register_sorting(all);
    register_statistics(all);
    register_strided(all);
    register_ternary(all);
    register_trigonometry(all);
    register_unary(all);
    register_windows(all);
    register_by_name(all);  // Last, as it gives the others further names.
    return all;
  }();
  return registry;
}

const Operator* Registry::find(std::string_view name) const {
  const auto found = operators_.find(name);
  return found == operators_.end() ? nullptr : found->second;
}

void Registry::add_synonym(std::string_view name, std::string_view meaning) {
  const Operator* op = find(meaning);
  ensure(op != nullptr && operators_.emplace(name, op).second,
         "a synonym is a new name for a known operator");
}

void Registry::insert(const Operator& op) {
  const bool is_new = operators_.emplace(op.schema.qualified_name(), &op).second;
  ensure(is_new, "no two operators have one name");
}

}  // namespace taper::detail
