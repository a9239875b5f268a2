#pragma once

// The wrapper that docs/subclasses.md builds. It uses only what a user can.

#include "taper/core/tensor/subclass.h"

namespace taper::test {

/// Two tensors that go through every operator side by side.
class Pair : public WrapperSubclass {
 public:
  std::string name() const override { return "Pair"; }
  std::vector<std::string> inner_names() const override { return {"a", "b"}; }

  std::optional<Tensors> dispatch(const OperatorCall& call) const override {
    const auto run_on = [&](size_t side) {
      const auto unwrap = [&](const Tensor& x) {
        return subclass_of<Pair>(x) ? inner_tensors(x)[side] : x;
      };
      return call.map(unwrap).run();
    };
    const Tensors a = run_on(0);
    const Tensors b = run_on(1);
    Tensors results;
    for (size_t i = 0; i < a.size(); ++i)
      results.push_back(wrap(shared_from_this(), {a[i], b[i]}, call.result_type(i)));
    return results;
  }
};

/// `a` and `b` have the same dtype and layout.
inline Tensor pair(const Tensor& a, const Tensor& b) {
  static const auto subclass = std::make_shared<Pair>();
  return wrap(subclass, {a, b}, a);
}

}  // namespace taper::test
