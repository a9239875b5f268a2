#pragma once

// The symbols that stand for what may change in a call's arguments.

#include <map>
#include <string>
#include <vector>

#include "taper/compiler/trace/dim.h"
#include "taper/core/symbolic/shape_env.h"
#include "taper/runtime/input.h"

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
