#pragma once

#include "taper/compiler/aot/compile.h"
#include "taper/compiler/aot/differentiable.h"
#include "taper/compiler/aot/guard_text.h"
#include "taper/runtime/explanation.h"
#include "taper/runtime/program.h"

namespace taper::detail {

/// One trace of a function, compiled into a program and its environment. The trace itself stays
/// only if backward passes may have to be traced from it.
class Specialization {
 public:
  Specialization(const FlatFunction& function, const FlatValues& arguments, DynamicSpec spec,
                 const std::shared_ptr<const Pipeline>& pipeline);
  Specialization(const Specialization&) = delete;
  Specialization& operator=(const Specialization&) = delete;
  ~Specialization();

  const runtime::Program& program() const { return program_; }
  const runtime::Environment& environment() const { return environment_; }

  /// Fills the empty `results`. Returns false if the program is not valid for this call.
  bool try_call(const FlatValues& arguments, FlatValues& results) const {
    return program_.try_call(environment_, arguments, results);
  }
  /// Why it is not, or nothing if it is.
  std::optional<runtime::Explanation> explain_miss(const FlatValues& arguments) const {
    return runtime::explain_miss(program_.guards, environment_, arguments);
  }

  /// Whether no call will ever fit it again.
  bool is_obsolete() const { return environment_.has_ended(); }
  bool may_become_obsolete() const { return environment_.may_end(); }

  const DynamicSpec& spec() const { return spec_; }
  /// Empty unless the pipeline had a journal, or guards were logged.
  const std::vector<GuardGroup>& guard_listing() const { return guard_listing_; }

  /// Times a few runs, forward and backward, on copies of what they write and with fixed draws. The
  /// pipeline must have had a journal.
  void profile_run(const FlatValues& arguments, Journal& journal) const;

 private:
  DynamicSpec spec_;
  runtime::Program program_;
  runtime::Environment environment_;
  std::vector<GuardGroup> guard_listing_;
  /// It owns the trace. Null without a backward pass or a journal.
  std::shared_ptr<DifferentiableProgram> differentiable_;
};

}  // namespace taper::detail
