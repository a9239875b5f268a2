// Tangents of another subclass than the traced one. The wrappers here are small models of a
// distributed tensor and of a collective's pending result.

#include "tests/subclasses/support.h"

namespace taper::test {
namespace {

enum class Placement : uint8_t { Replicate, Partial, Shard };

/// The first of two ranks' part of a vector. A shard is its first half.
class Placed final : public Single {
 public:
  explicit Placed(Placement placement) : placement(placement) {}

  static Tensor make(const Tensor& local, Placement placement) {
    const SymInt length = local.size(0) * (placement == Placement::Shard ? 2 : 1);
    return wrap(std::make_shared<Placed>(placement), {local}, {local.dtype(), {length}});
  }

  std::string name() const override {
    return std::array{"Replicate", "Partial", "Shard"}[static_cast<size_t>(placement)];
  }
  bool equals(const Subclass& other) const override {
    return placement == static_cast<const Placed&>(other).placement;
  }

  std::optional<Tensors> dispatch(const OperatorCall& call) const override {
    // A copy's strides are those of the whole vector, which suit the part too.
    return call.is_pointwise() || call.name() == "convert" ? Single::dispatch(call) : std::nullopt;
  }

  Tensor traced_tangent(const Tensor& output) const override {
    return placement == Placement::Partial ? make(first(output), Placement::Replicate) : output;
  }

  Tensor coerce_tangent(const Tensor& tangent, const WrapperSubclass* expected) const override {
    ++conversions;
    const auto* wanted = dynamic_cast<const Placed*>(expected);
    if (wanted == nullptr || placement != Placement::Replicate) return {};
    return make(first(tangent).slice(0, 0, tangent.size(0) / 2), wanted->placement);
  }

  Placement placement;
  static inline int conversions = 0;
};

/// Views stay pending, and any other use waits.
class Pending final : public Single {
 public:
  static Tensor make(const Tensor& x) { return wrap(std::make_shared<Pending>(), {x}, x); }

  std::string name() const override { return "Pending"; }
  bool accepts(const Subclass& /*other*/) const override { return true; }

  std::optional<Tensors> dispatch(const OperatorCall& call) const override {
    if (call.is_view()) return Single::dispatch(call);
    return call.map([&](const Tensor& x) { return subclass_of<Pending>(x) ? plain_values(x) : x; })
        .run();
  }

  Tensor plain_values(const Tensor& x) const override {
    ++waits;
    return first(x);
  }
  Tensor traced_tangent(const Tensor& output) const override { return first(output); }
  Tensor coerce_tangent(const Tensor& tangent, const WrapperSubclass* expected) const override {
    return expected == nullptr ? plain_values(tangent) : Tensor();
  }

  static inline int waits = 0;
};

Tensor compiled_gradient(const Tensor& x, const Tensor& tangent) {
  x.requires_grad_();
  return grad(compile(doubled)(x), x, {.grad_outputs = {tangent}});
}

TEST(Tangents, T11_subclass_then_layout_then_inner_tensors_are_converted) {
  const Tensor values = arange(6, DType::Float32).view({3, 2}).t();
  const Tensor x = pair(ones({2, 3}), ones({2, 3}));
  expect_pair(compiled_gradient(x, pair(Pending::make(values), ones({}).expand({2, 3}))),
              values * 2, full({2, 3}, 2.0));

  const Tensor replicated =
      Placed::make(Pending::make(arange(4, DType::Float32)), Placement::Replicate);
  const Tensor gradient = compiled_gradient(Placed::make(ones({2}), Placement::Shard), replicated);
  EXPECT_EQ(wrapper_of(gradient)->name(), "Shard");
  EXPECT_EQ(gradient.sizes(), (Shape{4}));
  EXPECT_EQ(wrapper_of(first(gradient)), nullptr);
  expect_values(first(gradient), {0, 2});
}

TEST(Tangents, T12_only_a_mismatch_calls_the_hook) {
  const Tensor x = Placed::make(ones({2}), Placement::Shard);
  Placed::conversions = 0;
  expect_values(first(compiled_gradient(x, Placed::make(ones({2}), Placement::Shard))), {2, 2});
  EXPECT_EQ(Placed::conversions, 0);
  expect_values(first(compiled_gradient(x, Placed::make(ones({4}), Placement::Replicate))), {2, 2});
  EXPECT_EQ(Placed::conversions, 1);
}

TEST(Tangents, T12_a_missing_or_declining_hook_names_both_types) {
  expect_error<AutogradError>([] { compiled_gradient(ones({3}), filled_pair(1, 2)); },
                              "expects a plain tensor as a tangent, but got Pair");
  expect_error<AutogradError>(
      [] { compiled_gradient(filled_pair(1, 2), Pending::make(ones({3}))); },
      "expects Pair as a tangent, but got Pending");
  expect_error<AutogradError>([] { compiled_gradient(tagged(ones({3}), 1), tagged(ones({3}), 2)); },
                              "expects Tagged1 as a tangent, but got Tagged2");
}

TEST(Tangents, T13_an_output_chooses_the_tangent_that_is_traced) {
  Placed::conversions = 0;
  const Tensor gradient = compiled_gradient(Placed::make(ones({2}), Placement::Partial),
                                            Placed::make(full({2}, 3.0), Placement::Replicate));
  EXPECT_EQ(Placed::conversions, 0);
  EXPECT_EQ(wrapper_of(gradient)->name(), "Replicate");
  expect_values(first(gradient), {6, 6});
}

TEST(Tangents, inner_tensors_of_other_sizes_or_dtypes_are_refused) {
  expect_error<AutogradError>(
      [] { compiled_gradient(filled_pair(1, 2), pair(ones({3}), ones({2}))); },
      "expects float32[3] inside a tangent, but got float32[2]");
  expect_error<AutogradError>(
      [] { compiled_gradient(filled_pair(1, 2), pair(ones({3}), ones({3}, DType::Int8))); },
      "but got int8[3]");
}

TEST(Tangents, a_pending_wrapper_waits_at_its_first_real_use) {
  Pending::waits = 0;
  const Tensor view = Pending::make(full({4}, 3.0)).view({2, 2});
  EXPECT_NE(subclass_of<Pending>(view), nullptr);
  EXPECT_EQ(Pending::waits, 0);
  expect_pair(filled_pair(1, 2, {2, 2}) + view, 4, 5);
  EXPECT_EQ(Pending::waits, 1);
  expect_values(view, {3, 3, 3, 3});
  expect_values(zeros({2, 2}).copy_(view), {3, 3, 3, 3});

  const Tensor gradient = compiled_gradient(ones({2, 2}), view);
  EXPECT_EQ(wrapper_of(gradient), nullptr);
  expect_values(gradient, {6, 6, 6, 6});
}

}  // namespace
}  // namespace taper::test
