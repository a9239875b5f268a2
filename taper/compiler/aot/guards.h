#pragma once

#include "taper/compiler/aot/flat_values.h"
#include "taper/compiler/aot/frame.h"
#include "taper/compiler/trace/hidden_bases.h"
#include "taper/compiler/trace/trace.h"

namespace taper::detail {

/// The first guard that a call fails.
struct Mismatch {
  /// In the order of checking, so a later kind means a nearer miss.
  enum class Kind : uint8_t {
    GradMode,
    Constant,
    Assumption,
    ScalarType,
    AbsentInput,
    Subclass,
    InputType,
    ConstantField,
    Range,
    History,
    View,
    ComputedField,
    Condition,
    Duplicate,
    RaggedSize,
    PresentGrad,
    HiddenBase,
    Overlap,
  };

  Kind kind = Kind::GradMode;
  /// Which constant, assumption, scalar, input or duplicate.
  size_t index = 0;
  LayoutField field;
};

/// Everything that a trace assumed about its call.
class Guards {
 public:
  /// `inputs_must_differ` if the program treats its inputs as tensors and not only as values.
  /// `evaluator` is over the trace's symbols. It must outlive this, as must `trace`.
  Guards(const Trace& trace, const FlatValues& arguments, bool inputs_must_differ,
         Evaluator& evaluator);

  /// Nothing if the trace is valid for this call, and then `frame` has its inputs and slots.
  std::optional<Mismatch> check(const FlatValues& arguments, Frame& frame) const;

  /// False once an object that the trace read is gone.
  bool can_hold_again() const;

  /// The grad mode that a call must have.
  bool needs_grad_mode() const { return grad_enabled_; }

 private:
  struct InputGuard {
    const Input* input = nullptr;
    std::vector<std::pair<LayoutField, int64_t>> constants;
    /// With the slots of their expressions.
    std::vector<std::pair<LayoutField, size_t>> computed;
    bool is_in_whole_storage = false;
  };

  void add_input(const Input& input, const std::vector<Scalar>& symbols, Evaluator& evaluator);

  std::optional<Mismatch> bind_input(size_t index, const FlatValues& arguments, Frame& frame) const;
  std::optional<Mismatch> check_conditions(Frame& frame) const;
  std::optional<Mismatch> check_aliasing(const FlatValues& arguments, const Frame& frame) const;

  const Evaluator& evaluator_;
  bool grad_enabled_;
  SmallVector<int64_t, 4> constants_;
  std::vector<std::pair<size_t, DType>> scalars_;
  std::vector<InputGuard> inputs_;
  std::vector<std::pair<Source, size_t>> duplicates_;
  std::vector<size_t> without_grad_;
  std::vector<std::pair<size_t, size_t>> equally_ragged_;
  std::vector<InputBuffer> buffers_;
  HiddenBases hidden_bases_;
  std::vector<bool> is_written_;
  std::vector<size_t> condition_slots_;
  std::vector<Assumption> assumptions_;
  bool inputs_must_differ_;

  // What follows from the above, so that a simple call skips whole checks.
  size_t slot_count_ = 0;
  bool writes_any_ = false;
  bool has_conditions_ = false;
  bool depends_on_aliasing_ = false;
};

}  // namespace taper::detail
