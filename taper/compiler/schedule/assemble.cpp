#include "taper/compiler/schedule/assemble.h"

#include <algorithm>

#include "taper/compiler/schedule/layout.h"
#include "taper/core/loop/builder.h"
#include "taper/core/loop/op_traits.h"

namespace taper::detail::schedule {
namespace {

using loop::Instruction;
using loop::no_value;
using loop::Op;
using loop::ValueId;

std::vector<loop::Axis> axes_of(const Loops& loops) {
  std::vector<loop::Axis> axes;
  for (const Loop& loop : loops) axes.push_back({loop.symbol, loop.extent});
  return axes;
}

/// Each pass is a phase without axes, for what is the same along a row, then one with the serial
/// loops. Stores come last in a phase, so that a result may take the memory of what it is made of.
class KernelAssembler {
 public:
  KernelAssembler(Group& group, const std::vector<bool>& is_stored, Plan& plan)
      : group_(group), is_stored_(is_stored), plan_(plan), states_(group.members.size()) {}

  Launch run() {
    launch_.coverage = group_.members.front().stage.coverage;
    launch_.parallel_points = numel(extents_of(loops_where(group_.loops, false)));
    launch_.points = numel(extents_of(group_.loops));
    launch_.label = label();
    add_local_buffers();
    const bool may_store_across_lanes = stores_contiguously();
    const int last_pass = std::ranges::max_element(group_.members, {}, &Group::Member::pass)->pass;
    for (pass_ = 0; pass_ <= last_pass + 1; ++pass_) assemble_pass();

    loop::Kernel& kernel = launch_.kernel;
    kernel.axes = axes_of(loops_where(group_.loops, false));
    kernel.code = builder_.code();
    kernel.lanes = launch_.coverage != Coverage::Ordered ? choose_lanes()
                   : may_store_across_lanes              ? loop::Lanes::Parallel
                                                         : loop::Lanes::None;
    const Stage& first = group_.members.front().stage;
    kernel.lanes = first.lanes.value_or(kernel.lanes);
    launch_.blocking = first.blocking;
    kernel.is_blocked = first.blocking.has_value();
    if (first.blocking) kernel.axes.insert(kernel.axes.begin(), first.blocking->blocks);
    launch_.arguments = extract_parameters(kernel);
    return std::move(launch_);
  }

 private:
  enum class Place : uint8_t { BeforeLoops, InLoops, AfterLoops };

  struct State {
    std::vector<ValueId> ids;  // For each of the stage's instructions, once it is emitted.
    ValueId result = no_value;
    BufferId local = no_buffer;
  };

  size_t number_of(const Group::Member& member) const { return &member - group_.members.data(); }

  StepLabel label() const {
    std::vector<const Node*> nodes;
    TensorType stored;
    for (const Group::Member& member : group_.members) {
      const Stage& stage = member.stage;
      nodes.insert(nodes.end(), stage.nodes.begin(), stage.nodes.end());
      if (stage.result() != no_buffer) stored = plan_.buffers[stage.result()].type;
    }
    return label_kernel(std::move(nodes), stored);
  }

  bool is_in_loops(const Group::Member& member) const {
    return has_serial(group_.loops) && !member.is_per_row;
  }

  // Whether a member's result is gone from the registers by `pass`.
  bool is_out_of_reach(const Group::Member& producer, int pass) const {
    return is_in_loops(producer) && !has_serial(producer.stage.loops) && producer.pass < pass;
  }

  void add_local_buffers() {
    const SymInt row_length = numel(extents_of(loops_where(group_.loops, true)));
    for (const Group::Member& member : group_.members) {
      for (const Instruction& load : member.stage.code) {
        const auto* producer = load.op == Op::Load ? group_.producer_of(load.buffer) : nullptr;
        if (producer == nullptr || is_stored_[load.buffer]) continue;
        BufferId& local = states_[number_of(*producer)].local;
        if (local == no_buffer && is_out_of_reach(*producer, member.pass)) {
          local = add_buffer(plan_, {load.type, {row_length}, {1}}, BufferKind::Local).buffer;
        }
      }
    }
  }

  bool stores_contiguously() const {
    const Stage& stage = group_.members.front().stage;
    return !stage.loops.empty() && !stage.loops.back().is_serial &&
           identical(step_along(stage.stored_index(), stage.loops.back().symbol), 1);
  }

  loop::Lanes choose_lanes() const {
    if (group_.loops.empty()) return loop::Lanes::None;
    const Loop& innermost = group_.loops.back();
    if (!innermost.is_serial) return loop::Lanes::Parallel;
    const bool has_locals = std::ranges::any_of(launch_.kernel.buffers, &loop::Buffer::is_local);
    const bool has_short_rows = estimate(innermost.extent) <= plan_.target.max_short_row;
    return has_short_rows && !has_locals && !launch_.kernel.axes.empty() ? loop::Lanes::Parallel
                                                                         : loop::Lanes::Serial;
  }

  // New symbols keep the builder from reusing a value that only an earlier pass could see.
  void enter_pass() {
    for (Loop& loop : group_.loops) {
      if (loop.is_serial) loop = make_loop(loop.extent, true);
    }
    serial_loops_ = loops_where(group_.loops, true);
    for (Group::Member& member : group_.members) {
      if (member.pass != pass_) continue;
      const Loops loops = member.is_per_row ? loops_where(group_.loops, false) : group_.loops;
      substitute_in(member.stage.code, express(member.stage.loops, loops));
      states_[number_of(member)].ids.resize(member.stage.code.size(), no_value);
    }
  }

  void assemble_pass() {
    emit_members(pass_ - 1, Place::AfterLoops);
    enter_pass();
    emit_members(pass_, Place::BeforeLoops);
    end_phase({});
    emit_members(pass_, Place::InLoops);
    end_phase(serial_loops_);
  }

  void end_phase(const Loops& loops) {
    for (Instruction& store : std::exchange(stores_, {})) {
      store.buffer = kernel_buffer(store.buffer);
      builder_.emit(std::move(store));
    }
    std::vector<loop::Phase>& phases = launch_.kernel.phases;
    const auto end = static_cast<ValueId>(builder_.code().size());
    if (end > (phases.empty() ? 0 : phases.back().end)) phases.push_back({axes_of(loops), end});
  }

  void emit_members(int pass, Place place) {
    for (const Group::Member& member : group_.members) {
      if (member.pass != pass) continue;
      std::vector<ValueId>& ids = states_[number_of(member)].ids;
      SmallVector<Scalar, 4> varying;
      for (const Loop& loop : serial_loops_) varying.emplace_back(loop.symbol);
      for (size_t i = 0; i < ids.size(); ++i) {
        if (ids[i] != no_value) continue;
        const Instruction& instruction = member.stage.code[i];
        if (can_emit(member, instruction, place, varying)) {
          ids[i] = emit(member, instruction);
        } else if (instruction.op == Op::Bind) {
          varying.push_back(instruction.scalar);
        }
      }
    }
  }

  bool can_emit(const Group::Member& member, const Instruction& instruction, Place place,
                std::span<const Scalar> varying) const {
    if (place == Place::AfterLoops || !is_in_loops(member)) return true;
    for (const ValueId operand : instruction.operands) {
      if (operand == no_value) continue;
      const bool is_emitted = states_[number_of(member)].ids[operand] != no_value;
      if (!is_emitted || member.stage.code[operand].op == Op::Reduce) return false;
    }
    if (place == Place::InLoops) return true;
    if (has_effect(instruction.op)) return false;
    if (instruction.op == Op::Load && instruction.buffer == member.stage.result()) return false;
    const SymInt index = index_of(instruction);
    return std::ranges::none_of(varying,
                                [&](const Scalar& symbol) { return depends_on(index, symbol); });
  }

  int32_t kernel_buffer(BufferId id) {
    const auto found = std::ranges::find(launch_.buffers, id);
    const auto number = static_cast<int32_t>(found - launch_.buffers.begin());
    if (found == launch_.buffers.end()) {
      const Buffer& buffer = plan_.buffers[id];
      launch_.buffers.push_back(id);
      launch_.kernel.buffers.push_back({buffer.type.dtype, buffer.kind == BufferKind::Local});
    }
    return number;
  }

  ValueId emit(const Group::Member& member, Instruction instruction) {
    State& state = states_[number_of(member)];
    for (ValueId& operand : instruction.operands) {
      if (operand != no_value) operand = state.ids[operand];
    }
    if (instruction.op == Op::Load) return emit_load(member, instruction);
    if (instruction.op == Op::Store) return defer_store(state, instruction);
    if (instruction.op == Op::Check) {
      launch_.checks.push_back(member.stage.checks[instruction.check]);
      instruction.check = static_cast<int32_t>(launch_.checks.size()) - 1;
    }
    return builder_.emit(std::move(instruction)).id();
  }

  ValueId emit_load(const Group::Member& member, const Instruction& load) {
    const Group::Member* producer = group_.producer_of(load.buffer);
    if (producer != nullptr && producer != &member) {
      const State& state = states_[number_of(*producer)];
      if (!is_out_of_reach(*producer, pass_)) return state.result;
      if (state.local != no_buffer) {
        return builder_.load(kernel_buffer(state.local), load.type, position_in(serial_loops_))
            .id();
      }
    }
    return builder_.load(kernel_buffer(load.buffer), load.type, load.index).id();
  }

  ValueId defer_store(State& state, Instruction store) {
    state.result = store.operands[0];
    if (state.local != no_buffer) {
      store.buffer = state.local;
      store.index = position_in(serial_loops_);
    }
    if (state.local != no_buffer || is_stored_[store.buffer]) stores_.push_back(std::move(store));
    return state.result;
  }

  Group& group_;
  const std::vector<bool>& is_stored_;
  Plan& plan_;
  std::vector<State> states_;  // For each member.
  int pass_ = 0;
  Loops serial_loops_;
  std::vector<Instruction> stores_;
  loop::Builder builder_;
  Launch launch_;
};

// Whether each buffer must reach memory.
std::vector<bool> find_stored(const std::vector<FusedTask>& tasks, const Plan& plan) {
  std::vector<bool> is_stored;
  for (const Buffer& buffer : plan.buffers)
    is_stored.push_back(buffer.kind != BufferKind::Arena && buffer.kind != BufferKind::Block);
  for (const FusedTask& task : tasks) {
    if (const auto* call = std::get_if<Call>(&task)) {
      for (const Location& operand : call->operands) is_stored[operand.buffer] = true;
      continue;
    }
    const auto& group = std::get<Group>(task);
    for (const Group::Member& member : group.members) {
      for (const Instruction& load : member.stage.code) {
        if (load.op != Op::Load) continue;
        const Group::Member* producer = group.producer_of(load.buffer);
        if (producer == nullptr || producer == &member) is_stored[load.buffer] = true;
      }
    }
  }
  return is_stored;
}

bool has_effects(const Launch& launch) {
  return std::ranges::any_of(launch.kernel.code, [](const Instruction& instruction) {
    return instruction.op == Op::Store || instruction.op == Op::Check;
  });
}

}  // namespace

void assemble(std::vector<FusedTask> tasks, Plan& plan) {
  const std::vector<bool> is_stored = find_stored(tasks, plan);
  for (FusedTask& task : tasks) {
    if (auto* call = std::get_if<Call>(&task)) {
      plan.steps.emplace_back(std::move(*call));
      continue;
    }
    Launch launch = KernelAssembler(std::get<Group>(task), is_stored, plan).run();
    if (!has_effects(launch)) continue;
    const auto* last = plan.steps.empty() ? nullptr : std::get_if<Launch>(&plan.steps.back());
    launch.joins_previous =
        launch.blocking && last != nullptr && is_same_loop(last->blocking, launch.blocking);
    plan.steps.emplace_back(std::move(launch));
  }
}

}  // namespace taper::detail::schedule
