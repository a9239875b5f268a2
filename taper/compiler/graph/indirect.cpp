#include "taper/compiler/graph/indirect.h"

#include "taper/core/tensor/definition.h"

namespace taper::detail {

const Operator& call_operator() {
  static const Operator& op = new_operator("prims::call(Any callee) -> Any", 1);
  return op;
}

const Operator& getitem_operator() {
  static const Operator& op = new_operator("prims::getitem(Any self, Any key) -> Any", 2);
  return op;
}

const Operator& draw_operator() {
  static const Operator& op =
      new_operator("prims::draw(int count=1) -> (SymInt seed, SymInt counter)", 1);
  return op;
}

}  // namespace taper::detail
