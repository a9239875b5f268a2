#include "taper/cpu/call_step.h"

#include <algorithm>

#include "taper/base/fail.h"
#include "taper/tensor/tensor_impl.h"

namespace taper::detail::cpu {
namespace {

Tensor borrow(const RawTensor& tensor) {
  auto storage = std::make_shared<Storage>();
  storage->data = tensor.data;
  storage->bytes = span(tensor.type) * itemsize(tensor.type.dtype);
  storage->is_borrowed = true;
  return make_tensor(tensor.type, std::move(storage));
}

void run_host(const Operator& op, const RawTensors& operands, const RawTensors& results,
              Arguments arguments, Frame& frame) {
  const RawTensor* next = operands.begin();
  const ArgumentList real = map_tensors(arguments, [&](const Tensor&) { return borrow(*next++); });
  Results tensors;
  for (const RawTensor& result : results) tensors.push_back(borrow(result));
  try {
    if (op.start != nullptr) {
      frame.collectives.push_back(op.start(tensors, real));
    } else {
      op.run(tensors, real);
    }
  } catch (Error& error) {
    error.set_operator(op.schema.name);
    throw;
  }
}

}  // namespace

CallStep::CallStep(const schedule::Call& call, FrameLayout& layout)
    : op_(call.op),
      library_(find_library(*call.op)),
      // A program keeps nothing of its trace alive.
      arguments_(map_tensors(call.arguments,
                             [](const Tensor& value) { return make_fake({value.dtype()}); })),
      operands_(places_of(call.operands, layout)),
      results_(places_of(call.results, layout)) {
  ensure(library_ != nullptr || op_->form == Form::Host, "the back end can run each graph node");
  for (size_t position = 0; position < arguments_.size(); ++position) {
    const auto* scalar = arguments_[position].get_if<Scalar>();
    const auto* list = arguments_[position].get_if<Shape>();
    if (scalar != nullptr && !scalar->is_constant()) {
      run_time_arguments_.push_back({position, {layout.slot_of(*scalar)}});
    } else if (list != nullptr && !std::ranges::all_of(*list, &SymInt::is_constant)) {
      RunTimeArgument& argument = run_time_arguments_.emplace_back(position);
      for (const SymInt& item : *list) argument.slots.push_back(layout.slot_of(item));
    }
  }
}

std::vector<CallStep::Place> CallStep::places_of(const std::vector<schedule::Location>& locations,
                                                 FrameLayout& layout) {
  std::vector<Place> places;
  places.reserve(locations.size());
  for (const auto& [buffer, type] : locations) {
    places.push_back({layout.address_of(buffer), layout.slot_of(type.offset * itemsize(type.dtype)),
                      FrameType(type, layout)});
  }
  return places;
}

RawTensors CallStep::tensors_at(const std::vector<Place>& places, const Frame& frame) {
  RawTensors tensors;
  for (const Place& place : places) {
    tensors.emplace_back(
        frame.addresses[place.address] + frame.slots[place.offset], place.type.in(frame),
        place.address < frame.packed_forms.size() ? frame.packed_forms[place.address].get()
                                                  : nullptr);
  }
  return tensors;
}

ArgumentList CallStep::evaluate_arguments(const Frame& frame) const {
  ArgumentList arguments = arguments_;
  for (const auto& [position, slots] : run_time_arguments_) {
    if (const auto* scalar = arguments_[position].get_if<Scalar>()) {
      arguments[position] = Scalar(scalar->dtype(), SymValue(frame.slots[slots.front()]));
      continue;
    }
    Shape list;
    for (const size_t slot : slots) list.emplace_back(frame.slots[slot]);
    arguments[position] = list;
  }
  return arguments;
}

void CallStep::run_on(Frame& frame, Arguments arguments) const {
  const RawTensors operands = tensors_at(operands_, frame);
  const RawTensors results = tensors_at(results_, frame);
  if (library_ != nullptr) {
    library_->run(operands, results, arguments);
  } else {
    run_host(*op_, operands, results, arguments, frame);
  }
}

void CallStep::run(Frame& frame) const {
  if (run_time_arguments_.empty()) {
    run_on(frame, arguments_);
  } else {
    run_on(frame, evaluate_arguments(frame));
  }
}

}  // namespace taper::detail::cpu
