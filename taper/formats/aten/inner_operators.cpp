#include "taper/formats/aten/inner_operators.h"

#include <algorithm>
#include <array>

#include "taper/core/tensor/emulation.h"
#include "taper/core/tensor/grad_mode.h"
#include "taper/ops/catalog.h"
#include "taper/ops/linalg/grouped_mm.h"
#include "taper/ops/named_call.h"
#include "taper/ops/nn/ctc_loss.h"
#include "taper/ops/random/distributions.h"

namespace taper::detail::aten {
namespace {

Tensors as_tensors(const Results& results) { return {results.begin(), results.end()}; }

Tensors nll_loss_and_weight(const Tensor& x, const Tensor& target, const Tensor& weight,
                            LossReduction reduction, int64_t ignore_index) {
  const Tensor loss = nll_loss(x, target, {weight, ignore_index, reduction});
  if (reduction == LossReduction::None && x.dim() > 1) return {loss, zeros({}, x.dtype())};
  const Tensor factors = weight.defined() ? detach(weight) : weight;
  const Tensor unit_losses = expand(full({}, -1, x.dtype()), x.sizes());
  return {loss, nll_loss(unit_losses, target, {factors, ignore_index, LossReduction::Sum})};
}

/// Its results, with an empty workspace after the first three.
Tensors with_reserve(const Results& results) {
  Tensors all = as_tensors(results);
  all.insert(all.begin() + 3, zeros({0}, DType::UInt8));
  return all;
}

Tensors weight_norm_and_norms(const Tensor& direction, const Tensor& length, int64_t dim) {
  const Tensor rows = flatten(unsqueeze(movedim(widen(detach(direction)), dim, 0), -1), 1);
  return {call_aten("_weight_norm", {direction, length, dim})[0],
          reshape(vector_norm(rows, 2, 1), length.sizes())};
}

/// Each operand lacks the dimensions in its list. Their product is summed over `summed`.
Tensor trilinear(const Tensor& a, const Tensor& b, const Tensor& c, const Dims& lacks_a,
                 const Dims& lacks_b, const Dims& lacks_c, const Dims& summed, int64_t /*unroll*/) {
  const int64_t rank = a.dim() + std::ssize(lacks_a);
  if (rank > 26) fail<ShapeError>("{} dimensions are unsupported.", rank);
  const auto letters_but = [&](const Dims& dims) {
    std::string letters;
    const Dims left_out = wrap_dims(dims, rank);
    for (int64_t d = 0; d < rank; ++d) {
      if (std::ranges::count(left_out, d) == 0) letters += static_cast<char>('a' + d);
    }
    return letters;
  };
  return einsum(fmt::format("{},{},{}->{}", letters_but(lacks_a), letters_but(lacks_b),
                            letters_but(lacks_c), letters_but(summed)),
                {a, b, c});
}

/// Where a mask hides an element, its index may be anything.
Tensors clamped_indices(const Tensor& x, Tensors indices) {
  for (int64_t d = 0; d < std::ssize(indices); ++d) {
    if (indices[d].defined()) indices[d] = clamp(indices[d], -x.size(d), x.size(d) - 1);
  }
  return indices;
}

Tensor masked_index(const Tensor& x, const Tensor& mask, const Tensors& indices,
                    const Scalar& fill) {
  // An empty dimension gets an element to look up.
  Shape widths(2 * x.dim(), 0);
  for (int64_t d = 0; d < std::min(x.dim(), std::ssize(indices)); ++d) {
    if (indices[d].defined() && surely(x.size(d) == 0)) widths[2 * (x.dim() - 1 - d)] = 1;
  }
  const Tensor source = surely(x.numel() == 0) ? pad(x, widths, fill) : x;
  return masked_fill(index(source, clamped_indices(source, indices)), ~mask, fill);
}

Tensor masked_accumulate(const Tensor& x, const Tensor& mask, const Tensors& indices,
                         const Tensor& values) {
  if (surely(x.numel() == 0)) return clone(x);
  return index_put(x, clamped_indices(x, indices), masked_fill(values, ~mask, 0), true);
}

Tensor limit_embedding_norms(const Tensor& weight, const Tensor& indices, double most,
                             double order) {
  check_rank(weight, "the weight", 2, 2);
  const NoGrad no_grad;
  const Tensor at = flatten(indices);
  const Tensor rows = index(weight, {at});
  const Tensor norms = vector_norm(rows, order, 1, KeepDim::Yes);
  return index_put_(weight, {at}, where(norms > most, rows * (most / (norms + 1e-7)), rows));
}

/// Training writes each element's slope to `noise`.
Tensor rrelu_with_noise(const Tensor& x, const Tensor& noise, double lower, double upper,
                        bool training, const OptionalScalar& /*generator*/) {
  if (!training) return rrelu(x, lower, upper, false);
  const Tensor slopes = where(x <= 0, -rrelu(full_like(x, -1), lower, upper, true), 1);
  copy_(noise, slopes);
  return x * slopes;
}

/// The counts, and then the edges for each coordinate.
Tensors histogram_with_edges(const Tensor& x, const Tensors& edges, const std::optional<Floats>&,
                             const Tensor& weight, bool density) {
  Tensors results = {call_aten("_histogramdd_from_bin_tensors", {x, edges, weight, density})[0]};
  for (const Tensor& ends : edges) results.push_back(clone(detach(ends)));
  return results;
}

Tensors histogram_of_bins(const Tensor& x, const Shape& bins, const std::optional<Floats>& range,
                          const Tensor& weight, bool density) {
  const Results edges = call_aten("_histogramdd_bin_edges", {x, bins, range, weight, density});
  return histogram_with_edges(x, as_tensors(edges), range, weight, density);
}

/// The exclusive or of the elements as 64-bit numbers, which is the parity of each bit's count.
Tensor hash_of_tensor(const Tensor& x, const Dims& dims, KeepDim keepdim, int64_t mode) {
  if (mode != 0) fail<ValueError>("mode is {}, but must be 0.", mode);
  if (is_complex(x.dtype())) refuse_dtype(x.dtype());
  const Tensor words = is_floating(x.dtype()) ? view(to(detach(x), DType::Float64), DType::Int64)
                                              : to(x, DType::Int64);
  const Dims reduced = dims.empty() ? dim_range(0, x.dim()) : wrap_dims(dims, x.dim());
  if (x.dim() == 0) return view(clone(words), DType::UInt64);
  const Tensor places = arange(64);
  const Tensor counts =
      sum(bitwise_right_shift(unsqueeze(words, -1), places) & 1, reduced, keepdim);
  return view(sum(bitwise_left_shift(counts & 1, places), -1), DType::UInt64);
}

/// One number is a count of sections, and a vector holds the places to cut.
Tensors split_by_tensor(const Tensor& x, const Tensor& where_to_cut, int64_t dim) {
  check_rank(where_to_cut, "the tensor of indices or sections", 0, 1);
  if (where_to_cut.dtype() != DType::Int64) refuse_dtype(where_to_cut.dtype());
  if (where_to_cut.dim() == 0)
    return as_tensors(call_aten("tensor_split.sections", {x, item(where_to_cut), dim}));
  Shape places;
  for (const Tensor& place : unbind(where_to_cut)) places.push_back(item(place).to_int());
  return as_tensors(call_aten("tensor_split.indices", {x, places, dim}));
}

/// The functional form of an operator that overwrites its first argument, under `name`.
void add_functional_form(Registry& registry, const Operator& in_place, std::string_view name) {
  Schema schema = in_place.schema;
  schema.name = name;
  schema.parameters.front().is_written = false;
  schema.returns.front().alias.clear();
  Operator& op = new_operator(std::move(schema));
  op.body = [&in_place](Arguments given) {
    ArgumentList arguments(given.begin(), given.end());
    arguments[0] = clone(given[0].tensor());
    return in_place.body(arguments);
  };
  registry.insert(op);
}

void add_random_forms(Registry& registry) {
  for (const std::string_view name : {"cauchy_", "exponential_", "geometric_", "log_normal_",
                                      "random_", "random_.from", "random_.to", "uniform_"}) {
    add_functional_form(registry, aten_operator(name), name.substr(0, name.rfind('_')));
  }
  add_functional_form(registry, aten_operator("normal_"), "normal_functional");

  Catalog catalog(registry);
  constexpr std::string_view settings =
      "Scalar lower=0.125, Scalar upper=0.33333333333333331, bool training=False, "
      "Generator? generator=None";
  catalog.add(
      fmt::format("aten::rrelu_with_noise(Tensor self, Tensor(b!) noise, {}) -> Tensor", settings),
      rrelu_with_noise, InPlace::Too);
  catalog.add(fmt::format("aten::rrelu_with_noise_functional(Tensor self, Tensor noise, {}) "
                          "-> (Tensor, Tensor noise_out)",
                          settings),
              [](const Tensor& x, const Tensor& old_noise, double lower, double upper,
                 bool training, const OptionalScalar& generator) {
                const Tensor noise = clone(old_noise);
                return Tensors{rrelu_with_noise(x, noise, lower, upper, training, generator),
                               noise};
              });
}

/// Those that give a further result for their backward operator.
void add_forward_halves(Catalog& catalog) {
  for (const std::string_view name : {"nll_loss", "nll_loss2d"}) {
    catalog.add(fmt::format("aten::{}_forward(Tensor self, Tensor target, Tensor? weight, "
                            "int reduction, SymInt ignore_index) -> (Tensor, Tensor)",
                            name),
                nll_loss_and_weight);
  }
  catalog.add("aten::log_sigmoid_forward(Tensor self) -> (Tensor, Tensor)",
              [](const Tensor& x) { return Tensors{log_sigmoid(x), exp(-abs(detach(x)))}; });
  catalog.add("aten::_weight_norm_interface(Tensor v, Tensor g, int dim=0) -> (Tensor, Tensor)",
              weight_norm_and_norms);

  // The table of partial sums is None, since the backward operator computes its own.
  const auto add_ctc = [&](std::string_view name, std::string_view lengths, auto body) {
    catalog.add(fmt::format("aten::{0}(Tensor log_probs, Tensor targets, {1} input_lengths, {1} "
                            "target_lengths, int blank=0, bool zero_infinity=False) "
                            "-> (Tensor, Tensor)",
                            name, lengths),
                body);
  };
  add_ctc("_ctc_loss.Tensor", "Tensor",
          [](const Tensor& x, const Tensor& targets, const Tensor& steps, const Tensor& counts,
             int64_t blank, bool zero_infinity) {
            return Tensors{ctc_losses(x, targets, steps, counts, blank, zero_infinity), Tensor()};
          });
  add_ctc("_ctc_loss", "int[]",
          [](const Tensor& x, const Tensor& targets, const Shape& steps, const Shape& counts,
             int64_t blank, bool zero_infinity) {
            return Tensors{ctc_losses(x, targets, lengths_tensor(steps), lengths_tensor(counts),
                                      blank, zero_infinity),
                           Tensor()};
          });
}

void add_batch_norm_forms(Registry& registry) {
  const auto add = [&](std::string_view name, std::string_view statistics, std::string_view more,
                       std::string_view meaning, bool training) {
    Operator& op = new_operator(Schema::parse(fmt::format(
        "aten::{0}(Tensor input, Tensor? weight, Tensor? bias, {1} running_mean, {1} running_var, "
        "float momentum, float eps) -> (Tensor, Tensor, Tensor, Tensor{2})",
        name, statistics, more)));
    op.body = [=](Arguments given) {
      ArgumentList arguments(given.begin(), given.end());
      arguments.insert(arguments.begin() + 5, Argument(training));
      const Tensors results = with_reserve(call_aten(meaning, arguments));
      return Results(results.begin(), results.end());
    };
    registry.insert(op);
  };
  add("_batch_norm_with_update", "Tensor(a!)", "", "_native_batch_norm_legit", true);
  add("_batch_norm_with_update_functional", "Tensor", ", Tensor, Tensor",
      "_native_batch_norm_legit_functional", true);
  add("_batch_norm_no_update", "Tensor?", "", "native_batch_norm", false);
}

void add_indexing_forms(Registry& registry) {
  Catalog catalog(registry);
  catalog.add(
      "aten::_unsafe_masked_index(Tensor self, Tensor mask, Tensor?[] indices, Scalar fill) "
      "-> Tensor",
      masked_index);
  catalog.add(
      "aten::_unsafe_masked_index_put_accumulate(Tensor self, Tensor mask, Tensor?[] indices, "
      "Tensor values) -> Tensor",
      masked_accumulate);
  catalog.add(
      "aten::_index_put_impl(Tensor self, Tensor?[] indices, Tensor values, bool accumulate=False, "
      "bool unsafe=False) -> Tensor",
      [](const Tensor& x, const Tensors& indices, const Tensor& values, bool accumulate, bool) {
        return index_put(x, indices, values, accumulate);
      },
      InPlace::Too);
  catalog.add(
      "aten::embedding_renorm_(Tensor(a!) self, Tensor indices, float max_norm, float norm_type) "
      "-> Tensor(a!)",
      limit_embedding_norms);
  catalog.add(
      "aten::embedding_renorm(Tensor self, Tensor indices, float max_norm, float norm_type) -> "
      "Tensor",
      [](const Tensor& weight, const Tensor& indices, double most, double order) {
        return limit_embedding_norms(clone(weight), indices, most, order);
      });
  catalog.add(
      "aten::_unique(Tensor self, bool sorted=True, bool return_inverse=False) -> (Tensor, Tensor)",
      [](const Tensor& x, bool sorted, bool has_inverse) {
        const Results results = call_aten("_unique2", {x, sorted, has_inverse, false});
        return Tensors{results[0], results[1]};
      });
}

void add_histograms(Catalog& catalog) {
  const auto add = [&](std::string_view overload, std::string_view bins, auto body) {
    catalog.add(fmt::format("aten::histogramdd{}(Tensor self, {} bins, float[]? range=None, "
                            "Tensor? weight=None, bool density=False) -> (Tensor, Tensor[])",
                            overload, bins),
                body);
  };
  add("", "int[]", histogram_of_bins);
  add(".TensorList_bins", "Tensor[]", histogram_with_edges);
  add(".int_bins", "int",
      [](const Tensor& x, int64_t bins, const std::optional<Floats>& range, const Tensor& weight,
         bool density) {
        const auto rank = static_cast<size_t>(std::min(x.size(-1).value(), max_rank + 1));
        return histogram_of_bins(x, Shape(rank, bins), range, weight, density);
      });
}

void add_other_forms(Catalog& catalog) {
  catalog.add("aten::_prelu_kernel(Tensor self, Tensor weight) -> Tensor", prelu_of_each);
  catalog.add(
      "aten::_trilinear(Tensor i1, Tensor i2, Tensor i3, int[] expand1, int[] expand2, "
      "int[] expand3, int[] sumdim, int unroll_dim=1) -> Tensor",
      trilinear);
  catalog.add("aten::_euclidean_dist(Tensor x1, Tensor x2) -> Tensor",
              [](const Tensor& a, const Tensor& b) {
                return call_aten("cdist", {a, b, 2.0, Argument()})[0];
              });
  catalog.add("aten::_efficientzerotensor(SymInt[] size, *, ScalarType? dtype=None) -> Tensor",
              [](const Shape& sizes, OptionalDType dtype) {
                return zeros(sizes, dtype.value_or(DType::Float32));
              });
  catalog.add("aten::_is_all_true(Tensor self) -> Tensor", [](const Tensor& x) { return all(x); });
  catalog.add("aten::_is_any_true(Tensor self) -> Tensor", [](const Tensor& x) { return any(x); });
  catalog.add(
      "aten::hash_tensor(Tensor self, int[1] dim=[], *, bool keepdim=False, int mode=0) -> Tensor",
      hash_of_tensor);
  catalog.add(
      "aten::tensor_split.tensor_indices_or_sections(Tensor(a) self, "
      "Tensor tensor_indices_or_sections, int dim=0) -> Tensor(a)[]",
      split_by_tensor);
  // Hugging Face's experts take this where PyTorch cannot trace _grouped_mm.
  catalog.add(
      "transformers::grouped_mm_fallback(Tensor input, Tensor weight, Tensor offs) -> Tensor",
      grouped_mm);
}

}  // namespace

Tensor prelu_of_each(const Tensor& x, const Tensor& slopes) { return where(x > 0, x, x * slopes); }

const Registry& inner_operators() {
  static const Registry inner = [] {
    Registry registry;
    Catalog catalog(registry);
    add_random_forms(registry);
    add_functional_form(registry, aten_operator("resize_"), "resize");
    add_functional_form(registry, aten_operator("resize_as_"), "resize_as");
    add_forward_halves(catalog);
    add_batch_norm_forms(registry);
    add_indexing_forms(registry);
    add_histograms(catalog);
    add_other_forms(catalog);
    register_chunked_loss(registry);
    register_fused_layers(registry);
    register_numerical_gradient(registry);
    register_backward_operators(registry);
    return registry;
  }();
  return inner;
}

bool accepts_dtype(const Operator& op, DType dtype) {
  // clang-format off
  static constexpr auto for_complex = std::to_array<std::string_view>({
      "_efficientzerotensor", "_index_put_impl", "_index_put_impl_", "_unsafe_masked_index",
      "_unsafe_masked_index_put_accumulate", "diagonal_backward", "gradient",
      "masked_scatter_backward", "resize", "resize_as", "select_backward", "sigmoid_backward",
      "slice_backward", "tanh_backward", "unfold_backward"});
  // clang-format on
  if (is_native(dtype)) return true;
  if (inner_operators().find(op.schema.qualified_name()) != &op) return has_rule_for(op, dtype);
  return is_complex(dtype) && std::ranges::count(for_complex, op.schema.name) != 0;
}

}  // namespace taper::detail::aten
