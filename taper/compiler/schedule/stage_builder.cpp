#include "taper/compiler/schedule/stage_builder.h"

#include "taper/compiler/schedule/layout.h"
#include "taper/compiler/schedule/loop_order.h"
#include "taper/core/loop/op_traits.h"

namespace taper::detail::schedule {

using loop::Expr;
using loop::Op;

Expr StageBuilder::load(const Tensor& tensor, const Index& at) {
  const TensorType& type = type_of(tensor);
  // Only a failed check or a branch not taken asks for an element that does not exist.
  if (is_empty(type)) return builder().value(0, type.dtype);
  if (const Location* location = sources_.find(tensor)) return load(*location, at);

  for (const auto& [earlier_at, element] : computed_[key_of(tensor)]) {
    if (identical(earlier_at, at)) return element;
  }
  const Node& node = note(*sources_.inlined.at(key_of(tensor)));
  const Expr element =
      node.op->form == Form::Reduce ? compute_unrolled(node, at) : compute(node, at);
  computed_[key_of(tensor)].emplace_back(at, element);
  return element;
}

Expr StageBuilder::load(const Location& location, const Index& at) {
  return builder().load(location.buffer, location.type.dtype, place_of(location.type, at));
}

Stage StageBuilder::store_at(BufferId buffer, const SymInt& place, const Expr& value,
                             Coverage coverage) {
  builder().emit({.op = Op::Store,
                  .type = value.type(),
                  .operands = {value.id(), loop::no_value, loop::no_value},
                  .buffer = buffer,
                  .index = place});
  Stage stage{coverage, loops(), builder().code(), checks(), nodes_};
  remove_dead_code(stage.code);
  return stage;
}

Stage StageBuilder::store(const Location& target, const Index& at, const Expr& value,
                          Coverage coverage) {
  Stage stage = store_at(target.buffer, place_of(target.type, at), value, coverage);
  arrange_loops(stage);
  return stage;
}

Expr combine(loop::Reduction reduction, const Expr& old, const Expr& value) {
  if (old.type() == DType::Bool) {
    const bool is_any = reduction == loop::Reduction::Add || reduction == loop::Reduction::Max;
    return is_any ? old | value : old & value;
  }
  const DType wide = compute_dtype(old.type());
  return cast(apply(combiner_of(reduction), cast(old, wide), cast(value, wide)), old.type());
}

const Location* Sources::find(const Tensor& value) const {
  const auto found = locations.find(key_of(value));
  return found == locations.end() ? nullptr : &found->second;
}

Stage compute_stage(const Sources& sources, const Node& node, const Location& target) {
  StageBuilder body(sources);
  const Index at = body.open_loops(target.type.sizes);
  return body.store(target, at, body.compute(body.note(node), at), Coverage::Whole);
}

Stage read_stage(const Sources& sources, const Tensor& value, const Location& target) {
  StageBuilder body(sources);
  const Index at = body.open_loops(target.type.sizes);
  return body.store(target, at, body.load(value, at), Coverage::Whole);
}

Stage write_stage(const Sources& sources, const Node& node, const WriteNest& write,
                  const Location& target) {
  StageBuilder body(sources);
  auto [at, value] = body.compute(body.note(node), write);
  if (write.nest.combine) value = combine(*write.nest.combine, body.load(target, at), value);
  const bool is_ordered = has_serial(body.loops());
  return body.store(target, at, value, is_ordered ? Coverage::Ordered : Coverage::Part);
}

Stage copy_stage(BufferId source, const Location& target) {
  const Sources none;
  StageBuilder body(none);
  const Index at = body.open_loops(target.type.sizes);
  return body.store(target, at, body.load(Location{source, target.type}, at), Coverage::Copy);
}

std::optional<Location> locate_view(const Sources& sources, const Node& node) {
  if (sources.find(node.arguments.front().tensor()) == nullptr) return std::nullopt;
  const TensorType& type = type_of(node.results.front());
  StageBuilder body(sources);
  const Index at = body.open_loops(type.sizes);
  const loop::ValueId element = body.compute(node, at).id();
  const loop::Instruction& load = body.builder().code()[element];
  if (load.op != Op::Load) return std::nullopt;

  Location location{load.buffer, {type.dtype, type.sizes, {}, load.index}};
  for (const SymInt& coordinate : at) {
    const std::optional<SymInt> stride =
        coordinate.is_constant() ? SymInt(0) : linear_coefficient(load.index, coordinate);
    if (!stride) return std::nullopt;
    location.type.strides.push_back(*stride);
    location.type.offset -= *stride * coordinate;
  }
  return location;
}

}  // namespace taper::detail::schedule
