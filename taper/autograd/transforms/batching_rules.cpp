// The calls whose batch is again a call of an ordinary operator, which the scheduler and the
// libraries recognize. Any other call runs a derived operator, or else once for each sample.

#include <algorithm>
#include <map>

#include "taper/autograd/transforms/batch_level.h"
#include "taper/core/tensor/device_runtime.h"
#include "taper/ops/creation/creation.h"
#include "taper/ops/indexing/selection.h"
#include "taper/ops/linalg/matmul.h"
#include "taper/ops/support.h"
#include "taper/ops/view/rearrange.h"

namespace taper::detail {
namespace {

struct BatchedCall {
  const BatchLevel& level;
  const Operator& op;
  Arguments arguments;
  const TensorTypes& types;

  const Tensor& tensor(size_t position) const { return arguments[position].tensor(); }
  Shape with_batch(const Shape& sizes) const { return joined({level.size}, sizes); }

  /// The arguments, with the batch of each tensor.
  ArgumentList batches() const {
    return map_tensors(arguments, [&](const Tensor& x) { return level.batch_of(x); });
  }
  /// The same for tensors that broadcast against `rank` dimensions.
  ArgumentList aligned(int64_t rank) const {
    return map_tensors(arguments, [&](const Tensor& x) { return aligned_batch(level, x, rank); });
  }
  Results derived() const { return run_derived(level, op, arguments); }
};

using BatchingRule = Results (*)(const BatchedCall&);

Shape after_batch(Shape dims) {
  for (SymInt& dim : dims) {
    if (dim.value() >= 0) dim += 1;
  }
  return dims;
}

/// For an operator that treats all leading dimensions alike.
Results batch_leading(const BatchedCall& call) { return dispatch(call.op, call.batches()); }

/// The same for host code, which may count on a row-major layout.
Results batch_rows(const BatchedCall& call) {
  return dispatch(call.op, map_tensors(call.arguments, [&](const Tensor& x) {
                    const Tensor batch = call.level.batch_of(x);
                    return x.is_contiguous() ? contiguous(batch) : batch;
                  }));
}

/// For one whose parameters name the dimensions that it treats otherwise.
Results batch_along(const BatchedCall& call) {
  const int64_t rank =
      OperatorCall(call.op, {call.arguments.begin(), call.arguments.end()}).tensors().front().dim();
  bool has_one_rank = true;
  for_each_tensor(call.arguments, [&](const Tensor& x) { has_one_rank &= x.dim() == rank; });
  // A tensor without dimensions takes `dim` 0 too, and cat skips an empty vector.
  if (call.op.form != Form::View && (rank == 0 || !has_one_rank)) return call.derived();
  ArgumentList arguments = call.batches();
  for (size_t i = 0; i < arguments.size(); ++i) {
    const Schema::Parameter& parameter = call.op.schema.parameters[i];
    if (!parameter.name.starts_with("dim")) continue;
    if (!parameter.type.is_list) {
      arguments[i] = after_batch({unbox<SymInt>(arguments[i])}).front();
    } else if (call.op.form == Form::Reduce &&
               (arguments[i].is_none() || arguments[i].list().empty())) {
      arguments[i] = dim_range(1, rank + 1);
    } else {
      arguments[i] = after_batch(arguments[i].list());
    }
  }
  return dispatch(call.op, arguments);
}

Results batch_pointwise(const BatchedCall& call) {
  // A tensor without dimensions counts for less in type promotion, which its batch would not.
  bool has_batched_number = false;
  std::optional<DType> dtype;
  bool mixes_dtypes = false;
  for_each_tensor(call.arguments, [&](const Tensor& x) {
    if (x.dtype() == DType::Bool) return;
    has_batched_number |= x.dim() == 0 && call.level.owns(x);
    mixes_dtypes |= dtype && dtype != x.dtype();
    dtype = x.dtype();
  });
  if (has_batched_number && mixes_dtypes) return call.derived();
  return dispatch(call.op, call.aligned(call.types[0].dim()));
}

/// For `view`, `expand` and random draws.
Results batch_sized(const BatchedCall& call) {
  ArgumentList arguments =
      call.op.traits.kind == OpKind::Expand ? call.aligned(call.types[0].dim()) : call.batches();
  const auto& parameters = call.op.schema.parameters;
  const auto sizes =
      std::ranges::find(parameters, call.op.traits.result_sizes, &Schema::Parameter::name);
  arguments[sizes - parameters.begin()] = call.with_batch(call.types[0].sizes);
  return dispatch(call.op, arguments);
}

Results batch_permute(const BatchedCall& call) {
  const Shape order = joined({0}, after_batch(call.arguments[1].list()));
  return dispatch(call.op, ArgumentList{call.level.unwrap(call.tensor(0)), order});
}

Results batch_convert(const BatchedCall& call) {
  const TensorType& type = call.types[0];
  return {convert(call.level.unwrap(call.tensor(0)), type.dtype,
                  joined({numel(type.sizes)}, type.strides))};
}

Results batch_as_strided(const BatchedCall& call) {
  const Tensor batch = call.level.unwrap(call.tensor(0));
  const TensorType& type = call.types[0];
  const SymInt offset = batch.storage_offset() + type.offset - call.tensor(0).storage_offset();
  return {as_strided(batch, call.with_batch(type.sizes), joined({batch.stride(0)}, type.strides),
                     offset)};
}

Results batch_matmul(const BatchedCall& call) {
  const Tensor a = call.level.unwrap(call.tensor(0));
  const Tensor b = call.level.unwrap(call.tensor(1));
  // One matrix times many vectors is one product.
  if (a.dim() == 2 && always(b.size(-1) == 1))
    return {matrix_transpose(matmul(matrix_transpose(b), matrix_transpose(a)))};
  return {matmul(a, b)};
}

/// For `take` and `put`, whose block gains the batch as its first dimension.
Results batch_selection(const BatchedCall& call) {
  const Shape& block = call.arguments[1].list();
  ArgumentList arguments = call.aligned(std::ssize(block));
  const Tensor& x = call.tensor(0);
  const bool has_batch = call.level.owns(x) || call.op.form == Form::Write;
  const Shape axes = after_batch(call.arguments[2].list());
  arguments[0] = has_batch ? call.level.batch_of(x) : x;
  arguments[1] = call.with_batch(block);
  arguments[2] = has_batch ? joined({0}, axes) : axes;
  return dispatch(call.op, arguments);
}

/// For the convolutions that take a weight. With one for all samples, the two batches are one.
Results batch_convolution(const BatchedCall& call) {
  if (call.level.owns(call.tensor(1))) return call.derived();
  const Shape& sizes = call.types[0].sizes;
  Shape merged = sizes;
  merged[0] *= call.level.size;
  ArgumentList arguments(call.arguments.begin(), call.arguments.end());
  arguments[0] = flatten(call.level.unwrap(call.tensor(0)), 0, 1);
  arguments[2] = merged;
  return {view(dispatch(call.op, arguments).front(), call.with_batch(sizes))};
}

Results batch_derived(const BatchedCall& call) { return call.derived(); }

Results batch_by_loop(const BatchedCall& call) {
  const int64_t count = call.level.size.value();
  std::vector<Tensors> samples(call.types.size());
  for (int64_t i = 0; i < count; ++i) {
    const Results results = dispatch(call.op, map_tensors(call.arguments, [&](const Tensor& x) {
                                       if (!call.level.owns(x)) return x;
                                       const Tensor sample = select(call.level.unwrap(x), 0, i);
                                       return x.is_contiguous() ? contiguous(sample) : sample;
                                     }));
    for (size_t k = 0; k < samples.size(); ++k) samples[k].push_back(results[k]);
  }
  Results batches;
  for (size_t k = 0; k < samples.size(); ++k) {
    const TensorType& type = call.types[k];
    batches.push_back(count == 0 ? zeros(call.with_batch(type.sizes), type.dtype)
                                 : stack(samples[k]));
  }
  return batches;
}

std::map<const Operator*, BatchingRule> make_batching_rules() {
  std::map<const Operator*, BatchingRule> rules;
  const auto add = [&](BatchingRule rule, std::initializer_list<std::string_view> names) {
    for (const std::string_view name : names) {
      const Operator* op = Registry::instance().find(name);
      if (op == nullptr) fail<InternalError>("vmap has a rule for {}, which is unknown", name);
      rules[op] = rule;
    }
  };
  add(batch_leading,
      {"prims::check_index", "prims::part", "aten::view_as_real", "aten::view_as_complex",
       "prims::toggle_conjugate", "prims::attend", "prims::attend_backward"});
  rules[&transfer_operator()] = batch_leading;
  add(batch_rows,
      {"prims::sort_order", "prims::recurrence", "prims::running_log_sum",
       "prims::special_function", "prims::cholesky", "prims::eig", "prims::eigvals", "prims::eigh",
       "prims::eigvalsh", "prims::lu_factor", "prims::lu_solve", "prims::pivoted_rows",
       "prims::matrix_exp", "prims::qr", "prims::svd", "prims::svdvals", "prims::substitute"});
  add(batch_along, {"prims::put_range", "aten::diagonal", "prims::windows", "prims::fourier"});
  add(batch_convert, {"prims::convert"});
  add(batch_as_strided, {"aten::as_strided"});
  add(batch_matmul, {"prims::matmul"});
  add(batch_selection, {"prims::take", "prims::put"});
  add(batch_convolution, {"prims::convolution_output", "prims::convolution_input"});
  // Its value must have no dimensions.
  add(batch_derived, {"aten::masked_fill.Tensor"});
  return rules;
}

BatchingRule batching_rule_for(const Operator& op, Arguments arguments) {
  static const std::map<const Operator*, BatchingRule> named = make_batching_rules();
  if (const auto found = named.find(&op); found != named.end()) return found->second;
  if (op.form == Form::Composite) return batch_derived;
  if (op.form == Form::Host) return batch_by_loop;
  if (op.traits.is_random) return batch_sized;
  switch (op.traits.kind) {
    case OpKind::Alias:
    case OpKind::Reinterpret: return batch_leading;
    case OpKind::Reshape:
    case OpKind::Expand: return batch_sized;
    case OpKind::Permute: return batch_permute;
    case OpKind::UnitDim:
    case OpKind::TakeRange:
    case OpKind::Sum:
    case OpKind::Amax:
    case OpKind::Amin:
    case OpKind::Peak:
    case OpKind::Cat: return batch_along;
    default: break;
  }
  const OperatorCall call(op, {arguments.begin(), arguments.end()});
  return call.is_pointwise() ? batch_pointwise : batch_derived;
}

}  // namespace

Results run_batched(const BatchLevel& level, const Operator& op, Arguments arguments,
                    const TensorTypes& types) {
  return batching_rule_for(op, arguments)({level, op, arguments, types});
}

}  // namespace taper::detail
