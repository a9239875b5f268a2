#pragma once

// In-place forms, derived from the functional operator.

#include "taper/core/tensor/definition.h"

namespace taper::detail {

/// `name_(self, ...)`: computes `name(self, ...)` and writes it to `self`.
const Operator& make_in_place_form(const Operator& functional);

/// The overload that ATen gives the in-place form of `name.overload`. It is nearly always the same.
std::string_view in_place_overload(std::string_view name, std::string_view overload);

/// Whether the results go to the last parameters, as with `out=`.
bool is_out_form(const Schema& schema);

template <class Definition>
const Operator& in_place_operator_of() {
  static const Operator& op = make_in_place_form(operator_of<Definition>());
  return op;
}

/// Calls the in-place form. That of a Map or Write primitive needs no temporary in eager mode, so
/// an indexed update costs only the elements that it touches.
template <class Definition, class... Values>
const Tensor& call_in_place(const Tensor& self, const Values&... values) {
  SignatureOf<Definition>::dispatch_as(in_place_operator_of<Definition>(), self, values...);
  return self;
}

}  // namespace taper::detail
