// The products of vectors and matrices that BLAS has, beside those of matmul.h.

#include "taper/ops/catalog.h"

namespace taper {
using namespace detail;
namespace {

Tensor dot(const Tensor& a, const Tensor& b) {
  check_rank(a, "each factor", 1, 1);
  check_rank(b, "each factor", 1, 1);
  return matmul(a, b);
}

Tensor mv(const Tensor& matrix, const Tensor& vector) {
  check_rank(matrix, "the matrix", 2, 2);
  check_rank(vector, "the vector", 1, 1);
  return matmul(matrix, vector);
}

Tensor outer(const Tensor& a, const Tensor& b) {
  check_rank(a, "each factor", 1, 1);
  check_rank(b, "each factor", 1, 1);
  return unsqueeze(a, 1) * b;
}

Tensor summed_bmm(const Tensor& a, const Tensor& b) {
  return sum(bmm(a, b), 0, KeepDim::No, a.dtype());
}

/// `beta * x + alpha * product(a, b)`. With a `beta` of zero, NaN in `x` has no effect.
template <Tensor (*product)(const Tensor&, const Tensor&)>
Tensor add_product(const Tensor& x, const Tensor& a, const Tensor& b, const Scalar& beta,
                   const Scalar& alpha) {
  const DType dtype = promote_types(x.dtype(), promote_types(a.dtype(), b.dtype()));
  const Tensor left = widen(a);
  Tensor total = product(left, widen(b));
  check_broadcasts_to(x, "the addend", total.sizes());
  if (!is_constant(alpha, 1)) total = total * number_for(alpha, dtype);
  return to(beta.to_bool() ? add(total, x, number_for(beta, dtype)) : flat_in(x, total), dtype);
}

/// PyTorch rounds a 16-bit total after each matrix of the batch.
Tensor addbmm(const Tensor& x, const Tensor& a, const Tensor& b, const Scalar& beta,
              const Scalar& alpha) {
  check_rank(a, "each factor", 3, 3);
  check_rank(b, "each factor", 3, 3);
  if (!is_narrow(a) || a.size(0) == 0 || a.size(0) != b.size(0)) {
    return add_product<summed_bmm>(x, a, b, beta, alpha);
  }
  const Tensors left = unbind(a, 0);
  const Tensors right = unbind(b, 0);
  Tensor total = x;
  for (size_t i = 0; i < left.size(); ++i) {
    total = add_product<matmul>(total, left[i], right[i], i == 0 ? beta : Scalar(1), alpha);
  }
  return total;
}

/// `term * factor`, with both rounded to `dtype` first.
Tensor scaled_in(DType dtype, const Tensor& term, const Scalar& factor) {
  return to(term, dtype) * to(scalar_tensor(factor, DType::Float64), dtype);
}

/// PyTorch rounds 16-bit `beta` and `alpha`, and the scaled addend.
Tensor addmv(const Tensor& x, const Tensor& a, const Tensor& b, const Scalar& beta,
             const Scalar& alpha) {
  if (!is_narrow(a)) return add_product<mv>(x, a, b, beta, alpha);
  const DType dtype = promote_types(x.dtype(), promote_types(a.dtype(), b.dtype()));
  const Tensor left = widen(a);
  const Tensor product = mv(left, widen(b)) * to(scalar_tensor(alpha, DType::Float64), dtype);
  check_broadcasts_to(x, "the addend", product.sizes());
  return to(beta.to_bool() ? product + scaled_in(dtype, x, beta) : flat_in(x, product), dtype);
}

/// PyTorch rounds 16-bit `beta` and `alpha`, and each product.
Tensor addr(const Tensor& x, const Tensor& a, const Tensor& b, const Scalar& beta,
            const Scalar& alpha) {
  if (!is_narrow(a)) return add_product<outer>(x, a, b, beta, alpha);
  const DType dtype = promote_types(x.dtype(), promote_types(a.dtype(), b.dtype()));
  const Tensor product = outer(scaled_in(dtype, a, alpha), b);
  check_broadcasts_to(x, "the addend", product.sizes());
  return beta.to_bool() ? product + scaled_in(dtype, x, beta) : flat_in(x, product);
}

}  // namespace

void detail::register_blas(Registry& registry) {
  Catalog catalog(registry);
  const auto add_with_addend = [&](std::string_view name, std::string_view first,
                                   std::string_view second, auto body, CastPolicy autocast) {
    catalog.add(fmt::format("aten::{}(Tensor self, Tensor {}, Tensor {}, *, Scalar beta=1, "
                            "Scalar alpha=1) -> Tensor",
                            name, first, second),
                body, {.autocast = autocast}, InPlace::Too);
  };
  add_with_addend("addmv", "mat", "vec", addmv, CastPolicy::Keep);
  add_with_addend("addr", "vec1", "vec2", addr, CastPolicy::Keep);
  add_with_addend("baddbmm", "batch1", "batch2", add_product<bmm>, CastPolicy::Narrow);
  add_with_addend("addbmm", "batch1", "batch2", addbmm, CastPolicy::Narrow);
  catalog.add("aten::dot(Tensor self, Tensor tensor) -> Tensor", dot);
  catalog.add("aten::vdot(Tensor self, Tensor other) -> Tensor", dot);
  catalog.add("aten::mv(Tensor self, Tensor vec) -> Tensor", mv);
  catalog.add("aten::outer(Tensor self, Tensor vec2) -> Tensor", outer);
  catalog.add("aten::linalg_vecdot(Tensor x, Tensor y, *, int dim=-1) -> Tensor",
              [](const Tensor& a, const Tensor& b, int64_t dim) {
                check_floating(a);
                // Only for two vectors does PyTorch leave the products unrounded.
                return to(a.dim() == 1 && b.dim() == 1 ? sum(widen(a) * b, dim) : sum(a * b, dim),
                          a.dtype());
              },
              {.autocast = CastPolicy::Narrow});
}

}  // namespace taper
