#include <algorithm>
#include <bit>
#include <cmath>
#include <iterator>
#include <unordered_map>

#include "taper/core/base/fail.h"
#include "taper/core/loop/kernel.h"
#include "taper/core/loop/op_traits.h"
#include "taper/core/symbolic/algebra.h"

namespace taper::detail::loop {
namespace {

// The verifier prints what it rejects, so nothing here relies on the kernel being valid.
class Printer {
 public:
  explicit Printer(const Kernel& kernel) : kernel_(kernel) {}

  std::string print() {
    constexpr std::array lane_names = {"none", "parallel", "serial", "transposed"};
    write("kernel lanes={}{}\n", lane_names.at(static_cast<size_t>(kernel_.lanes)),
          kernel_.is_blocked ? ", blocked" : "");
    for (size_t i = 0; i < kernel_.buffers.size(); ++i) {
      const Buffer& buffer = kernel_.buffers[i];
      write("  {} b{}: {}{}\n", buffer.is_local ? "local" : "buffer", i, buffer.type,
            buffer.is_streamed ? ", streamed" : "");
    }
    for (size_t i = 0; i < kernel_.parameters.size(); ++i) print_parameter(i);
    write("  parallel");
    print_axes(kernel_.axes, 'i');
    for (const Phase& phase : kernel_.phases) {
      write("  phase");
      print_axes(phase.axes, 'k');
      print_code_until(phase.end);
    }
    if (next_ < std::ssize(kernel_.code)) write("  outside any phase\n");
    print_code_until(std::ssize(kernel_.code));
    return std::move(text_);
  }

 private:
  template <class... Args>
  void write(fmt::format_string<Args...> format, Args&&... args) {
    fmt::vformat_to(std::back_inserter(text_), format.get(), fmt::make_format_args(args...));
  }

  const std::string& define(const Scalar& symbol, char role, size_t position) {
    return names_[symbol] = role + std::to_string(position);
  }

  std::string show(const Scalar& value) const {
    if (value.is_constant() && value.dtype() == DType::Float64) {
      const auto bits = static_cast<uint64_t>(value.repr().bits());
      const auto number = std::bit_cast<double>(bits);
      return std::isnan(number) ? fmt::format("nan({:#x})", bits) : fmt::format("{}", number);
    }
    return detail::to_string(value, [this](const Scalar& symbol) {
      const auto found = names_.find(symbol);
      return found != names_.end() ? found->second : "?" + taper::to_string(symbol);
    });
  }

  // Generated code relies on a parameter's range, so the range is part of the text.
  void print_parameter(size_t position) {
    const Scalar& parameter = kernel_.parameters[position];
    write("  parameter {}: {}", define(parameter, 'p', position), parameter.dtype());
    if (parameter.dtype() == DType::Int64) {
      const Range range = range_of(parameter.to_int());
      if (range.lower != Range{}.lower) write(" >= {}", range.lower);
      if (range.upper != Range{}.upper) write(" <= {}", range.upper);
    }
    write("\n");
  }

  void print_axes(const std::vector<Axis>& axes, char role) {
    for (size_t i = 0; i < axes.size(); ++i) {
      const std::string extent = show(axes[i].extent);
      write("{} {} < {}", i == 0 ? "" : ",", define(axes[i].symbol, role, i), extent);
    }
    write("\n");
  }

  void print_code_until(int64_t end) {
    for (; next_ < std::min<int64_t>(end, std::ssize(kernel_.code)); ++next_) {
      print_instruction(kernel_.code[next_]);
    }
  }

  void print_instruction(const Instruction& instruction) {
    const Op op = instruction.op;
    write("    ");
    if (op != Op::Store && op != Op::Check) write("v{}: {} = ", next_, instruction.type);
    write("{}", name_of(op));
    if (op == Op::Value) {
      write(" {}", show(instruction.scalar));
    } else if (op == Op::Load || op == Op::Store) {
      write(" b{}[{}]", instruction.buffer, show(instruction.index));
    } else if (op == Op::Bind) {
      const std::string extent = show(instruction.index);
      write(" {} < {} to", define(instruction.scalar, 'x', next_), extent);
    } else if (op == Op::Reduce || op == Op::Scan) {
      write(" {}", name_of(combiner_of(instruction.reduction)));
    } else if (op == Op::Check) {
      write(" #{}", instruction.check);
    }
    for (int i = 0; i < operand_count(op); ++i) write(" v{}", instruction.operands[i]);
    write("{}\n", instruction.may_contract ? ", contracted" : "");
  }

  const Kernel& kernel_;
  std::unordered_map<Scalar, std::string, Structural, Structural> names_;
  std::string text_;
  ValueId next_ = 0;
};

}  // namespace

std::string to_string(const Kernel& kernel) { return Printer(kernel).print(); }

}  // namespace taper::detail::loop
