#pragma once

// The symbols that stand for what may change in a call's arguments.

#include <map>
#include <string>
#include <vector>

#include "taper/compiler/trace/dim.h"
#include "taper/core/symbolic/ragged.h"
#include "taper/core/symbolic/shape_env.h"
#include "taper/core/tensor/tensor_impl.h"

namespace taper::detail {

/// What may change in one tensor argument. Its offset always may.
struct TensorDynamism {
  std::string name;
  /// Each is empty, or has one entry per dimension.
  std::vector<Dim> sizes;
  std::vector<bool> strides;
  /// For a wrapper subclass: the same for each inner tensor.
  std::vector<TensorDynamism> inner;
};

struct ScalarDynamism {
  std::string name;
  Dim dim;
  /// Makes an integer a constant, under a guard.
  bool is_fixed = false;
};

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

struct SymbolicLayout {
  TensorType type;
  SymInt storage_bytes;
  /// For the symbols that appear here first.
  std::vector<Binding> bindings;
};

class ArgumentSymbols {
 public:
  /// Appends the symbols that it makes to `symbols`, and gives `shapes` their values.
  ArgumentSymbols(std::vector<Scalar>& symbols, ShapeEnv& shapes)
      : symbols_(symbols), shapes_(shapes) {}

  /// Makes a symbol. Scalars must come before tensors, which may then share their symbols.
  Scalar scalar(const Scalar& value, const ScalarDynamism& spec);

  SymbolicLayout layout(const TensorImpl& real, const TensorDynamism& spec);
  /// The layout of a tensor whose sizes are known to be `sizes`, as a gradient's are.
  SymbolicLayout layout(const TensorImpl& real, const Shape& sizes, const std::string& name);

  /// A symbol for a field of the tensor called `name`, whose binding is appended to `bindings`.
  SymInt any_value(std::vector<Binding>& bindings, LayoutField field, const TensorImpl& real,
                   const std::string& name);

 private:
  SymInt add(const Dim& dim, int64_t value);
  SymInt bind(std::vector<Binding>& bindings, LayoutField field, const Dim& dim,
              const TensorImpl& real);
  void place_anywhere(SymbolicLayout& layout, const TensorImpl& real, const std::string& name);
  void follow_sizes(SymbolicLayout& layout, const TensorImpl& real, const TensorDynamism& spec);

  std::vector<Scalar>& symbols_;
  ShapeEnv& shapes_;
  std::map<std::string, SymInt> by_name_;
};

}  // namespace taper::detail
