#include "taper/core/tensor/emulation.h"

#include "taper/ops/composite.h"
#include "taper/ops/dtypes/complex.h"
#include "taper/ops/dtypes/pairs.h"
#include "taper/ops/dtypes/rule_table.h"

namespace taper::detail {
namespace {

/// What a call has that is not native.
struct EmulatedArguments {
  std::optional<DType> complex;
  std::optional<DType> bit_pattern;
  bool has_conjugate = false;

  explicit EmulatedArguments(Arguments arguments) {
    for (const Argument& argument : arguments) note(dtype_named_by(argument));
    for_each_tensor(arguments, [&](const Tensor& x) {
      note(x.dtype());
      has_conjugate |= type_of(x).is_conjugate;
    });
  }

  void note(DType dtype) {
    if (!is_native(dtype)) (is_complex(dtype) ? complex : bit_pattern) = dtype;
  }
};

const RuleTable& rules_for(DType dtype) {
  return is_complex(dtype) ? complex_rules() : bit_pattern_rules();
}

Tensor resolved(const Tensor& x) { return resolve_neg(resolve_conj(x)); }

ArgumentList with_first(const Tensor& first, Arguments arguments) {
  ArgumentList changed(arguments.begin(), arguments.end());
  changed.front() = first;
  return changed;
}

bool changes_dtype(const Operator& view) {
  return &view == &view_as_real_operator() || &view == &view_as_complex_operator() ||
         view.traits.kind == OpKind::Reinterpret;
}

Tensor view_of_conjugate(const Operator& op, Arguments arguments) {
  if (changes_dtype(op)) {
    fail<ValueError>(
        "the memory of a conjugate view does not hold its values. Call resolve_conj() or "
        "resolve_neg() first.");
  }
  const Tensor stored = toggle_conjugate(arguments[0].tensor());
  Tensor result = toggle_conjugate(dispatch(op, with_first(stored, arguments)).front());
  if (op.detaches) result.impl().forget_base();
  return result;
}

Tensor write_with_conjugates(Arguments arguments) {
  const Tensor& target = arguments[0].tensor();
  auto value = unbox<Operand>(arguments[1]);
  if (!type_of(target).is_conjugate) {
    dispatch(write_operator(), ArgumentList{target, resolved(value.tensor()), arguments[2]});
    return target;
  }
  const Tensor values = value.is_tensor() ? to(value.tensor(), target.dtype())
                                          : scalar_tensor(value.scalar(), target.dtype());
  dispatch(write_operator(),
           ArgumentList{toggle_conjugate(target), negate_imaginary(values), arguments[2]});
  return target;
}

/// Views and writes keep their aliasing. Whatever only reads gets the values.
std::optional<Results> without_conjugates(const Operator& op, Arguments arguments) {
  if (&op == &toggle_conjugate_operator()) return std::nullopt;
  if (op.form == Form::View) return Results{view_of_conjugate(op, arguments)};
  if (&op == &write_operator()) return Results{write_with_conjugates(arguments)};
  if (op.writes_arguments() || op.schema.may_return_alias()) return std::nullopt;
  return dispatch(op, map_tensors(arguments, resolved));
}

/// By way of the native elements in row-major order.
Tensor reinterpreted_value(const Operator& op, const Tensor& x, DType dtype) {
  const TensorType type = op.infer(ArgumentList{x, dtype}).front();
  const TensorType native = native_type(type);
  const Tensor elements = view(view(fresh(as_native(x)), {-1}), native.dtype);
  const Tensor shaped = view(elements, native.sizes);
  if (is_complex(dtype)) return view_as_complex(shaped);
  return is_native(dtype) ? shaped : view(shaped, dtype);
}

/// A graph's values are never written, so a view of one may as well be made of views of its parts.
std::optional<Results> view_of_value(const Operator& op, Arguments arguments) {
  const Tensor& x = arguments[0].tensor();
  if (op.traits.kind == OpKind::Reinterpret) {
    const DType dtype = arguments[1].dtype();
    const bool is_complex_involved = is_complex(dtype) || is_complex(x.dtype());
    const DType bits = integer_of_size(itemsize(dtype));
    if (!is_complex_involved && itemsize(x.dtype()) == itemsize(dtype) &&
        (dtype == bits || x.dtype() == bits)) {
      return std::nullopt;
    }
    return Results{reinterpreted_value(op, x, dtype)};
  }
  if (changes_dtype(op) || &op == &toggle_conjugate_operator()) return std::nullopt;
  const auto apply_to = [&](const Tensor& part) {
    const ArgumentList own = with_first(part, arguments);
    return op.view_or_copy != nullptr ? op.view_or_copy(own) : dispatch(op, own).front();
  };
  if (!is_complex(x.dtype())) return Results{view(apply_to(as_native(x)), x.dtype())};
  const auto [real, imag] = parts_of(x);
  return Results{from_parts({apply_to(real), apply_to(imag)})};
}

const RuleTable::Rule& rule_for(const Operator& op, DType dtype) {
  if (const RuleTable::Rule* rule = rules_for(dtype).find(op)) return *rule;
  fail<DTypeError>("does not support {}. {}", dtype,
                   is_complex(dtype) ? "Apply it to real(), imag() or abs()."
                                     : "Convert the tensor with to() first.");
}

}  // namespace

std::optional<Results> emulate(Slot slot, const Operator& op, Arguments arguments) {
  const ScopedValue entry(dispatch_state().first_slot, slot);
  const EmulatedArguments found(arguments);
  if (found.has_conjugate) {
    if (std::optional<Results> results = without_conjugates(op, arguments)) return results;
  }
  if (op.form == Form::View) {
    const bool is_recorded = slot == Slot::Trace &&
                             dispatch_state().modes[static_cast<size_t>(slot)] != nullptr &&
                             is_fake(arguments[0].tensor());
    if (!is_recorded || !(found.complex || found.bit_pattern)) return std::nullopt;
    return view_of_value(op, arguments);
  }
  // Complex rules are differentiated through. Bits and host code are not, so those rules run below
  // autograd.
  if (found.complex) {
    const RuleTable::Rule& rule = rule_for(op, *found.complex);
    if (rule && (op.form != Form::Host || slot >= Slot::Functionalize)) return rule(op, arguments);
  }
  if (found.bit_pattern) {
    const RuleTable::Rule& rule = rule_for(op, *found.bit_pattern);
    if (rule && slot >= Slot::Functionalize) return rule(op, arguments);
  }
  return std::nullopt;
}

bool has_rule_for(const Operator& op, DType dtype) {
  return is_native(dtype) || rules_for(dtype).find(op) != nullptr;
}

}  // namespace taper::detail
