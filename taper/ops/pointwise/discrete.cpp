#include "taper/ops/pointwise/discrete.h"

#include <algorithm>
#include <numeric>

#include "taper/ops/catalog.h"
#include "taper/ops/pointwise/pointwise.h"
#include "taper/ops/preconditions.h"

namespace taper {
using namespace detail;
namespace {

struct CommonDivisor {
  static constexpr std::string_view schema =
      "prims::common_divisor(Tensor self, Tensor other) -> Tensor";
  static constexpr Form form = Form::Host;
  static constexpr bool differentiable = false;

  static TensorTypes infer(const Tensor& a, const Tensor& b) {
    need(is_integer(a.dtype()) && is_integer(b.dtype()), "integers");
    need_sizes(b, a.sizes());
    return {contiguous_type(DType::Int64, a.sizes())};
  }

  /// Unsigned, since the lowest integer has no opposite.
  static uint64_t magnitude(int64_t n) { return n < 0 ? 0 - static_cast<uint64_t>(n) : n; }

  static void run(const Results& results, const Tensor& a, const Tensor& b) {
    std::ranges::transform(
        a.to_vector<int64_t>(), b.to_vector<int64_t>(), results.front().data_ptr<int64_t>(),
        [](int64_t m, int64_t n) { return std::gcd(magnitude(m), magnitude(n)); });
  }
};

struct Gcd {
  static constexpr std::string_view schema = "aten::gcd(Tensor self, Tensor other) -> Tensor";
  static Tensor body(const Tensor& a, const Tensor& b) {
    const DType dtype = Operands(a, b).common_dtype(Domain::Integers);
    const Tensors both = broadcast_tensors({to(a, dtype), to(b, dtype)});
    return to(call<CommonDivisor>(both[0], both[1]).front(), dtype);
  }
};

struct Lcm {
  static constexpr std::string_view schema = "aten::lcm(Tensor self, Tensor other) -> Tensor";
  static Tensor body(const Tensor& a, const Tensor& b) {
    const Tensor divisor = gcd(a, b);
    // Narrow integers wrap only once the sign is gone.
    const Tensor part = div(a, where(divisor == 0, 1, divisor), Rounding::Trunc);
    return to(abs(to(part, DType::Int64) * to(b, DType::Int64)), divisor.dtype());
  }
};

struct NextAfter : Pointwise<NextAfter, Domain::Floats, Tensor, Tensor> {
  static constexpr std::string_view schema = "aten::nextafter(Tensor self, Tensor other) -> Tensor";

  /// It steps through the bits of the dtype itself, in which magnitudes are in order.
  static Expr lower(Lowering& loop, const Index& at, const Tensor& a, const Tensor& b) {
    const DType dtype = loop.result_type().dtype;
    const DType word = itemsize(dtype) == 2   ? DType::Int16
                       : itemsize(dtype) == 4 ? DType::Int32
                                              : DType::Int64;
    const ElementLoader load{.loop = loop, .at = at, .dtype = dtype};
    const Expr x = load(a);
    const Expr toward = load(b);
    const Expr zero = like(x, 0);
    const Expr start = select(x == zero, apply(Op::CopySign, zero, toward), x);
    const Expr bits = bitcast(cast(start, dtype), word);
    const Expr shrinks = ((x > zero) & (toward < x)) | ((x < zero) & (toward > x));
    const Expr next = bitcast(bits + select(shrinks, like(bits, -1), like(bits, 1)), dtype);
    // Otherwise they are equal, or one is NaN.
    const Expr moves = (x < toward) | (x > toward);
    return select(moves, next, cast(select(x == toward, toward, x + toward), dtype));
  }

  static Tensor backward(const Tensor& grad, const Tensor& x, const Tensor& toward) {
    return where(x != toward, grad, 0);
  }

  static void vjp(Tape& tape, const Tensor& x, const Tensor& toward) {
    tape.gradient(x, backward, x, toward);
    tape.gradient(toward, zero_gradient);
  }
};

}  // namespace

Tensor gcd(const Tensor& a, const Tensor& b) { return call<Gcd>(a, b); }
Tensor lcm(const Tensor& a, const Tensor& b) { return call<Lcm>(a, b); }
Tensor nextafter(const Tensor& x, const Tensor& toward) { return call<NextAfter>(x, toward); }

void detail::register_discrete(Registry& registry) {
  registry.add<CommonDivisor>();
  registry.add_with_in_place<Gcd, Lcm, NextAfter>();
}

}  // namespace taper
