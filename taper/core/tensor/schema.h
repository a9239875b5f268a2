#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "taper/core/base/export.h"

TAPER_API_BEGIN

namespace taper {

/// An operator's signature in ATen's notation, such as
/// `aten::add.Tensor(Tensor self, Tensor other, *, Scalar alpha=1) -> Tensor`.
struct Schema {
  struct Parameter {
    std::string name;
    std::string type;  // Without its alias annotation: "Tensor?", "SymInt[]".
    std::optional<std::string> default_value;
    bool is_keyword_only = false;
    bool is_written = false;  // Annotated `(a!)`.

    /// Whether a number passed here may change between runs of one kernel: true for Scalar,
    /// SymInt and Tensor parameters, false for `int`, `float` and `bool` ones.
    bool is_run_time = false;
  };

  std::string name_space;  // "aten", or "prims" for Taper's own primitives.
  std::string name;
  std::string overload;
  std::vector<Parameter> parameters;
  std::string returns;

  /// Throws ValueError for malformed text.
  static Schema parse(std::string_view text);

  /// As in "aten::add.Tensor".
  std::string qualified_name() const;
};

/// In ATen's notation, but of the parameters' alias annotations only those that mark a write.
std::string to_string(const Schema& schema);

}  // namespace taper

TAPER_API_END
