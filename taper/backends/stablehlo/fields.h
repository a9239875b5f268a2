#pragma once

// A loop nest runs as operations on whole arrays: each number in its body becomes a *field*, an
// array with a dimension for each loop that the number depends on.

#include <optional>

#include "taper/backends/stablehlo/writer.h"
#include "taper/compiler/graph/graph.h"
#include "taper/compiler/schedule/stage.h"
#include "taper/core/symbolic/op.h"

namespace taper::detail::stablehlo {

struct Field {
  Value value;
  /// For each dimension, the position of its loop.
  Dims axes;
};

using Fields = std::vector<Field>;

/// The fields over one set of loops, and the reads and writes of arrays by them.
class FieldSpace {
 public:
  /// `find_symbol` gives the field of any symbol that is not a loop's.
  FieldSpace(Writer& out, schedule::Loops loops, std::function<Field(const Scalar&)> find_symbol)
      : out_(out), loops_(std::move(loops)), find_symbol_(std::move(find_symbol)) {}

  /// The array of `field` with a dimension for each of `axes`, which include its own.
  Value spread(const Field& field, const Dims& axes);
  /// Applies a function of arrays that have equal sizes.
  Field combine(const Fields& operands, const std::function<Value(const Values&)>& function);
  Field evaluate(const Scalar& expression);

  Field load(const Value& array, const Index& at);
  /// `array` after the stores of all points.
  Value store(const Value& array, const Index& at, const Field& element,
              std::optional<loop::Reduction> reduction);

  /// These combine along the serial loops.
  Field reduce(loop::Reduction reduction, const Field& field);
  Field scan(loop::Reduction reduction, const Field& field);

  /// The array with an element for each point `at`, whose coordinates are loops or zero.
  Value collect(const Field& element, const Index& at, const Dims& sizes);

 private:
  /// `start + step * loop`, summed over the loops.
  struct Linear {
    int64_t start = 0;
    SmallVector<std::pair<int64_t, int64_t>, 4> steps_and_axes;
  };

  /// A box with steps, whose dimensions each follow their own loop or none.
  struct Box {
    Dims starts;
    Dims counts;
    Dims steps;
    Dims axes;
    Dims reversed;
  };

  /// The dimensions that a gather or a scatter takes whole, and the indices into the others.
  struct Lookup {
    Dims whole_dims;
    Dims whole_axes;
    Dims indexed_dims;
    Fields indices;
  };

  std::optional<int64_t> axis_of(const Scalar& symbol) const;
  Dims extents(const Dims& axes) const;
  Dims serial_axes() const;

  Field evaluate_anew(const Scalar& expression);
  Field evaluate_atom(const SymInt& atom);
  Field apply(sym::Op op, const Fields& operands);

  std::optional<Linear> linear(const SymInt& index) const;
  std::optional<Box> box_of(const Index& at) const;
  std::optional<Field> load_reshaped(const Value& array, const Index& at);
  Lookup lookup_of(const Value& array, const Index& at);
  Value index_array(const Lookup& lookup, const Dims& axes);
  Field gather(const Value& array, const Index& at);
  Value scatter(const Value& array, const Index& at, const Field& element,
                std::optional<loop::Reduction> reduction);

  Writer& out_;
  schedule::Loops loops_;
  std::function<Field(const Scalar&)> find_symbol_;
  SymbolMap<Field> evaluated_;
};

}  // namespace taper::detail::stablehlo
