#include "taper/core/symbolic/sym_float.h"

#include "taper/core/symbolic/node.h"

namespace taper {

using detail::sym::make_node;
using detail::sym::Op;

SymFloat::SymFloat(const SymInt& value) : repr_(make_node(Op::ToFloat, {value})) {}

SymFloat operator+(const SymFloat& a, const SymFloat& b) {
  return SymFloat(make_node(Op::FloatAdd, {a, b}));
}

SymFloat operator-(const SymFloat& a, const SymFloat& b) {
  return SymFloat(make_node(Op::FloatSubtract, {a, b}));
}

SymFloat operator*(const SymFloat& a, const SymFloat& b) {
  return SymFloat(make_node(Op::FloatMultiply, {a, b}));
}

SymFloat operator/(const SymFloat& a, const SymFloat& b) {
  return SymFloat(make_node(Op::FloatDivide, {a, b}));
}

SymFloat operator-(const SymFloat& a) { return SymFloat(make_node(Op::FloatNegate, {a})); }

SymFloat sqrt(const SymFloat& a) { return SymFloat(make_node(Op::Sqrt, {a})); }

SymBool operator==(const SymFloat& a, const SymFloat& b) {
  return SymBool(make_node(Op::FloatEqual, {a, b}));
}

SymBool operator!=(const SymFloat& a, const SymFloat& b) { return ~(a == b); }

SymBool operator<(const SymFloat& a, const SymFloat& b) {
  return SymBool(make_node(Op::FloatLess, {a, b}));
}

SymBool operator<=(const SymFloat& a, const SymFloat& b) {
  return SymBool(make_node(Op::FloatLessEqual, {a, b}));
}

SymBool operator>(const SymFloat& a, const SymFloat& b) { return b < a; }
SymBool operator>=(const SymFloat& a, const SymFloat& b) { return b <= a; }

}  // namespace taper
