#pragma once

#include <algorithm>
#include <bit>
#include <variant>

#include "taper/compiler/graph/graph.h"
#include "taper/core/base/shared_cache.h"
#include "taper/core/symbolic/algebra.h"
#include "taper/runtime/frame.h"

namespace taper::detail {

/// Computes the cache key of an eager call, and collects the numbers that its kernel takes at run
/// time. With `is_symbolic`, it also makes a symbol for each of those and rewrites the call with
/// them. One class does both, so the key and the kernel cannot disagree.
template <bool is_symbolic>
class CallReader {
 public:
  CallReader(const Operator& op, Arguments arguments, const Results* results)
      : keys_magnitudes_(op.form == Form::Reduce) {
    key.push_back(std::bit_cast<intptr_t>(&op));
    key.push_back(results == nullptr);
    if constexpr (is_symbolic) graph.nodes.push_back({&op});
    for (size_t i = 0; i < arguments.size(); ++i) read(arguments[i], op.schema.parameters[i]);
    if (results != nullptr) {
      for (const Tensor& result : *results) add_result(read_tensor(result));
    } else if constexpr (is_symbolic) {
      const Tensor result = make_fake(type_of(graph.inputs.front()));
      graph.nodes.front().results = {result};
      graph.writes.push_back({0, result});
    }
  }

  CacheKey key;
  runtime::Frame frame;
  [[no_unique_address]] std::conditional_t<is_symbolic, Graph, std::monostate> graph;

 private:
  /// What a program may assume of one integer. Codes from `Derived` on also name an earlier size
  /// that this size equals, or the dimension whose size times stride this stride is.
  enum IntegerClass : int64_t { Zero, One, Large, Negative, Derived };

  enum class Kind : uint8_t { None, Tensor, List, Scalar, Shape, DType, Text };

  template <class... Values>
  void add_argument([[maybe_unused]] const Values&... value) {
    if constexpr (is_symbolic) graph.nodes.front().arguments.emplace_back(value...);
  }

  void add_result([[maybe_unused]] const Tensor& value) {
    if constexpr (is_symbolic) {
      graph.nodes.front().results.push_back(value);
      graph.outputs.push_back(value);
    }
  }

  void add_kind(Kind kind, size_t detail = 0) {
    key.push_back(static_cast<int64_t>(kind) | static_cast<int64_t>(detail << 8));
  }

  template <class Make>
  auto add_symbol(Word value, [[maybe_unused]] const Make& make) -> decltype(make()) {
    frame.slots.push_back(value);
    if constexpr (is_symbolic) {
      auto symbol = make();
      graph.symbols.emplace_back(symbol);
      return symbol;
    }
    return {};
  }

  // The order of a sum depends on the hints, so they must follow from the key alone.
  int64_t hint_for(int64_t value) {
    if (!keys_magnitudes_ || value < 0) return value;
    const int magnitude = std::min<int>(std::bit_width<uint64_t>(value), 62) / 2;
    key.push_back(magnitude);
    return int64_t{1} << (2 * magnitude);
  }

  SymInt read_integer(int64_t value) {
    if (value == 0 || value == 1) {
      key.push_back(value == 0 ? Zero : One);
      return value;
    }
    key.push_back(value < 0 ? Negative : Large);
    const int64_t hint = hint_for(value);
    return add_symbol(value, [&] {
      return make_int_symbol("n", value < 0 ? Range{.upper = -1} : Range{.lower = 2}, hint);
    });
  }

  SymInt read_size(int64_t value) {
    for (size_t i = 0; i < sizes_.size(); ++i) {
      if (sizes_[i].first != value) continue;
      key.push_back(Derived + static_cast<int64_t>(i));
      return sizes_[i].second;
    }
    SymInt size = read_integer(value);
    if (value > 1) sizes_.emplace_back(value, size);
    return size;
  }

  // The dimension that lies directly inside `dim` without a gap, or -1.
  static int64_t dim_inside(const TensorType& type, int64_t dim) {
    const int64_t stride = type.strides[dim].value();
    for (int64_t inner = type.dim() - 1; inner >= 0 && stride > 1; --inner) {
      const int64_t size = type.sizes[inner].value();
      if (size > 1 && size * type.strides[inner].value() == stride) return inner;
    }
    return -1;
  }

  // Only the strides of dimensions with several elements matter.
  void read_strides(const TensorType& real, [[maybe_unused]] TensorType& type) {
    for (int64_t dim = 0; dim < real.dim(); ++dim) {
      if (real.sizes[dim].value() == 1) continue;
      if (const int64_t inner = dim_inside(real, dim); inner >= 0) {
        key.push_back(Derived + inner);
        continue;
      }
      [[maybe_unused]] const SymInt stride = read_integer(real.strides[dim].value());
      if constexpr (is_symbolic) type.strides[dim] = stride;
    }
    if constexpr (is_symbolic) {
      // Each round settles at least the innermost of the strides that are left.
      for (int64_t round = 0; round < real.dim(); ++round) {
        for (int64_t dim = 0; dim < real.dim(); ++dim) {
          const int64_t inner = real.sizes[dim].value() == 1 ? -1 : dim_inside(real, dim);
          if (inner >= 0) type.strides[dim] = type.sizes[inner] * type.strides[inner];
        }
      }
    }
  }

  Tensor read_tensor(const Tensor& tensor) {
    const TensorType& real = type_of(tensor);
    frame.addresses.push_back(address_of(tensor.impl()));
    add_kind(Kind::Tensor, static_cast<size_t>(real.dtype) | (real.sizes.size() << 8));
    TensorType type{real.dtype};
    bool is_empty = false;
    for (const SymInt& real_size : real.sizes) {
      is_empty = is_empty || real_size.value() == 0;
      [[maybe_unused]] const SymInt size = read_size(real_size.value());
      if constexpr (is_symbolic) {
        type.sizes.push_back(size);
        type.strides.push_back(0);
      }
    }
    if (!is_empty) read_strides(real, type);
    if constexpr (is_symbolic) return make_fake(std::move(type));
    return {};
  }

  Tensor read_input(const Tensor& tensor) {
    if (!tensor.defined()) {
      add_kind(Kind::None);
      return {};
    }
    Tensor input = read_tensor(tensor);
    if constexpr (is_symbolic) graph.inputs.push_back(input);
    return input;
  }

  void read_list(const Tensors& tensors) {
    add_kind(Kind::List, tensors.size());
    Tensors inputs;
    for (const Tensor& tensor : tensors) {
      [[maybe_unused]] const Tensor input = read_input(tensor);
      if constexpr (is_symbolic) inputs.push_back(input);
    }
    add_argument(inputs);
  }

  // A SymInt is classed like a stride, since it often scales an index. Other numbers are only data.
  Scalar read_scalar(const Scalar& scalar, const Schema::Parameter& parameter) {
    const Word bits = scalar.repr().bits();
    add_kind(Kind::Scalar, static_cast<size_t>(scalar.dtype()));
    if (!parameter.is_run_time()) {
      key.push_back(bits);
      return scalar;
    }
    if (parameter.type.kind == Schema::Kind::SymInt) return read_integer(bits);
    return add_symbol(bits, [&]() -> Scalar {
      if (scalar.dtype() == DType::Bool) return make_bool_symbol("b");
      if (scalar.dtype() == DType::Float64) return make_float_symbol("f");
      return make_int_symbol("c");
    });
  }

  Shape read_shape(const Shape& list, const Schema::Parameter& parameter) {
    add_kind(Kind::Shape, list.size());
    Shape restated;
    for (const SymInt& item : list) {
      if (!parameter.is_run_time()) key.push_back(item.value());
      [[maybe_unused]] const SymInt read = parameter.is_run_time() ? read_size(item.value()) : item;
      if constexpr (is_symbolic) restated.push_back(read);
    }
    return restated;
  }

  void read(const Argument& argument, const Schema::Parameter& parameter) {
    if (const auto* tensor = argument.get_if<Tensor>()) return add_argument(read_input(*tensor));
    if (const auto* tensors = argument.get_if<Tensors>()) return read_list(*tensors);
    if (const auto* scalar = argument.get_if<Scalar>()) {
      return add_argument(read_scalar(*scalar, parameter));
    }
    if (const auto* list = argument.get_if<Shape>())
      return add_argument(read_shape(*list, parameter));

    if (const auto* dtype = argument.get_if<DType>()) {
      add_kind(Kind::DType, static_cast<size_t>(*dtype));
    } else if (const auto* text = argument.get_if<std::string>()) {
      add_kind(Kind::Text, text->size());
      for (const char letter : *text) key.push_back(letter);
    } else {
      add_kind(Kind::None);
    }
    add_argument(argument);
  }

  bool keys_magnitudes_;
  SmallVector<std::pair<int64_t, SymInt>, 8> sizes_;  // The distinct ones above 1.
};

}  // namespace taper::detail
