#pragma once

// A composite that is called only by name, from graphs and from ops/functions, is just a schema and
// a function. That costs the build far less than a struct.
//
// As everywhere, a schema leaves out the keywords `device`, `layout`, `pin_memory` and `generator`.

#include <string_view>

#include "taper/ops/composite.h"
#include "taper/ops/registry.h"

namespace taper::detail {

enum class InPlace : bool { No, Too };

class Catalog {
 public:
  explicit Catalog(Registry& registry) : registry_(registry) {}

  /// Registers a composite. `body` is a function, or a lambda without captures, as in definition.h.
  template <class Function>
  void add(std::string_view schema, Function body, InPlace in_place = InPlace::No) {
    add_function(schema, +body, {}, in_place);
  }

  template <class Function>
  void add(std::string_view schema, Function body, const OperatorTraits& traits,
           InPlace in_place = InPlace::No) {
    add_function(schema, +body, traits, in_place);
  }

 private:
  using Erased = void (*)();
  using Invoker = Results (*)(Erased body, Arguments arguments);

  template <class Returned, class... Parameters>
  static Results invoke(Erased erased, [[maybe_unused]] Arguments arguments) {
    const auto body = reinterpret_cast<Returned (*)(Parameters...)>(erased);
    const auto run = [&]<size_t... I>(std::index_sequence<I...>) {
      return body(unbox<std::decay_t<Parameters>>(arguments[I])...);
    };
    if constexpr (std::is_void_v<Returned>) {
      run(std::index_sequence_for<Parameters...>());
      return {};
    } else {
      return results_of(run(std::index_sequence_for<Parameters...>()));
    }
  }

  template <class Returned, class... Parameters>
  void add_function(std::string_view schema, Returned (*body)(Parameters...),
                    const OperatorTraits& traits, InPlace in_place) {
    add_erased(schema, sizeof...(Parameters), invoke<Returned, Parameters...>,
               reinterpret_cast<Erased>(body), traits, in_place);
  }

  static Results results_of(const Tensor& result);
  static Results results_of(const Tensors& results);
  void add_erased(std::string_view schema, size_t arity, Invoker invoker, Erased body,
                  const OperatorTraits& traits, InPlace in_place);

  Registry& registry_;
};

}  // namespace taper::detail
