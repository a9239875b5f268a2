#pragma once

// One statement of a random program, which can be both run and printed.

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <type_traits>
#include <vector>

#include "taper/core/tensor/tensor.h"

namespace taper::test {

enum class Var : int {};
using Vars = std::vector<Var>;
using Scope = std::map<Var, Tensor>;

/// A number, or a size read when the step runs, which lets one program take many sizes.
struct Extent {
  Extent(int64_t number) : number(number) {}
  Extent(Var tensor, int64_t dim) : tensor(tensor), number(dim) {}

  std::optional<Var> tensor;
  int64_t number;
};
using Extents = std::vector<Extent>;

/// A variable or a number.
struct Term {
  Term(Var tensor) : tensor(tensor) {}
  Term(Scalar number) : number(std::move(number)) {}

  std::optional<Var> tensor;
  Scalar number;
};

/// Whether this thread's steps use float32 in place of the 16-bit floats.
bool& widens_narrow_floats();

// What an argument is when its step runs.
Tensor evaluate(Var var, const Scope& scope);
Tensors evaluate(const Vars& vars, const Scope& scope);
SymInt evaluate(const Extent& extent, const Scope& scope);
Shape evaluate(const Extents& extents, const Scope& scope);
Operand evaluate(const Term& term, const Scope& scope);
DType evaluate(DType dtype, const Scope& scope);
template <class Constant>
const Constant& evaluate(const Constant& constant, const Scope& /*scope*/) {
  return constant;
}

/// Spells arguments as C++, and notes the variables among them.
struct Speller {
  std::string operator()(Var var);
  std::string operator()(const Vars& vars);
  std::string operator()(const Extent& extent);
  std::string operator()(const Extents& extents);
  std::string operator()(const Term& term);
  std::string operator()(const Scalar& number);
  std::string operator()(const std::vector<Scalar>& numbers);
  std::string operator()(const Shape& shape);
  std::string operator()(const Dims& dims);
  std::string operator()(DType dtype);
  std::string operator()(KeepDim keepdim);
  template <class Number>
    requires std::is_arithmetic_v<Number>
  std::string operator()(Number number) {
    return (*this)(Scalar(number));
  }

  Vars read;
};

struct Step {
  /// Use the macros below.
  template <class Function, class... Arguments>
  Step(const char* name, const char* suffix, Function function, const Arguments&... arguments)
      : action([=](const Scope& scope) -> Tensor {
          return Tensor(function(evaluate(arguments, scope)...));
        }),
        is_statement(std::is_reference_v<decltype(function(evaluate(arguments, Scope())...))>) {
    Speller spell;
    describe(name, {spell(arguments)...}, suffix);
    operands = std::move(spell.read);
  }

  void run(Scope& scope) const;

  std::function<Tensor(const Scope&)> action;
  /// It returns a reference to an argument, as in-place operators do, and so names no result.
  bool is_statement;
  std::string expression;
  Vars operands;
  std::optional<Var> result;
  bool no_grad = false;

 private:
  void describe(const char* name, const std::vector<std::string>& arguments, const char* suffix);
};
using Steps = std::vector<Step>;

std::string to_string(const Step& step);

}  // namespace taper::test

/// The step `function(...)`.
#define STEP(function, ...)                                                                       \
  Step {                                                                                          \
    #function, "", [](const auto&... a) -> decltype(auto) { return function(a...); }, __VA_ARGS__ \
  }

/// The step `function(...).member`, for an operator with several results.
#define STEP_PART(function, member, ...)                                                      \
  Step {                                                                                      \
    #function, "." #member, [](const auto&... a) -> Tensor { return function(a...).member; }, \
        __VA_ARGS__                                                                           \
  }
