#include "taper/ops/dtypes/rule_table.h"

#include "taper/core/base/fail.h"
#include "taper/ops/registry.h"

namespace taper::detail {
namespace {

/// The composites that only make, move or convert elements, and so suit every dtype.
constexpr std::string_view moving_composites =
    "_to_copy _unsafe_view alias_copy as_strided_copy atleast_1d atleast_2d atleast_3d clone "
    "column_stack copy copy_ detach_copy diagonal_copy dstack embedding empty empty_like "
    "empty_permuted empty_strided expand_copy fill fill_ fliplr flipud full_like gather hstack "
    "index index_select lift_fresh_copy masked_select narrow_copy new_empty_strided new_full "
    "new_ones new_zeros ones ones_like permute_copy repeat resize_ resize_as_ roll scalar_tensor "
    "select_copy select_scatter slice_copy slice_scatter split_copy split_with_sizes_copy "
    "squeeze_ squeeze_copy stack swapaxes_ t_ t_copy tile transpose_ transpose_copy type_as "
    "unbind_copy unfold_copy unsqueeze_ unsqueeze_copy view_copy vstack zero zero_ zeros "
    "zeros_like as_strided_ broadcast_tensors";

/// Those with that name, or with any overload of it if `takes_overloads`. There is at least one.
std::vector<const Operator*> operators_named(std::string_view name, bool takes_overloads) {
  const std::string whole =
      name.find(':') == std::string_view::npos ? fmt::format("aten::{}", name) : std::string(name);
  const Registry& registry = Registry::instance();
  std::vector<const Operator*> found;
  if (takes_overloads) found = registry.named_overloads(whole);
  if (const Operator* op = registry.find(whole)) found.push_back(op);
  if (found.empty()) fail<InternalError>("a rule is for {}, but no operator has that name", whole);
  return found;
}

}  // namespace

RuleTable::RuleTable() {
  for (const auto& [name, op] : Registry::instance().operators()) {
    std::optional<Rule>& rule = rules_[op];
    const bool only_aliases = op->schema.may_return_alias() && !op->writes_arguments();
    if (only_aliases || op->form == Form::Mutation) rule.emplace();
  }
  keep(moving_composites);
}

void RuleTable::add(std::string_view name, const Rule& rule) {
  add(*operators_named(name, false).front(), rule);
}

void RuleTable::add(const Operator& op, const Rule& rule) {
  rules_[&op] = rule;
  if (const Operator* form = Registry::instance().out_form_of(op)) rules_[form].emplace();
}

void RuleTable::keep(std::string_view names) {
  while (!names.empty()) {
    const std::string_view name = names.substr(0, names.find(' '));
    names.remove_prefix(std::min(name.size() + 1, names.size()));
    for (const Operator* op : operators_named(name, true)) {
      if (rules_[op]) continue;
      if (op->form != Form::Composite)
        fail<InternalError>("{} is a primitive, and needs a rule", op->schema.qualified_name());
      add(*op, {});
    }
  }
}

const RuleTable::Rule* RuleTable::find(const Operator& op) const {
  static const Rule unchanged;
  if (op.in_place_form_of != nullptr)
    return find(*op.in_place_form_of) != nullptr ? &unchanged : nullptr;
  const auto found = rules_.find(&op);
  // What a user's composite does with its arguments is the user's matter.
  if (found == rules_.end()) return op.form == Form::Composite ? &unchanged : nullptr;
  return found->second ? &*found->second : nullptr;
}

}  // namespace taper::detail
