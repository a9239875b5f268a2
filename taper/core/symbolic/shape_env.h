#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "taper/core/base/export.h"
#include "taper/core/base/scoped_value.h"
#include "taper/core/base/source_location.h"
#include "taper/core/symbolic/algebra.h"
#include "taper/core/symbolic/expect.h"

namespace taper::detail {

/// What the program was doing when it read a symbolic value.
struct GuardOrigin {
  /// The operator that the user called, as in "view". Empty if the user's own code read the value.
  std::string operator_name;
  SourceLocation location;
};

/// As in "view at model.cpp:41", with whichever parts are known. Empty if neither is.
TAPER_API std::string to_string(const GuardOrigin& origin);

/// The assumptions that one trace makes about its symbols.
///
/// Reading a symbolic value asks the thread's current environment, which answers from the symbols'
/// hints and records the answer as a guard, unless earlier guards already imply it.
class ShapeEnv {
 public:
  ShapeEnv();
  /// Starts with the guards of `parent`. From then on, neither sees those that the other adds.
  explicit ShapeEnv(const ShapeEnv& parent);
  ShapeEnv& operator=(const ShapeEnv&) = delete;
  ~ShapeEnv();

  /// The calling thread's environment, or null. Set it with a ScopedValue.
  static ShapeEnv*& current();

  /// Answers from `value` in place of the symbol's hint, which is left to guide heuristics. The
  /// guards must hold at the new values. A symbol without a hint stays unknown.
  void set_value(const Scalar& symbol, const Scalar& value);

  bool guard(const SymBool& condition);
  int64_t guard(const SymInt& value);
  double guard(const SymFloat& value);

  /// Conditions that all hold in this call. The trace is valid wherever they do.
  /// One may divide by zero or overflow where an earlier one is false; that too is a failure.
  const std::vector<SymBool>& guards() const;
  /// One for each guard.
  const std::vector<GuardOrigin>& guard_origins() const;

  // Values that depend on data. See expect.h.

  /// A symbol without a hint, named after the running operator. `range` bounds an integer.
  Scalar make_data_symbol(DType dtype, Range range);

  /// Like `guard`, but gives nothing where the answer depends on data.
  std::optional<bool> decide(const SymBool& condition);
  /// Like `guard`, but where the answer depends on data, records a check and assumes that it holds.
  bool expect(const SymBool& condition, Fault fault);

  /// Makes the program test a condition before it runs anything that is traced later.
  using CheckRecorder = std::function<void(const SymBool&, Fault, const GuardOrigin&)>;
  void set_check_recorder(CheckRecorder recorder);

  /// Relies on a condition that no guard tests: the program has checked it, or has branched on it.
  void assume(const SymBool& fact);
  const std::vector<SymBool>& assumed() const;

  /// At its end, forgets what was assumed during it. Guards stay.
  class Scope {
   public:
    explicit Scope(ShapeEnv& shapes) : shapes_(shapes), kept_(shapes.assumed().size()) {}
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

   private:
    ShapeEnv& shapes_;
    size_t kept_;
  };

  /// The outermost operator that is running, or empty. Dispatch sets it.
  std::string_view& running_operator();

  /// Rewrites `value` with what the guards imply: after `s == 8`, `2 * s` is 16.
  Scalar simplify(const Scalar& value) const;
  SymInt simplify(const SymInt& value) const;
  /// The same, with symbols that carry the ranges which the guards leave them. It is for code that
  /// runs only where the guards hold: never ask an environment about the result. It uses nothing
  /// that was only assumed, since such code may run before the check.
  Scalar tighten(const Scalar& value) const;

  /// If validation is on, proves that the guards imply each answer and simplification given since
  /// the last call, or throws InternalError. See validation.h.
  void validate();
  /// Validates after `run`, even if it throws: a bad guard may be why, so that error comes first.
  void run_and_validate(const std::function<void()>& run);

 private:
  struct Facts;
  std::unique_ptr<Facts> facts_;
};

/// Whether the condition follows from the guards of the thread's environment. Records none.
bool is_implied(const SymBool& condition);

/// Reads `size == 1`. If it is, the guards are made such that `tighten` gives 1 for the size. A
/// size that depends on data never broadcasts.
bool broadcasts(const SymInt& size);

}  // namespace taper::detail
