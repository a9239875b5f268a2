#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "taper/formats/pt2/signature.h"

namespace taper::detail::pt2 {

/// Finds the input that a guard means. How it is spelled depends on how the model was traced, and
/// on whether `forward` takes `*args` or `**kwargs`.
class GuardSources {
 public:
  /// A leaf of the call's arguments.
  struct Leaf {
    /// From `(args, kwargs)`.
    std::vector<Key> path;
    /// The name of its argument of `forward`, where those in `*rest` are "rest_0" and so on.
    std::string argument;
    /// The graph's name for it.
    std::string placeholder;
    /// Its position among the signature's inputs, unless the export fixed it.
    std::optional<size_t> input;
    /// The number that it was fixed to.
    std::optional<Scalar> number;
  };

  /// Takes the leaves in order.
  void add(const Leaf& leaf);

  /// The number, or a name that it adds to the signature's measures. Nothing if there is no such
  /// input, or it has no such property.
  std::optional<Formula> resolve(const Source& source, Signature& signature) const;

  /// A way in which a guard may name an input of the signature.
  std::string spelling_of(size_t input) const;

 private:
  using Keys = std::vector<std::string>;

  const Leaf* find(const Keys& keys) const;

  std::vector<Leaf> leaves_;
  // Positions in that list, by each kind of spelling.
  std::map<Keys, size_t> by_argument_;
  std::map<Keys, size_t> by_position_;
  std::map<std::string, size_t> by_placeholder_;
};

}  // namespace taper::detail::pt2
