// The Bunch-Kaufman factorization of indefinite symmetric matrices, and solves with its factors.

#include "taper/ops/linalg/factorizations/matrices.h"

namespace taper::detail {
using namespace matrices;
namespace {

struct LdlFactor {
  static constexpr std::string_view schema =
      "prims::ldl_factor(Tensor a, bool hermitian) -> (Tensor factors, Tensor pivots, Tensor info)";
  static constexpr Form form = Form::Host;

  static TensorTypes infer(const Tensor& a, bool /*hermitian*/) {
    need_square_matrices(a);
    return {matrices_type(a, a.size(-2), a.size(-1)), vectors_type(a, DType::Int32, a.size(-1)),
            info_type(a)};
  }

  static void run(const Results& results, const Tensor& a, bool hermitian) {
    lapack::ldl_factor(results, a, hermitian);
  }

  static void vjp(Tape& tape, const Tensor& a, bool /*hermitian*/) {
    refuse_gradient(tape, {a}, "ldl_factor");
  }
};

struct LdlSubstitute {
  static constexpr std::string_view schema =
      "prims::ldl_solve(Tensor factors, Tensor pivots, Tensor b, bool hermitian) -> Tensor";
  static constexpr Form form = Form::Host;

  static TensorTypes infer(const Tensor& factors, const Tensor& pivots, const Tensor& b,
                           bool /*hermitian*/) {
    need_square_matrices(factors);
    need_pivots(factors, pivots);
    need_right_sides(factors, b);
    return {matrices_type(b, b.size(-2), b.size(-1))};
  }

  static void run(const Results& results, const Tensor& factors, const Tensor& pivots,
                  const Tensor& b, bool hermitian) {
    lapack::ldl_solve(results, factors, pivots, b, hermitian);
  }

  static void vjp(Tape& tape, const Tensor& factors, const Tensor& /*pivots*/, const Tensor& b,
                  bool /*hermitian*/) {
    refuse_gradient(tape, {factors, b}, "ldl_solve");
  }
};

Tensors ldl_with_info(const Tensor& a, bool hermitian, bool check_errors) {
  check_square(a);
  Tensors parts = call<LdlFactor>(a, hermitian);
  if (check_errors) require_success(parts[2], Failure::Singular);
  return parts;
}

Tensors ldl_or_throw(const Tensor& a, bool hermitian) {
  const Tensors parts = ldl_with_info(a, hermitian, true);
  return {parts[0], parts[1]};
}

Tensor solve_with_ldl(const Tensor& factors, const Tensor& given_pivots, const Tensor& b,
                      bool hermitian) {
  const Tensor pivots =
      is_integer(given_pivots.dtype()) ? to(given_pivots, DType::Int32) : given_pivots;
  check_square(factors);
  check_pivots(factors, pivots);
  check_system(factors, b);
  const auto [all_factors, sides] = with_one_batch(factors, b);
  const Tensor all_pivots = expand(pivots, sizes_between(all_factors, 0, all_factors.dim() - 1));
  return call<LdlSubstitute>(all_factors, all_pivots, sides, hermitian).front();
}

}  // namespace

void register_ldl(Registry& registry) {
  registry.add<LdlFactor, LdlSubstitute>();

  Catalog catalog(registry);
  catalog.add(
      "aten::linalg_ldl_factor(Tensor self, *, bool hermitian=False) -> (Tensor LD, Tensor pivots)",
      widened<ldl_or_throw>);
  catalog.add(
      "aten::linalg_ldl_factor_ex(Tensor self, *, bool hermitian=False, bool check_errors=False) "
      "-> "
      "(Tensor LD, Tensor pivots, Tensor info)",
      widened<ldl_with_info>);
  catalog.add(
      "aten::linalg_ldl_solve(Tensor LD, Tensor pivots, Tensor B, *, bool hermitian=False) -> "
      "Tensor",
      widened<solve_with_ldl>);
}

}  // namespace taper::detail
