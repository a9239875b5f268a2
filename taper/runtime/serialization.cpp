// The bytes are a magic string, the version, a checksum of the rest, and then the fields of the
// program's structs in order. Numbers and lengths are little-endian words, and operators and
// devices are names.

#include "taper/runtime/serialization.h"

#include <xxhash.h>

#include <bit>
#include <cstring>
#include <limits>
#include <ranges>

#include "taper/core/base/fail.h"
#include "taper/core/base/printable.h"
#include "taper/ops/registry.h"
#include "taper/runtime/executor.h"

namespace taper::detail::runtime {
namespace {

constexpr std::string_view program_magic = "TAPERPRG";
/// Raise it when a list below changes, or an enum in one, or the way in which kernels are called.
constexpr uint64_t program_version = 2;

static_assert(std::endian::native == std::endian::little);

// Each list names all the fields of its struct, or it does not compile.
// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are a type and names.
#define TAPER_FIELDS(Type, ...)                         \
  template <class Archive, class T>                     \
    requires std::same_as<std::remove_const_t<T>, Type> \
  void fields(Archive& archive, T& whole) {             \
    auto& [__VA_ARGS__] = whole;                        \
    archive(__VA_ARGS__);                               \
  }
// NOLINTEND(bugprone-macro-parentheses)

TAPER_FIELDS(Range, lower, upper)
TAPER_FIELDS(TensorType, dtype, sizes, strides, offset, device, is_conjugate)
TAPER_FIELDS(Formulas::Constant, slot, value)
TAPER_FIELDS(Formulas::Instruction, op, result, left, right)
TAPER_FIELDS(Formulas, constants, instructions, slot_count)
TAPER_FIELDS(Expressions, formulas, slots)
TAPER_FIELDS(ExpressionText::Symbol, name, dtype, slot)
TAPER_FIELDS(ExpressionText, text, symbols)
TAPER_FIELDS(TypeFormula::Field, position, slot)
TAPER_FIELDS(TypeFormula, constants, computed, ragged_factors)

TAPER_FIELDS(StepLabel, is_call, operators, types, modules)
TAPER_FIELDS(ProgramLabels::Size, type, dim, slot)
TAPER_FIELDS(ProgramLabels, steps, formulas, sizes)
TAPER_FIELDS(SlotType, dtype, device, sizes_and_strides)
TAPER_FIELDS(CheckError, fault, message)
TAPER_FIELDS(Launch::Local, buffer, bytes)
TAPER_FIELDS(Place, address, byte_offset, type)
TAPER_FIELDS(Launch::Sparse, factor, list_dims, term_dims)
TAPER_FIELDS(Launch::InBlock, buffer, offset)
TAPER_FIELDS(Launch, addresses, parameters, locals, checks, parallel_points, points, work_per_point,
             in_block, is_ordered, sparse)
TAPER_FIELDS(RowLoop, block_count, block_bytes, streams)
TAPER_FIELDS(KernelStep, launches, row_loop, code, sizes, interpreted)
TAPER_FIELDS(CallStep::RunTimeArgument, position, slots)
TAPER_FIELDS(CallStep, op, uses_library, arguments, run_time_arguments, operands, results)
TAPER_FIELDS(WaitStep, collective)
TAPER_FIELDS(CompiledGraph::Block, offset, bytes)
TAPER_FIELDS(CompiledGraph, device, symbol_count, formulas, input_count, written_inputs,
             frozen_inputs, repeated_inputs, outputs, arena_bytes, blocks, steps, labels, folded,
             folded_inputs)

TAPER_FIELDS(SegmentStep, segment)
TAPER_FIELDS(ItemStep, name, range)
TAPER_FIELDS(CheckStep, holds, fault, condition, origin)
TAPER_FIELDS(RegionCall, region, symbols)
TAPER_FIELDS(CondStep, predicate, if_true, if_false)
TAPER_FIELDS(LoopStep, condition, body, copy)
TAPER_FIELDS(Region::Step, action, operands, results, expired)
TAPER_FIELDS(Region, only_segment, steps, outputs, tensor_count)
TAPER_FIELDS(SegmentedProgram, regions, segments)
TAPER_FIELDS(ForwardPass::Saved, from, position)
TAPER_FIELDS(ForwardPass, graph, graph_inputs, output_count, saved, written_inputs)

TAPER_FIELDS(LayoutField, kind, dim)
TAPER_FIELDS(Binding, field, symbol, scale, shift, range)
TAPER_FIELDS(InputSource, kind, index, position, name)
TAPER_FIELDS(InputMemory, input, whole_storage, is_wrapper, must_be_apart)
TAPER_FIELDS(HiddenBases::Suspect, input, has_new_history, has_new_version)
TAPER_FIELDS(HiddenBases, suspects, with_new_history)
TAPER_FIELDS(ScalarGuard, name, dtype, symbol, range)
TAPER_FIELDS(InputGuard::ComputedField, field, slot, expected)
TAPER_FIELDS(InputGuard, source, dtype, device, is_conjugate, rank, sizes, constants, bindings,
             computed, function_override, wrapper, inner_count, requires_grad, is_leaf, hooks,
             first_in_storage, view_origin)
TAPER_FIELDS(ConditionGuard, slot, condition, origin)
TAPER_FIELDS(Guards, grad_enabled, autocast, default_device, constants, constant_names, scalars,
             inputs, formulas, conditions, needs_formulas, depends_on_aliasing, duplicates,
             equally_ragged, without_grad, inputs_must_differ, hidden_bases, memories)

TAPER_FIELDS(OutsideHistory, cut, targets)
TAPER_FIELDS(Boundary::Reference, is_input, index)
TAPER_FIELDS(Boundary::Wrapping, subclass, inner, ragged_source, storage_bytes, storage_bytes_slot)
TAPER_FIELDS(Boundary::Made, storage, layout, wrapping, function_override, is_output_itself, base,
             view_origin)
TAPER_FIELDS(Boundary::Change, input, layout, wrapping, loses_history, loses_base, renews_leaf)
TAPER_FIELDS(Boundary::NewLeaf, owner, is_former)
TAPER_FIELDS(Boundary, input_count, formulas, changes, made, differentiated_inputs, new_leaves,
             history_takers, grads, grad_conditions, outside_history, result_tensors,
             result_scalars, result_constants)
TAPER_FIELDS(Program, guards, memories, changed_inputs, symbol_count, seed_symbol, draw_count,
             forward, boundary)

#undef TAPER_FIELDS

template <class T>
concept WordLike = std::is_integral_v<T> || std::is_enum_v<T>;

/// An Argument, in a form that has positions. A call's tensors have only a dtype.
using ArgumentValue =
    std::variant<std::monostate, Tensor, Tensors, Scalar, Shape, DType, std::string>;

template <class... Kinds>
void take_value(const Argument& argument, std::variant<std::monostate, Kinds...>& value) {
  ((argument.get_if<Kinds>() != nullptr ? void(value = *argument.get_if<Kinds>()) : void()), ...);
}

class ProgramWriter {
 public:
  template <class... Values>
  void operator()(const Values&... values) {
    (write(values), ...);
  }

  std::string bytes;

 private:
  template <class T>
  void write(const T& value) {
    if constexpr (WordLike<T>) {
      const auto word = static_cast<uint64_t>(value);
      bytes.append(reinterpret_cast<const char*>(&word), sizeof(word));
    } else if constexpr (std::ranges::range<T>) {
      write(value.size());
      for (const auto& item : value) write(item);
    } else {
      fields(*this, value);
    }
  }

  template <class T>
  void write(const std::optional<T>& value) {
    write(value.has_value());
    if (value) write(*value);
  }
  template <class First, class Second>
  void write(const std::pair<First, Second>& pair) {
    (*this)(pair.first, pair.second);
  }
  template <class... Kinds>
  void write(const std::variant<Kinds...>& value) {
    write(value.index());
    std::visit([&](const auto& held) { this->write(held); }, value);
  }
  template <class T>
  void write(const std::shared_ptr<const T>& shared) {
    write(*shared);
  }

  void write(const std::monostate& /*nothing*/) {}
  void write(double number) { write(std::bit_cast<uint64_t>(number)); }
  void write(const std::string& text) {
    write(text.size());
    bytes += text;
  }
  void write(Device device) { write(taper::to_string(device)); }

  void write(const SymInt& number) { write_constant(number); }
  void write(const Scalar& number) {
    write(number.dtype());
    write_constant(number);
  }
  void write_constant(const Scalar& number) {
    ensure(number.is_constant(), "a program has formulas in place of symbols");
    write(number.repr().bits());
  }

  /// A source line means nothing in another process, except as text.
  void write(const GuardOrigin& origin) { write(detail::to_string(origin)); }

  void write(const Tensor& operand) {
    write(operand.defined() ? std::optional(operand.handle()->type.dtype) : std::nullopt);
  }
  void write(const Argument& argument) {
    ArgumentValue value;
    take_value(argument, value);
    write(value);
  }

  void write(const Operator* op) {
    const std::string name = op->schema.qualified_name();
    if (op->start != nullptr) refuse_to_save("the collective " + name);
    if (Registry::instance().find(name) != op) refuse_to_save("the unregistered operator " + name);
    write(name);
  }

  void write(const std::vector<loop::Kernel>& interpreted) {
    if (!interpreted.empty()) refuse_to_save("kernels for the loop interpreter");
  }

  void write(const std::unique_ptr<Executable>& segment) {
    const auto* executor = dynamic_cast<const Executor*>(segment.get());
    if (executor == nullptr)
      refuse_to_save("the user's passes or back end, or that stopped before code generation");
    write(executor->graph());
  }
};

[[noreturn]] void fail_for_damage(std::string_view sign) {
  fail<IoError>("the saved program is damaged: {}", sign);
}

class ProgramReader {
 public:
  explicit ProgramReader(std::string_view bytes) : rest_(bytes) {}

  template <class... Values>
  void operator()(Values&... values) {
    (read(values), ...);
  }

  template <class T>
  T next() {
    T value{};
    read(value);
    return value;
  }

  std::string_view rest() const { return rest_; }

 private:
  std::string_view take(size_t count) {
    if (count > rest_.size()) fail_for_damage("it is cut short");
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  template <class T>
  void read(T& value) {
    if constexpr (WordLike<T>) {
      uint64_t word = 0;
      std::memcpy(&word, take(sizeof(word)).data(), sizeof(word));
      value = static_cast<T>(word);
    } else if constexpr (std::ranges::range<T>) {
      // Each item takes some bytes, so a false length runs out of them before it fills memory.
      for (auto left = next<size_t>(); left > 0; --left) read(value.emplace_back());
    } else {
      fields(*this, value);
    }
  }

  template <class T>
  void read(std::optional<T>& value) {
    if (next<bool>()) value = next<T>();
  }
  template <class First, class Second>
  void read(std::pair<First, Second>& pair) {
    (*this)(pair.first, pair.second);
  }
  template <class... Kinds>
  void read(std::variant<Kinds...>& value) {
    auto skipped = next<size_t>();
    const bool is_known = ((skipped-- == 0 && (value = next<Kinds>(), true)) || ...);
    if (!is_known) fail_for_damage("it has a step or an argument of no known kind");
  }
  template <class T>
  void read(std::shared_ptr<const T>& shared) {
    shared = std::make_shared<const T>(next<T>());
  }

  void read(std::monostate& /*nothing*/) {}
  void read(double& number) { number = std::bit_cast<double>(next<uint64_t>()); }
  void read(std::string& text) { text = take(next<size_t>()); }
  void read(Device& device) {
    const auto name = next<std::string>();
    for (int number = 0; number <= std::numeric_limits<uint8_t>::max(); ++number) {
      device = static_cast<Device>(number);
      if (taper::to_string(device) == name) return;
    }
    fail<DeviceError>("the saved program is for the unknown device {}", printable(name));
  }

  void read(SymInt& number) { number = next<int64_t>(); }
  void read(Scalar& number) {
    const auto dtype = next<DType>();
    number = Scalar(dtype, SymValue(next<Word>()));
  }

  void read(GuardOrigin& origin) { read(origin.operator_name); }

  void read(Tensor& operand) {
    if (const auto dtype = next<std::optional<DType>>()) operand = make_fake({*dtype});
  }
  void read(Argument& argument) {
    std::visit(
        [&]<class Kind>(const Kind& value) {
          if constexpr (std::is_same_v<Kind, std::string>) {
            argument = std::string_view(value);
          } else if constexpr (!std::is_same_v<Kind, std::monostate>) {
            argument = Argument(value);
          }
        },
        next<ArgumentValue>());
  }

  void read(const Operator*& op) {
    const auto name = next<std::string>();
    op = Registry::instance().find(name);
    if (op == nullptr)
      fail<IoError>("the saved program calls {}, which is not defined here", printable(name));
  }

  void read(std::vector<loop::Kernel>& /*interpreted*/) {}

  void read(std::unique_ptr<Executable>& segment) {
    segment = std::make_unique<Executor>(next<CompiledGraph>());
  }

  std::string_view rest_;
};

uint64_t checksum_of(std::string_view bytes) { return XXH3_64bits(bytes.data(), bytes.size()); }

}  // namespace

void refuse_to_save(std::string_view part) {
  fail<ValueError>("cannot save a program that has {}", part);
}

std::string write_program(const Program& program, const std::vector<std::string>& captured_names) {
  ProgramWriter body;
  body(captured_names, program);
  ProgramWriter header{std::string(program_magic)};
  header(program_version, checksum_of(body.bytes));
  return header.bytes + body.bytes;
}

void read_program(std::string_view bytes, Program& program,
                  std::vector<std::string>& captured_names) {
  if (!bytes.starts_with(program_magic)) fail<IoError>("the bytes are not a saved program");
  ProgramReader reader(bytes.substr(program_magic.size()));
  if (const auto version = reader.next<uint64_t>(); version != program_version) {
    fail<IoError>("the saved program has version {}, but this build of Taper reads version {}",
                  version, program_version);
  }
  const auto checksum = reader.next<uint64_t>();
  if (checksum != checksum_of(reader.rest())) fail_for_damage("its checksum differs");
  reader(captured_names, program);
  if (!reader.rest().empty()) fail_for_damage("it goes on after its end");
}

}  // namespace taper::detail::runtime
