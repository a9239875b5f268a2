#pragma once

// How a call finds the inputs of a program, and reads their layouts.

#include <optional>
#include <string>

#include "taper/core/symbolic/algebra.h"
#include "taper/core/symbolic/ragged.h"
#include "taper/core/tensor/overlap.h"

namespace taper::detail {

enum class SourceKind : uint8_t { Argument, Captured, GradOf, BaseOf, InnerOf };

/// One of the integers that say where a tensor's elements are.
struct LayoutField {
  enum class Kind : uint8_t { Size, Stride, Offset, StorageBytes };
  Kind kind = Kind::Size;
  size_t dim = 0;

  bool operator==(const LayoutField&) const = default;

  const SymInt& of(const TensorType& type, const SymInt& storage_bytes) const {
    if (kind == Kind::Size) return type.sizes[dim];
    if (kind == Kind::Stride) return type.strides[dim];
    return kind == Kind::Offset ? type.offset : storage_bytes;
  }
  int64_t of(const TensorImpl& real) const {
    const SymInt& field = of(real.type, real.storage->bytes);
    return field.is_constant() ? field.value() : at_nominal_length(field).value();
  }

  /// As in "x.size(1)".
  std::string name_in(std::string_view tensor) const;
};

/// How a call finds a symbol's value: `field` is `scale * symbol + shift`.
struct Binding {
  LayoutField field;
  size_t symbol = 0;
  int64_t scale = 1;
  int64_t shift = 0;
  Range range;
};

namespace runtime {

struct InputSource {
  SourceKind kind = SourceKind::Argument;
  /// Of the argument, of the captured tensor, or of the input whose gradient, base or part this is.
  size_t index = 0;
  /// Among a wrapper's inner tensors.
  size_t position = 0;
  /// For messages.
  std::string name;
};

/// Memory that a program is given: the elements of one input, or a whole storage that several may
/// share.
struct InputMemory {
  /// The tensor to pass to the graph, given the real tensor of `input`.
  Tensor argument(const Tensor& real) const { return whole_storage ? all_of(real) : real; }
  /// What the program may touch, given the same.
  AddressRange range(const TensorImpl& real) const {
    return whole_storage && !is_wrapper ? address_range(*real.storage) : address_range(real);
  }

  /// The first input that lies in it.
  size_t input = 0;
  /// The type in which the graph sees a whole storage.
  std::optional<TensorType> whole_storage;
  /// A wrapper subclass has no elements, and is no input of the graph.
  bool is_wrapper = false;
  /// Whether the program holds only if no other input overlaps this one.
  bool must_be_apart = false;

 private:
  Tensor all_of(const Tensor& real) const;
};

}  // namespace runtime
}  // namespace taper::detail
