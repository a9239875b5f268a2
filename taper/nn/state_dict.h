#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "taper/core/base/export.h"
#include "taper/core/tensor/tensor.h"

TAPER_API_BEGIN

namespace taper {

/// Tensors by name, such as "blocks.0.qkv.weight".
using StateDict = std::map<std::string, Tensor>;

struct LoadOptions {
  /// Where to look for the module's names, such as "ema" in a checkpoint that has "model" too.
  std::optional<std::string> prefix;
  /// Without it, names that only one side has are returned and are no error. No prefix is then
  /// searched for, since a part of the names could fit under several.
  bool strict = true;
};

/// The names that a load with `.strict = false` passed over, in alphabetical order.
struct IncompatibleKeys {
  /// The module's, which keep their values.
  std::vector<std::string> missing_keys;
  /// The checkpoint's.
  std::vector<std::string> unexpected_keys;
};

namespace detail {

/// A base for a wrapper subclass that operators cannot write to, but that can encode new values.
class Reloadable {
 public:
  virtual ~Reloadable() = default;
  /// Does all that can fail, and returns the rest of giving `target` the values of `source`.
  virtual std::function<void()> prepare_load(const Tensor& target, const Tensor& source) const = 0;
};

/// A base for a wrapper subclass whose plain values take all ranks to read.
class SpansRanks {
 public:
  virtual ~SpansRanks() = default;
};

/// Copies each tensor of `source` into the one of the same name in `target`, converting dtypes.
/// Unless all names and sizes agree it changes nothing, and throws one error that lists the
/// differences after `context`.
void copy_state(const StateDict& target, const StateDict& source, std::string_view context);

}  // namespace detail
}  // namespace taper

TAPER_API_END
