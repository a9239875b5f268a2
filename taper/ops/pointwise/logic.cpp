#include "taper/ops/pointwise/logic.h"

#include "taper/ops/catalog.h"
#include "taper/ops/pointwise/pointwise.h"

namespace taper {
using namespace detail;
namespace {

template <class Definition, Domain domain>
using Pair = Discrete<Definition, domain, Operand, Operand>;

struct Eq : Pair<Eq, Domain::Comparison>, Applies<Op::Eq> {
  static constexpr std::string_view schema = "aten::eq.Tensor(Tensor self, Tensor other) -> Tensor";
  static constexpr OperatorTraits traits = {.default_dtype = DefaultDType::Operands};
};

struct Ne : Pair<Ne, Domain::Comparison>, Applies<Op::Ne> {
  static constexpr std::string_view schema = "aten::ne.Tensor(Tensor self, Tensor other) -> Tensor";
  static constexpr OperatorTraits traits = {.default_dtype = DefaultDType::Operands};
};

struct Lt : Pair<Lt, Domain::Comparison>, Applies<Op::Lt> {
  static constexpr std::string_view schema = "aten::lt.Tensor(Tensor self, Tensor other) -> Tensor";
  static constexpr OperatorTraits traits = {.default_dtype = DefaultDType::Operands};
};

struct Le : Pair<Le, Domain::Comparison>, Applies<Op::Le> {
  static constexpr std::string_view schema = "aten::le.Tensor(Tensor self, Tensor other) -> Tensor";
  static constexpr OperatorTraits traits = {.default_dtype = DefaultDType::Operands};
};

struct Gt : Pair<Gt, Domain::Comparison> {
  static constexpr std::string_view schema = "aten::gt.Tensor(Tensor self, Tensor other) -> Tensor";
  static constexpr OperatorTraits traits = {.default_dtype = DefaultDType::Operands};
  static Expr element(const Expr& a, const Expr& b) { return a > b; }
};

struct Ge : Pair<Ge, Domain::Comparison> {
  static constexpr std::string_view schema = "aten::ge.Tensor(Tensor self, Tensor other) -> Tensor";
  static constexpr OperatorTraits traits = {.default_dtype = DefaultDType::Operands};
  static Expr element(const Expr& a, const Expr& b) { return a >= b; }
};

struct LogicalAnd : Pair<LogicalAnd, Domain::Logic>, Applies<Op::And> {
  static constexpr std::string_view schema =
      "aten::logical_and(Tensor self, Tensor other) -> Tensor";
};

struct LogicalOr : Pair<LogicalOr, Domain::Logic>, Applies<Op::Or> {
  static constexpr std::string_view schema =
      "aten::logical_or(Tensor self, Tensor other) -> Tensor";
};

struct LogicalXor : Pair<LogicalXor, Domain::Logic>, Applies<Op::Xor> {
  static constexpr std::string_view schema =
      "aten::logical_xor(Tensor self, Tensor other) -> Tensor";
};

struct BitwiseAnd : Pair<BitwiseAnd, Domain::Bits>, Applies<Op::And> {
  static constexpr std::string_view schema =
      "aten::bitwise_and.Tensor(Tensor self, Tensor other) -> Tensor";
};

struct BitwiseOr : Pair<BitwiseOr, Domain::Bits>, Applies<Op::Or> {
  static constexpr std::string_view schema =
      "aten::bitwise_or.Tensor(Tensor self, Tensor other) -> Tensor";
};

struct BitwiseXor : Pair<BitwiseXor, Domain::Bits>, Applies<Op::Xor> {
  static constexpr std::string_view schema =
      "aten::bitwise_xor.Tensor(Tensor self, Tensor other) -> Tensor";
};

struct LeftShift : Pair<LeftShift, Domain::Integers>, Applies<Op::ShiftLeft> {
  static constexpr std::string_view schema =
      "aten::bitwise_left_shift.Tensor(Tensor self, Tensor other) -> Tensor";
};

struct RightShift : Pair<RightShift, Domain::Integers>, Applies<Op::ShiftRight> {
  static constexpr std::string_view schema =
      "aten::bitwise_right_shift.Tensor(Tensor self, Tensor other) -> Tensor";
};

struct LogicalNot : Discrete<LogicalNot, Domain::Logic, Tensor>, Applies<Op::Not> {
  static constexpr std::string_view schema = "aten::logical_not(Tensor self) -> Tensor";
};

struct BitwiseNot : Discrete<BitwiseNot, Domain::Bits, Tensor>, Applies<Op::Not> {
  static constexpr std::string_view schema = "aten::bitwise_not(Tensor self) -> Tensor";
};

Tensor isclose(const Tensor& a, const Tensor& b, double rtol, double atol, bool equal_nan) {
  check_same_dtype(a, "the input", b, "the other");
  if (!(rtol >= 0 && atol >= 0)) fail<ValueError>("rtol and atol must not be negative.");
  const Tensor other = to(detach(b), floating_dtype(b));
  const Tensor error = abs(to(detach(a), other.dtype()) - other);
  const Tensor close = (a == b) | (isfinite(error) & (error <= abs(other * rtol) + atol));
  return equal_nan ? close | (isnan(a) & isnan(b)) : close;
}

}  // namespace

Tensor eq(const Operand& a, const Operand& b) { return call<Eq>(a, b); }
Tensor ne(const Operand& a, const Operand& b) { return call<Ne>(a, b); }
Tensor lt(const Operand& a, const Operand& b) { return call<Lt>(a, b); }
Tensor le(const Operand& a, const Operand& b) { return call<Le>(a, b); }
Tensor gt(const Operand& a, const Operand& b) { return call<Gt>(a, b); }
Tensor ge(const Operand& a, const Operand& b) { return call<Ge>(a, b); }
Tensor logical_and(const Operand& a, const Operand& b) { return call<LogicalAnd>(a, b); }
Tensor logical_or(const Operand& a, const Operand& b) { return call<LogicalOr>(a, b); }
Tensor logical_xor(const Operand& a, const Operand& b) { return call<LogicalXor>(a, b); }
Tensor bitwise_and(const Operand& a, const Operand& b) { return call<BitwiseAnd>(a, b); }
Tensor bitwise_or(const Operand& a, const Operand& b) { return call<BitwiseOr>(a, b); }
Tensor bitwise_xor(const Operand& a, const Operand& b) { return call<BitwiseXor>(a, b); }
Tensor bitwise_left_shift(const Operand& a, const Operand& b) { return call<LeftShift>(a, b); }
Tensor bitwise_right_shift(const Operand& a, const Operand& b) { return call<RightShift>(a, b); }
Tensor logical_not(const Tensor& x) { return call<LogicalNot>(x); }
Tensor bitwise_not(const Tensor& x) { return call<BitwiseNot>(x); }

const Tensor& logical_not_(const Tensor& x) { return call_in_place<LogicalNot>(x); }
const Tensor& bitwise_not_(const Tensor& x) { return call_in_place<BitwiseNot>(x); }
const Tensor& eq_(const Tensor& x, const Operand& other) { return call_in_place<Eq>(x, other); }
const Tensor& ne_(const Tensor& x, const Operand& other) { return call_in_place<Ne>(x, other); }
const Tensor& lt_(const Tensor& x, const Operand& other) { return call_in_place<Lt>(x, other); }
const Tensor& le_(const Tensor& x, const Operand& other) { return call_in_place<Le>(x, other); }
const Tensor& gt_(const Tensor& x, const Operand& other) { return call_in_place<Gt>(x, other); }
const Tensor& ge_(const Tensor& x, const Operand& other) { return call_in_place<Ge>(x, other); }
const Tensor& logical_and_(const Tensor& x, const Operand& other) {
  return call_in_place<LogicalAnd>(x, other);
}
const Tensor& logical_or_(const Tensor& x, const Operand& other) {
  return call_in_place<LogicalOr>(x, other);
}
const Tensor& logical_xor_(const Tensor& x, const Operand& other) {
  return call_in_place<LogicalXor>(x, other);
}
const Tensor& bitwise_and_(const Tensor& x, const Operand& other) {
  return call_in_place<BitwiseAnd>(x, other);
}
const Tensor& bitwise_or_(const Tensor& x, const Operand& other) {
  return call_in_place<BitwiseOr>(x, other);
}
const Tensor& bitwise_xor_(const Tensor& x, const Operand& other) {
  return call_in_place<BitwiseXor>(x, other);
}
const Tensor& bitwise_left_shift_(const Tensor& x, const Operand& other) {
  return call_in_place<LeftShift>(x, other);
}
const Tensor& bitwise_right_shift_(const Tensor& x, const Operand& other) {
  return call_in_place<RightShift>(x, other);
}

void detail::register_logic(Registry& registry) {
  registry
      .add_with_in_place<Eq, Ne, Lt, Le, Gt, Ge, LogicalAnd, LogicalOr, LogicalXor, BitwiseAnd,
                         BitwiseOr, BitwiseXor, LeftShift, RightShift, LogicalNot, BitwiseNot>();

  Catalog catalog(registry);
  catalog.add(
      "aten::isclose(Tensor self, Tensor other, float rtol=1e-05, float atol=1e-08, "
      "bool equal_nan=False) -> Tensor",
      isclose);
}

}  // namespace taper
