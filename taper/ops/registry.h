#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "taper/core/base/export.h"
#include "taper/core/tensor/definition.h"
#include "taper/ops/in_place.h"

namespace taper::detail {

/// Every operator by qualified name, for code that meets operators as text.
class Registry {
 public:
  using Operators = std::map<std::string, const Operator*, std::less<>>;

  static const Registry& instance();

  /// Null if there is none. `name` is as in "aten::add.Tensor".
  const Operator* find(std::string_view name) const;
  /// Those with an overload name, for a `name` such as "aten::add".
  std::vector<const Operator*> named_overloads(std::string_view name) const;
  /// Only Taper's own, whereas the two above find the user's too.
  const Operators& operators() const { return operators_; }
  /// The parameters that a graph from PyTorch fills to call `name`, which is known. They start with
  /// the operator's own, but may differ in their defaults and in which are keywords.
  const Schema& signature(std::string_view name) const;
  /// Null if it has none.
  const Operator* out_form_of(const Operator& functional) const;

  /// Keeps a user's operator until the process ends. Throws ValueError if its name is taken. Any
  /// thread may call this at any time.
  TAPER_API static const Operator& add_custom(Operator op);

  template <class... Definitions>
  void add() {
    (insert(operator_of<Definitions>()), ...);
  }

  /// Adds operators together with their in-place forms.
  template <class... Definitions>
  void add_with_in_place() {
    add<Definitions...>();
    (insert(in_place_operator_of<Definitions>()), ...);
  }

  void insert(const Operator& op);
  /// Lets the operator that is registered as `meaning` answer to `name` too.
  void add_synonym(std::string_view name, std::string_view meaning);
  /// For a name whose `signature` is not its operator's schema.
  void add_signature(std::string_view schema);
  void add_out_form(const Operator& functional, const Operator& form);

 private:
  Operators operators_;
  std::map<std::string, Schema, std::less<>> signatures_;
  std::map<const Operator*, const Operator*> out_forms_;
};

// One for each file of operators. registry.cpp calls them all.
void register_activation(Registry& registry);
void register_adaptive_pooling(Registry& registry);
void register_amp(Registry& registry);
void register_attention(Registry& registry);
void register_binary(Registry& registry);
void register_blas(Registry& registry);
void register_cat(Registry& registry);
void register_channel_norm(Registry& registry);
void register_chunk_cat(Registry& registry);
void register_complex(Registry& registry);
void register_convolution(Registry& registry);
void register_convolution_primitives(Registry& registry);
void register_copy(Registry& registry);
void register_covariance(Registry& registry);
void register_creation(Registry& registry);
void register_ctc_loss(Registry& registry);
void register_data_dependent(Registry& registry);
void register_diff(Registry& registry);
void register_discrete(Registry& registry);
void register_distance(Registry& registry);
void register_distributions(Registry& registry);
void register_division(Registry& registry);
void register_dropout(Registry& registry);
void register_einsum(Registry& registry);
void register_embedding(Registry& registry);
void register_enumeration(Registry& registry);
void register_fft(Registry& registry);
void register_fourier(Registry& registry);
void register_fractional_pooling(Registry& registry);
void register_grid_sampler(Registry& registry);
void register_grouped_mm(Registry& registry);
void register_histogram(Registry& registry);
void register_holomorphic(Registry& registry);
void register_im2col(Registry& registry);
void register_indexing(Registry& registry);
void register_layer_norm(Registry& registry);
void register_linear_algebra(Registry& registry);
void register_logic(Registry& registry);
void register_loss(Registry& registry);
void register_matmul(Registry& registry);
void register_matrices(Registry& registry);
void register_multi_dot(Registry& registry);
void register_multilabel_loss(Registry& registry);
void register_mutation(Registry& registry);
void register_nll_loss(Registry& registry);
void register_norm(Registry& registry);
void register_out_forms(Registry& registry);
void register_padding(Registry& registry);
void register_pairs(Registry& registry);
void register_pixel_shuffle(Registry& registry);
void register_pooling(Registry& registry);
void register_quantile(Registry& registry);
void register_random(Registry& registry);
void register_ranges(Registry& registry);
void register_rearrange(Registry& registry);
void register_reduction(Registry& registry);
void register_requirement(Registry& registry);
void register_reshape(Registry& registry);
void register_rnn(Registry& registry);
void register_scan(Registry& registry);
void register_scatter_reduce(Registry& registry);
void register_search(Registry& registry);
void register_segment_reduce(Registry& registry);
void register_selection(Registry& registry);
void register_slice(Registry& registry);
void register_softmax(Registry& registry);
void register_sorting(Registry& registry);
void register_spatial(Registry& registry);
void register_special(Registry& registry);
void register_special_functions(Registry& registry);
void register_split(Registry& registry);
void register_statistics(Registry& registry);
void register_stft(Registry& registry);
void register_strided(Registry& registry);
void register_synonyms(Registry& registry);
void register_tensor_products(Registry& registry);
void register_ternary(Registry& registry);
void register_trigonometry(Registry& registry);
void register_unary(Registry& registry);
void register_unique(Registry& registry);
void register_unpooling(Registry& registry);
void register_upsample(Registry& registry);
void register_view_copy(Registry& registry);
void register_weight_norm(Registry& registry);
void register_windows(Registry& registry);

}  // namespace taper::detail
