#include "taper/distributed/sharding_rule.h"

#include <algorithm>

#include "taper/compiler/schedule/loop_body.h"
#include "taper/core/tensor/operator_call.h"
#include "taper/ops/nn/attention_operators.h"
#include "taper/ops/support.h"

namespace taper::detail {
namespace {

using distributed::Partial;
using distributed::Placement;
using distributed::ReduceOp;
using distributed::Replicate;
using distributed::Shard;

using KnownPlacements = std::vector<std::optional<Placement>>;

std::optional<Split> split_if_all_known(const KnownPlacements& operands, const Placement& result) {
  Split split{.result = result};
  for (const std::optional<Placement>& placement : operands) {
    if (!placement) return std::nullopt;
    split.operands.push_back(*placement);
  }
  return split;
}

/// How a value depends on the operands of which each rank has only terms.
enum class Dependence : uint8_t { None, Linear, Other };

Dependence dependence_of(const loop::Instruction& instruction,
                         std::span<const loop::Instruction> code,
                         const std::vector<Dependence>& earlier) {
  using enum Dependence;
  const auto of = [&](size_t i) {
    return instruction.operands[i] == loop::no_value ? None : earlier[instruction.operands[i]];
  };
  const Dependence a = of(0);
  const Dependence b = of(1);
  if (a == None && b == None && of(2) == None) return None;
  const auto linear_if = [](bool holds) { return holds ? Linear : Other; };
  switch (instruction.op) {
    case Op::Neg: return a;
    case Op::Cast:
      return linear_if(a == Linear && is_floating(instruction.type) &&
                       is_floating(code[instruction.operands[0]].type));
    case Op::Reduce: return linear_if(a == Linear && instruction.reduction == loop::Reduction::Add);
    case Op::Add:
    case Op::Sub: return linear_if(a == Linear && b == Linear);
    case Op::Mul: return linear_if((a == Linear && b == None) || (a == None && b == Linear));
    case Op::Div: return linear_if(a == Linear && b == None && is_floating(instruction.type));
    default: return Other;
  }
}

}  // namespace

class ShardingRule::Reader final : public schedule::LoopBody {
 public:
  explicit Reader(const ShardingRule& rule) : rule_(rule) {}

  static size_t number_of(const Tensor& operand, const Tensors& operands) {
    return std::ranges::find(operands, key_of(operand), key_of) - operands.begin();
  }

  Expr load(const Tensor& tensor, const Index& at) override {
    const size_t operand = number_of(tensor, rule_.operands_);
    nest_.loads.push_back({operand, at});
    return builder().load(static_cast<int32_t>(operand), tensor.dtype(), std::ssize(nest_.loads));
  }

  LoopNest finish(const Store& store) {
    nest_.stored_at = store.at;
    nest_.value = store.value.id();
    nest_.code = builder().code();
    for (const schedule::Loop& loop : loops()) {
      if (!loop.is_serial) nest_.parallel.push_back({loop.symbol, loop.extent});
      if (loop.is_serial && rule_.node_.op->form == Form::Reduce)
        nest_.reduced.push_back({loop.symbol, loop.extent});
    }
    return std::move(nest_);
  }

 private:
  const ShardingRule& rule_;
  LoopNest nest_;
};

ShardingRule::ShardingRule(const Operator& op, Arguments arguments) {
  // Each use of a tensor becomes an operand of its own.
  node_ = make_node(op, map_tensors(arguments, [&](const Tensor& x) {
                      return operands_.emplace_back(make_fake(type_of(x)));
                    }));
}

const std::vector<ShardingRule::LoopNest>& ShardingRule::nests() const {
  if (nests_) return *nests_;
  std::vector<LoopNest>& nests = nests_.emplace();
  const Tensor& result = node_.results.front();
  if (always(result.numel() == 0)) return nests;
  // A view to or from complex numbers has no loops, so those are always replicated.
  const auto is_emulated = [](const Tensor& x) {
    return !is_native(x.dtype()) || type_of(x).is_conjugate;
  };
  if (is_emulated(result) || std::ranges::any_of(operands_, is_emulated)) return nests;
  if (node_.op->lower != nullptr) {
    Reader reader(*this);
    const Index at = reader.open_loops(result.sizes());
    nests.push_back(reader.finish({at, reader.compute(node_, at)}));
  } else if (node_.op->lower_writes != nullptr) {
    const schedule::Writes writes = schedule::writes_of(node_);
    if (writes.base.defined()) base_ = Reader::number_of(writes.base, operands_);
    for (const schedule::WriteNest& write : writes.nests) {
      Reader reader(*this);
      nests.push_back(reader.finish(reader.compute(node_, write)));
    }
  }
  return nests;
}

std::optional<Split> ShardingRule::split_along(size_t operand, int64_t dim) const {
  const Operator& op = *node_.op;
  // Loops show neither a dimension of size 1, nor what the last two of these do.
  const bool is_identity = op.traits.kind == OpKind::Alias;
  if (is_identity || OperatorCall(op, node_.arguments).is_pointwise() || &op == &convert_operator())
    return split_of_broadcast(operand, dim);
  if (op.traits.kind == OpKind::Reshape) return split_of_reshape(dim);
  if (&op == &attention_operator() || &op == &attention_backward_operator())
    return split_of_attention(operand, dim);

  if (nests().empty()) return std::nullopt;
  const auto is_wanted = [&](const std::optional<Split>& split) {
    return split && split->operands[operand] == Placement(Shard{dim}) && shape_rule_allows(*split);
  };
  for (int64_t d = 0; d < node_.results.front().dim(); ++d) {
    if (std::optional<Split> split = split_of_result(d); is_wanted(split)) return split;
  }
  for (const loop::Axis& axis : nests().front().reduced) {
    if (std::optional<Split> split = split_of_reduction(axis); is_wanted(split)) return split;
  }
  return std::nullopt;
}

std::optional<Split> ShardingRule::split_of_broadcast(size_t operand, int64_t dim) const {
  const Tensor& result = node_.results.front();
  const int64_t from_end = dim - operands_[operand].dim();
  const auto placement_of = [&](const Tensor& x) -> Placement {
    const bool spans = x.dim() >= -from_end && surely(x.size(from_end) == result.size(from_end));
    return spans ? Placement(Shard{x.dim() + from_end}) : Replicate();
  };
  Split split{.result = placement_of(result)};
  for (const Tensor& x : operands_) split.operands.push_back(placement_of(x));
  if (split.operands[operand] == Placement(Replicate())) return std::nullopt;
  return split;
}

// Two dimensions cut the elements alike if as many come before each, and they are either equal or
// both cut evenly.
std::optional<Split> ShardingRule::split_of_reshape(int64_t dim) const {
  const Shape& from = operands_.front().sizes();
  const Shape& to = node_.results.front().sizes();
  const SymInt before = numel({from.begin(), from.begin() + dim});
  for (int64_t d = 0; d < std::ssize(to); ++d) {
    if (!surely(numel({to.begin(), to.begin() + d}) == before)) continue;
    if (surely(to[d] == from[dim])) return Split{{Shard{dim}}, Shard{d}};
    if (!surely(to[d] == 1)) return Split{{Shard{dim}}, Shard{d}, {from[dim], to[d]}};
  }
  return std::nullopt;
}

std::optional<Split> ShardingRule::split_of_attention(size_t operand, int64_t dim) const {
  if (dim >= operands_[operand].dim() - 2) return std::nullopt;
  return Split{distributed::Placements(operands_.size(), Shard{dim}), Shard{dim}};
}

/// An axis can be cut if it is used only as a whole coordinate, the same one in each load.
bool ShardingRule::follow_axis(const LoopNest& nest, const loop::Axis& axis,
                               KnownPlacements& operands) const {
  for (const loop::Instruction& instruction : nest.code) {
    if (instruction.op == Op::Value && depends_on(instruction.scalar, axis.symbol)) return false;
  }
  for (const auto& [operand, at] : nest.loads) {
    Placement placement = Replicate();
    for (int64_t d = 0; d < std::ssize(at); ++d) {
      if (!depends_on(at[d], axis.symbol)) continue;
      const bool is_whole =
          identical(at[d], axis.symbol) && surely(operands_[operand].size(d) == axis.extent);
      if (!is_whole || placement != Placement(Replicate())) return false;
      placement = Shard{d};
    }
    if (operands[operand].value_or(placement) != placement) return false;
    operands[operand] = placement;
  }
  return true;
}

std::optional<Split> ShardingRule::split_of_result(int64_t dim) const {
  KnownPlacements operands(operands_.size());
  if (base_) operands[*base_] = Shard{dim};
  for (const LoopNest& nest : nests()) {
    const auto axis = std::ranges::find_if(nest.parallel, [&](const loop::Axis& one) {
      return identical(one.symbol, nest.stored_at[dim]);
    });
    if (axis == nest.parallel.end() || !surely(axis->extent == node_.results.front().size(dim)))
      return std::nullopt;
    const auto has_axis = [&](const SymInt& index) { return depends_on(index, axis->symbol); };
    if (std::ranges::count_if(nest.stored_at, has_axis) != 1 || !follow_axis(nest, *axis, operands))
      return std::nullopt;
  }
  return split_if_all_known(operands, Shard{dim});
}

std::optional<Split> ShardingRule::split_of_reduction(const loop::Axis& axis) const {
  const LoopNest& nest = nests().front();
  const auto reduce = std::ranges::find(nest.code, Op::Reduce, &loop::Instruction::op);
  KnownPlacements operands(operands_.size());
  if (reduce == nest.code.end() || reduce->reduction == loop::Reduction::Mul ||
      !follow_axis(nest, axis, operands))
    return std::nullopt;
  if (reduce->reduction == loop::Reduction::Add) return split_if_all_known(operands, Partial());
  std::optional<Split> split = split_if_all_known(
      operands, Partial{reduce->reduction == loop::Reduction::Max ? ReduceOp::Max : ReduceOp::Min});
  // An empty piece would have no extreme.
  if (split) split->must_divide = {axis.extent};
  return split;
}

/// Loops cannot tell whether an argument repeats the size that is cut, but a smaller call can.
bool ShardingRule::shape_rule_allows(const Split& split) const {
  const auto shortened = [](const Tensor& x, const Placement& placement) {
    Shape sizes = x.sizes();
    if (const auto* shard = std::get_if<Shard>(&placement)) sizes[shard->dim] = 1;
    return sizes;
  };
  Tensors operands;
  for (const Tensor& x : operands_) {
    const Shape sizes = shortened(x, split.operands[operands.size()]);
    operands.push_back(make_fake(dense_type(x.dtype(), sizes, memory_order(type_of(x)))));
  }
  const Shape sizes = shortened(node_.results.front(), split.result);
  try {
    const ArgumentList arguments = local_arguments(*node_.op, node_.arguments, operands, sizes);
    return node_.op->infer(arguments).front().sizes == sizes;
  } catch (const Error&) {
    return false;
  }
}

bool ShardingRule::commutes_with(ReduceOp op, const std::vector<bool>& is_partial) const {
  if (node_.op->lower == nullptr || nests().empty()) return false;
  // Terms may be far larger than their sum, and would not survive a narrower dtype.
  const DType dtype = node_.results.front().dtype();
  for (size_t i = 0; i < operands_.size(); ++i) {
    if (is_partial[i] && promote_types(operands_[i].dtype(), dtype) != dtype) return false;
  }
  const LoopNest& nest = nests().front();
  std::vector<Dependence> dependences;
  for (const loop::Instruction& instruction : nest.code) {
    const bool loads_terms = instruction.op == Op::Load && is_partial[instruction.buffer];
    dependences.push_back(loads_terms ? Dependence::Linear
                                      : dependence_of(instruction, nest.code, dependences));
    if (dependences.back() == Dependence::Other) return false;
  }
  const bool only_moves = nest.code[nest.value].op == Op::Load;
  return dependences[nest.value] == Dependence::Linear &&
         (only_moves || op == ReduceOp::Sum || op == ReduceOp::Mean);
}

ArgumentList local_arguments(const Operator& op, Arguments arguments, const Tensors& operands,
                             const Shape& result_sizes) {
  auto next = operands.begin();
  ArgumentList local = map_tensors(arguments, [&](const Tensor&) { return *next++; });
  for (size_t i = 0; i < local.size(); ++i) {
    if (op.schema.parameters[i].name == op.traits.result_sizes) local[i] = result_sizes;
  }
  if (&op == &convert_operator()) {
    const TensorType whole{.sizes = arguments[0].tensor().sizes(), .strides = arguments[2].list()};
    local[2] = dense_type(whole.dtype, result_sizes, memory_order(whole)).strides;
  }
  return local;
}

}  // namespace taper::detail
