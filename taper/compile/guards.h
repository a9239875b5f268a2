#pragma once

#include "taper/compile/flat_values.h"
#include "taper/compile/frame.h"
#include "taper/trace/hidden_bases.h"
#include "taper/trace/trace.h"

namespace taper::detail {

/// Everything that a trace assumed about its call.
class Guards {
 public:
  /// `inputs_must_differ` if the program treats its inputs as tensors and not only as values.
  /// `evaluator` is over the trace's symbols. It must outlive this, as must `trace`.
  Guards(const Trace& trace, const FlatValues& arguments, bool inputs_must_differ,
         Evaluator& evaluator);

  /// Whether the trace is valid for this call. If so, `frame` has its inputs and slots.
  bool match(const FlatValues& arguments, Frame& frame) const;

 private:
  /// One integer of an input's layout: a constant, a symbol to bind, or an expression to compare.
  struct Field {
    enum class Kind : uint8_t { Constant, Bind, Compare };
    Kind kind;
    int64_t value;  // The constant, or a slot.
  };

  struct InputGuard {
    const Input* input;
    std::vector<Field> fields;
    bool is_in_whole_storage;
  };

  bool bind_inputs(const FlatValues& arguments, Frame& frame) const;
  bool conditions_hold(Frame& frame) const;
  bool aliasing_holds(const FlatValues& arguments, const Frame& frame) const;

  const Evaluator& evaluator_;
  bool grad_enabled_;
  SmallVector<int64_t, 4> constants_;
  std::vector<std::pair<size_t, DType>> scalars_;
  std::vector<InputGuard> inputs_;
  std::vector<std::pair<Source, size_t>> duplicates_;
  std::vector<size_t> without_grad_;
  std::vector<InputBuffer> buffers_;
  HiddenBases hidden_bases_;
  std::vector<bool> is_written_;
  std::vector<size_t> condition_slots_;
  std::vector<Assumption> assumptions_;
  bool inputs_must_differ_;
};

}  // namespace taper::detail
