#include <unordered_set>

#include "taper/core/base/fail.h"
#include "taper/core/loop/kernel.h"
#include "taper/core/loop/op_traits.h"
#include "taper/core/symbolic/algebra.h"

namespace taper::detail::loop {
namespace {

using SymbolSet = std::unordered_set<Scalar, Structural, Structural>;

class Verifier {
 public:
  explicit Verifier(const Kernel& kernel) : kernel_(kernel), is_visible_(kernel.code.size()) {}

  void run() {
    for (const Scalar& parameter : kernel_.parameters) define(parameter);
    parameters_ = in_scope_;
    define_axes(kernel_.axes);
    if (kernel_.lanes == Lanes::Parallel) {
      require(!kernel_.axes.empty(), "parallel lanes need a parallel axis");
      for (const Buffer& buffer : kernel_.buffers) {
        require(!buffer.is_local, "parallel lanes cannot share a local buffer");
      }
    }
    require(!kernel_.is_blocked || !kernel_.axes.empty(), "blocks need a parallel axis");
    if (kernel_.lanes == Lanes::Transposed) verify_tiles();
    ValueId begin = 0;
    for (const Phase& phase : kernel_.phases) {
      require(begin <= phase.end && phase.end <= std::ssize(kernel_.code),
              "phases must end in order, within the code");
      verify_phase(phase, begin);
      begin = phase.end;
    }
    require(begin == std::ssize(kernel_.code), "the phases must cover the code");
  }

 private:
  void require(bool holds, std::string_view rule) const {
    if (holds) return;
    fail<InternalError>("invalid kernel{}: {}\n{}",
                        current_ == no_value ? "" : fmt::format(" at v{}", current_), rule,
                        to_string(kernel_));
  }

  void verify_tiles() const {
    require(!kernel_.phases.empty() && kernel_.phases.back().axes.size() == 2,
            "transposed lanes need two serial axes");
    const std::vector<Axis>& axes = kernel_.phases.back().axes;
    require(axes[0].extent.is_constant() && axes[1].extent.is_constant() &&
                axes[0].extent.value() % 16 == 0,
            "transposed lanes need whole tiles");
  }

  void define(const Scalar& symbol) {
    require(is_symbol(symbol), "a parameter, axis or binding must be a symbol");
    require(in_scope_.insert(symbol).second, "a symbol must be defined once");
  }

  void define_axes(const std::vector<Axis>& axes) {
    for (const Axis& axis : axes) {
      for (const Scalar& symbol : symbols_of(axis.extent)) {
        require((kernel_.is_blocked ? in_scope_ : parameters_).contains(symbol),
                "an extent must depend on parameters only");
      }
      define(axis.symbol);
    }
  }

  void require_in_scope(const Scalar& expression) const {
    for (const Scalar& symbol : symbols_of(expression)) {
      require(in_scope_.contains(symbol), "a symbol is not in scope");
    }
  }

  void verify_phase(const Phase& phase, ValueId begin) {
    const SymbolSet outer_scope = in_scope_;
    define_axes(phase.axes);
    for (current_ = begin; current_ < phase.end; ++current_) {
      const Instruction& instruction = kernel_.code[current_];
      const Op op = instruction.op;
      require(op != Op::Scan || kernel_.lanes != Lanes::Serial || phase.axes.empty(),
              "a scan cannot run in serial lanes");
      verify_instruction(instruction);
      is_visible_[current_] = op != Op::Reduce && op != Op::Store && op != Op::Check;
    }
    current_ = no_value;

    for (ValueId id = begin; id < phase.end; ++id) {
      is_visible_[id] =
          kernel_.code[id].op == Op::Reduce || (phase.axes.empty() && is_visible_[id]);
    }
    if (!phase.axes.empty()) in_scope_ = outer_scope;
  }

  std::array<DType, 3> operand_types(const Instruction& instruction) const {
    std::array<DType, 3> types = {};
    for (int i = 0; i < operand_count(instruction.op); ++i) {
      const ValueId id = instruction.operands[i];
      require(id >= 0 && id < current_ && is_visible_[id], "an operand is not in scope");
      types[i] = kernel_.code[id].type;
    }
    return types;
  }

  void verify_access(const Instruction& access) const {
    require(access.buffer >= 0 && access.buffer < std::ssize(kernel_.buffers),
            "the buffer does not exist");
    require(kernel_.buffers[access.buffer].type == access.type, "the buffer has another type");
  }

  void verify_value(const Scalar& scalar) const {
    require_in_scope(scalar);
    require(scalar.dtype() == DType::Int64 || scalar.is_constant() || is_symbol(scalar),
            "a float or bool must be a constant or a parameter");
  }

  void verify_instruction(const Instruction& instruction) {
    require(has_valid_types(instruction), "the types do not fit the instruction");
    if (has_index(instruction.op)) require_in_scope(instruction.index);
    if (instruction.op == Op::Load || instruction.op == Op::Store) verify_access(instruction);
    if (instruction.op == Op::Value) verify_value(instruction.scalar);
    if (instruction.op == Op::Bind) define(instruction.scalar);
    if (instruction.op == Op::Check) require(instruction.check >= 0, "a check needs a number");
  }

  bool has_valid_types(const Instruction& instruction) const {
    const auto [a, b, c] = operand_types(instruction);
    const Op op = instruction.op;
    const DType type = instruction.type;
    switch (op) {
      case Op::Value: return type == instruction.scalar.dtype();
      case Op::Load:
      case Op::Cast: return true;
      case Op::Bitcast:
        return itemsize(a) == itemsize(type) && a != DType::Bool && type != DType::Bool;
      case Op::Select: return a == DType::Bool && b == type && c == type;
      case Op::Bind: return a == DType::Int64 && type == a && instruction.scalar.dtype() == a;
      case Op::Reduce:
      case Op::Scan: return a == type && accepts(combiner_of(instruction.reduction), a);
      case Op::Store: return a == type;
      case Op::Check: return a == DType::Bool && b == DType::Int64 && c == DType::Int64;
      default:
        return accepts(op, a) && (operand_count(op) == 1 || b == a) &&
               type == (is_comparison(op) ? DType::Bool : a);
    }
  }

  const Kernel& kernel_;
  SymbolSet parameters_;
  SymbolSet in_scope_;
  std::vector<bool> is_visible_;
  ValueId current_ = no_value;
};

}  // namespace

void verify(const Kernel& kernel) { Verifier(kernel).run(); }

}  // namespace taper::detail::loop
