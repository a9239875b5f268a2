#include <cmath>
#include <cstdlib>
#include <random>

#include "taper/taper.h"
#include "tests/compiler/schedule/plan_trial.h"
#include "tests/support/expect.h"
#include "tests/support/threads.h"

namespace taper::detail::schedule {
namespace {

constexpr int64_t atom_count = 40;
constexpr int64_t channels = 20;

/// Features of atoms, vectors of edges, a weight, and the two ends of each edge.
Tensors random_graph(int64_t edges, DType dtype = DType::Float32, int64_t atoms = atom_count) {
  return {randn({atoms, channels, 3}, dtype), randn({edges, 3}, dtype),
          randn({3, 2 * channels}, dtype), randint(atoms, {2, edges})};
}

Tensor pass_messages(const Tensors& in) {
  const Tensor& vectors = in[1];
  const Tensor sources = index_select(in[0], 0, in[3][0]);
  const Tensor weights = tanh(matmul(vectors, in[2]));
  const Tensor scalars = einsum("eci,ei->ec", {sources, vectors}) * slice(weights, 1, 0, channels);
  const Tensor outer = einsum("eci,ej,ec->ecij", {sources, vectors, slice(weights, 1, channels)});
  const Tensor messages = cat({scalars, flatten(outer, 1)}, 1);
  const Tensor receivers = expand(unsqueeze(in[3][1], 1), messages.sizes());
  return scatter_add(zeros({in[0].size(0), messages.size(1)}, messages.dtype()), 0, receivers,
                     messages);
}

Tensors messages_of(const Tensors& in) { return {pass_messages(in)}; }

Tensors with_gradients(const Tensors& in) {
  const Tensor energy = sin(pass_messages(in)).mean();
  Tensors results = grad({energy}, {in[0], in[1], in[2]});
  results.push_back(energy.detach());
  return results;
}

Tensors requiring_grad(Tensors in) {
  for (size_t i = 0; i < 3; ++i) in[i].requires_grad_();
  return in;
}

TEST(RowLoops, messages_are_never_written_out) {
  const Plan plan = checked_plan(messages_of, random_graph(5001));
  EXPECT_EQ(count_calls(plan), 0) << to_string(plan);
  EXPECT_LT(plan.arena_bytes.value(), channels * 4 * 5001) << to_string(plan);
}

TEST(RowLoops, a_backward_pass_repeats_cheap_work_in_place_of_keeping_it) {
  const Plan plan =
      checked_plan(with_gradients, requiring_grad(random_graph(3000, DType::Float64)));
  EXPECT_GE(count_row_loops(plan), 2);
  // The outer products alone have nine numbers for each channel.
  EXPECT_LT(plan.arena_bytes.value(), channels * 9 * 8 * 3000) << to_string(plan);
}

TEST(RowLoops, the_interpreter_runs_them) {
  check_interpreted(with_gradients, requiring_grad(random_graph(70, DType::Float64)));
}

TEST(RowLoops, one_program_serves_any_number_of_rows) {
  const auto step = compile(with_gradients, {.varying_dims = {{0}, {0}, {}, {1}}});
  for (const int64_t edges : {300, 2, 31, 32, 33, 64, 1000}) {
    const Tensors in = requiring_grad(random_graph(edges, DType::Float64, 2 + (edges % 47)));
    const Tensors expected = with_gradients(in);
    const Tensors actual = step(in);
    for (size_t i = 0; i < expected.size(); ++i) test::expect_close(actual[i], expected[i]);
  }
  EXPECT_TRUE(step.recompile_reasons().empty());
}

TEST(RowLoops, there_may_be_no_rows) {
  const auto products =
      compile([](const Tensor& a) { return bmm(a, a).sum(2); }, {.shapes = {{Dim("rows")}}});
  for (const int64_t rows : {100, 0, 1}) {
    const Tensor a = randn({rows, 3, 3});
    test::expect_close(products(a), bmm(a, a).sum(2));
  }
}

TEST(RowLoops, scatters_give_the_same_sums_on_any_number_of_threads) {
  const Tensors in = random_graph(20'000);
  const auto step = compile(messages_of);
  const auto on_threads = [&](int count) {
    const test::ScopedThreads threads(count);
    return step(in).front();
  };
  const Tensor alone = on_threads(1);
  for (const int count : {2, 3, 8}) test::expect_close(on_threads(count), alone, test::Tolerance());
  const test::ScopedThreads fewer(4, test::Granted::One);
  test::expect_close(step(in).front(), alone, test::Tolerance());
}

TEST(RowLoops, the_first_bad_index_fails_the_call_on_all_threads) {
  const Tensors in = random_graph(20'000);
  const auto step = compile(messages_of);
  const test::ScopedThreads threads(4);
  const Tensor before = step(in).front();
  const Tensors bad = {in[0], in[1], in[2], in[3].clone()};
  bad[3][1][7000].fill_(77);
  bad[3][1][19'999].fill_(88);
  test::expect_error<IndexError>([&] { step(bad); }, "index 77");
  test::expect_close(step(in).front(), before, test::Tolerance());
}

TEST(RowLoops, an_update_happens_if_only_a_later_index_is_bad) {
  const Tensor before = zeros({});
  const Tensor after = zeros({});
  const auto step = compile([&](const Tensors& in) {
    const Tensor first = pass_messages(in);
    before.add_(1);
    const Tensor second = pass_messages({in[0], in[1], in[2], in[3] + atom_count});
    after.add_(1);
    return first + second;
  });
  EXPECT_THROW(step(random_graph(100)), IndexError);
  EXPECT_EQ(before.item<double>(), 1);
  EXPECT_EQ(after.item<double>(), 0);
}

TEST(RowLoops, an_infinity_in_the_last_row_reaches_only_its_own_atom) {
  const Tensors in = random_graph(33);
  in[1][32][0].fill_(INFINITY);
  const Tensor actual = compile(messages_of)(in).front();
  test::expect_close(isfinite(actual), isfinite(pass_messages(in)), test::Tolerance());
  test::expect_close(isnan(actual), isnan(pass_messages(in)), test::Tolerance());
}

TEST(RowLoops, batches_of_small_matmuls_call_no_library) {
  for (const DType dtype : {DType::Float32, DType::Float64}) {
    for (const int64_t side : {1, 2, 3, 5, 9}) {
      const Plan plan =
          checked_plan([](const Tensors& in) { return Tensors{matmul(in[0], in[1])}; },
                       {randn({3, 101, side, side + 1}, dtype),
                        transpose(randn({3, 101, side, side + 1}, dtype), 2, 3)});
      EXPECT_EQ(count_calls(plan), 0) << to_string(plan);
    }
  }
}

TEST(RowLoops, wide_layers_after_an_embedding_stay_with_the_library) {
  const Plan plan = checked_plan(
      [](const Tensors& in) { return Tensors{matmul(relu(index_select(in[0], 0, in[2])), in[1])}; },
      {randn({100, 256}), randn({256, 256}) / 16, randint(100, {128})});
  EXPECT_EQ(count_row_loops(plan), 0) << to_string(plan);
}

/// Runs the program that a seed stands for. Every value is a batch of square matrices of small
/// whole numbers, so all arithmetic is exact.
class RandomRowProgram {
 public:
  static constexpr int64_t side = 4;

  RandomRowProgram(unsigned seed, const Tensors& in)
      : random_(seed), values_{in[0], in[1]}, weight_(in[2]), index_(in[3]) {}

  Tensors run() {
    for (int64_t steps = 4 + pick(16); steps > 0; --steps) {
      const Tensor a = any_value();
      const Tensor b = any_value();
      const int64_t kind = pick(8);
      values_.push_back(kind < 2   ? matmul(a, b) % 7
                        : kind < 4 ? across_rows(a, b) % 7
                                   : within_rows(a, b));
    }
    return {values_.back(), any_value()};
  }

 private:
  int64_t pick(int64_t count) { return static_cast<int64_t>(random_() % count); }
  Tensor any_value() {
    return values_[std::ssize(values_) - 1 - pick(std::min<int64_t>(std::ssize(values_), 6))];
  }

  Tensor within_rows(const Tensor& a, const Tensor& b) {
    const int64_t dim = 1 + pick(2);
    const int64_t line = pick(side);
    switch (pick(14)) {
      case 0: return (a * b + a) % 7;
      case 1: return transpose(a, 1, 2);
      case 2: return (a - sum(b, dim, KeepDim::Yes)) % 7;
      case 3: return where(a > b, a, amax(b, {1, 2}, KeepDim::Yes));
      case 4: return cat({slice(a, dim, line), slice(b, dim, 0, line)}, dim);
      case 5: return select_scatter(a, select(b, 1, line), dim, side - 1 - line);
      case 6: return reshape(transpose(reshape(a, {-1, 2, 8}), 1, 2), a.sizes());
      case 7: return matmul(a, weight_) % 7;
      case 8:
        return view(t(matmul(weight_, t(reshape(a, {-1, side})))).contiguous(), a.sizes()) % 7;
      case 9:
        return permute(view(reshape(permute(a, {1, 0, 2}), {-1}) * 2 % 7, {side, -1, side}),
                       {1, 0, 2});
      case 10: return gather(a, dim, to(b, DType::Int64) % side);
      case 11: return flip(a, {dim});
      case 12: return to(to(a, DType::Int32) + to(b > 2, DType::Int32), a.dtype()) % 7;
      default:
        return slice_scatter(zeros_like(a), slice(a, dim, 0, line), dim, 0, line) +
               slice_scatter(zeros_like(a), slice(b, dim, line), dim, line);
    }
  }

  Tensor across_rows(const Tensor& a, const Tensor& b) {
    const Tensor expanded = expand(view(index_, {-1, 1, 1}), a.sizes());
    switch (pick(9)) {
      case 0: return index_select(a, 0, index_);
      case 1:
        return pick(2) == 0 ? index_add(b, 0, index_, a)
                            : a + index_add(b[0].expand({2, side, side}), 0, index_ % 2, a)[1];
      case 2: return scatter_add(zeros_like(a), 0, expanded, a);
      case 3: return scatter(b, 0, expanded, a);
      case 4: return scatter_add(b, 0, to(b, DType::Int64) % 2, a);
      case 5: return a + sum(b, 0);
      case 6: return flip(a, {0});
      case 7: return a + view(arange(a.size(0)), {-1, 1, 1});
      default: return cumsum(a, pick(3));
    }
  }

  std::mt19937 random_;
  Tensors values_;
  Tensor weight_;
  Tensor index_;
};

TEST(RowLoops, random_programs_compute_what_eager_mode_does) {
  constexpr int64_t side = RandomRowProgram::side;
  const unsigned seeds = std::getenv("TAPER_LONG_TESTS") != nullptr ? 1500 : 60;
  unsigned with_loops = 0;
  for (unsigned seed = 0; seed < seeds && !HasFailure(); ++seed) {
    SCOPED_TRACE(testing::Message() << "seed " << seed);
    const DType dtype = std::array{DType::Float32, DType::Float64, DType::Int64}[seed % 3];
    const auto whole = [&](const Shape& sizes) { return to(randint(7, sizes), dtype); };
    const auto system = [&](int64_t rows) {
      return Tensors{whole({rows, side, side}), permute(whole({side, rows, side}), {1, 0, 2}),
                     whole({side, side}), randint(rows, {rows})};
    };
    const auto program = [&](const Tensors& in) { return RandomRowProgram(seed, in).run(); };
    if (seed % 4 != 0) {
      with_loops +=
          unsigned{count_row_loops(checked_plan(program, system(seed % 2 == 0 ? 64 : 301))) > 0};
      continue;
    }
    const auto dynamic = compile(program, {.varying_dims = {{0}, {0}, {}, {0}}});
    for (const int64_t rows : {300, 17}) {
      const Tensors in = system(rows);
      test::expect_close(stack(dynamic(in)), stack(program(in)), test::Tolerance());
    }
  }
  EXPECT_GT(with_loops, seeds / 3);
}

}  // namespace
}  // namespace taper::detail::schedule
