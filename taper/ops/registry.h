#pragma once

#include <map>
#include <string>
#include <string_view>

#include "taper/ops/in_place.h"
#include "taper/tensor/definition.h"

namespace taper::detail {

/// Every operator by qualified name, for code that meets operators as text.
class Registry {
 public:
  using Operators = std::map<std::string, const Operator*, std::less<>>;

  static const Registry& instance();

  /// Null if there is none. `name` is as in "aten::add.Tensor".
  const Operator* find(std::string_view name) const;
  const Operators& operators() const { return operators_; }

  template <class... Definitions>
  void add() {
    (insert(operator_of<Definitions>()), ...);
  }

  /// Adds operators together with their `out=` forms.
  template <class... Definitions>
  void add_with_out() {
    add<Definitions...>();
    (insert(make_out_form(operator_of<Definitions>())), ...);
  }

  /// Adds operators together with their in-place and `out=` forms.
  template <class... Definitions>
  void add_with_in_place() {
    add_with_out<Definitions...>();
    (insert(in_place_operator_of<Definitions>()), ...);
  }

 private:
  void insert(const Operator& op);

  Operators operators_;
};

// One for each file of operators. registry.cpp calls them all.
void register_copy(Registry& registry);
void register_mutation(Registry& registry);
void register_reshape(Registry& registry);
void register_slice(Registry& registry);
void register_strided(Registry& registry);
void register_windows(Registry& registry);

}  // namespace taper::detail
