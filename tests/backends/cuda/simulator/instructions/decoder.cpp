// Names, storage and control flow. The other files of this folder have the remaining opcodes.

#include "tests/backends/cuda/simulator/instructions/decoder.h"

#include <algorithm>
#include <deque>

#include "tests/backends/cuda/simulator/instructions/instruction.h"

namespace simulator {
namespace {

void apply_rule(Instruction& instruction) {
  static const Rules for_floats = float_rules();
  static const Rules for_others = [] {
    Rules all;
    for (auto rules :
         {integer_rules, bit_rules, comparison_rules, conversion_rules, move_rules,
          load_store_rules, atomic_rules, async_copy_rules, collective_rules, matrix_rules}) {
      all.merge(rules());
    }
    return all;
  }();
  std::string_view opcode = instruction.opcode();
  bool is_float = instruction.has_float_type() && for_floats.contains(opcode);
  if (!is_float && !for_others.contains(opcode)) refuse("the opcode is not supported");
  (is_float ? for_floats : for_others).at(opcode)(instruction);
}

// Takes room for a variable from a space of which `used` bytes are taken.
uint32_t reserve(uint32_t& used, const Declaration& variable) {
  uint64_t start = (used + variable.alignment - 1) / variable.alignment * variable.alignment;
  if (variable.bytes > 1 << 20 || start > 1 << 20) refuse(variable.name, " does not fit");
  used = start + variable.bytes;
  return start;
}

Dim3 block_of(std::vector<uint64_t> sizes) {
  sizes.resize(3, 1);
  return {static_cast<uint32_t>(sizes[0]), static_cast<uint32_t>(sizes[1]),
          static_cast<uint32_t>(sizes[2])};
}

class Decoder final : Symbols {
 public:
  Decoder(const ModuleSyntax& module, const VariableAddresses& variables)
      : module_(module), variables_(variables) {}

  Kernel decode(const Routine& routine) {
    kernel_.name = routine.name;
    kernel_.target = module_.target;
    if (!routine.max_threads.empty()) kernel_.max_threads = block_of(routine.max_threads).volume();
    if (!routine.required_threads.empty())
      kernel_.required_block = block_of(routine.required_threads);
    Scope parameters;
    for (const Declaration& parameter : routine.parameters) {
      uint32_t offset = reserve(kernel_.parameter_bytes, parameter);
      kernel_.parameters.push_back({offset, static_cast<uint32_t>(parameter.bytes)});
      parameters[std::string(parameter.name)] = {.space = Space::Parameter, .address = offset};
    }
    inline_routine(routine, std::move(parameters));
    builder_.append({.flow = Step::Flow::Exit});

    if (kernel_.parameter_bytes > max_parameter_bytes) {
      refuse(routine.name, " has ", kernel_.parameter_bytes, " bytes of parameters");
    }
    if (kernel_.static_shared_bytes > default_shared_bytes) {
      refuse(routine.name, " has ", kernel_.static_shared_bytes, " bytes of static shared memory");
    }
    for (Step& step : kernel_.steps) {
      for (int& target : step.targets) target = label_steps_[target];
    }
    rank_steps(kernel_.steps);
    return std::move(kernel_);
  }

 private:
  using Scope = std::unordered_map<std::string, Symbol>;

  struct Frame {
    const Routine* routine;
    int end_label;
    std::deque<Scope> scopes;
  };

  const Symbol& find(std::string_view name) override {
    std::string key(name);
    std::deque<Scope>& scopes = frames_.back().scopes;
    for (auto scope = scopes.rbegin(); scope != scopes.rend(); ++scope) {
      if (auto found = scope->find(key); found != scope->end()) return found->second;
    }
    // A kernel has only those of the module's shared variables that it uses.
    if (!module_scope_.contains(key)) {
      auto variable = std::ranges::find(module_.variables, name, &Declaration::name);
      if (variable == module_.variables.end()) refuse(name, " is not declared or not supported");
      declare(*variable, module_scope_);
    }
    return module_scope_.at(key);
  }

  bool is_in_function() const override { return frames_.size() > 1; }

  Value carry() override {
    if (!carry_) carry_ = builder_.new_register(false);
    return *carry_;
  }

  void declare(const Declaration& declared, Scope& scope) {
    Symbol symbol{declared.space};
    std::string name(declared.name);
    if (declared.space == Space::Register) {
      symbol.bits = declared.type.bits;
      for (int number = 0; number < std::max(declared.numbered, 1); ++number) {
        symbol.value = builder_.new_register(symbol.bits >= 64);
        if (symbol.bits == 128) builder_.new_register(true);
        scope[declared.numbered > 0 ? concat(name, number) : name] = symbol;
      }
      return;
    }
    if (declared.space == Space::Shared) {
      symbol.address = declared.external ? dynamic_shared_start : static_shared(declared);
    } else if (declared.space == Space::Local || declared.space == Space::Parameter) {
      symbol = {.space = Space::Local, .address = reserve(kernel_.local_bytes, declared)};
    } else if (variables_.contains(declared.name)) {
      symbol.address = variables_.at(declared.name);
    } else {
      refuse(name, " must be defined outside any function");
    }
    scope[name] = symbol;
  }

  // A function that is inlined twice still has each shared variable once.
  uint32_t static_shared(const Declaration& variable) {
    auto [entry, is_new] = shared_offsets_.try_emplace(&variable);
    if (is_new) entry->second = reserve(kernel_.static_shared_bytes, variable);
    return static_shared_start + entry->second;
  }

  int new_label() {
    label_steps_.push_back(0);
    return static_cast<int>(label_steps_.size()) - 1;
  }

  void place(int label) { label_steps_[label] = static_cast<int>(kernel_.steps.size()); }

  int label_of(const Operand& operand) {
    const std::vector<int>& labels = find(operand.name).labels;
    if (labels.size() != 1) refuse(operand.name, " is not a label");
    return labels[0];
  }

  void branch(std::vector<int> labels, Value choice = {}) {
    builder_.append(
        {.flow = Step::Flow::Branch, .sources = {choice}, .targets = std::move(labels)});
  }

  void inline_routine(const Routine& routine, Scope parameters) {
    if (std::ranges::count(frames_, &routine, &Frame::routine) > 0) refuse("the call is recursive");
    frames_.push_back({&routine, new_label(), {std::move(parameters)}});
    decode_block(routine.body);
    place(frames_.back().end_label);
    frames_.pop_back();
  }

  void decode_block(const std::vector<Statement>& body) {
    using Kind = Statement::Kind;
    Scope& scope = frames_.back().scopes.emplace_back();
    for (const Statement& statement : body) {
      if (statement.kind == Kind::Label) scope[std::string(statement.name)].labels = {new_label()};
    }
    for (const Statement& statement : body) {
      switch (statement.kind) {
        case Kind::Instruction: decode_instruction(statement); break;
        case Kind::Label: place(find(statement.name).labels[0]); break;
        case Kind::Declaration: declare(statement.declaration, scope); break;
        case Kind::Block: decode_block(statement.body); break;
        case Kind::BranchTargets:
          for (const Operand& label : statement.operands) {
            scope[std::string(statement.name)].labels.push_back(label_of(label));
          }
      }
    }
    frames_.back().scopes.pop_back();
  }

  void decode_instruction(const Statement& statement) try {
    builder_.begin_instruction(statement.line);
    Instruction instruction(statement, builder_, *this);
    if (statement.guard) {
      // Lanes whose guard is false branch around the instruction.
      bool is_branch = statement.name == "bra";
      int skip = new_label();
      int taken = is_branch ? branch_target(instruction) : new_label();
      Value guard = instruction.target(*statement.guard, pred);
      branch(statement.guard->negated ? std::vector{taken, skip} : std::vector{skip, taken}, guard);
      if (!is_branch) {
        place(taken);
        decode_unguarded(instruction);
      }
      place(skip);
    } else {
      decode_unguarded(instruction);
    }
    instruction.check_all_used();
  } catch (const Failure& failure) {
    std::string name(statement.name);
    for (std::string_view modifier : statement.modifiers) name += concat(".", modifier);
    refuse("line ", statement.line, ": ", name, ": ", failure.message);
  }

  int branch_target(Instruction& instruction) {
    instruction.take("uni");
    return label_of(instruction.operand(0));
  }

  void decode_unguarded(Instruction& instruction) {
    std::string_view opcode = instruction.opcode();
    if (opcode == "bra") {
      branch({branch_target(instruction)});
    } else if (opcode == "brx") {
      instruction.require({"idx"});
      instruction.take("uni");
      const std::vector<int>& labels = find(instruction.operand(1).name).labels;
      if (labels.empty()) refuse("expected a list of branch targets");
      branch(labels, instruction.source(0, b32));
    } else if (opcode == "call") {
      decode_call(instruction);
    } else if (opcode == "ret" && is_in_function()) {
      instruction.take("uni");
      branch({frames_.back().end_label});
    } else if (opcode == "ret" || opcode == "exit") {
      instruction.take("uni");
      builder_.append({.flow = Step::Flow::Exit});
    } else if (opcode == "trap") {
      builder_.append({[](Warp& warp, const Step&, Mask lanes) {
        warp.fault(first_lane(lanes), Result::LaunchFailed, "the kernel trapped");
      }});
      builder_.append({.flow = Step::Flow::Exit});
    } else {
      apply_rule(instruction);
    }
  }

  void decode_call(Instruction& instruction) {
    instruction.take("uni");
    size_t at = instruction.operand(0).kind == Operand::Kind::List ? 1 : 0;
    std::string_view name = instruction.operand(at).name;
    auto callee = std::ranges::find(module_.routines, name, &Routine::name);
    if (callee == module_.routines.end() || callee->is_kernel) refuse(name, " is not defined");

    Scope parameters;
    auto bind = [&](const std::vector<Declaration>& formal, size_t index) {
      std::span<const Operand> actual = instruction.elements(index, formal.size());
      for (size_t i = 0; i < formal.size(); ++i) {
        const Symbol& argument = find(actual[i].name);
        if (argument.space != Space::Local) refuse("an argument must be a .param variable");
        parameters[std::string(formal[i].name)] = argument;
      }
    };
    if (at == 1) bind(callee->results, 0);
    if (instruction.operand_count() > at + 1) bind(callee->parameters, at + 1);
    inline_routine(*callee, std::move(parameters));
  }

  const ModuleSyntax& module_;
  const VariableAddresses& variables_;
  Kernel kernel_;
  Builder builder_{kernel_};
  std::deque<Frame> frames_;
  Scope module_scope_;
  std::unordered_map<const Declaration*, uint32_t> shared_offsets_;
  std::vector<int> label_steps_;
  std::optional<Value> carry_;
};

}  // namespace

Kernel decode_kernel(const Routine& routine, const ModuleSyntax& module,
                     const VariableAddresses& variables) {
  return Decoder(module, variables).decode(routine);
}

}  // namespace simulator
