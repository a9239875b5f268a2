#include "taper/ops/linalg/matmul.h"

#include "taper/ops/pointwise/infix.h"
#include "taper/ops/preconditions.h"
#include "taper/ops/support.h"

namespace taper {
using namespace detail;
namespace {

/// All sizes but the last `dropped`.
Shape leading_sizes(const Tensor& x, int64_t dropped) {
  return {x.sizes().begin(), x.sizes().end() - dropped};
}

struct Product {
  static constexpr std::string_view schema = "prims::matmul(Tensor a, Tensor b) -> Tensor";
  static constexpr OperatorTraits traits = {.linearity = Linearity::Bilinear};
  static constexpr Form form = Form::Reduce;

  static TensorType infer(const Tensor& a, const Tensor& b) {
    need(a.dim() >= 2 && a.dtype() == b.dtype() && a.dtype() != DType::Bool,
         "matrices of numbers with one dtype");
    need_sizes(b, joined(leading_sizes(a, 2), {a.size(-1), b.size(-1)}));
    return contiguous_type(a.dtype(), joined(leading_sizes(a, 1), {b.size(-1)}));
  }

  static bool is_column_major(const Tensor& x) {
    return always(x.stride(-2) == 1) && !always(x.stride(-1) == 1);
  }

  /// `a @ b`, laid out as asked, so that a gradient reaches a transposed weight without a copy.
  static Tensor laid_out(const Tensor& a, const Tensor& b, bool column_major) {
    if (!column_major) return call<Product>(a, b);
    return matrix_transpose(call<Product>(matrix_transpose(b), matrix_transpose(a)));
  }

  static Tensor left_gradient(const Tensor& grad, const Tensor& b, bool column_major) {
    return laid_out(grad, matrix_transpose(b), column_major);
  }

  static Tensor right_gradient(const Tensor& grad, const Tensor& a, bool column_major) {
    return laid_out(matrix_transpose(a), grad, column_major);
  }

  static void vjp(Tape& tape, const Tensor& a, const Tensor& b) {
    tape.gradient(a, left_gradient, b, is_column_major(a));
    tape.gradient(b, right_gradient, a, is_column_major(b));
  }

  static Expr lower(Lowering& loop, const Index& at, const Tensor& a, const Tensor& b) {
    Index in_a = at;
    Index in_b = at;
    in_a.back() = in_b[at.size() - 2] = loop.reduction_axis(a.size(-1));
    const DType wide = compute_dtype(a.dtype());
    const Expr left = cast(loop.load(a, in_a), wide);
    const Expr right = cast(loop.load(b, in_b), wide);
    return cast(loop.reduce(loop::Reduction::Add, left * right), a.dtype());
  }
};

void check_factors(const Tensor& a, const Tensor& b) {
  if (a.dim() == 0 || b.dim() == 0) {
    fail<ShapeError>("{} and {} must each have a dimension. Use * to scale.", a.sizes(), b.sizes());
  }
  check_same_dtype(a, "the left factor", b, "the right one");
  if (a.dtype() == DType::Bool) fail<DTypeError>("cannot multiply bools. Convert them with to().");
  const SymInt rows = b.size(b.dim() == 1 ? 0 : -2);
  if (!expect(a.size(-1) == rows)) {
    fail<ShapeError>("cannot multiply {} by {}: {} columns meet {} rows. Is one transposed?",
                     a.sizes(), b.sizes(), a.size(-1), rows);
  }
}

void check_ranks(const Tensor& a, const Tensor& b, int64_t rank) {
  if (a.dim() == rank && b.dim() == rank) return;
  fail<ShapeError>("{} and {} must each have {} dimensions. matmul takes any number.", a.sizes(),
                   b.sizes(), rank);
}

struct Matmul {
  static constexpr std::string_view schema = "aten::matmul(Tensor self, Tensor other) -> Tensor";
  static constexpr OperatorTraits traits = {.kind = OpKind::Matmul, .autocast = CastPolicy::Narrow};

  static Tensor of_matrices(const Tensor& a, const Tensor& b) {
    if (a.dim() == 2 && b.dim() == 2) return call<Product>(a, b);
    if (b.dim() == 2) {
      // One tall product is faster than a batch, and sums the gradient of `b` as it goes.
      const Shape rows = leading_sizes(a, 1);
      const Tensor tall = call<Product>(reshape(a, {numel(rows), a.size(-1)}), b);
      return view(tall, joined(rows, {b.size(1)}));
    }
    const Shape batch = broadcast_shapes(leading_sizes(a, 2), leading_sizes(b, 2));
    const auto batched = [&](const Tensor& x) {
      const Shape sizes = joined(batch, {x.size(-2), x.size(-1)});
      return identical(sizes, x.sizes()) ? x : expand(x, sizes);
    };
    const Tensor left = batched(a);
    return call<Product>(left, batched(b));
  }

  static Tensor body(const Tensor& a, const Tensor& b) {
    check_factors(a, b);
    const Tensor left = a.dim() == 1 ? unsqueeze(a, 0) : a;
    Tensor product = of_matrices(left, b.dim() == 1 ? unsqueeze(b, 1) : b);
    if (a.dim() == 1) product = squeeze(product, -2);
    return b.dim() == 1 ? squeeze(product, -1) : product;
  }
};

struct Mm {
  static constexpr std::string_view schema = "aten::mm(Tensor self, Tensor mat2) -> Tensor";
  static constexpr OperatorTraits traits = {.autocast = CastPolicy::Narrow};

  static Tensor body(const Tensor& a, const Tensor& b) {
    check_ranks(a, b, 2);
    return Matmul::body(a, b);
  }
};

struct Bmm {
  static constexpr std::string_view schema = "aten::bmm(Tensor self, Tensor mat2) -> Tensor";
  static constexpr OperatorTraits traits = {.autocast = CastPolicy::Narrow};

  static Tensor body(const Tensor& a, const Tensor& b) {
    check_ranks(a, b, 3);
    if (!expect(a.size(0) == b.size(0))) {
      fail<ShapeError>("{} and {} must hold equally many matrices. matmul broadcasts.", a.sizes(),
                       b.sizes());
    }
    return Matmul::body(a, b);
  }
};

struct Addmm {
  static constexpr std::string_view schema =
      "aten::addmm(Tensor self, Tensor mat1, Tensor mat2, *, Scalar beta=1, Scalar alpha=1) "
      "-> Tensor";
  static constexpr OperatorTraits traits = {.autocast = CastPolicy::Narrow};

  static Tensor body(const Tensor& x, const Tensor& a, const Tensor& b, const Scalar& beta,
                     const Scalar& alpha) {
    Tensor product = mm(a, b);
    check_same_dtype(x, "the addend", product, "the product");
    check_broadcasts_to(x, "the addend", product.sizes());
    check_factor(alpha, "alpha", x.dtype());
    check_factor(beta, "beta", x.dtype());
    if (!is_constant(alpha, 1)) product = product * alpha;
    return beta.to_bool() ? add(product, x, beta) : flat_in(x, product);
  }
};

struct Linear {
  static constexpr std::string_view schema =
      "aten::linear(Tensor input, Tensor weight, Tensor? bias=None) -> Tensor";
  static constexpr OperatorTraits traits = {.kind = OpKind::Linear, .autocast = CastPolicy::Narrow};

  static void check(const Tensor& x, const Tensor& weight, const Tensor& bias) {
    if (x.dim() == 0 || weight.dim() == 0 || weight.dim() > 2) {
      fail<ShapeError>("input {} must be [..., in], and weight {} must be [out, in].", x.sizes(),
                       weight.sizes());
    }
    if (!expect(x.size(-1) == weight.size(-1))) {
      fail<ShapeError>(
          "input {} has {} features, but weight {} takes {}. "
          "Weights are [out, in]; is yours transposed?",
          x.sizes(), x.size(-1), weight.sizes(), weight.size(-1));
    }
    check_same_dtype(x, "the input", weight, "the weight");
    if (!bias.defined()) return;
    check_same_dtype(x, "the input", bias, "the bias");
    const Shape rows = leading_sizes(x, 1);
    check_broadcasts_to(bias, "the bias",
                        weight.dim() == 2 ? joined(rows, {weight.size(0)}) : rows);
  }

  static Tensor body(const Tensor& x, const Tensor& weight, const Tensor& bias) {
    check(x, weight, bias);
    if (bias.defined() && x.dim() == 2 && weight.dim() == 2) return addmm(bias, x, t(weight));
    const Tensor product = matmul(x, t(weight));
    return bias.defined() ? product + bias : product;
  }
};

}  // namespace

Tensor matmul(const Tensor& a, const Tensor& b) { return call<Matmul>(a, b); }
Tensor mm(const Tensor& a, const Tensor& b) { return call<Mm>(a, b); }
Tensor bmm(const Tensor& a, const Tensor& b) { return call<Bmm>(a, b); }
Tensor addmm(const Tensor& x, const Tensor& a, const Tensor& b, const Scalar& beta,
             const Scalar& alpha) {
  return call<Addmm>(x, a, b, beta, alpha);
}
const Tensor& addmm_(const Tensor& x, const Tensor& a, const Tensor& b, const Scalar& beta,
                     const Scalar& alpha) {
  return call_in_place<Addmm>(x, a, b, beta, alpha);
}
Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  return call<Linear>(x, weight, bias);
}

const Operator& detail::matmul_operator() { return operator_of<Product>(); }

void detail::register_matmul(Registry& registry) {
  registry.add<Product>();
  registry.add<Matmul, Mm, Bmm, Linear>();
  registry.add_with_in_place<Addmm>();
}

}  // namespace taper
