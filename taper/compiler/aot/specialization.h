#pragma once

#include "taper/compiler/aot/boundary.h"
#include "taper/compiler/aot/compile.h"
#include "taper/compiler/aot/guard_text.h"

namespace taper::detail {

/// One trace of a function, compiled: check the guards, run the kernels, restore the boundary.
class Specialization {
 public:
  Specialization(const FlatFunction& function, const FlatValues& arguments, DynamicSpec spec,
                 const std::shared_ptr<const Pipeline>& pipeline);
  Specialization(const Specialization&) = delete;
  Specialization& operator=(const Specialization&) = delete;
  ~Specialization();

  /// Fills the empty `results`. Returns false if the program is not valid for this call.
  bool try_call(const FlatValues& arguments, FlatValues& results) const;
  /// Why it is not, or nothing if it is.
  std::optional<Explanation> explain_miss(const FlatValues& arguments) const;

  /// Whether no call will ever fit it again.
  bool is_obsolete() const { return !guards_->can_hold_again(); }

  const DynamicSpec& spec() const { return spec_; }
  std::vector<GuardGroup> describe_guards() const;

  /// Times a few runs, forward and backward, on copies of what they write and with fixed draws.
  void profile_run(const FlatValues& arguments, Journal& journal) const;

 private:
  DynamicSpec spec_;
  std::shared_ptr<Trace> trace_;
  std::optional<Evaluator> evaluator_;
  std::optional<Boundary> boundary_;
  std::optional<Guards> guards_;
  std::shared_ptr<DifferentiableProgram> kernels_;

  // Copied from the trace, which other threads may be extending.
  std::vector<InputBuffer> buffers_;
  std::vector<size_t> changed_inputs_;  // In their elements or their layout.
  size_t symbol_count_ = 0;
  std::optional<size_t> seed_symbol_;
  int64_t draw_count_ = 0;
};

}  // namespace taper::detail
