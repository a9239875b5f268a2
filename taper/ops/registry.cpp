#include "taper/ops/registry.h"

#include "taper/core/base/fail.h"
#include "taper/core/base/mutex.h"

namespace taper::detail {
namespace {

struct CustomTable {
  Mutex mutex;
  Registry::Operators operators;
};

CustomTable& custom_table() {
  static CustomTable table;
  return table;
}

const Operator* find_in(const Registry::Operators& operators, std::string_view name) {
  const auto found = operators.find(name);
  return found == operators.end() ? nullptr : found->second;
}

}  // namespace

const Registry& Registry::instance() {
  static const Registry registry = [] {
    Registry all;
    register_activation(all);
    register_adaptive_pooling(all);
    register_amp(all);
    register_attention(all);
    register_binary(all);
    register_blas(all);
    register_cat(all);
    register_channel_norm(all);
    register_chunk_cat(all);
    register_complex(all);
    register_convolution(all);
    register_convolution_primitives(all);
    register_copy(all);
    register_covariance(all);
    register_creation(all);
    register_ctc_loss(all);
    register_data_dependent(all);
    register_diff(all);
    register_discrete(all);
    register_distance(all);
    register_distributions(all);
    register_division(all);
    register_dropout(all);
    register_einsum(all);
    register_embedding(all);
    register_enumeration(all);
    register_fft(all);
    register_fourier(all);
    register_fractional_pooling(all);
    register_grid_sampler(all);
    register_grouped_mm(all);
    register_histogram(all);
    register_holomorphic(all);
    register_im2col(all);
    register_indexing(all);
    register_layer_norm(all);
    register_linear_algebra(all);
    register_logic(all);
    register_loss(all);
    register_matmul(all);
    register_matrices(all);
    register_multi_dot(all);
    register_multilabel_loss(all);
    register_mutation(all);
    register_nll_loss(all);
    register_norm(all);
    register_padding(all);
    register_pairs(all);
    register_pixel_shuffle(all);
    register_pooling(all);
    register_quantile(all);
    register_random(all);
    register_ranges(all);
    register_rearrange(all);
    register_reduction(all);
    register_requirement(all);
    register_reshape(all);
    register_rnn(all);
    register_scan(all);
    register_scatter_reduce(all);
    register_search(all);
    register_segment_reduce(all);
    register_selection(all);
    register_slice(all);
    register_softmax(all);
    register_sorting(all);
    register_spatial(all);
    register_special(all);
    register_special_functions(all);
    register_split(all);
    register_statistics(all);
    register_stft(all);
    register_strided(all);
    register_tensor_products(all);
    register_ternary(all);
    register_trigonometry(all);
    register_unary(all);
    register_unique(all);
    register_unpooling(all);
    register_upsample(all);
    register_weight_norm(all);
    register_windows(all);
    // These derive forms and names from the others.
    register_view_copy(all);
    register_synonyms(all);
    register_out_forms(all);
    return all;
  }();
  return registry;
}

const Operator* Registry::find(std::string_view name) const {
  if (const Operator* own = find_in(operators_, name)) return own;
  const std::scoped_lock lock(custom_table().mutex);
  return find_in(custom_table().operators, name);
}

const Schema& Registry::signature(std::string_view name) const {
  const auto found = signatures_.find(name);
  return found != signatures_.end() ? found->second : find(name)->schema;
}

const Operator* Registry::out_form_of(const Operator& functional) const {
  const auto found = out_forms_.find(&functional);
  return found != out_forms_.end() ? found->second : nullptr;
}

const Operator& Registry::add_custom(Operator op) {
  CustomTable& table = custom_table();
  const std::scoped_lock lock(table.mutex);
  std::string name = op.schema.qualified_name();
  if (table.operators.contains(name)) {
    fail<ValueError>(
        "the operator {} is already defined. Define each once, as a static variable, or add an "
        "overload name.",
        name);
  }
  Operator& kept = new_operator(op.schema);
  kept = std::move(op);
  table.operators.emplace(std::move(name), &kept);
  return kept;
}

std::vector<const Operator*> Registry::named_overloads(std::string_view name) const {
  const std::string prefix = std::string(name) + '.';
  const std::scoped_lock lock(custom_table().mutex);
  std::vector<const Operator*> found;
  for (const Operators* table : {&operators_, &std::as_const(custom_table().operators)}) {
    for (auto next = table->lower_bound(prefix);
         next != table->end() && next->first.starts_with(prefix); ++next) {
      found.push_back(next->second);
    }
  }
  return found;
}

void Registry::add_synonym(std::string_view name, std::string_view meaning) {
  const Operator* op = find(meaning);
  ensure(op != nullptr && operators_.emplace(name, op).second,
         "a synonym is a new name for a known operator");
}

void Registry::add_signature(std::string_view schema) {
  const Schema parsed = Schema::parse(schema);
  const Operator* op = find(parsed.qualified_name());
  ensure(op != nullptr && op->schema.parameters.size() <= parsed.parameters.size(),
         "a signature gives a known operator all of its arguments");
  signatures_.emplace(parsed.qualified_name(), parsed);
}

void Registry::add_out_form(const Operator& functional, const Operator& form) {
  insert(form);
  out_forms_.emplace(&functional, &form);
}

void Registry::insert(const Operator& op) {
  const bool is_new = operators_.emplace(op.schema.qualified_name(), &op).second;
  ensure(is_new, "no two operators have one name");
}

}  // namespace taper::detail
