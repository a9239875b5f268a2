// Programs that outlive their traces, and their processes.

#include <fmt/format.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "taper/compiler/aot/save.h"
#include "taper/runtime/timeline.h"
#include "taper/taper.h"
#include "tests/support/expect.h"
#include "tests/support/pair.h"

namespace taper::test {
namespace {

namespace fs = std::filesystem;
using detail::save_compiled;
using detail::runtime::LoadedProgram;

template <class... Arguments>
detail::FlatValues call_loaded(const LoadedProgram& program, const Arguments&... arguments) {
  detail::FlatValues flat;
  (detail::Flat<Arguments>::add(flat, arguments), ...);
  return program.call(flat);
}

template <class Function, class... Arguments>
LoadedProgram reloaded(const Function& compiled, const Arguments&... arguments) {
  const auto [bytes, captured] = save_compiled(compiled, {}, arguments...);
  LoadedProgram program(bytes);
  program.bind(captured);
  return program;
}

std::string bits_of(const Tensor& x) {
  const Tensor dense = x.detach().contiguous();
  return {static_cast<const char*>(dense.data_ptr()),
          static_cast<size_t>(x.numel().value() * itemsize(x.dtype()))};
}

struct SmallNetwork : nn::Module {
  nn::Child<nn::Linear> up = register_module("up", nn::Linear(4, 8));
  nn::Child<nn::Dropout> drop = register_module("drop", nn::Dropout(0.25));
  nn::Child<nn::Linear> down = register_module("down", nn::Linear(8, 1));

  Tensor operator()(const Tensor& x) const { return down(drop(tanh(up(x)))); }
};

class SavedStep : public testing::Test {
 protected:
  using Loss = std::function<Tensors(const Tensor& x, const Tensor& y)>;

  ~SavedStep() override { fs::remove_all(folder_); }

  /// The first of the function's results is the loss. Returns what the other process has left.
  StateDict expect_same_bits_elsewhere(const Loss& loss) {
    const auto step = compile(
        [&](const Tensor& x, const Tensor& y) {
          optimizer_.zero_grad();
          Tensors results = loss(x, y);
          results[0].backward();
          optimizer_.step();
          for (Tensor& result : results) result = result.detach();
          return results;
        },
        {.shapes = {{Dim("batch")}, {Dim("batch")}}});
    StateDict tensors = optimizer_.state_dict();
    for (const auto& [name, parameter] : model.named_parameters())
      tensors["model." + name] = parameter;
    std::ofstream(folder_ / "step", std::ios::binary)
        << save_compiled(step, tensors, randn({6, 4}), randn({6, 1})).bytes;

    constexpr std::array<int64_t, 4> batches = {5, 33, 2, 12};
    for (size_t n = 0; n < batches.size(); ++n) {
      tensors[fmt::format("x.{}", n)] = randn({batches[n], 4});
      tensors[fmt::format("y.{}", n)] = randn({batches[n], 1}) + (n % 2 == 0 ? 1 : -1);
    }
    save_safetensors(folder_ / "in.safetensors", tensors, {{"seed", "5"}});
    const std::string weight_before = bits_of(tensors.at("model.up.weight"));
    manual_seed(5);
    for (size_t n = 0; n < batches.size(); ++n) {
      const Tensors results =
          step(tensors.at(fmt::format("x.{}", n)), tensors.at(fmt::format("y.{}", n)));
      for (size_t i = 0; i < results.size(); ++i)
        tensors[fmt::format("result.{}.{}", n, i)] = results[i];
    }
    EXPECT_EQ(step.compile_count(), 1);
    EXPECT_NE(bits_of(tensors.at("model.up.weight")), weight_before);

    StateDict theirs = run_in_another_process();
    EXPECT_EQ(theirs.size(), tensors.size());
    for (const auto& [name, tensor] : tensors)
      EXPECT_EQ(bits_of(theirs.at(name)), bits_of(tensor)) << name;
    return theirs;
  }

  SmallNetwork model = (manual_seed(1), SmallNetwork());

 private:
  StateDict run_in_another_process() const {
    std::array<std::string, 4> words = {STEP_RUNNER, folder_ / "step", folder_ / "in.safetensors",
                                        folder_ / "out.safetensors"};
    const std::array<char*, 5> line = {words[0].data(), words[1].data(), words[2].data(),
                                       words[3].data(), nullptr};
    pid_t child = 0;
    int status = -1;
    if (posix_spawn(&child, STEP_RUNNER, nullptr, nullptr, line.data(), environ) == 0)
      waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);
    return load_safetensors(words[3]).tensors;
  }

  optim::AdamW optimizer_{model.parameters()};
  fs::path folder_ = mkdtemp((testing::TempDir() + "taper-saved-XXXXXX").data());
};

TEST_F(SavedStep, another_process_trains_to_the_same_bits) {
  expect_same_bits_elsewhere(
      [&](const Tensor& x, const Tensor& y) { return Tensors{mse_loss(model(x), y)}; });
}

TEST_F(SavedStep, so_it_does_with_sizes_from_data_and_branches) {
  const StateDict theirs = expect_same_bits_elsewhere([&](const Tensor& x, const Tensor& y) {
    const Tensor errors = masked_select(model(x) - y, y > 0);
    const Tensor is_high = y.mean() > 0;
    const Tensor loss =
        cond(is_high, [&] { return (errors * errors).sum(); }, [&] { return abs(errors).sum(); });
    return Tensors{loss, errors, is_high};
  });
  EXPECT_TRUE(theirs.at("result.0.2").item<bool>());
  EXPECT_FALSE(theirs.at("result.1.2").item<bool>());
  EXPECT_LT(theirs.at("result.1.1").size(0).value(), 33);
}

TEST(SavedProgram, keeps_row_loops_and_what_was_folded) {
  const Tensor weight = where(rand({20, 12}) < 0.1, randn({20, 12}), 0);
  const auto step = compile(
      [&](const Tensor& x, const Tensor& index) {
        const Tensor mixed = matmul(index_select(x, 0, index), weight * 2);
        return index_add(zeros({50, 4, 4}), 0, index, matmul(mixed, transpose(mixed, 1, 2)));
      },
      {.freeze = true});
  const Tensor x = randn({50, 4, 20});
  const Tensor index = randint(50, {200});
  EXPECT_EQ(bits_of(call_loaded(reloaded(step, x, index), x, index).tensors.front()),
            bits_of(step(x, index)));
}

TEST(SavedProgram, keeps_loops_host_operators_views_writes_and_numbers) {
  const auto f = compile([](const Tensor& x, const SymInt& limit) {
    const Tensors doubled = while_loop([&](const Tensors& s) { return s[0].sum() < limit; },
                                       [](const Tensors& s) { return Tensors{s[0] * 2}; }, {x});
    x.add_(1);
    return std::tuple(doubled[0], argsort(x), x.slice(0, 1), limit + 1, 7);
  });
  const LoadedProgram program = reloaded(f, ones({3}), SymInt(10));
  const Tensor x = tensor({3.0F, 1.0F, 2.0F});
  const detail::FlatValues results = call_loaded(program, x, SymInt(20));
  detail::FlatReader reader{results};
  const auto [doubled, order, view, next, seven] =
      detail::Flat<std::tuple<Tensor, Tensor, Tensor, SymInt, int>>::read(reader);
  expect_values(doubled, {12, 4, 8});
  expect_values(order, {1, 2, 0});
  expect_values(x, {4, 2, 3});
  expect_values(view, {2, 3});
  EXPECT_TRUE(view.is_alias_of(x));
  EXPECT_EQ(next.value(), 21);
  EXPECT_EQ(seven, 7);
}

TEST(SavedProgram, takes_captured_tensors_by_name_or_position) {
  const nn::Linear layer(2, 1);
  const Tensor scale = ones({1});
  const Tensor shift = ones({1});
  const NoGrad no_grad;
  const auto f = compile([&](const Tensor& x) {
    const Tensor scaled = layer(x) * scale;
    return scaled + shift;
  });
  LoadedProgram program(save_compiled(f, {{"scale", scale}}, ones({1, 2})).bytes);
  ASSERT_THAT(program.captured_names(),
              testing::UnorderedElementsAre("weight", "bias", "scale", "captured.3"));
  const auto run = [&] { return call_loaded(program, ones({1, 2})).tensors[0]; };
  expect_error<ValueError>(run, "captured tensors are not bound");

  StateDict named = {{"weight", full({1, 2}, 2.0).requires_grad_()},
                     {"bias", ones({1}).requires_grad_()},
                     {"scale", full({1}, 10.0)}};
  expect_error<ValueError>([&] { program.bind(named); }, "captured.3, which was not given");
  named["captured.3"] = full({1}, 0.5);
  program.bind(named);
  expect_values(run(), {50.5});

  Tensors listed;
  for (const std::string& name : program.captured_names()) listed.push_back(named.at(name));
  listed[3] = zeros({1});
  program.bind(listed);
  expect_values(run(), {50});
  listed[3] = zeros({2});
  program.bind(listed);
  expect_error<ValueError>(run, "captured.3.size(0) is 2, but was 1");
  listed.pop_back();
  expect_error<ValueError>([&] { program.bind(listed); }, "captures 4 tensors, but was given 3");
}

TEST(SavedProgram, its_guards_refuse_a_call_that_does_not_fit) {
  const auto f = compile([](const Tensor& x, const Tensor& y, const SymInt& k,
                            int mode) { return x.size(0) > 3 ? x.add_(y * k * mode) : x; },
                         {.shapes = {{Dim("n", 2, 100)}, {Dim("n", 2, 100)}, {Dim("k", 0, 9)}},
                          .names = {"x", "y", "k", "mode"}});
  const LoadedProgram program = reloaded(f, ones({8}), ones({8}), SymInt(2), 1);
  const auto expect_refusal = [&](const std::string& cause, const auto&... arguments) {
    expect_error<ValueError>([&] { call_loaded(program, arguments...); }, cause);
  };
  const Tensor x = ones({5});
  const Tensor y = ones({5});
  const SymInt k = 3;
  expect_refusal("x.size(0) is 101, but was at most 100", ones({101}), ones({101}), k, 1);
  expect_refusal("is false for n = 3", ones({3}), ones({3}), k, 1);
  expect_refusal("y.size(0) is 6, but was n for n = 5", x, ones({6}), k, 1);
  expect_refusal("y is float64[5], but was float32[n]", x, y.to(DType::Float64), k, 1);
  expect_refusal("y differs in requires_grad()", x, ones({5}).requires_grad_(), k, 1);
  expect_refusal("k is 10, but was at most 9", x, y, SymInt(10), 1);
  expect_refusal("mode differs in a plain number", x, y, k, 2);
  expect_refusal("now overlap others", x, x, k, 1);
  expect_refusal("takes 2 tensors, 1 scalars and 3 constants", x, k, 1, 1);
  (NoGrad(), expect_refusal("gradients are now off", x, y, k, 1));
  (Autocast(), expect_refusal("no longer holds that autocast is off", x, y, k, 1));
  expect_error<TraceError>([&] { compile([&] { call_loaded(program, x, y, k, 1); })(); },
                           "a saved program has no operators to show");
  expect_values(call_loaded(program, x, y, k, 1).tensors[0], {4, 4, 4, 4, 4});
}

TEST(SavedProgram, its_checks_fail_as_in_the_compiled_function) {
  const auto f = compile([](const Tensor& x, const Tensor& index) {
    check(item(index.sum()).to_int() > 0, "a positive sum");
    return index_select(x, 0, index);
  });
  const Tensor x = ones({3});
  const LoadedProgram program = reloaded(f, x, tensor({1}));
  for (const int index : {0, 7}) {
    try {
      f(x, tensor({index}));
      ADD_FAILURE() << index;
    } catch (const Error& error) {
      expect_error<Error>([&] { call_loaded(program, x, tensor({index})); }, error.what());
    }
  }
}

TEST(SavedProgram, a_profile_names_its_steps) {
  const auto f = compile([](const Tensor& x) { return sin(x); }, {.shapes = {{Dim("n")}}});
  const LoadedProgram program = reloaded(f, ones({4}));
  const Tensor x = ones({9});
  detail::Timeline timeline;
  (detail::ScopedValue(detail::current_timeline(), &timeline), call_loaded(program, x));
  ASSERT_EQ(timeline.size(), 1);
  EXPECT_EQ(name_of(label_in(timeline[0], 0)), "sin");
  EXPECT_EQ(sizes_of(label_in(timeline[0], 0)), "float32[9]");
}

TEST(SavedProgram, damaged_bytes_give_an_error) {
  const std::string bytes =
      save_compiled(compile([](const Tensor& x) { return x * 2; }), {}, ones({2})).bytes;
  for (size_t i = 0; i < bytes.size(); ++i) {
    std::string changed = bytes;
    changed[i] ^= 0x10;
    EXPECT_THROW(LoadedProgram{changed}, IoError) << i;
    EXPECT_THROW(LoadedProgram{bytes.substr(0, i)}, IoError) << i;
  }
  expect_error<IoError>([&] { LoadedProgram{bytes + "x"}; }, "is damaged");
  expect_error<IoError>([&] { LoadedProgram{"PK\3\4"}; }, "not a saved program");
  std::string later = bytes;
  later[8] = 99;
  expect_error<IoError>([&] { LoadedProgram{later}; }, "has version 99");
}

TEST(SavedProgram, what_needs_its_process_is_refused_by_name) {
  const auto twice = [](const Tensor& x) { return x * 2; };
  const auto expect_refusal = [](const auto& compiled, const Tensor& x, const std::string& part) {
    expect_error<ValueError>([&] { save_compiled(compiled, {}, x); }, part);
  };
  expect_refusal(compile(twice), ones({2}).requires_grad_(), "a result that requires a gradient");
  expect_refusal(compile(twice), pair(ones({2}), ones({2})), "the tensor subclass Pair");
  expect_refusal(compile(twice, {.backend = [](const fx::Graph& graph) { return graph; }}),
                 ones({2}), "the user's passes or back end");
  expect_refusal(compile(twice, {.stop_after = CompileStage::Fusion}), ones({2}),
                 "kernels for the loop interpreter");
  expect_refusal(compile(twice, {.recompile_limit = 0}), ones({2}), "runs eagerly");

  const Tensor hooked = ones({2}).requires_grad_();
  hooked.register_hook(twice);
  expect_refusal(compile([](const Tensor& x) { x.sum().backward(); }, {.names = {"x"}}), hooked,
                 "a gradient hook on x");
}

TEST(CompiledProgram, keeps_its_trace_only_for_a_backward_pass) {
  std::weak_ptr<detail::TensorImpl> proxy;
  const auto f = compile([&](const Tensor& x) {
    proxy = x.handle();
    return x * x;
  });
  expect_values(f(full({1}, 3.0)), {9});
  EXPECT_TRUE(proxy.expired());

  const Tensor x = full({1}, 3.0).requires_grad_();
  const Tensor y = f(x);
  EXPECT_FALSE(proxy.expired());
  expect_values(grad(y.sum(), x), {6});
  EXPECT_THAT(f.recompile_reasons(), testing::ElementsAre(testing::HasSubstr("requires_grad()")));
}

}  // namespace
}  // namespace taper::test
