#pragma once

// The tests in this folder use only what a user can.

#include <taper/taper.h>

#include "tests/support/expect.h"
#include "tests/support/pair.h"

namespace taper::test {

/// A Pair of vectors that hold `a` and `b` throughout.
inline Tensor filled_pair(double a, double b, const Shape& sizes = {3}) {
  return pair(full(sizes, a), full(sizes, b));
}

inline Tensor first(const Tensor& x) { return inner_tensors(x)[0]; }
inline Tensor second(const Tensor& x) { return inner_tensors(x)[1]; }

inline void expect_pair(const Tensor& actual, const Tensor& a, const Tensor& b,
                        std::source_location where = std::source_location::current()) {
  const auto trace = trace_to(where);
  ASSERT_TRUE(actual.defined());
  ASSERT_NE(subclass_of<Pair>(actual), nullptr) << actual;
  EXPECT_EQ(actual.sizes(), a.sizes());
  expect_close(first(actual), a);
  expect_close(second(actual), b);
}

inline void expect_pair(const Tensor& actual, double a, double b,
                        std::source_location where = std::source_location::current()) {
  ASSERT_TRUE(actual.defined());
  expect_pair(actual, full(actual.sizes(), a), full(actual.sizes(), b), where);
}

/// A base for wrappers of one tensor that pass each primitive on to it.
class Single : public WrapperSubclass {
 public:
  std::vector<std::string> inner_names() const override { return {"value"}; }

  std::optional<Tensors> dispatch(const OperatorCall& call) const override {
    Tensors results = call.map([&](const Tensor& x) { return unwrap(x); }).run();
    for (size_t i = 0; i < results.size(); ++i)
      results[i] = wrap(shared_from_this(), {results[i]}, call.result_type(i));
    return results;
  }

  Tensor unwrap(const Tensor& x) const {
    const WrapperSubclass* subclass = wrapper_of(x).get();
    return subclass != nullptr && typeid(*subclass) == typeid(*this) ? first(x) : x;
  }
};

/// Its metadata is a number.
class Tagged : public Single {
 public:
  explicit Tagged(int tag) : tag(tag) {}
  std::string name() const override { return "Tagged" + std::to_string(tag); }
  bool equals(const Subclass& other) const override {
    return tag == static_cast<const Tagged&>(other).tag;
  }

  int tag;
};

inline Tensor tagged(const Tensor& x, int tag) {
  return wrap(std::make_shared<Tagged>(tag), {x}, x);
}

inline constexpr auto doubled = [](const Tensor& x) { return x * 2; };
inline const CompileOptions any_sizes{.dynamic = Dynamic::Always};

}  // namespace taper::test
