#pragma once

// PyTorch's graphs open and close `vmap` and `jvp` with calls among the others.

#include <memory>
#include <vector>

#include "taper/autograd/transforms/level.h"

namespace taper::detail::aten {

/// The transforms that one run of a graph has opened. An error closes them.
class OpenTransforms {
 public:
  OpenTransforms() = default;
  OpenTransforms(const OpenTransforms&) = delete;
  OpenTransforms& operator=(const OpenTransforms&) = delete;
  ~OpenTransforms();

  /// Those of the innermost graph that is running.
  static OpenTransforms*& current();

  void open(std::shared_ptr<Level> level);
  void close();
  /// Throws unless it has the type `L`.
  template <class L>
  L& innermost() const {
    auto* level = open_.empty() ? nullptr : dynamic_cast<L*>(open_.back().level.get());
    if (level == nullptr) fail_for_misplaced_call();
    return *level;
  }
  void check_closed() const;

 private:
  struct Open {
    std::shared_ptr<Level> level;
    std::unique_ptr<ModeScope> scope;
  };

  [[noreturn]] static void fail_for_misplaced_call();

  std::vector<Open> open_;
  ScopedValue<OpenTransforms*> is_current_{current(), this};
};

}  // namespace taper::detail::aten
