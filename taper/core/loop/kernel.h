#pragma once

// The loop IR: typed scalar instructions over index maps. It knows neither tensors nor devices.

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "taper/core/base/dtype.h"
#include "taper/core/symbolic/scalar.h"

namespace taper::detail::loop {

/// Arithmetic takes operands of one type, never a 16-bit float: those are only loaded, stored,
/// selected and cast, which is what makes each operator round. Integers wrap, floats follow IEEE
/// 754 without contraction, and no operand makes an instruction trap or be undefined.
enum class Op : uint8_t {
  Value,  // `scalar`, as its own dtype. An integer may depend on axes and bound symbols.
  Load,   // Element `index` of `buffer`. Any nonzero byte is a true bool.

  // Floats narrow to 16 bits by way of float32. A float becomes an integer by truncating to int64
  // (its lowest value if out of range or NaN) and wrapping. Bool is `!= 0`.
  Cast,
  Bitcast,  // Between types of one size, other than bool.

  Neg,  // Integers and floats.
  Abs,
  Not,  // Bool and integers.

  // Floats only. Round takes ties to even.
  Sqrt,
  Floor,
  Ceil,
  Trunc,
  Round,
  Exp,
  Expm1,
  Log,
  Log1p,
  Log2,
  Log10,
  Sin,
  Cos,
  Tan,
  Asin,
  Acos,
  Atan,
  Sinh,
  Cosh,
  Tanh,
  Asinh,
  Acosh,
  Atanh,
  Erf,
  Erfc,
  Atan2,
  CopySign,

  // Integers and floats.
  Add,
  Sub,
  Mul,
  Div,  // Integers truncate; a zero divisor gives 0.
  Rem,  // Takes the dividend's sign; an integer zero divisor gives 0.
  Pow,  // A negative integer exponent gives 0, except on bases 1 and -1.

  Min,  // Also on bool. NaN wins; of two zeros, the first operand does.
  Max,

  And,  // Bool and integers.
  Or,
  Xor,

  // Integers. A count that is negative or past the width shifts everything out.
  ShiftLeft,
  ShiftRight,         // Copies the sign of signed types.
  ShiftRightLogical,  // Fills with zeros.

  Eq,  // These give bool, and also compare bools.
  Ne,
  Lt,
  Le,

  Select,  // operands[0] ? operands[1] : operands[2]

  /// Defines the symbol in `scalar` as the int64 operand clamped to [0, `index`), so that data can
  /// address a buffer but never leave it.
  Bind,
  /// Combines the operand over the phase's axes. The result exists only in later phases.
  Reduce,
  /// Combines the operand over the iterations of the phase so far, this one included.
  Scan,
  /// Writes the operand to element `index` of `buffer`.
  Store,
  /// Fails the kernel unless operands[0] holds, reporting `check` and the two int64 operands.
  /// Execution may go on, so later instructions must be safe either way.
  Check,
};

enum class Reduction : uint8_t { Add, Mul, Min, Max };

/// The position of an instruction in its kernel's code, which names its result.
using ValueId = int32_t;
inline constexpr ValueId no_value = -1;

struct Instruction {
  Op op = Op::Value;
  DType type = DType::Int64;  // Of the result; for Store, of the operand.
  Reduction reduction = Reduction::Add;
  /// For an Add or a Reduce within a matmul: if operands[0] is a product, it need not be rounded.
  bool may_contract = false;
  std::array<ValueId, 3> operands = {no_value, no_value, no_value};
  int32_t buffer = -1;
  int32_t check = -1;
  SymInt index;
  Scalar scalar;
};

struct Axis {
  SymInt symbol;  // From make_index_symbol.
  SymInt extent;  // Depends on parameters only. May be zero at run time.
};

/// A run of instructions inside a nest of serial loops, outermost first. A softmax, for example,
/// has a phase for each pass over its row.
///
/// Later phases see all values of a phase without axes, and only the reductions of one with axes.
struct Phase {
  std::vector<Axis> axes;
  ValueId end = 0;  // The code runs from the previous phase's end up to this one.
};

struct Buffer {
  DType type = DType::Float32;
  /// Scratch memory that carries values from one phase to another within one point of the
  /// parallel axes. Each thread is given its own, so it cannot go with Lanes::Parallel.
  bool is_local = false;
  /// Its stores should bypass the caches. That changes no result.
  bool is_streamed = false;
};

/// Which loop may run several iterations at once, in SIMD lanes.
enum class Lanes : uint8_t {
  None,
  Parallel,  // The last parallel axis.
  Serial,    // The last axis of each phase that has one. Such phases have no Scan, and their
             // iterations meet only in reductions.
  /// As Serial, where the last phase has two axes of constant extent, and the first is a multiple
  /// of 16. An access that is contiguous along the first moves square tiles through the registers.
  Transposed,
};

/// For each point of `axes`, in any order or at once, runs the phases in turn.
///
/// Buffers may share memory, but points never touch what another point stores. Within a point,
/// loads and stores take effect in the order of the code.
struct Kernel {
  std::vector<Buffer> buffers;
  std::vector<Scalar> parameters;  // Symbols that the caller gives values.
  std::vector<Axis> axes;
  std::vector<Phase> phases;
  std::vector<Instruction> code;
  Lanes lanes = Lanes::None;
  /// The first axis numbers blocks of rows, and one run covers just the block that the caller
  /// names. The caller may so give each block other memory, or have the blocks take turns at a
  /// buffer.
  bool is_blocked = false;
};

/// What a failed Check reports. Of several failures, any one may be reported.
struct Failure {
  int64_t check = -1;  // Negative while nothing has failed.
  std::array<int64_t, 2> values = {};
};

/// Names symbols by role and position, so two kernels print alike exactly when one can stand for
/// the other. The text is the key of the kernel caches.
std::string to_string(const Kernel& kernel);

/// Throws InternalError, with the kernel's text, if it breaks a rule of this file.
void verify(const Kernel& kernel);

/// Replaces each part of the kernel that depends on no axis or bound symbol, and is not constant,
/// by a parameter, so that kernels which differ only in how sizes are computed become one. So too
/// the constant offset at which an access starts.
/// Returns the expression that each parameter stands for.
std::vector<Scalar> extract_parameters(Kernel& kernel);

}  // namespace taper::detail::loop
