#pragma once

// Calls of LAPACK and BLAS. The first one opens libtaper_lapack.so.

#include <climits>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>

#include "taper/backends/cpu/lapack/batch.h"
#include "taper/backends/cpu/lapack/module/module.h"
#include "taper/core/base/fail.h"

namespace taper::detail::lapack {

/// Like `share_items`, for code that calls routines. A few large matrices are done in turn, each by
/// all threads.
void share_calls(int64_t count, double work, const RunItems& run);

/// Those of this thread.
Settings& thread_settings();

/// Throws ValueError if the workspace of an iterative routine could overflow LAPACK's integers.
void check_element_count(const BatchLayout& a);

Module::Address find_routine(char prefix, std::string_view name);
/// Throws ValueError for a size that LAPACK's integers cannot hold.
int to_fortran_integer(int64_t size);

/// Memory that a routine asks for before its first call, and that later calls with the same sizes
/// reuse.
template <class T>
struct Workspace {
  Scratch<T> memory;
  int64_t size = 0;
};

/// Arguments that only the complex form of a routine has.
template <class... Values>
struct IfComplex {
  explicit IfComplex(Values... given) : values(given...) {}

  std::tuple<Values...> values;
};

/// A routine for elements of type `T`. Only code inside `share_calls` may call it.
///
/// It takes numbers and letters by value. A Matrix, which must be column-major, stands for its
/// address and its leading dimension, and a Workspace for its address and its size.
template <class T>
class Routine {
 public:
  /// The names leave out the letter of the type.
  explicit Routine(std::string_view name) : Routine(name, name) {}
  Routine(std::string_view real_name, std::string_view complex_name)
      : address_(ComplexNumber<T> ? find_routine(is_single ? 'c' : 'z', complex_name)
                                  : find_routine(is_single ? 's' : 'd', real_name)) {}

  /// For BLAS, which has no `info`.
  template <class... Values>
  void call(const Values&... values) const {
    constexpr auto letters = (size_t{0} + ... + size_t{std::is_same_v<Values, char>});
    std::apply(
        [&](auto... flat) {
          call_flat(std::make_index_sequence<letters>(), reference_to(flat)...);
        },
        std::tuple_cat(flattened(values)...));
  }

  /// Returns the `info`, which is not negative.
  template <class... Values>
  int operator()(Values&&... values) const {
    int info = 0;
    if ((is_unsized(values) || ...)) {
      call(values..., &info);
      (take_size(values), ...);
    }
    call(values..., &info);
    ensure(info >= 0, "LAPACK takes its arguments");
    return info;
  }

 private:
  static constexpr bool is_single = std::is_same_v<Real<T>, float>;

  static auto flattened(const Matrix<T>& a) {
    return std::tuple(a.data, to_fortran_integer(a.leading()));
  }
  static auto flattened(const Workspace<T>& work) {
    return std::tuple(work.memory.data(), work.size == 0 ? -1 : to_fortran_integer(work.size));
  }
  template <class... Values>
  static auto flattened(const IfComplex<Values...>& optional) {
    if constexpr (ComplexNumber<T>) {
      return std::apply([](auto... values) { return std::tuple_cat(flattened(values)...); },
                        optional.values);
    } else {
      return std::tuple();
    }
  }
  template <class Value>
    requires std::is_scalar_v<Value> || ComplexNumber<Value>
  static auto flattened(Value value) {
    if constexpr (std::is_same_v<Value, int64_t>) {
      return std::tuple(to_fortran_integer(value));
    } else {
      return std::tuple(value);
    }
  }

  template <class Value>
  static bool is_unsized(const Value& value) {
    if constexpr (std::is_same_v<Value, Workspace<T>>) return value.size == 0;
    return false;
  }

  /// The answer comes as a floating-point number, which may have been rounded down.
  template <class Value>
  static void take_size(Value& value) {
    if constexpr (std::is_same_v<Value, Workspace<T>>) {
      value.size = static_cast<int64_t>(std::abs(*value.memory.data()) * (1 + 0x1p-22)) + 1;
      value.memory = Scratch<T>(value.size);
    }
  }

  template <class Value>
  static const void* reference_to(const Value& value) {
    if constexpr (std::is_pointer_v<Value>) {
      return value;
    } else {
      return &value;
    }
  }

  /// Fortran takes the length of each string after the other arguments.
  template <size_t... Letter, class... Pointers>
  void call_flat(std::index_sequence<Letter...> /*letters*/, Pointers... pointers) const {
    using Function = void (*)(Pointers..., decltype(Letter)...);
    reinterpret_cast<Function>(address_)(pointers..., (static_cast<void>(Letter), 1)...);
  }

  Module::Address address_;
};

}  // namespace taper::detail::lapack
