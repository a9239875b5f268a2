#include "taper/ops/indexing/selection.h"

#include <algorithm>

#include "taper/core/tensor/overlap.h"
#include "taper/ops/creation/creation.h"
#include "taper/ops/handles.h"
#include "taper/ops/pointwise/infix.h"
#include "taper/ops/pointwise/ternary.h"
#include "taper/ops/preconditions.h"
#include "taper/ops/view/mutation.h"

namespace taper::detail {
namespace {

struct CheckIndex {
  static constexpr std::string_view schema =
      "prims::check_index(Tensor index, SymInt size, int kind) -> Tensor";
  static constexpr Form form = Form::Map;
  static constexpr bool is_check = true;
  static constexpr bool differentiable = false;

  static TensorType infer(const Tensor& index, const SymInt& /*size*/, IndexKind /*kind*/) {
    if (index.dtype() == DType::Bool) {
      fail<DTypeError>(
          "the index is bool, but must be int64 or int32. Of the indexing operators, only index "
          "and index_put take a mask.");
    }
    if (index.dtype() != DType::Int64 && index.dtype() != DType::Int32) {
      fail<DTypeError>("the index is {}, but must be int64 or int32. Convert it with to().",
                       index.dtype());
    }
    return contiguous_type(DType::Int64, index.sizes());
  }

  static Expr lower(Lowering& loop, const Index& at, const Tensor& index, const SymInt& size,
                    IndexKind kind) {
    const Expr given = cast(loop.load(index, at), DType::Int64);
    const Expr zero = like(given, 0);
    const Expr limit = like(given, size);
    const Expr position =
        kind == IndexKind::FromEitherEnd ? select(given < zero, given + limit, given) : given;
    const char* message = kind == IndexKind::Class
                              ? "target {} is out of range for {} classes."
                              : "index {} is out of range for a dimension of size {}.";
    loop.check((position >= zero) & (position < limit), {Fault::Index, message}, given, limit);
    return position;
  }
};

void check_selection(const Tensor& x, const Shape& sizes, const Dims& axes,
                     const Tensors& positions) {
  need(std::ssize(axes) == x.dim() &&
           std::ranges::count(axes, Selection::looked_up) == std::ssize(positions),
       "an axis or a position for each dimension");
  for (const Tensor& position : positions) need_broadcast(position, sizes);
  for (int64_t d = 0; d < x.dim(); ++d) {
    if (axes[d] != Selection::looked_up) {
      need(axes[d] >= 0 && axes[d] < std::ssize(sizes), "axes of the block");
      need((sizes[axes[d]] <= x.size(d)) | (numel(sizes) == 0), "a block within the tensor");
      continue;
    }
    // Kernels clamp a position into its dimension, which an empty one does not allow.
    if (!expect((x.size(d) != 0) | (numel(sizes) == 0), Fault::Index)) {
      fail<IndexError>("cannot index into dimension {} of {}, which is empty.", d, x.sizes());
    }
  }
}

/// The element of a tensor of `extents` that the block's point `at` selects.
Index locate(Lowering& loop, const Index& at, const Shape& extents, const Dims& axes,
             const Tensors& positions) {
  Index element;
  auto next = positions.begin();
  for (size_t d = 0; d < axes.size(); ++d) {
    if (axes[d] == Selection::looked_up) {
      const Expr position = load_broadcast(loop, *next++, at, DType::Int64);
      element.push_back(loop.builder().bind(position, extents[d]));
    } else {
      element.push_back(at[axes[d]]);
    }
  }
  return element;
}

struct Take {
  static constexpr std::string_view schema =
      "prims::take(Tensor self, SymInt[] size, int[] axes, Tensor[] positions) -> Tensor";
  static constexpr OperatorTraits traits = {.linearity = Linearity::Linear, .result_sizes = "size"};
  static constexpr Form form = Form::Map;

  static TensorType infer(const Tensor& x, const Shape& sizes, const Dims& axes,
                          const Tensors& positions) {
    check_sizes(sizes);
    check_selection(x, sizes, axes, positions);
    return contiguous_type(x.dtype(), sizes);
  }

  static void vjp(Tape& tape, const Tensor& x, const Shape& sizes, const Dims& axes,
                  const Tensors& positions) {
    const auto backward = [sizes, axes, whole = x.sizes()](const Tensor& grad, const Tensors& at) {
      // A frequent position sums many terms, too many for a 16-bit total.
      const Tensor wide = widen(grad);
      return put(zeros(whole, wide.dtype()),
                 {.selection = {sizes, axes, at}, .values = wide, .accumulate = true});
    };
    tape.gradient(x, backward, positions);
  }

  static Expr lower(Lowering& loop, const Index& at, const Tensor& x, const Shape& /*sizes*/,
                    const Dims& axes, const Tensors& positions) {
    return loop.load(x, locate(loop, at, x.sizes(), axes, positions));
  }
};

struct Put {
  static constexpr std::string_view schema =
      "prims::put(Tensor self, SymInt[] size, int[] axes, Tensor[] positions, Tensor values, "
      "bool accumulate) -> Tensor";
  static constexpr OperatorTraits traits = {.linearity = Linearity::Linear};
  static constexpr Form form = Form::Write;

  static TensorType infer(const Tensor& x, const Shape& sizes, const Dims& axes,
                          const Tensors& positions, const Operand& values, bool /*accumulate*/) {
    check_sizes(sizes);
    check_selection(x, sizes, axes, positions);
    need_broadcast(values, sizes);
    return type_like(type_of(x), x.dtype());
  }

  static void vjp(Tape& tape, const Tensor& x, const Shape& sizes, const Dims& axes,
                  const Tensors& positions, const Operand& values, bool accumulate) {
    const auto selected = [sizes, axes](const Tensor& grad, const Tensors& at) {
      return take(grad, {sizes, axes, at});
    };
    const auto others = [sizes, axes](const Tensor& grad, const Tensors& at) {
      return put(grad, {.selection = {sizes, axes, at}, .values = 0});
    };
    tape.gradient(values, selected, positions);
    if (accumulate) {
      tape.gradient(x, same_gradient);
    } else {
      tape.gradient(x, others, positions);
    }
  }

  static void lower(Lowering& loop, const Tensor& x, const Shape& sizes, const Dims& axes,
                    const Tensors& positions, const Operand& values, bool accumulate) {
    const DType dtype = x.dtype();
    Lowering::Nest nest = {.extents = sizes};
    // Points that differ along a dimension of `x` cannot meet, but any others may.
    for (int64_t d = 0; d < std::ssize(sizes); ++d) {
      if (std::ranges::find(axes, d) == axes.end()) nest.serial.push_back(d);
    }
    if (accumulate)
      nest.combine = dtype == DType::Bool ? loop::Reduction::Max : loop::Reduction::Add;
    loop.start_from(x);
    loop.write(nest, [=, extents = x.sizes()](Lowering& inner, const Index& at) {
      return Lowering::Store{.at = locate(inner, at, extents, axes, positions),
                             .value = load_broadcast(inner, values, at, dtype)};
    });
  }
};

/// A 16-bit total that is rounded after each term soon stops growing: bfloat16 ones stall at 256.
bool needs_wide_totals(const Tensor& x, const Update& update) {
  return update.accumulate && compute_dtype(x.dtype()) != x.dtype();
}

/// The positions of a selection by themselves, as one of a tensor with only the looked-up sizes.
struct Lookups {
  Selection selection;
  Shape table;

  Lookups(const Tensor& x, const Selection& whole)
      : selection{.sizes = Shape(whole.sizes.size(), 1), .positions = whole.positions} {
    for (const Tensor& position : whole.positions)
      selection.sizes = broadcast_shapes(selection.sizes, position.sizes());
    for (int64_t d = 0; d < x.dim(); ++d) {
      if (whole.axes[d] != Selection::looked_up) continue;
      selection.axes.push_back(Selection::looked_up);
      table.push_back(x.size(d));
    }
  }
};

/// Whether `selection` takes whole slices, and so few that widening all of `x` would cost more.
bool takes_few_slices(const Tensor& x, const Selection& selection) {
  constexpr int64_t overhead = 1 << 16;  // Of the further calls, in elements.
  const Lookups lookups(x, selection);
  const auto is_same_along = [&](int64_t axis) {
    return axis == Selection::looked_up || always(lookups.selection.sizes[axis] == 1);
  };
  return std::ranges::all_of(selection.axes, is_same_along) &&
         always((4 * (numel(selection.sizes) + numel(lookups.table))) + overhead <= x.numel());
}

/// Accumulates at the cost of the selected slices only. Of the block's points that select one
/// element, the last gathers its total in float32.
const Tensor& add_to_slices(const Tensor& x, const Update& update) {
  const Selection& selection = update.selection;
  const Lookups lookups(x, selection);
  const Tensor old_values = widen(take(x, selection));
  Selection gatherers = {.sizes = selection.sizes, .axes = dim_range(0, old_values.dim())};
  Tensor gathers = scalar_tensor(true);
  for (int64_t d = 0; d < old_values.dim(); ++d) {
    if (std::ranges::count(selection.axes, d) != 0) continue;
    const Tensor own = positions_along(old_values, d);
    const Selection& points = lookups.selection;
    const Tensor last = take(put(zeros(lookups.table, DType::Int64), {points, own}), points);
    gatherers.axes[d] = Selection::looked_up;
    gatherers.positions.push_back(last);
    gathers = gathers & (last == own);
  }
  constexpr double nothing = -0.0;  // Adding it keeps even the sign of a zero.
  const Tensor totals = put(where(gathers, old_values, nothing), {gatherers, update.values, true});
  put_(x, {selection, nothing});
  return call_in_place<Put>(x, selection.sizes, selection.axes, selection.positions,
                            to(totals, x.dtype()), true);
}

}  // namespace

Tensor checked_index(const Tensor& index, const SymInt& size, IndexKind kind) {
  // An index that was only expanded is checked, and later followed, once for each row.
  Tensor distinct = index;
  for (int64_t d = 0; d < index.dim(); ++d) {
    if (always(index.stride(d) == 0) && always(index.size(d) > 1))
      distinct = narrow(distinct, d, 0, 1);
  }
  const Tensor checked = call<CheckIndex>(distinct, size, kind);
  return identical(distinct.sizes(), index.sizes()) ? checked : expand(checked, index.sizes());
}

const Operator& take_operator() { return operator_of<Take>(); }
const Operator& put_operator() { return operator_of<Put>(); }

Tensor take(const Tensor& x, const Selection& selection) {
  return call<Take>(x, selection.sizes, selection.axes, selection.positions);
}

Tensor put(const Tensor& x, const Update& update) {
  if (needs_wide_totals(x, update)) return to(put(widen(x), update), x.dtype());
  const auto& [sizes, axes, positions] = update.selection;
  return call<Put>(x, sizes, axes, positions, update.values, update.accumulate);
}

const Tensor& put_(const Tensor& x, const Update& update) {
  if (needs_wide_totals(x, update)) {
    check_no_broadcast(x);
    if (takes_few_slices(x, update.selection)) return add_to_slices(x, update);
    overwrite(x, put(x, update), OldContents::Used);
    return x;
  }
  const auto& [sizes, axes, positions] = update.selection;
  return call_in_place<Put>(x, sizes, axes, positions, update.values, update.accumulate);
}

void register_selection(Registry& registry) {
  registry.add<CheckIndex, Take>();
  registry.add_with_in_place<Put>();
}

}  // namespace taper::detail
