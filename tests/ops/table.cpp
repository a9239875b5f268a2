#include "tests/ops/table.h"

#include <cmath>
#include <numbers>

#include "taper/ops/registry.h"
#include "tests/ops/call_text.h"

namespace taper::test {
namespace {

Tensor spread_values(const Input& input, int position, DType dtype) {
  std::vector<Scalar> values;
  for (int64_t i = 0; i < numel(input.sizes).value(); ++i) {
    // Steps of the golden ratio stay far apart, so that there are no ties.
    const double turns = (static_cast<double>(i + 1) * std::numbers::phi) + (position * 0.29);
    const double value = std::lerp(input.low, input.high, turns - std::floor(turns));
    values.emplace_back(is_floating(dtype) ? (std::floor(value * 32) + 0.5) / 32
                                           : std::floor(value * 16));
  }
  return tensor(values, input.sizes, dtype);
}

Tensor given_values(const Input& input) {
  std::vector<Scalar> values(numel(input.sizes).value());
  for (size_t i = 0; i < values.size(); ++i) values[i] = input.values[i % input.values.size()];
  return tensor(values, input.sizes, input.values.front().dtype());
}

}  // namespace

Tensors RowFunction::operator()(In x) const {
  if (call_text_ != nullptr) return run_call_text(call_text_, x);
  return single_ != nullptr ? Tensors{single_(x)} : several_(x);
}

Row by_name(const char* call_text, const std::vector<Input>& inputs,
            const std::vector<Expected>& expected, Traits traits) {
  return {call_text, call_text, inputs, expected, traits};
}

Tensors Row::make_inputs(DType dtype) const {
  Tensors tensors;
  for (const Input& input : inputs) {
    tensors.push_back(input.values.empty()
                          ? spread_values(input, static_cast<int>(tensors.size()), dtype)
                          : given_values(input));
  }
  return tensors;
}

std::vector<fx::TraceOptions> Row::ways_to_trace() const {
  fx::TraceOptions whole;
  for (const auto& [name, op] : detail::Registry::instance().operators()) {
    // What is kept cannot write, nor be written through.
    if (!op->schema.may_return_alias() && op->schema.name != "batch_norm")
      whole.keep.push_back(name + (name.find('.') == std::string::npos ? ".default" : ""));
  }
  fx::TraceOptions symbolic;
  for (const Input& input : inputs) {
    std::vector<Dim>& dims = symbolic.shapes.emplace_back();
    for (const SymInt& size : input.sizes)
      dims.push_back(size > 1 ? Dim("size " + to_string(size)) : Dim());
  }
  return {{}, whole, symbolic};
}

const std::vector<Family>& families() {
  static const std::vector<Family> all = {{"activation", activation_rows},
                                          {"attention", attention_rows},
                                          {"binary", binary_rows},
                                          {"blas", blas_rows},
                                          {"channel_norm", channel_norm_rows},
                                          {"complex", complex_rows},
                                          {"convolution", convolution_rows},
                                          {"copy", copy_rows},
                                          {"counting", counting_rows},
                                          {"creation", creation_rows},
                                          {"data_dependent", data_dependent_rows},
                                          {"discrete", discrete_rows},
                                          {"distributions", distributions_rows},
                                          {"embedding", embedding_rows},
                                          {"fft", fft_rows},
                                          {"image", image_rows},
                                          {"indexing", indexing_rows},
                                          {"interpolation", interpolation_rows},
                                          {"linear_systems", linear_systems_rows},
                                          {"logic", logic_rows},
                                          {"loss", loss_rows},
                                          {"matmul", matmul_rows},
                                          {"matrix_functions", matrix_functions_rows},
                                          {"norm", norm_rows},
                                          {"normalization", normalization_rows},
                                          {"orthogonal", orthogonal_rows},
                                          {"padding", padding_rows},
                                          {"pooling", pooling_rows},
                                          {"quantile", quantile_rows},
                                          {"random", random_rows},
                                          {"rearrange", rearrange_rows},
                                          {"reduction", reduction_rows},
                                          {"rnn", rnn_rows},
                                          {"scan", scan_rows},
                                          {"scatter_reduce", scatter_reduce_rows},
                                          {"segment", segment_rows},
                                          {"sequence_loss", sequence_loss_rows},
                                          {"sorting", sorting_rows},
                                          {"special", special_rows},
                                          {"special_functions", special_functions_rows},
                                          {"spectra", spectra_rows},
                                          {"split", split_rows},
                                          {"statistics", statistics_rows},
                                          {"tensor_products", tensor_products_rows},
                                          {"ternary", ternary_rows},
                                          {"trigonometry", trigonometry_rows},
                                          {"unary", unary_rows},
                                          {"unpooling", unpooling_rows},
                                          {"view", view_rows}};
  return all;
}

}  // namespace taper::test
