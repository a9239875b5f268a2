#include "taper/compiler/fx/argument.h"

#include <fmt/std.h>

#include <variant>

#include "taper/compiler/fx/calls.h"
#include "taper/compiler/fx/interpreter.h"
#include "taper/compiler/fx/state.h"
#include "taper/core/base/fail.h"
#include "taper/core/base/join.h"
#include "taper/core/base/scanner.h"

namespace taper::fx {

using detail::fail;

struct Argument::Data {
  struct Object {
    std::shared_ptr<void> pointer;
    const std::type_info* type;
  };

  template <class T>
  static std::shared_ptr<const Data> holding(T content, int depth = 0) {
    return std::make_shared<const Data>(Content(std::in_place_type<T>, std::move(content)), depth);
  }

  // In the order of Kind.
  using Content = std::variant<std::monostate, Value, Tensor, Scalar, DType, std::string, Arguments,
                               Function, Graph, Object>;
  Content content;
  int depth = 0;
};

namespace {

Function on_arguments(TensorFunction function) {
  if (!function) return nullptr;
  return [function = std::move(function)](const Arguments& arguments) {
    return detail::as_arguments(function(detail::as_tensors(arguments)));
  };
}

}  // namespace

Argument::Argument(const Value& value) : data_(Data::holding(value)) {}
Argument::Argument(const Node& node) : Argument(node.result()) {}
Argument::Argument(const Tensor& tensor)
    : data_(tensor.defined() ? Data::holding(tensor) : nullptr) {}
Argument::Argument(const Scalar& number) : data_(Data::holding(number)) {}
Argument::Argument(DType dtype) : data_(Data::holding(dtype)) {}
Argument::Argument(std::string text) : data_(Data::holding(std::move(text))) {}

Argument::Argument(Arguments list) {
  int depth = 1;
  for (const Argument& item : list) {
    if (item.data_ != nullptr) depth = std::max(depth, item.data_->depth + 1);
  }
  if (depth > max_nesting) fail<ValueError>("lists are nested more than {} deep", max_nesting);
  data_ = Data::holding(std::move(list), depth);
}

Argument::Argument(const Values& list) : Argument(Arguments(list.begin(), list.end())) {}
Argument::Argument(const Tensors& list) : Argument(Arguments(list.begin(), list.end())) {}
Argument::Argument(const Shape& list) : Argument(Arguments(list.begin(), list.end())) {}

Argument::Argument(Function function) {
  if (!function) fail<ValueError>("the function is empty");
  data_ = Data::holding(std::move(function));
}

Argument::Argument(TensorFunction function) : Argument(on_arguments(std::move(function))) {}

Argument::Argument(const Graph& graph)
    : data_(Data::holding(
          detail::FxAccess::graph(detail::GraphState::nested_copy(*detail::ir_of(graph))))) {}

Argument::Argument(std::shared_ptr<void> object, const std::type_info& type) {
  if (object != nullptr) data_ = Data::holding(Data::Object{std::move(object), &type});
}

Argument::Kind Argument::kind() const {
  return data_ == nullptr ? Kind::None : static_cast<Kind>(data_->content.index());
}

template <class T>
const T& Argument::get(const char* expected) const {
  const T* content = data_ != nullptr ? std::get_if<T>(&data_->content) : nullptr;
  if (content == nullptr) fail<ValueError>("expected {}, but got {}", expected, to_string(*this));
  return *content;
}

const Value& Argument::value() const { return get<Value>("a value of a graph"); }
Tensor Argument::tensor() const { return data_ == nullptr ? Tensor() : get<Tensor>("a tensor"); }
const Scalar& Argument::number() const { return get<Scalar>("a number"); }
DType Argument::dtype() const { return get<DType>("a dtype"); }
const std::string& Argument::text() const { return get<std::string>("a text"); }
const Arguments& Argument::list() const { return get<Arguments>("a list"); }
const Graph& Argument::graph() const { return get<Graph>("a graph"); }

Shape Argument::shape() const {
  Shape numbers;
  for (const Argument& item : list()) numbers.push_back(item.number().to_int());
  return numbers;
}

Function Argument::function() const {
  if (kind() != Kind::Graph) return get<Function>("a function");
  return [graph = graph()](const Arguments& inputs) { return Interpreter(graph).run(inputs); };
}

const void* Argument::object_of_type(const std::type_info& type) const {
  const auto& object = get<Data::Object>("an object");
  if (*object.type != type) fail<ValueError>("expected a {}, but got a {}", type, *object.type);
  return object.pointer.get();
}

const void* Argument::identity() const {
  switch (kind()) {
    case Kind::Tensor: return std::get<Tensor>(data_->content).handle().get();
    case Kind::Object: return std::get<Data::Object>(data_->content).pointer.get();
    case Kind::Function:
    case Kind::Graph: return data_.get();
    default: return nullptr;
  }
}

bool Argument::equals(const Argument& other) const {
  if (kind() != other.kind()) return false;
  switch (kind()) {
    case Kind::Value: return value() == other.value();
    case Kind::Number: return detail::identical(number(), other.number());
    case Kind::DType: return dtype() == other.dtype();
    case Kind::Text: return text() == other.text();
    case Kind::List: return list() == other.list();
    default: return identity() == other.identity();
  }
}

std::string to_string(const Argument& argument) {
  using Kind = Argument::Kind;
  switch (argument.kind()) {
    case Kind::None: return "None";
    case Kind::Value: return '%' + detail::quote_unless_word(argument.value().name(), ".");
    case Kind::Tensor: return "a tensor " + to_string(argument.tensor().handle()->type);
    case Kind::Number: return to_string(argument.number());
    case Kind::DType: return to_string(argument.dtype());
    case Kind::Text: return detail::quote(argument.text());
    case Kind::Function: return "a function";
    case Kind::Graph: return "a graph";
    case Kind::Object: return "an object";
    case Kind::List: break;
  }
  std::vector<std::string> items;
  for (const Argument& item : argument.list()) items.push_back(to_string(item));
  return fmt::format("[{}]", detail::join(items));
}

}  // namespace taper::fx
