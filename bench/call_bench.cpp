// Times what a call costs besides its arithmetic: compiled calls on four floats, and a custom
// Function's view with and without a function override.

#include <fmt/format.h>
#include <taper/taper.h>

#include <algorithm>
#include <chrono>

#include "tests/support/pair.h"

namespace {

using taper::Tensor;
using taper::Tensors;
using taper::test::pair;

constexpr size_t batches = 501;

template <class Call>
double microseconds_in_batch(const Call& call) {
  constexpr int calls = 1000;
  const auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < calls; ++i) call();
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start)
             .count() /
         calls;
}

/// Over many short batches, so that a disturbance of the machine does not move it.
double median_of(const std::function<double()>& measure) {
  std::vector<double> times(batches);
  std::ranges::generate(times, measure);
  std::ranges::sort(times);
  return times[batches / 2];
}

double compiled_call(const Tensor& x) {
  const auto doubled = taper::compile([](const Tensor& y) { return y * 2; });
  return median_of([&] { return microseconds_in_batch([&] { doubled(x); }); });
}

struct Identity : taper::Function {
  Tensors forward(taper::ForwardContext& /*context*/, const Tensors& x) override { return x; }
  Tensors backward(const taper::BackwardContext& /*context*/, const Tensors& g) const override {
    return g;
  }
};

struct PassThrough : taper::FunctionOverride {
  std::string name() const override { return "PassThrough"; }
  Tensors intercept(const taper::OperatorCall& call) const override { return call.run(); }
};

double cost_of_override(const Tensor& x) {
  const auto applying_to = [](const Tensors& inputs) {
    return microseconds_in_batch([&] { taper::Function::apply(Identity(), inputs); });
  };
  const Tensor overridden = with_override(x, std::make_shared<PassThrough>());
  return median_of([&] { return applying_to({overridden}) - applying_to({x}); });
}

void report(std::string_view name, double microseconds, std::optional<double> target = {}) {
  fmt::print("{:<52}{:>7.3f} µs{}\n", name, microseconds,
             target ? fmt::format("   (target {})", *target) : "");
}

Tensor four_floats() { return taper::ones({4}); }
Tensor pair_of_four_floats() { return pair(four_floats(), four_floats()); }

}  // namespace

int main() {
  report("compiled x * 2, plain", compiled_call(four_floats()), 0.5);
  report("compiled x * 2, Pair", compiled_call(pair_of_four_floats()), 1);
  report("compiled x * 2, Pair of Pairs",
         compiled_call(pair(pair_of_four_floats(), pair_of_four_floats())));
  report("compiled x * 2, plain, with history", compiled_call(four_floats().requires_grad_()));
  report("an override of a Function's view", cost_of_override(four_floats()), 0.4);
  report("an override of a Function's view, with history",
         cost_of_override(four_floats().requires_grad_()), 0.4);
}
