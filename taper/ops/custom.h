#pragma once

// Operators defined outside the library. See docs/extending.md.

#include <array>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "taper/core/base/export.h"
#include "taper/core/tensor/argument.h"

TAPER_API_BEGIN

namespace taper {

/// What a shape rule says of one result, which is row-major.
struct ResultType {
  DType dtype = DType::Float32;
  Shape sizes;
};

/// What the gradient of a custom operator is given besides the operator's arguments.
struct GradientContext {
  /// One per result, with zeros for an unused one.
  Tensors grads;
  /// Empty unless the operator `saves_results`.
  Tensors results;
  /// One for each gradient to return. One that is not needed may be left undefined.
  std::vector<bool> needs_input_grad;
};

namespace detail {

struct Operator;

/// A custom operator with its arguments boxed.
struct CustomDefinition {
  std::string schema;
  /// What the C++ signature calls for in the schema.
  std::vector<std::string> parameter_types;
  bool returns_list = false;

  std::function<std::vector<ResultType>(Arguments)> shape;
  std::function<Tensors(Arguments)> kernel;
  std::function<Tensors(const GradientContext&, Arguments)> gradient;
  bool saves_results = false;
};

const Operator& define_custom(CustomDefinition definition);
Tensors call_custom(const Operator& op, Arguments arguments);

template <class T>
std::string schema_type() {
  if constexpr (std::is_same_v<T, Tensor>) {
    return "Tensor";
  } else if constexpr (std::is_same_v<T, Tensors>) {
    return "Tensor[]";
  } else if constexpr (std::is_same_v<T, Scalar>) {
    return "Scalar";
  } else if constexpr (std::is_same_v<T, SymInt>) {
    return "SymInt";
  } else if constexpr (std::is_same_v<T, Shape>) {
    return "SymInt[]";
  } else if constexpr (std::is_same_v<T, int64_t>) {
    return "int";
  } else if constexpr (std::is_same_v<T, Dims>) {
    return "int[]";
  } else if constexpr (std::is_same_v<T, double>) {
    return "float";
  } else if constexpr (std::is_same_v<T, bool>) {
    return "bool";
  } else if constexpr (std::is_same_v<T, DType>) {
    return "ScalarType";
  } else if constexpr (std::is_same_v<T, std::string_view>) {
    return "str";
  } else {
    static_assert(
        requires { requires std::is_same_v<T, std::optional<typename T::value_type>>; },
        "a custom operator takes Tensor, Tensors, Scalar, SymInt, Shape, int64_t, Dims, double, "
        "bool, DType, std::string_view, and optionals of those");
    return schema_type<typename T::value_type>() + '?';
  }
}

}  // namespace detail

template <class Signature>
class CustomOperator;

/// An operator with a kernel of your own. It works eagerly, and is one node in any graph.
///
///     const taper::CustomOperator<Tensor(const Tensor&, double)> scale({
///         .schema = "mine::scale(Tensor x, float factor) -> Tensor",
///         .shape = [](const Tensor& x, double) { return ResultType{x.dtype(), x.sizes()}; },
///         .kernel = [](const Tensor& x, double factor) { return my_scale(x, factor); },
///         .gradient = [](const GradientContext& from, const Tensor&, double factor) {
///           return Tensors{from.grads[0] * factor};
///         }});
///
/// The functions may be called from several threads at once, and are kept until the process ends.
template <class Result, class... Parameters>
class CustomOperator<Result(Parameters...)> {
  static constexpr bool returns_list = std::is_same_v<Result, Tensors>;
  static_assert(returns_list || std::is_same_v<Result, Tensor>,
                "a custom operator returns Tensor or Tensors");

 public:
  using ResultTypes = std::conditional_t<returns_list, std::vector<ResultType>, ResultType>;

  struct Definition {
    /// In ATen's notation, with a namespace of your own.
    std::string schema;
    /// Checks the arguments and describes the results. Its tensors have no values, and their sizes
    /// may be symbolic.
    std::function<ResultTypes(Parameters...)> shape;
    /// Computes the results from contiguous tensors, which it must neither change nor keep. Equal
    /// calls may be merged, and one whose results are unused may be dropped.
    std::function<Result(Parameters...)> kernel;
    /// Returns one gradient per tensor argument, with a list counting as its elements. Made of
    /// operators, it compiles and differentiates again. Without it, a backward pass throws.
    std::function<Tensors(const GradientContext&, Parameters...)> gradient;
    /// Whether `gradient` reads the results.
    bool saves_results = false;
  };

  /// Throws ValueError if the schema is malformed, does not fit the signature, or has a taken name.
  explicit CustomOperator(Definition definition)
      : op_(&detail::define_custom(
            {std::move(definition.schema),
             {detail::schema_type<std::decay_t<Parameters>>()...},
             returns_list,
             boxed<std::vector<ResultType>>(std::move(definition.shape)),
             boxed<Tensors>(std::move(definition.kernel)),
             boxed<Tensors, const GradientContext&>(std::move(definition.gradient)),
             definition.saves_results})) {}

  Result operator()(const std::decay_t<Parameters>&... arguments) const {
    const std::array<detail::Argument, sizeof...(Parameters)> all = {
        detail::Argument(arguments)...};
    Tensors results = detail::call_custom(*op_, all);
    if constexpr (returns_list) {
      return results;
    } else {
      return std::move(results.front());
    }
  }

 private:
  template <class List, class... Leading, class Function>
  static std::function<List(Leading..., detail::Arguments)> boxed(Function function) {
    if (!function) return {};
    return [function = std::move(function)](Leading... leading, detail::Arguments arguments) {
      return [&]<size_t... I>(std::index_sequence<I...>) {
        return List{function(leading..., detail::unbox<std::decay_t<Parameters>>(arguments[I])...)};
      }(std::index_sequence_for<Parameters...>());
    };
  }

  const detail::Operator* op_;
};

}  // namespace taper

TAPER_API_END
