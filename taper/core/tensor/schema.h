#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "taper/core/base/export.h"
#include "taper/core/symbolic/scalar.h"

TAPER_API_BEGIN

namespace taper {

/// An operator's signature, parsed from ATen's notation such as
/// `aten::add.Tensor(Tensor self, Tensor other, *, Scalar alpha=1) -> Tensor`.
struct Schema {
  /// What a type holds, or the items of a list hold.
  enum class Kind : uint8_t {
    Tensor,
    Scalar,
    Int,
    SymInt,
    Float,
    SymFloat,
    Bool,
    SymBool,
    Text,   // `str`
    DType,  // `ScalarType`
    MemoryFormat,
    Device,
    Layout,
    Generator,
    Any,
  };

  /// As in `Tensor?[]` or `int[2]?`.
  struct Type {
    Kind kind = Kind::Tensor;
    bool is_optional = false;
    bool is_list = false;
    bool has_optional_items = false;
    /// If not zero, one number may stand for a list of this many.
    int length = 0;

    /// Whether it is one `wanted`, optional or not, rather than a list.
    bool is(Kind wanted) const { return kind == wanted && !is_list; }
    bool operator==(const Type&) const = default;
  };

  struct Default {
    /// None is the first. A memory format is its number.
    std::variant<std::monostate, Scalar, std::vector<Scalar>, DType, std::string> value;
    /// As it was written.
    std::string text;
  };

  struct Parameter {
    std::string name;
    Type type;
    std::optional<Default> default_value;
    bool is_keyword_only = false;
    bool is_written = false;  // Annotated `(a!)`.

    /// Whether a number passed here may change between runs of one kernel: true for Scalar,
    /// SymInt and Tensor parameters, false for `int`, `float` and `bool` ones.
    bool is_run_time() const;
  };

  struct Return {
    Type type;
    /// The annotation of a result that may share an argument's memory, as the "a" of `Tensor(a)`.
    std::string alias;
    std::string name;
  };

  std::string name_space;  // "aten", or "prims" for Taper's own primitives.
  std::string name;
  std::string overload;
  std::vector<Parameter> parameters;
  std::vector<Return> returns;

  /// Throws ValueError for malformed text, an unknown type or a default that it cannot read.
  static Schema parse(std::string_view text);

  /// As in "aten::add.Tensor".
  std::string qualified_name() const;
  /// Nothing if a result is a list.
  std::optional<size_t> result_count() const;
  bool may_return_alias() const;
};

/// In ATen's notation, but of the parameters' alias annotations only those that mark a write.
std::string to_string(const Schema& schema);
std::string to_string(const Schema::Type& type);
std::string to_string(const std::vector<Schema::Return>& returns);

}  // namespace taper

TAPER_API_END
