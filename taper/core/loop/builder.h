#pragma once

#include <memory>
#include <vector>

#include "taper/core/base/export.h"
#include "taper/core/loop/kernel.h"

namespace taper::detail::loop {

class Builder;

/// A value under construction. Operators on it append instructions to its builder.
class Expr {
 public:
  Expr() = default;
  Expr(Builder& builder, ValueId id) : builder_(&builder), id_(id) {}

  Builder& builder() const { return *builder_; }
  ValueId id() const { return id_; }
  DType type() const;

 private:
  Builder* builder_ = nullptr;
  ValueId id_ = no_value;
};

/// Appends instructions, and eliminates common subexpressions: an instruction that only computes,
/// loads or binds reuses an equal earlier one. So a builder must not load what it has stored.
class Builder {
 public:
  TAPER_API Builder();
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;
  TAPER_API ~Builder();

  Expr emit(Instruction instruction);

  /// A constant, parameter or index, cast to `type`.
  Expr value(const Scalar& scalar, DType type);
  TAPER_API Expr load(int32_t buffer, DType type, const SymInt& index);

  /// Turns an int64 value into an index in [0, extent), clamping it.
  SymInt bind(const Expr& value, const SymInt& extent);

  TAPER_API const std::vector<Instruction>& code() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// Applies an instruction that needs only its operands. Mismatched types throw InternalError.
Expr apply(Op op, const Expr& a);
Expr apply(Op op, const Expr& a, const Expr& b);

/// Returns `a` itself if it has that type.
Expr cast(const Expr& a, DType type);
Expr bitcast(const Expr& a, DType type);
Expr select(const Expr& condition, const Expr& if_true, const Expr& if_false);

/// A number with the type and builder of `other`.
Expr like(const Expr& other, const Scalar& number);

inline Expr operator-(const Expr& a) { return apply(Op::Neg, a); }
inline Expr operator~(const Expr& a) { return apply(Op::Not, a); }
inline Expr operator+(const Expr& a, const Expr& b) { return apply(Op::Add, a, b); }
inline Expr operator-(const Expr& a, const Expr& b) { return apply(Op::Sub, a, b); }
inline Expr operator*(const Expr& a, const Expr& b) { return apply(Op::Mul, a, b); }
inline Expr operator/(const Expr& a, const Expr& b) { return apply(Op::Div, a, b); }
inline Expr operator&(const Expr& a, const Expr& b) { return apply(Op::And, a, b); }
inline Expr operator|(const Expr& a, const Expr& b) { return apply(Op::Or, a, b); }
inline Expr operator^(const Expr& a, const Expr& b) { return apply(Op::Xor, a, b); }
inline Expr operator==(const Expr& a, const Expr& b) { return apply(Op::Eq, a, b); }
inline Expr operator!=(const Expr& a, const Expr& b) { return apply(Op::Ne, a, b); }
inline Expr operator<(const Expr& a, const Expr& b) { return apply(Op::Lt, a, b); }
inline Expr operator<=(const Expr& a, const Expr& b) { return apply(Op::Le, a, b); }
inline Expr operator>(const Expr& a, const Expr& b) { return apply(Op::Lt, b, a); }
inline Expr operator>=(const Expr& a, const Expr& b) { return apply(Op::Le, b, a); }

}  // namespace taper::detail::loop
