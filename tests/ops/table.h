#pragma once

// The table of operators. table_test.cpp puts each row through every check, and fails if a
// registered operator has no row.

#include <ostream>
#include <string>
#include <type_traits>
#include <vector>

#include "taper/compiler/fx/trace.h"
#include "taper/ops/ops.h"

namespace taper::test {

/// An input with the given values, or else with float64 values spread over a range.
struct Input {
  Shape sizes;
  double low = -2;
  double high = 2;
  std::vector<Scalar> values;
};

inline Input real(const Shape& sizes, double low = -2, double high = 2) {
  return {.sizes = sizes, .low = low, .high = high};
}

inline Input positive(const Shape& sizes) { return real(sizes, 0.5, 2); }

/// Integers or bools, which repeat if there are too few.
inline Input given(const Shape& sizes, const std::vector<Scalar>& values) {
  return {.sizes = sizes, .values = values};
}

/// A result as PyTorch computes it in float64, to six digits.
struct Expected {
  Shape sizes;
  std::vector<double> values;
};

enum Traits : uint8_t {
  NoTraits = 0,
  TakesIntegers = 1,  // And gives for them what it gives for equal floats.
  Random = 2,         // Its values are not PyTorch's, and differ between dtypes.
  ReadsLayout = 4,    // The result depends on the input's strides.
  Float64Only = 8,
  CutsGradient = 16,  // The gradient is not that of the values.
  ReadsValues = 32,   // Its sizes or numbers depend on its inputs' values.
  ReadsSizes = 64,    // It cannot be traced for sizes that depend on data.
  OwnDType = 128,     // A result's floating dtype is not that of the inputs.
};

constexpr Traits operator|(Traits a, Traits b) { return static_cast<Traits>(+a | +b); }

using In = const Tensors&;

/// A lambda without captures that takes `In` and gives a Tensor or Tensors.
class RowFunction {
 public:
  template <class Lambda>
  RowFunction(Lambda lambda) {
    if constexpr (std::is_same_v<std::invoke_result_t<Lambda, In>, Tensor>) {
      single_ = lambda;
    } else {
      several_ = lambda;
    }
  }

  /// See call_text.h.
  RowFunction(const char* call_text) : call_text_(call_text) {}

  Tensors operator()(In x) const;

 private:
  const char* call_text_ = nullptr;
  Tensor (*single_)(In) = nullptr;
  Tensors (*several_)(In) = nullptr;
};

struct Row {
  std::string name;
  RowFunction function;
  std::vector<Input> inputs;
  std::vector<Expected> expected;
  Traits traits = NoTraits;

  bool has(Traits trait) const { return (traits & trait) != 0; }

  /// Fresh inputs, those without given values as `dtype`. Their values are odd multiples of 1/64:
  /// every floating dtype holds them, and none lies on a step of `floor` or `relu`. Integer dtypes
  /// get 16 times as much, rounded down.
  Tensors make_inputs(DType dtype = DType::Float64) const;
  /// The primitives that the compiler sees, the operators that the row calls, and symbolic sizes.
  std::vector<fx::TraceOptions> ways_to_trace() const;
};

/// A row for an operator of the catalog, named by its call.
Row by_name(const char* call_text, const std::vector<Input>& inputs,
            const std::vector<Expected>& expected, Traits traits = NoTraits);

using Rows = std::vector<Row>;

struct Family {
  const char* name;
  Rows (*rows)();

  friend std::ostream& operator<<(std::ostream& out, const Family& family) {
    return out << family.name;
  }
};

const std::vector<Family>& families();

Rows activation_rows();
Rows attention_rows();
Rows binary_rows();
Rows blas_rows();
Rows channel_norm_rows();
Rows complex_rows();
Rows convolution_rows();
Rows copy_rows();
Rows counting_rows();
Rows creation_rows();
Rows data_dependent_rows();
Rows discrete_rows();
Rows distributions_rows();
Rows embedding_rows();
Rows fft_rows();
Rows image_rows();
Rows indexing_rows();
Rows interpolation_rows();
Rows linear_systems_rows();
Rows logic_rows();
Rows loss_rows();
Rows matmul_rows();
Rows matrix_functions_rows();
Rows norm_rows();
Rows normalization_rows();
Rows orthogonal_rows();
Rows padding_rows();
Rows pooling_rows();
Rows quantile_rows();
Rows random_rows();
Rows rearrange_rows();
Rows reduction_rows();
Rows rnn_rows();
Rows scan_rows();
Rows scatter_reduce_rows();
Rows segment_rows();
Rows sequence_loss_rows();
Rows sorting_rows();
Rows special_rows();
Rows special_functions_rows();
Rows spectra_rows();
Rows split_rows();
Rows statistics_rows();
Rows tensor_products_rows();
Rows ternary_rows();
Rows trigonometry_rows();
Rows unary_rows();
Rows unpooling_rows();
Rows view_rows();

}  // namespace taper::test
