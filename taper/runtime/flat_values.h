#pragma once

// Arguments and results of compiled functions, taken apart into lists and put together again.

#include <array>
#include <bit>
#include <optional>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "taper/core/base/export.h"
#include "taper/core/tensor/tensor.h"

TAPER_API_BEGIN

namespace taper::detail {

struct FlatCounts {
  size_t tensors = 0;
  size_t scalars = 0;
  size_t constants = 0;
};

struct FlatValues {
  SmallVector<Tensor, 4> tensors;
  /// Numbers that may change without recompiling.
  SmallVector<Scalar, 2> scalars;
  /// Plain numbers and the lengths of containers, which a program is specialized on.
  SmallVector<int64_t, 4> constants;
  /// For arguments: the counts after each parameter. Whatever follows is one more parameter.
  SmallVector<FlatCounts, 4> parameter_ends;

  FlatCounts counts() const { return {tensors.size(), scalars.size(), constants.size()}; }
};

/// Reads flat values back in the order in which they were added.
struct FlatReader {
  const FlatValues& values;
  size_t tensor = 0;
  size_t scalar = 0;
  size_t constant = 0;

  int64_t next_constant() { return values.constants[constant++]; }
};

/// Specialized for each type that a compiled function may take or return.
template <class T>
struct Flat;

template <>
struct Flat<Tensor> {
  static void add(FlatValues& out, const Tensor& tensor) {
    out.constants.push_back(tensor.defined() ? 1 : 0);
    if (tensor.defined()) out.tensors.push_back(tensor);
  }
  static Tensor read(FlatReader& in) {
    return in.next_constant() != 0 ? in.values.tensors[in.tensor++] : Tensor();
  }
};

template <class T>
  requires std::is_same_v<T, Scalar> || std::is_same_v<T, SymInt> || std::is_same_v<T, SymFloat> ||
           std::is_same_v<T, SymBool>
struct Flat<T> {
  static void add(FlatValues& out, const T& number) { out.scalars.emplace_back(number); }
  static T read(FlatReader& in) {
    const Scalar& number = in.values.scalars[in.scalar++];
    if constexpr (std::is_same_v<T, Scalar>) {
      return number;
    } else {
      return T(number.repr());
    }
  }
};

template <class T>
  requires std::is_integral_v<T> || std::is_enum_v<T>
struct Flat<T> {
  static void add(FlatValues& out, T number) {
    out.constants.push_back(static_cast<int64_t>(number));
  }
  static T read(FlatReader& in) { return static_cast<T>(in.next_constant()); }
};

template <class T>
  requires std::is_same_v<T, float> || std::is_same_v<T, double>
struct Flat<T> {
  static void add(FlatValues& out, double number) {
    out.constants.push_back(std::bit_cast<int64_t>(number));
  }
  static T read(FlatReader& in) {
    return static_cast<T>(std::bit_cast<double>(in.next_constant()));
  }
};

template <class T>
struct Flat<std::vector<T>> {
  static void add(FlatValues& out, const std::vector<T>& items) {
    out.constants.push_back(static_cast<int64_t>(items.size()));
    for (const T& item : items) Flat<T>::add(out, item);
  }
  static std::vector<T> read(FlatReader& in) {
    std::vector<T> items;
    for (int64_t left = in.next_constant(); left > 0; --left) items.push_back(Flat<T>::read(in));
    return items;
  }
};

template <class T>
struct Flat<std::optional<T>> {
  static void add(FlatValues& out, const std::optional<T>& item) {
    out.constants.push_back(item ? 1 : 0);
    if (item) Flat<T>::add(out, *item);
  }
  static std::optional<T> read(FlatReader& in) {
    return in.next_constant() != 0 ? std::optional<T>(Flat<T>::read(in)) : std::nullopt;
  }
};

/// std::tuple, std::pair and std::array.
template <class T>
  requires requires { std::tuple_size<T>::value; }
struct Flat<T> {
  static void add([[maybe_unused]] FlatValues& out, const T& items) {
    std::apply([&]<class... Item>(const Item&... item) { (Flat<Item>::add(out, item), ...); },
               items);
  }
  static T read([[maybe_unused]] FlatReader& in) {
    return [&]<size_t... I>(std::index_sequence<I...>) {
      // Braces evaluate in order.
      return T{Flat<std::tuple_element_t<I, T>>::read(in)...};
    }(std::make_index_sequence<std::tuple_size_v<T>>());
  }
};

}  // namespace taper::detail

TAPER_API_END
