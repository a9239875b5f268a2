// The operator table under vmap and in forward mode. Without TAPER_LONG_TESTS, a sample of its
// rows.

#include <algorithm>
#include <cstdlib>

#include "taper/autograd/transforms/func.h"
#include "taper/compiler/aot/compile.h"
#include "taper/compiler/aot/emit.h"
#include "tests/ops/running.h"

namespace taper::test {
namespace {

constexpr int64_t sample_count = 3;

/// Other values for each sample, close enough to stay in the operator's domain and off its steps.
Tensors inputs_of_sample(const Row& row, int64_t sample) {
  Tensors inputs = row.make_inputs();
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (row.inputs[i].values.empty()) inputs[i].mul_(1 - (static_cast<double>(sample) / 1000));
  }
  return inputs;
}

Tensors with_gradients(Tensors outputs, const Tensors& inputs) {
  const Tensors found = gradients(outputs, inputs);
  for (size_t i = 0, next = 0; i < inputs.size(); ++i) {
    if (!inputs[i].requires_grad()) continue;
    const Tensor gradient = found.empty() ? Tensor() : found[next++];
    outputs.push_back(gradient.defined() ? gradient : zeros_like(inputs[i]));
  }
  return outputs;
}

/// Which of a row's inputs have the samples, and along which dimension.
struct Mapping {
  std::vector<bool> is_mapped;
  int64_t dim = 0;
  /// Whether the loop gives each sample a storage of its own, in which offsets then count.
  bool copies = false;

  Tensors inputs(const Row& row) const {
    Tensors batches = row.make_inputs();
    for (size_t i = 0; i < batches.size(); ++i) {
      Tensors samples;
      for (int64_t s = 0; s < sample_count; ++s) samples.push_back(inputs_of_sample(row, s)[i]);
      if (is_mapped[i]) batches[i] = stack(samples, dim);
    }
    return with_grad(batches);
  }

  Tensors by_loop(const std::function<Tensors(In)>& function, const Tensors& batches) const {
    std::vector<Tensors> results;
    for (int64_t s = 0; s < sample_count; ++s) {
      Tensors sample = batches;
      for (size_t i = 0; i < sample.size(); ++i) {
        if (is_mapped[i]) sample[i] = select(sample[i], dim, s);
        if (is_mapped[i] && copies) sample[i] = clone(sample[i]);
      }
      const Tensors outputs = function(sample);
      results.resize(outputs.size());
      for (size_t k = 0; k < outputs.size(); ++k) results[k].push_back(outputs[k]);
    }
    Tensors stacked;
    for (const Tensors& parts : results) stacked.push_back(stack(parts));
    return stacked;
  }

  Tensors by_vmap(const std::function<Tensors(In)>& function, const Tensors& batches) const {
    VmapOptions options{.in_dims = {}, .randomness = Randomness::Same};
    std::vector<Tensors> arguments;
    for (size_t i = 0; i < batches.size(); ++i) {
      options.in_dims.push_back(is_mapped[i] ? std::optional(dim) : std::nullopt);
      arguments.push_back({batches[i]});
    }
    const auto on_lists = [&](const std::vector<Tensors>& lists) {
      Tensors sample;
      for (const Tensors& list : lists) sample.push_back(list.front());
      return function(sample);
    };
    return detail::run_vmap(on_lists, arguments, options);
  }
};

/// Some samples' results or sizes would depend on their values, go to a tensor that all share,
/// or outgrow their storage.
void allowing_refusals(const Row& row, bool maps_all, const std::function<void()>& check) {
  try {
    check();
  } catch (const ValueError& error) {
    const std::string_view message = error.what();
    const bool reads = message.find("vmap has batched") != std::string_view::npos;
    const bool writes = message.find("all samples share") != std::string_view::npos;
    const bool grows = message.find("cannot grow") != std::string_view::npos;
    if (!(grows && row.name == "resize_") && !(reads && row.has(ReadsValues)) &&
        !(writes && !maps_all))
      throw;
  }
}

void check_vmap(const Row& row, const Mapping& mapping, bool also_compiled) {
  SCOPED_TRACE(::testing::PrintToString(mapping.is_mapped));
  allowing_refusals(row, std::ranges::count(mapping.is_mapped, false) == 0, [&] {
    const auto function = [&](In x) { return run(row, x); };
    const Tensors inputs = mapping.inputs(row);
    const Tensors expected = with_gradients(mapping.by_loop(function, inputs), inputs);
    expect_all_close(with_gradients(mapping.by_vmap(function, inputs), inputs), expected);
    const auto differentiated = [&](In x) {
      const Tensors own = transformed(x, [](const Tensor& input) { return alias(input); });
      return with_gradients(run(row, own), own);
    };
    SCOPED_TRACE("gradients inside");
    expect_all_close(mapping.by_vmap(differentiated, inputs),
                     mapping.by_loop(differentiated, inputs));
    if (!also_compiled) return;
    SCOPED_TRACE("compiled");
    const auto compiled = compile([&](In x) { return mapping.by_vmap(row.function, x); });
    manual_seed(7);
    expect_all_close(with_gradients(compiled(inputs), inputs), expected);
  });
}

void check_forward_mode(const Row& row) {
  const Tensors all = row.make_inputs();
  for (size_t which = 0; which < all.size(); ++which) {
    const Tensor& x = all[which];
    if (!is_floating(x.dtype())) continue;
    SCOPED_TRACE(which);
    const auto function = [&](In moved) {
      Tensors inputs = all;
      inputs[which] = moved[0];
      return run(row, inputs);
    };
    const Tensor direction = view(linspace(0.5, 1.5, x.numel(), x.dtype()), x.sizes());
    const JvpResult result = func::jvp(function, {x}, {direction});
    expect_all_close(result.outputs, function({x}));
    constexpr double step = 1e-6;
    const Tensors above = function({x + direction * step});
    const Tensors below = function({x - direction * step});
    for (size_t k = 0; k < above.size(); ++k) {
      if (!is_floating(above[k].dtype())) continue;
      // Infinities and NaNs have no differences.
      const Tensor has_slope = isfinite(above[k]);
      expect_close(where(has_slope, result.tangents[k], 0),
                   where(has_slope, (above[k] - below[k]) / (2 * step), 0), {{1e-4, 1e-5}});
    }
  }
}

class Transformed : public ::testing::TestWithParam<Family> {
 protected:
  static void for_sampled_rows(Traits excluded, const std::function<void(const Row&)>& check) {
    const detail::ScopedValue engine(detail::current_engine(), detail::Engine::Interpreter);
    const size_t step = std::getenv("TAPER_LONG_TESTS") != nullptr ? 1 : 4;
    const Rows rows = GetParam().rows();
    for (size_t i = 0; i < rows.size(); i += step) {
      SCOPED_TRACE(rows[i].name);
      if (!rows[i].has(excluded) && !rows[i].inputs.empty()) {
        EXPECT_NO_THROW(check(rows[i]));
      }
    }
  }
};

TEST_P(Transformed, vmap_agrees_with_a_loop) {
  for_sampled_rows(NoTraits, [](const Row& row) {
    const size_t count = row.inputs.size();
    const bool reads_layout = row.has(ReadsLayout);
    check_vmap(row, {std::vector(count, true), reads_layout ? 0 : -1, reads_layout}, true);
    for (size_t i = 0; i < count && count > 1; ++i) {
      Mapping one{std::vector(count, false), 0, reads_layout};
      one.is_mapped[i] = true;
      check_vmap(row, one, false);
    }
  });
}

TEST_P(Transformed, forward_mode_agrees_with_finite_differences) {
  for_sampled_rows(CutsGradient, check_forward_mode);
}

INSTANTIATE_TEST_SUITE_P(Operators, Transformed, ::testing::ValuesIn(families()),
                         ::testing::PrintToStringParamName());

}  // namespace
}  // namespace taper::test
