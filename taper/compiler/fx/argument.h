#pragma once

#include <functional>
#include <initializer_list>
#include <memory>
#include <string>
#include <type_traits>
#include <typeinfo>
#include <utility>
#include <vector>

#include "taper/core/base/export.h"
#include "taper/core/tensor/tensor.h"

namespace taper::detail {
struct FxAccess;
}

TAPER_API_BEGIN

namespace taper::fx {

class Argument;
class Graph;
class Node;
class Value;

using Arguments = std::vector<Argument>;
using Keywords = std::vector<std::pair<std::string, Argument>>;
using Function = std::function<Arguments(const Arguments&)>;
using TensorFunction = std::function<Tensors(const Tensors&)>;

/// What a node takes, or what a value is while its graph runs. It never changes.
///
/// Braces make a list, as in `{x, {2, 3}}`, but empty braces make None: an empty list is `Shape()`.
class Argument {
 public:
  enum class Kind : uint8_t {
    None,
    Value,
    Tensor,
    Number,
    DType,
    Text,
    List,
    Function,
    Graph,
    Object,
  };

  Argument() = default;
  Argument(const Value& value);
  /// The node's only result.
  Argument(const Node& node);
  /// An undefined tensor is None.
  Argument(const Tensor& tensor);
  Argument(const Scalar& number);
  template <std::convertible_to<Scalar> T>
  Argument(const T& number) : Argument(Scalar(number)) {}
  Argument(DType dtype);
  Argument(MemoryFormat format) : Argument(static_cast<int>(format)) {}
  Argument(std::string text);
  Argument(const char* text) : Argument(std::string(text)) {}

  Argument(Arguments list);
  Argument(std::initializer_list<Argument> list) : Argument(Arguments(list)) {}
  Argument(const std::vector<Value>& list);
  Argument(const Tensors& list);
  Argument(const Shape& list);

  Argument(Function function);
  Argument(TensorFunction function);
  /// Keeps a copy that cannot be edited.
  Argument(const Graph& graph);
  /// Anything else, for a Function to read.
  template <class T>
  Argument(std::shared_ptr<T> object)
      : Argument(std::const_pointer_cast<std::remove_const_t<T>>(std::move(object)), typeid(T)) {}

  Kind kind() const;

  // These throw ValueError for an argument of another kind.

  const Value& value() const;
  /// Undefined for None.
  Tensor tensor() const;
  const Scalar& number() const;
  DType dtype() const;
  const std::string& text() const;
  const Arguments& list() const;
  /// A list of integers.
  Shape shape() const;
  /// A graph is a function too.
  Function function() const;
  const Graph& graph() const;
  template <class T>
  const T& object() const {
    return *static_cast<const T*>(object_of_type(typeid(T)));
  }

  /// Numbers are equal if they are the same expression of the same dtype. Tensors, functions,
  /// graphs and objects are equal only to themselves.
  friend bool operator==(const Argument& a, const Argument& b) { return a.equals(b); }

 private:
  friend struct detail::FxAccess;
  struct Data;

  Argument(std::shared_ptr<void> object, const std::type_info& type);

  template <class T>
  const T& get(const char* expected) const;
  const void* object_of_type(const std::type_info& type) const;
  /// The same for all arguments that hold one tensor, function, graph or object. Otherwise null.
  const void* identity() const;
  bool equals(const Argument& other) const;

  std::shared_ptr<const Data> data_;
};

std::string to_string(const Argument& argument);

}  // namespace taper::fx

TAPER_API_END
