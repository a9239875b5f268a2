#pragma once

#include <concepts>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>

#include <vector>
#include "taper/core/base/export.h"
#include "taper/core/tensor/tensor.h"

TAPER_API_BEGIN

namespace taper::detail {

/// A `float[]`. Only composites have these, so only the toolkit's graphs hold them.
using Floats = std::vector<double>;

/// One argument of any operator. Numbers, flags and enums are Scalars; a `bool[]` is a Shape of
/// zeros and ones; an undefined tensor and an empty optional are None.
class Argument {
 public:
  Argument();
  Argument(const Tensor& tensor);
  Argument(const Tensors& tensors);
  Argument(const Scalar& scalar);
  Argument(const Operand& operand);
  Argument(const Shape& list);
  Argument(const Dims& list);
  Argument(Floats list);
  Argument(DType dtype);
  Argument(std::string_view text);
  template <std::convertible_to<Scalar> T>
  Argument(const T& number) : Argument(Scalar(number)) {}
  template <class T>
    requires std::is_enum_v<T>
  Argument(T choice) : Argument(Scalar(static_cast<std::underlying_type_t<T>>(choice))) {}
  template <class T>
  Argument(const std::optional<T>& value) : Argument(value ? Argument(*value) : Argument()) {}

  // Out of line, since every operator would otherwise instantiate them.
  Argument(const Argument& other);
  Argument(Argument&& other) noexcept;
  Argument& operator=(const Argument& other);
  Argument& operator=(Argument&& other) noexcept;
  ~Argument();

  bool is_none() const { return value_.index() == 0; }

  /// The value if it is a Tensor, Tensors, Scalar, Shape, Floats, DType or std::string, or null.
  template <class T>
  const T* get_if() const {
    return std::get_if<T>(&value_);
  }
  template <class T>
  T* get_if() {
    return std::get_if<T>(&value_);
  }

  // These throw ValueError for an argument of another kind.
  const Tensor& tensor() const;  // Undefined for None.
  const Tensors& tensors() const;
  const Scalar& scalar() const;
  const Shape& list() const;
  const Floats& floats() const;
  DType dtype() const;
  const std::string& text() const;

 private:
  template <class T>
  const T& get(std::string_view expected) const;

  std::variant<std::monostate, Tensor, Tensors, Scalar, Shape, DType, std::string, Floats> value_;
};

using Arguments = std::span<const Argument>;
using ArgumentList = SmallVector<Argument, 3>;

/// The tensors that a call returns, flattened.
using Results = SmallVector<Tensor, 2>;

/// Visits each defined tensor, those in lists too.
template <class Visitor>
void for_each_tensor(Arguments arguments, Visitor&& visit) {
  for (const Argument& argument : arguments) {
    if (const auto* tensor = argument.get_if<Tensor>()) {
      visit(*tensor);
    } else if (const auto* list = argument.get_if<Tensors>()) {
      for (const Tensor& item : *list) {
        if (item.defined()) visit(item);
      }
    }
  }
}

/// A copy with each defined tensor replaced.
ArgumentList map_tensors(Arguments arguments, const std::function<Tensor(const Tensor&)>& replace);

/// Reads an argument as the parameter type `T`.
template <class T>
decltype(auto) unbox(const Argument& argument) {
  if constexpr (std::is_same_v<T, Tensor>) {
    return argument.tensor();
  } else if constexpr (std::is_same_v<T, Tensors>) {
    return argument.tensors();
  } else if constexpr (std::is_same_v<T, Operand>) {
    const auto* scalar = argument.get_if<Scalar>();
    return scalar != nullptr ? Operand(*scalar) : Operand(argument.tensor());
  } else if constexpr (std::is_same_v<T, Scalar>) {
    return argument.scalar();
  } else if constexpr (std::is_same_v<T, SymInt>) {
    return argument.scalar().to_int();
  } else if constexpr (std::is_same_v<T, SymFloat>) {
    return argument.scalar().to_float();
  } else if constexpr (std::is_same_v<T, Shape>) {
    return argument.list();
  } else if constexpr (std::is_same_v<T, Dims>) {
    Dims dims;
    for (const SymInt& dim : argument.list()) dims.push_back(dim.value());
    return dims;
  } else if constexpr (std::is_same_v<T, Floats>) {
    return argument.floats();
  } else if constexpr (std::is_same_v<T, DType>) {
    return argument.dtype();
  } else if constexpr (std::is_same_v<T, std::string_view>) {
    return std::string_view(argument.text());
  } else if constexpr (std::is_same_v<T, bool>) {
    return argument.scalar().to_bool().value();
  } else if constexpr (std::is_same_v<T, double>) {
    return argument.scalar().to_float().value();
  } else if constexpr (std::is_same_v<T, int64_t> || std::is_enum_v<T>) {
    return static_cast<T>(argument.scalar().to_int().value());
  } else {
    static_assert(std::is_same_v<T, std::optional<typename T::value_type>>);
    return argument.is_none() ? T() : T(unbox<typename T::value_type>(argument));
  }
}

}  // namespace taper::detail

TAPER_API_END
