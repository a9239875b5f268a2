#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "taper/core/base/export.h"
#include "taper/core/tensor/tensor.h"

TAPER_API_BEGIN

namespace taper::fx {

/// How deep graphs may lie in graphs, types in types, and lists in lists.
inline constexpr int max_nesting = 32;

/// What is known about a value of a graph.
class Type {
 public:
  enum class Kind : uint8_t { Any, Tensor, Bool, Int, Float, Object, List, Tuple };

  /// A type of which only the kind is known. That of a list or tuple has elements of any type.
  Type(Kind kind = Kind::Any);
  /// A tensor, row-major unless strides are given. The numbers may be symbolic.
  Type(DType dtype, const Shape& sizes);
  Type(DType dtype, const Shape& sizes, const Shape& strides, const SymInt& offset = 0);
  // Without a move constructor, no type is ever empty.
  Type(const Type&) = default;
  Type& operator=(const Type&) = default;
  ~Type() = default;

  static Type of(const Tensor& tensor);
  static Type list_of(const Type& element);
  /// A tuple of any length.
  static Type tuple_of(const Type& element);
  static Type tuple(const std::vector<Type>& elements);
  static Type named_tuple(const std::vector<std::pair<std::string, Type>>& fields);

  Kind kind() const;

  /// Whether this is a tensor whose dtype and sizes are known. If not, the next four throw.
  bool has_layout() const;
  DType dtype() const;
  const Shape& sizes() const;
  const Shape& strides() const;
  const SymInt& storage_offset() const;

  /// Whether this is a list or a tuple of any length. It then has one entry in `elements`.
  bool is_variadic() const;
  const std::vector<Type>& elements() const;
  /// Empty unless this is a named tuple.
  const std::vector<std::string>& field_names() const;

 private:
  struct Data;
  explicit Type(Data data);

  std::shared_ptr<const Data> data_;
};

/// As in "float32[n, 3]" or "tuple(Tensor, int)".
std::string to_string(const Type& type);

}  // namespace taper::fx

TAPER_API_END
