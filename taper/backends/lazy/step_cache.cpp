#include "taper/backends/lazy/step_cache.h"

#include <algorithm>
#include <bit>

#include "taper/ops/support.h"

namespace taper::detail::lazy {
namespace {

constexpr size_t most_programs = 64;

enum class NumberRole : uint8_t { Setting, Position, Data };

NumberRole role_of(const Node& node, size_t argument) {
  const Schema::Parameter& parameter = node.op->schema.parameters[argument];
  if (!parameter.is_run_time()) return NumberRole::Setting;
  if (parameter.type.kind == Schema::Kind::SymInt)
    return node.op->traits.is_random ? NumberRole::Data : NumberRole::Position;
  // An `alpha` of one costs no multiplication.
  const Scalar* fallback =
      parameter.default_value ? std::get_if<Scalar>(&parameter.default_value->value) : nullptr;
  const bool is_unit = fallback != nullptr && identical(*fallback, Scalar(1)) &&
                       is_constant(node.arguments[argument].scalar(), 1);
  return is_unit ? NumberRole::Setting : NumberRole::Data;
}

/// Reads a step into its structure and its numbers.
class StepReader {
 public:
  explicit StepReader(const Step& step) {
    add(step.inputs.size());
    for (const Tensor& input : step.inputs) define(input);
    add(step.nodes.size());
    for (const Node* node : step.nodes) {
      add(std::bit_cast<intptr_t>(node->op));
      for (size_t i = 0; i < node->arguments.size(); ++i) read(*node, i);
      add(node->results.size());
      for (const Tensor& result : node->results) define(result);
    }
    add(step.writes.size());
    for (const Graph::Write& write : step.writes) use(write.value);
    for (const Tensor& output : step.outputs) use(output);
  }

  std::vector<int64_t> structure;
  std::vector<Word> numbers;
  std::vector<bool> is_data;

 private:
  enum class Tag : uint8_t { None, Tensor, List, Setting, Number, Shape, DType, Text };

  template <class... Words>
  void add(Words... words) {
    (structure.push_back(static_cast<int64_t>(words)), ...);
  }

  void add_list(const Shape& list) {
    add(list.size());
    for (const SymInt& item : list) add(item.value());
  }

  void define(const Tensor& value) {
    const TensorType& type = value.handle()->type;
    add(type.dtype);
    add_list(type.sizes);
    add_list(type.strides);
    ids_.emplace(key_of(value), ids_.size() + 1);
  }

  void use(const Tensor& value) { add(value.defined() ? ids_.at(key_of(value)) : 0); }

  void read_number(const Scalar& number, NumberRole role) {
    const Word bits = number.repr().bits();
    if (role == NumberRole::Setting) return add(Tag::Setting, number.dtype(), bits);
    add(Tag::Number, number.dtype(), role == NumberRole::Position && bits < 0);
    numbers.push_back(bits);
    is_data.push_back(role == NumberRole::Data);
  }

  void read(const Node& node, size_t position) {
    const Argument& argument = node.arguments[position];
    if (const auto* value = argument.get_if<Tensor>()) {
      add(Tag::Tensor);
      use(*value);
    } else if (const auto* number = argument.get_if<Scalar>()) {
      read_number(*number, role_of(node, position));
    } else if (const auto* list = argument.get_if<Shape>()) {
      add(Tag::Shape);
      add_list(*list);
    } else if (const auto* values = argument.get_if<Tensors>()) {
      add(Tag::List, values->size());
      for (const Tensor& item : *values) use(item);
    } else if (const auto* dtype = argument.get_if<DType>()) {
      add(Tag::DType, *dtype);
    } else if (const auto* text = argument.get_if<std::string>()) {
      add(Tag::Text, text->size());
      for (const char letter : *text) add(letter);
    } else {
      add(Tag::None);
    }
  }

  ValueMap<size_t> ids_;
};

Scalar symbol_for(const Scalar& number, NumberRole role) {
  if (number.dtype() == DType::Bool) return make_bool_symbol("flag");
  if (number.dtype() == DType::Float64) return make_float_symbol("number");
  const int64_t value = number.repr().bits();
  if (role == NumberRole::Data) return make_int_symbol("number");
  return make_int_symbol("position", value < 0 ? Range{.upper = -1} : Range{.lower = 0}, value);
}

Graph graph_with_inputs(const Step& step, const std::vector<bool>& is_input) {
  Graph graph = step.graph();
  auto next = is_input.begin();
  for (Node& node : graph.nodes) {
    for (size_t i = 0; i < node.arguments.size(); ++i) {
      auto* number = node.arguments[i].get_if<Scalar>();
      const NumberRole role = number != nullptr ? role_of(node, i) : NumberRole::Setting;
      if (role != NumberRole::Setting && *next++)
        *number = graph.symbols.emplace_back(symbol_for(*number, role));
    }
  }
  verify(graph);
  return graph;
}

}  // namespace

StepCache::Found StepCache::find_or_compile(const Step& step, Engine& engine) {
  const StepReader reader(step);
  const auto known = std::ranges::find(entries_, reader.structure, &Entry::structure);
  std::vector<bool> is_input = known != entries_.end() ? known->is_input : reader.is_data;
  std::vector<Word> symbols;
  for (size_t i = 0; i < is_input.size(); ++i) {
    if (known != entries_.end() && known->numbers[i] != reader.numbers[i]) is_input[i] = true;
    if (is_input[i]) symbols.push_back(reader.numbers[i]);
  }
  const bool is_new = known == entries_.end() || is_input != known->is_input;
  if (is_new) {
    entries_.emplace_front(reader.structure, reader.numbers, is_input,
                           engine.compile(graph_with_inputs(step, is_input)));
    if (known != entries_.end()) entries_.erase(known);
    if (entries_.size() > most_programs) entries_.pop_back();
  } else {
    entries_.splice(entries_.begin(), entries_, known);
  }
  return {entries_.front().program, std::move(symbols), is_new};
}

}  // namespace taper::detail::lazy
