#pragma once

// Finds a module's tensors among those of a checkpoint, whose names may have a prefix such as
// "state_dict.model." and the parts that wrappers add, "module" and "_orig_mod".

#include <set>

#include "taper/nn/module.h"

namespace taper::detail {

struct NameMatch {
  /// Empty, or ending in a dot.
  std::string prefix;
  /// For each of the module's names that was found, its name in the checkpoint.
  std::map<std::string, std::string> saved_as;
  /// The checkpoint's other names with that prefix.
  std::set<std::string> unexpected;
};

/// The one part of `saved` that has all of `own`, or else the part that comes nearest. It goes by
/// names alone, and throws ValueError if several parts have them all and `options` chooses none.
/// Unless `options` is strict, it is the part at the given prefix.
NameMatch match_names(const StateDict& own, const StateDict& saved, const LoadOptions& options);

/// `Module::load_state_dict`, for a module that has these tensors in this order.
IncompatibleKeys load_matching_state(const nn::Named<Tensor>& own, const StateDict& saved,
                                     const LoadOptions& options);

}  // namespace taper::detail
