// PTX's types and state spaces.
#pragma once

#include <optional>
#include <string_view>

namespace simulator {

struct Type {
  enum class Kind { Bits, Unsigned, Signed, Float, BrainFloat, TensorFloat, Predicate };

  Kind kind = Kind::Bits;
  int bits = 0;         ///< Of the whole.
  bool packed = false;  ///< Whether it is a pair of halves, as `f16x2` is.

  int bytes() const { return bits / 8; }
  bool is_signed() const { return kind == Kind::Signed; }
  bool is_integer() const { return kind <= Kind::Signed; }
  bool is_float() const { return !is_integer() && kind != Kind::Predicate; }
  Type element() const { return {kind, packed ? bits / 2 : bits}; }
  Type with_bits(int count) const { return {kind, count}; }
  bool operator==(const Type&) const = default;
};

inline constexpr Type pred{Type::Kind::Predicate, 1};
inline constexpr Type b32{Type::Kind::Bits, 32};
inline constexpr Type b64{Type::Kind::Bits, 64};
inline constexpr Type f16{Type::Kind::Float, 16};
inline constexpr Type bf16{Type::Kind::BrainFloat, 16};
inline constexpr Type tf32{Type::Kind::TensorFloat, 32};
inline constexpr Type f32{Type::Kind::Float, 32};
inline constexpr Type f64{Type::Kind::Float, 64};

enum class Space { Generic, Register, Global, Constant, Shared, Local, Parameter };

/// These take a name without its dot.
std::optional<Type> type_named(std::string_view name);
std::optional<Space> space_named(std::string_view name);

}  // namespace simulator
