#pragma once

#include "taper/core/symbolic/shape_env.h"
#include "taper/runtime/call_frame.h"
#include "taper/runtime/environment.h"
#include "taper/runtime/expressions.h"
#include "taper/runtime/flat_values.h"
#include "taper/runtime/hidden_bases.h"
#include "taper/runtime/input.h"

namespace taper::detail::runtime {

/// The first guard that a call fails.
struct Mismatch {
  /// In the order of checking, so a later kind means a nearer miss.
  enum class Kind : uint8_t {
    GradMode,
    Constant,
    ThreadState,
    Assumption,
    ScalarType,
    ScalarRange,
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

struct ScalarGuard {
  std::string name;
  DType dtype = DType::Int64;
  size_t symbol = 0;
  Range range;
};

struct InputGuard {
  struct ComputedField {
    LayoutField field;
    size_t slot = 0;
    ExpressionText expected;
  };

  InputSource source;
  DType dtype = DType::Float32;
  Device device = Device::Cpu;
  bool is_conjugate = false;
  size_t rank = 0;
  /// For messages, as in "[batch, 4]".
  std::string sizes;

  std::vector<std::pair<LayoutField, int64_t>> constants;
  std::vector<Binding> bindings;
  std::vector<ComputedField> computed;

  // Positions in the Environment.
  std::optional<size_t> function_override;
  std::optional<size_t> wrapper;
  size_t inner_count = 0;

  bool requires_grad = false;
  bool is_leaf = true;
  /// If a backward pass inside the function reaches it: the hooks that it has run there.
  std::optional<std::vector<uint64_t>> hooks;

  /// If it is in a whole storage: the first input there. Only then is it traced as a view.
  std::optional<size_t> first_in_storage;
  std::optional<ViewOrigin> view_origin;
};

struct ConditionGuard {
  size_t slot = 0;
  ExpressionText condition;
  GuardOrigin origin;
};

/// Everything that a trace assumed about its call.
struct Guards {
  /// Nothing if the program is valid for this call, and then `frame` has its inputs and slots.
  std::optional<Mismatch> check(const Environment& environment, const FlatValues& arguments,
                                CallFrame& frame) const;

  bool grad_enabled = true;
  std::optional<DType> autocast;
  Device default_device = Device::Cpu;

  SmallVector<int64_t, 4> constants;
  /// For each of those, the parameter that it is part of.
  std::vector<std::string> constant_names;
  std::vector<ScalarGuard> scalars;
  std::vector<InputGuard> inputs;

  Formulas formulas;
  std::vector<ConditionGuard> conditions;
  /// Whether there is any condition or computed field.
  bool needs_formulas = false;

  /// False if a call may skip all that follows.
  bool depends_on_aliasing = false;
  /// Further sources that must lead to an input.
  std::vector<std::pair<InputSource, size_t>> duplicates;
  /// Wrappers that have one ragged size.
  std::vector<std::pair<size_t, size_t>> equally_ragged;
  /// Inputs whose gradient was read and found absent.
  std::vector<size_t> without_grad;
  /// Whether the program treats its inputs as tensors, and not only as values.
  bool inputs_must_differ = false;
  HiddenBases hidden_bases;
  /// Empty unless some must be apart.
  std::vector<InputMemory> memories;
};

}  // namespace taper::detail::runtime
