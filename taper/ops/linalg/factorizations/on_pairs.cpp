// The factorizations of complex matrices. The primitives' rules are written for complex tensors
// too, but a graph holds only pairs of reals. So below autograd each such call becomes one of
// `on_pairs`.

#include "taper/ops/linalg/factorizations/on_pairs.h"

#include "taper/ops/dtypes/pairs.h"
#include "taper/ops/dtypes/rule_table.h"
#include "taper/ops/linalg/factorizations/matrices.h"

namespace taper::detail {
using namespace matrices;
namespace {

/// Each takes its tensors first, and then at most two numbers.
constexpr auto lapack_primitives = std::to_array<std::string_view>(
    {"prims::cholesky", "prims::eig", "prims::eigh", "prims::eigvals", "prims::eigvalsh",
     "prims::geqrf", "prims::ldl_factor", "prims::ldl_solve", "prims::least_squares",
     "prims::lu_factor", "prims::lu_solve", "prims::matrix_exp", "prims::qr", "prims::substitute",
     "prims::svd", "prims::svdvals"});

constexpr std::string_view composites_of_matrices =
    "prims::cholesky_solve prims::cofactors prims::determinant prims::hermitian_root prims::invert "
    "prims::log_determinant prims::lyapunov prims::polar_factors prims::pseudoinverse "
    "prims::solve_factored _linalg_det _linalg_eigh _linalg_eigvals _linalg_slogdet "
    "_linalg_solve_ex "
    "_linalg_svd _lu_with_info chain_matmul cholesky_inverse cholesky_solve det frobenius_norm "
    "geqrf "
    "inverse linalg_cholesky linalg_cholesky_ex linalg_cond linalg_det linalg_eig linalg_eigh "
    "linalg_eigvals linalg_eigvalsh linalg_householder_product linalg_inv linalg_inv_ex "
    "linalg_ldl_factor linalg_ldl_factor_ex linalg_ldl_solve linalg_lstsq linalg_lu "
    "linalg_lu_factor "
    "linalg_lu_factor_ex linalg_lu_solve linalg_matrix_exp linalg_matrix_power linalg_matrix_rank "
    "linalg_matrix_sqrth linalg_pinv linalg_polar linalg_qr linalg_slogdet linalg_solve "
    "linalg_solve_ex linalg_solve_triangular linalg_svd linalg_svdvals linalg_tensorinv "
    "linalg_tensorsolve linalg_vander logdet lu_solve lu_unpack matrix_exp_backward nuclear_norm "
    "orgqr "
    "ormqr pinverse slogdet svd triangular_solve";

/// A stand-in with the sizes of the numbers that `pairs` holds.
Tensor fake_numbers(const Tensor& pairs) {
  need(pairs.dim() > 0 && !is_narrow(pairs), "pairs of 32-bit or 64-bit floats");
  need(pairs.size(-1) == 2, "pairs");
  return make_fake(contiguous_type(promote_types(pairs.dtype(), DType::Complex64),
                                   sizes_between(pairs, 0, pairs.dim() - 1)));
}

/// A call of a primitive whose floating tensors are pairs.
struct OnPairs {
  static constexpr std::string_view schema =
      "prims::on_pairs(str primitive, Tensor[] tensors, Scalar? first, Scalar? second) -> Tensor[]";
  static constexpr Form form = Form::Host;

  static const Operator& primitive_named(std::string_view name) {
    need(std::ranges::count(lapack_primitives, name) != 0, "the name of a factorization");
    return *Registry::instance().find(name);
  }

  static ArgumentList arguments_of(const Operator& op, const Tensors& tensors,
                                   const OptionalScalar& first, const OptionalScalar& second,
                                   Tensor (*numbers_of)(const Tensor&)) {
    const auto& parameters = op.schema.parameters;
    const auto is_tensor = [](const Schema::Parameter& parameter) {
      return parameter.type.is(Schema::Kind::Tensor);
    };
    need(std::ranges::count_if(parameters, is_tensor) == std::ssize(tensors),
         "the primitive's tensors");
    ArgumentList arguments;
    for (const Tensor& x : tensors) arguments.push_back(is_floating(x.dtype()) ? numbers_of(x) : x);
    for (const OptionalScalar& number : {first, second}) {
      if (arguments.size() < parameters.size()) arguments.push_back(number);
    }
    return arguments;
  }

  static TensorTypes infer(std::string_view name, const Tensors& tensors,
                           const OptionalScalar& first, const OptionalScalar& second) {
    const Operator& op = primitive_named(name);
    TensorTypes types = op.infer(arguments_of(op, tensors, first, second, fake_numbers));
    for (TensorType& type : types) type = native_type(type);
    return types;
  }

  static void run(const Results& results, std::string_view name, const Tensors& tensors,
                  const OptionalScalar& first, const OptionalScalar& second) {
    const Operator& op = primitive_named(name);
    const ArgumentList arguments = arguments_of(op, tensors, first, second, from_pairs);
    const TensorTypes types = op.infer(arguments);
    Results numbers;
    for (size_t i = 0; i < types.size(); ++i) {
      ensure(always(results[i].storage_offset() == 0), "a result starts its storage");
      numbers.push_back(make_tensor(types[i], results[i].impl().storage));
    }
    op.run(numbers, arguments);
  }

  static void vjp(Tape& tape, std::string_view /*name*/, const Tensors& tensors,
                  const OptionalScalar& /*first*/, const OptionalScalar& /*second*/) {
    refuse_gradient(tape, {tensors.begin(), tensors.end()},
                    "a complex factorization in a graph of primitives");
  }
};

Results call_on_pairs(const Operator& op, Arguments arguments) {
  const TensorTypes types = op.infer(arguments);
  Tensors tensors;
  for_each_tensor(arguments, [&](const Tensor& x) { tensors.push_back(as_native(x)); });
  const auto number = [&](size_t position) {
    const size_t at = tensors.size() + position;
    return at < arguments.size() ? unbox<OptionalScalar>(arguments[at]) : std::nullopt;
  };
  const Tensors made = call<OnPairs>(op.schema.qualified_name(), tensors, number(0), number(1));
  Results results;
  for (size_t i = 0; i < made.size(); ++i)
    results.push_back(is_complex(types[i].dtype) ? from_pairs(made[i]) : made[i]);
  return results;
}

}  // namespace

void add_factorization_rules(RuleTable& rules) {
  for (const std::string_view name : lapack_primitives) rules.add(name, call_on_pairs);
  rules.keep(composites_of_matrices);
}

void register_on_pairs(Registry& registry) { registry.add<OnPairs>(); }

}  // namespace taper::detail
