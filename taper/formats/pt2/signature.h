#pragma once

// The arguments that an exported model takes, and the sizes that its graph is valid for.

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "taper/core/symbolic/algebra.h"
#include "taper/core/tensor/tensor.h"
#include "taper/formats/pt2/formula.h"

namespace taper::detail::pt2 {

/// One step from a container to what it holds.
struct Key {
  std::string name;
  size_t position = 0;
};

struct Input {
  /// The argument's name, followed by the keys into it, as in "batch.mask".
  std::string name;
  /// The keys that lead to it from `(args, kwargs)`.
  std::vector<Key> path;
  DType dtype = DType::Float32;
  std::vector<Formula> sizes;
  /// The graph takes a Python number, which the caller gives as a tensor without dimensions.
  bool is_number = false;
  /// The value of such a number.
  std::optional<Formula> number;
};

/// A property of an input that guards read.
struct Measure {
  size_t input = 0;
  Source::Kind kind = Source::Kind::Value;
  int64_t dim = 0;
  bool is_of_base = false;
};

struct Signature {
  std::vector<Input> inputs;
  std::vector<std::pair<Formula, Range>> ranges;
  /// What else the export assumed. Their names are those of `measures`.
  std::vector<Formula> guards;
  std::map<std::string, Measure> measures;

  /// Throws, naming the input, unless the graph is valid for these. `floating` is a dtype that any
  /// floating input may have instead of its own. Returns the number of each input that is one.
  std::vector<Scalar> check(const Tensors& given, std::optional<DType> floating) const;

  /// As in "x float32[s0, 3], mask bool[s0]".
  std::string text() const;
};

}  // namespace taper::detail::pt2
