#include "taper/backends/cpu/codegen/math_library.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "taper/core/base/fail.h"

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are pasted into names.

// The "cinz" and "finz" variants are those whose lanes do not affect each other's results.
#define TAPER_SLEEF_VARIANTS(X, op, name, ulps)                  \
  X(op, Float32, Sse, Sleef_cinz_##name##f4_##ulps##sse4)        \
  X(op, Float64, Sse, Sleef_cinz_##name##d2_##ulps##sse4)        \
  X(op, Float32, Avx2, Sleef_finz_##name##f8_##ulps##avx2)       \
  X(op, Float64, Avx2, Sleef_finz_##name##d4_##ulps##avx2)       \
  X(op, Float32, Avx512, Sleef_finz_##name##f16_##ulps##avx512f) \
  X(op, Float64, Avx512, Sleef_finz_##name##d8_##ulps##avx512f)

#define TAPER_SLEEF_FUNCTIONS(X)             \
  TAPER_SLEEF_VARIANTS(X, Exp, exp, u10)     \
  TAPER_SLEEF_VARIANTS(X, Expm1, expm1, u10) \
  TAPER_SLEEF_VARIANTS(X, Log, log, u10)     \
  TAPER_SLEEF_VARIANTS(X, Log1p, log1p, u10) \
  TAPER_SLEEF_VARIANTS(X, Log2, log2, u10)   \
  TAPER_SLEEF_VARIANTS(X, Log10, log10, u10) \
  TAPER_SLEEF_VARIANTS(X, Sin, sin, u10)     \
  TAPER_SLEEF_VARIANTS(X, Cos, cos, u10)     \
  TAPER_SLEEF_VARIANTS(X, Tan, tan, u10)     \
  TAPER_SLEEF_VARIANTS(X, Asin, asin, u10)   \
  TAPER_SLEEF_VARIANTS(X, Acos, acos, u10)   \
  TAPER_SLEEF_VARIANTS(X, Atan, atan, u10)   \
  TAPER_SLEEF_VARIANTS(X, Sinh, sinh, u10)   \
  TAPER_SLEEF_VARIANTS(X, Cosh, cosh, u10)   \
  TAPER_SLEEF_VARIANTS(X, Tanh, tanh, u10)   \
  TAPER_SLEEF_VARIANTS(X, Asinh, asinh, u10) \
  TAPER_SLEEF_VARIANTS(X, Acosh, acosh, u10) \
  TAPER_SLEEF_VARIANTS(X, Atanh, atanh, u10) \
  TAPER_SLEEF_VARIANTS(X, Erf, erf, u10)     \
  TAPER_SLEEF_VARIANTS(X, Erfc, erfc, u15)   \
  TAPER_SLEEF_VARIANTS(X, Atan2, atan2, u10) \
  TAPER_SLEEF_VARIANTS(X, Pow, pow, u10)

// sleef.h declares only what the including file's own instruction set can call, and only the
// addresses are needed here.
#define TAPER_DECLARE(op, type, isa, symbol) extern "C" void symbol();
TAPER_SLEEF_FUNCTIONS(TAPER_DECLARE)

namespace taper::detail::cpu {
namespace {

struct SleefFunction {
  loop::Op op;
  DType type;
  Isa isa;
  std::string_view symbol;
  void (*address)();
};

#define TAPER_ROW(op, type, isa, symbol) {loop::Op::op, DType::type, Isa::isa, #symbol, &symbol},
constexpr auto sleef_functions = std::to_array<SleefFunction>({TAPER_SLEEF_FUNCTIONS(TAPER_ROW)});

// NOLINTEND(bugprone-macro-parentheses)

}  // namespace

std::vector<ExternalFunction> external_functions() {
  std::vector<ExternalFunction> functions = {
      {"fmod", reinterpret_cast<void*>(static_cast<double (*)(double, double)>(&::fmod))},
      {"fmodf", reinterpret_cast<void*>(&::fmodf)},
      {"memmove", reinterpret_cast<void*>(&::memmove)}};
  for (const SleefFunction& function : sleef_functions) {
    functions.push_back({function.symbol, reinterpret_cast<void*>(function.address)});
  }
  return functions;
}

bool is_inline_math(loop::Op op, DType type) {
  using enum loop::Op;
  return type == DType::Float32 &&
         (op == Exp || op == Tanh || op == Log || op == Log1p || op == Erf);
}

std::string_view sleef_symbol(loop::Op op, DType type, Isa isa) {
  const auto* found = std::ranges::find_if(sleef_functions, [&](const SleefFunction& function) {
    return function.op == op && function.type == type && function.isa == isa;
  });
  ensure(found != sleef_functions.end(), "SLEEF has the function");
  return found->symbol;
}

}  // namespace taper::detail::cpu
