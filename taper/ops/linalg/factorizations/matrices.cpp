#include "taper/ops/linalg/factorizations/matrices.h"

#include "taper/core/tensor/grad_mode.h"

namespace taper::detail {
namespace matrices {
namespace {

struct RequireSuccess {
  static constexpr std::string_view schema =
      "prims::require_success(Tensor info, int failure) -> Tensor";
  static constexpr Form form = Form::Map;
  static constexpr bool is_check = true;
  static constexpr bool differentiable = false;

  static CheckError error_for(Failure failure, bool is_batch) {
    const std::string subject = is_batch ? "matrix {1} of the batch" : "the matrix";
    switch (failure) {
      case Failure::Singular:
        return {Fault::Value, subject + " is singular: its pivot {0} is zero."};
      case Failure::NotPositiveDefinite:
        return {Fault::Value,
                subject + " is not positive definite: its leading minor of order {0} is not."};
      case Failure::DependsOnPhase: break;
    }
    return {Fault::Autograd,
            "the result depends on the phase of a complex eigenvector or singular vector of " +
                subject + ". That phase is arbitrary, so there is no gradient."};
  }

  static TensorType infer(const Tensor& info, Failure failure) {
    need(info.dtype() == DType::Int32, "int32 codes");
    need_choice(failure, Failure::DependsOnPhase);
    return type_like(type_of(info), DType::Bool);
  }

  static Expr lower(Lowering& loop, const Index& at, const Tensor& info, Failure failure) {
    SymInt position = 0;
    for (int64_t d = 0; d < info.dim(); ++d) position = (position * info.size(d)) + at[d];
    const Expr code = loop.load(info, at);
    const Expr succeeded = code == like(code, 0);
    loop.check(succeeded, error_for(failure, info.dim() > 0), cast(code, DType::Int64),
               loop.builder().value(position, DType::Int64));
    return succeeded;
  }
};

/// A graph from PyTorch says only which function gave the info.
void check_errors(const Tensor& info, std::string_view function, bool /*is_matrix*/) {
  const bool is_cholesky = function.ends_with("cholesky") || function.ends_with("cholesky_ex");
  require_success(info, is_cholesky ? Failure::NotPositiveDefinite : Failure::Singular);
}

}  // namespace

Shape batch_of(const Tensor& a) { return sizes_between(a, 0, a.dim() - 2); }

TensorType matrices_type(const Tensor& a, const SymInt& rows, const SymInt& columns) {
  Dims order = dim_range(0, a.dim());
  std::swap(order[a.dim() - 2], order[a.dim() - 1]);
  return dense_type(a.dtype(), joined(batch_of(a), {rows, columns}), order);
}

TensorType vectors_type(const Tensor& a, DType dtype, const SymInt& length) {
  return contiguous_type(dtype, joined(batch_of(a), {length}));
}

TensorType info_type(const Tensor& a) { return contiguous_type(DType::Int32, batch_of(a)); }

void need_matrices(const Tensor& a) {
  need(is_differentiable(a.dtype()) && !is_narrow(a) && a.dim() >= 2,
       "matrices of 32-bit or 64-bit floats");
}

void need_square_matrices(const Tensor& a) {
  need_matrices(a);
  need(a.size(-1) == a.size(-2), "square matrices");
}

void need_right_sides(const Tensor& a, const Tensor& b) {
  need(b.dim() == a.dim() && b.dtype() == a.dtype(), "a right side for each matrix");
  need_sizes(b, joined(batch_of(a), {a.size(-2), b.size(-1)}));
}

void need_pivots(const Tensor& factors, const Tensor& pivots) {
  need(pivots.dtype() == DType::Int32, "int32 pivots");
  need_sizes(pivots, sizes_between(factors, 0, factors.dim() - 1));
}

void check_matrices(const Tensor& a) {
  if (!is_complex(a.dtype())) check_floating(a);
  check_rank(a, "the input", 2);
}

void check_square(const Tensor& a) {
  if (!is_complex(a.dtype())) check_floating(a);
  if (a.dim() < 2 || !expect(a.size(-1) == a.size(-2))) {
    fail<ShapeError>("{} must be square matrices.", a.sizes());
  }
}

void check_pivots(const Tensor& factors, const Tensor& pivots) {
  if (pivots.dtype() != DType::Int32) {
    fail<DTypeError>("the pivots are {}, but must be int32.", pivots.dtype());
  }
  const Shape sizes = joined(batch_of(factors), {min(factors.size(-2), factors.size(-1))});
  if (!expect_equal(pivots.sizes(), sizes)) {
    fail<ShapeError>("the factors {} have pivots {}, not {}.", factors.sizes(), sizes,
                     pivots.sizes());
  }
}

void check_system(const Tensor& a, const Tensor& b, bool left) {
  check_same_dtype(a, "A", b, "B");
  check_rank(b, "the right side", 2);
  const int64_t dim = left ? -2 : -1;
  if (!expect(b.size(dim) == a.size(dim))) {
    fail<ShapeError>("the right side {} does not fit the matrices {}.", b.sizes(), a.sizes());
  }
}

void require_success(const Tensor& info, Failure failure) { call<RequireSuccess>(info, failure); }

void require_any_phase(const Tensor& turns, const Tensor& size) {
  // PyTorch's tolerance, and room for the rounding of a large gradient.
  const Tensor depends = any(abs(imag(detach(turns))) > 1e-2 + (1e-4 * detach(size)), -1);
  require_success(to(depends, DType::Int32), Failure::DependsOnPhase);
}

bool holds_vectors(const Tensor& a, const Tensor& b) {
  if (b.dim() == 1) return true;
  return b.dim() == a.dim() - 1 && b.sizes() == sizes_between(a, 0, a.dim() - 1);
}

bool is_tracked(const Tensor& a) { return is_grad_enabled() && a.requires_grad(); }

std::array<Tensor, 2> with_one_batch(const Tensor& a, const Tensor& b) {
  const Shape batch = broadcast_shapes(batch_of(a), batch_of(b));
  const auto batched = [&](const Tensor& x) {
    const Shape sizes = joined(batch, {x.size(-2), x.size(-1)});
    const auto is_same = [](const SymInt& p, const SymInt& q) { return always(p == q); };
    return std::ranges::equal(sizes, x.sizes(), is_same) ? x : expand(x, sizes);
  };
  return {batched(a), batched(b)};
}

Tensor adjoint_of(const Tensor& a) { return matrix_transpose(is_complex(a.dtype()) ? conj(a) : a); }

Tensor column_major(const Tensor& a) {
  return convert(a, a.dtype(), matrices_type(a, a.size(-2), a.size(-1)).strides);
}

Tensor hermitian_part(const Tensor& a) { return (a + adjoint_of(a)) * 0.5; }

Tensor diagonal_of(const Tensor& a) { return diagonal(a, 0, -2, -1); }

Tensor identity_like(const Tensor& a) {
  return expand(eye(a.size(-2), a.size(-1), a.dtype()), a.sizes());
}

Tensor with_diagonal(const Tensor& a, const Operand& values) {
  const Tensor is_diagonal = positions_along(a, a.dim() - 2) == positions_along(a, a.dim() - 1);
  return where(is_diagonal, values.is_tensor() ? unsqueeze(values.tensor(), -1) : values, a);
}

Tensor per_matrix(const Tensor& numbers) { return unsqueeze(unsqueeze(numbers, -1), -1); }

Tensor scaled_product(const Tensor& a, const Tensor& values, const Tensor& b) {
  return matmul(a * unsqueeze(values, -2), b);
}

Tensor absent_like(const Tensor& a) { return zeros({0}, a.dtype()); }

Tensor squared_sizes(const Tensor& x) {
  return is_complex(x.dtype()) ? square(real(x)) + square(imag(x)) : square(x);
}

Tensor or_zeros(const Tensor& grad, const Tensor& result) {
  return grad.defined() ? grad : zeros_like(result);
}

void refuse_gradient(Tape& tape, const Results& inputs, std::string_view name) {
  const auto rule = [name](const Results&, std::span<const bool>, Arguments) -> Results {
    fail<AutogradError>("{} has no gradient.", name);
  };
  tape.gradients(inputs, rule, {});
}

Tensor Widening::in(const Tensor& argument) const {
  if (!argument.defined() || !is_differentiable(argument.dtype())) return argument;
  if (argument.dtype() != dtype_) {
    fail<DTypeError>("the operands are {} and {}, but must have one dtype.", dtype_,
                     argument.dtype());
  }
  return widen(argument);
}

Tensor Widening::out(const Tensor& result) const {
  return is_floating(result.dtype()) ? to(result, dtype_) : result;
}

Tensors Widening::out(Tensors results) const {
  for (Tensor& result : results) result = out(result);
  return results;
}

}  // namespace matrices

void register_linear_algebra(Registry& registry) {
  register_cholesky(registry);
  register_determinant(registry);
  register_eig(registry);
  register_eigh(registry);
  register_ldl(registry);
  register_least_squares(registry);
  register_lu(registry);
  register_matrix_functions(registry);
  register_on_pairs(registry);
  register_qr(registry);
  register_solve(registry);
  register_svd(registry);
  register_triangular(registry);

  registry.add<matrices::RequireSuccess>();
  Catalog(registry).add(
      "aten::_linalg_check_errors(Tensor info, str api_name, *, bool is_matrix) -> ()",
      matrices::check_errors);
}

}  // namespace taper::detail
