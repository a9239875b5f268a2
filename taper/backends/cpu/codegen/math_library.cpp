#include "taper/backends/cpu/codegen/math_library.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include "taper/core/base/fail.h"

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are pasted into names.

// The "cinz" and "finz" variants are those whose lanes do not affect each other's results.
#define TAPER_SLEEF_VARIANTS(X, op, name, ulps)                  \
  X(op, Float32, sse, Sleef_cinz_##name##f4_##ulps##sse4)        \
  X(op, Float64, sse, Sleef_cinz_##name##d2_##ulps##sse4)        \
  X(op, Float32, avx2, Sleef_finz_##name##f8_##ulps##avx2)       \
  X(op, Float64, avx2, Sleef_finz_##name##d4_##ulps##avx2)       \
  X(op, Float32, avx512, Sleef_finz_##name##f16_##ulps##avx512f) \
  X(op, Float64, avx512, Sleef_finz_##name##d8_##ulps##avx512f)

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
  std::string_view isa;
  std::string_view symbol;
  void (*address)();
};

#define TAPER_ROW(op, type, isa, symbol) \
  {loop::Op::op, DType::type, isa_##isa.name, #symbol, &symbol},
constexpr auto sleef_functions = std::to_array<SleefFunction>({TAPER_SLEEF_FUNCTIONS(TAPER_ROW)});

// NOLINTEND(bugprone-macro-parentheses)

}  // namespace

const void* external_function(std::string_view symbol) {
  if (symbol == "fmod")
    return reinterpret_cast<void*>(static_cast<double (*)(double, double)>(&::fmod));
  if (symbol == "fmodf") return reinterpret_cast<void*>(&::fmodf);
  if (symbol == "memmove") return reinterpret_cast<void*>(&::memmove);
  const auto* found = std::ranges::find(sleef_functions, symbol, &SleefFunction::symbol);
  return found != sleef_functions.end() ? reinterpret_cast<void*>(found->address) : nullptr;
}

bool is_inline_math(loop::Op op, DType type) {
  using enum loop::Op;
  return type == DType::Float32 &&
         (op == Exp || op == Tanh || op == Log || op == Log1p || op == Erf);
}

std::string_view sleef_symbol(loop::Op op, DType type, const Isa& isa) {
  const auto* found = std::ranges::find_if(sleef_functions, [&](const SleefFunction& function) {
    return function.op == op && function.type == type && function.isa == isa.name;
  });
  ensure(found != sleef_functions.end(), "SLEEF has the function");
  return found->symbol;
}

}  // namespace taper::detail::cpu
