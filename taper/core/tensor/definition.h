#pragma once

// Turns the definition of an operator, a struct of static members, into an Operator.
//
// Each has a `schema`, whose parameters match the C++ parameters `args` one to one.
//
//   Primitive:  form                        Form::Map, Reduce, Write, Host or View
//               infer(args)                 TensorType, or TensorTypes for a Host primitive
//               vjp(Tape&, args)            or `static constexpr bool differentiable = false`
//               lower(Lowering&, at, args)  Map, Reduce and View: the element at an Index
//               lower(Lowering&, args)      Write
//               run(results, args)          Host
//   Composite:  body(args)                  Tensor, Tensors, std::array of Tensor, or void
//               vjp(Tape&, args)            only where accuracy or memory needs its own rule
//               infer(args)                 only if a back end may keep it whole
//
// The optional members of Operator (`traits`, `is_check`, `detaches`, `addresses_storage`,
// `scatter(source, args)`, `view_or_copy(args)`) are picked up by name. Errors need not name the
// operator; dispatch does.

#include <array>
#include <tuple>
#include <type_traits>
#include <utility>

#include "taper/core/base/export.h"
#include "taper/core/tensor/dispatch.h"
#include "taper/core/tensor/operator.h"

namespace taper::detail {

template <class Definition>
concept Composite = requires { &Definition::body; };

template <class Definition>
concept Primitive =
    requires { Definition::form, &Definition::infer; } &&
    (requires { &Definition::lower; } || requires { &Definition::run; } || Definition::addresses_storage) &&
    (requires { &Definition::vjp; } || !Definition::differentiable);

template <class Function>
struct Signature;

template <class Result, class... Parameters>
struct Signature<Result (*)(Parameters...)> {
  using Returned = Result;
  static constexpr size_t arity = sizeof...(Parameters);
  template <size_t I>
  using Parameter = std::decay_t<std::tuple_element_t<I, std::tuple<Parameters...>>>;

  /// Converts as a call of the function would, so that each argument is boxed as its parameter.
  static Results dispatch_as(const Operator& op, const std::decay_t<Parameters>&... values) {
    const std::array<Argument, arity> arguments = {Argument(values)...};
    return dispatch(op, arguments);
  }
};

/// Calls `function(leading..., arguments...)`, unboxing each argument as its parameter.
template <auto function, class... Leading>
decltype(auto) call_unboxed([[maybe_unused]] Arguments arguments, Leading&... leading) {
  using S = Signature<decltype(function)>;
  constexpr size_t skipped = sizeof...(Leading);
  return [&]<size_t... I>(std::index_sequence<I...>) -> decltype(auto) {
    return function(leading...,
                    unbox<typename S::template Parameter<skipped + I>>(arguments[I])...);
  }(std::make_index_sequence<S::arity - skipped>());
}

template <class Definition>
constexpr auto main_function() {
  if constexpr (Composite<Definition>) {
    return &Definition::body;
  } else {
    return &Definition::infer;
  }
}

template <class Definition>
using SignatureOf = Signature<decltype(main_function<Definition>())>;

template <class Definition>
Results run_body(Arguments arguments) {
  using Returned = SignatureOf<Definition>::Returned;
  if constexpr (std::is_void_v<Returned>) {
    call_unboxed<&Definition::body>(arguments);
    return {};
  } else if constexpr (std::is_same_v<Returned, Tensor>) {
    return {call_unboxed<&Definition::body>(arguments)};
  } else {
    const Returned tensors = call_unboxed<&Definition::body>(arguments);
    return {tensors.begin(), tensors.end()};
  }
}

template <class D>
void add_loop_rules(Operator& op) {
  op.form = D::form;
  if constexpr (D::form == Form::Host || D::form == Form::Mutation) {
    op.run = [](const Results& out, Arguments a) { call_unboxed<&D::run>(a, out); };
  } else if constexpr (D::form == Form::Write) {
    op.lower_writes = [](Lowering& loop, Arguments a) { call_unboxed<&D::lower>(a, loop); };
  } else if constexpr (requires { D::addresses_storage; }) {
    op.addresses_storage = D::addresses_storage;
  } else {
    op.lower = [](Lowering& loop, const Index& at, Arguments a) {
      return call_unboxed<&D::lower>(a, loop, at);
    };
  }
}

/// Starts an operator that lives as long as the process.
TAPER_API Operator& new_operator(Schema schema);
TAPER_API Operator& new_operator(std::string_view schema, size_t arity,
                                 const OperatorTraits& traits = {});

template <class D>
const Operator& make_operator() {
  static_assert(Composite<D> || Primitive<D>, "a rule is missing; see the top of this file");
  OperatorTraits traits;
  if constexpr (requires { D::traits; }) traits = D::traits;
  Operator& op = new_operator(D::schema, SignatureOf<D>::arity, traits);
  if constexpr (Composite<D>) {
    op.body = &run_body<D>;
  } else {
    add_loop_rules<D>(op);
  }
  if constexpr (requires { &D::infer; }) {
    op.infer = [](Arguments a) { return TensorTypes{call_unboxed<&D::infer>(a)}; };
  }
  if constexpr (requires { &D::vjp; }) {
    op.vjp = [](Tape& tape, Arguments a) { call_unboxed<&D::vjp>(a, tape); };
  }
  if constexpr (requires { &D::scatter; }) {
    op.scatter = [](const Tensor& from, Arguments a) { return call_unboxed<&D::scatter>(a, from); };
  }
  if constexpr (requires { &D::view_or_copy; }) {
    op.view_or_copy = [](Arguments a) { return call_unboxed<&D::view_or_copy>(a); };
  }
  if constexpr (requires { D::is_check; }) op.is_check = D::is_check;
  if constexpr (requires { D::detaches; }) op.detaches = D::detaches;
  return op;
}

template <class Definition>
const Operator& operator_of() {
  static const Operator& op = make_operator<Definition>();
  return op;
}

/// Enters dispatch, and returns what the definition's `body` does, or a primitive's result.
template <class Definition, class... Values>
auto call(const Values&... values) {
  using Returned = SignatureOf<Definition>::Returned;
  Results results = SignatureOf<Definition>::dispatch_as(operator_of<Definition>(), values...);
  if constexpr (std::is_same_v<Returned, Tensor> || std::is_same_v<Returned, TensorType>) {
    return Tensor(std::move(results.front()));
  } else if constexpr (std::is_same_v<Returned, Tensors> || std::is_same_v<Returned, TensorTypes>) {
    return Tensors(results.begin(), results.end());
  } else if constexpr (!std::is_void_v<Returned>) {
    Returned tensors;
    std::move(results.begin(), results.end(), tensors.begin());
    return tensors;
  }
}

}  // namespace taper::detail
