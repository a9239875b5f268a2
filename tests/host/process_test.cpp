// Taper inside a host program that forks, or that computes while it ends.

#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <thread>

#include "taper/c/api.h"
#include "taper/taper.h"
#include "tests/support/expect.h"

namespace taper::test {
namespace {

/// Forks `count` children while another thread repeats `busy`. Each must see `works` return true.
void expect_children_work(int count, const std::function<void(int)>& busy,
                          const std::function<bool()>& works) {
  const std::jthread worker([&](const std::stop_token& stop) {
    for (int turn = 0; !stop.stop_requested(); ++turn) busy(turn);
  });
  for (int i = 0; i < count; ++i) {
    const pid_t child = fork();
    ASSERT_GE(child, 0);
    if (child == 0) {
      alarm(60);  // Ends a deadlock.
      _exit(works() ? 0 : 1);
    }
    int status = 0;
    ASSERT_EQ(waitpid(child, &status, 0), child);
    ASSERT_EQ(status, 0) << "child " << i;
  }
}

TEST(Fork, a_child_computes_while_its_parent_was_allocating_and_drawing) {
  const Tensor x = ones({4}).requires_grad_();
  const auto work = [&] {
    rand({4});
    return grad((x + x).sum(), x).sum().item<float>() == 8;
  };
  work();
  expect_children_work(300, [&](int) { work(); }, work);
}

TEST(Fork, a_child_calls_a_function_that_its_parent_was_compiling) {
  setenv("TAPER_CACHE_DIR", "/dev/null/none", 1);
  const auto f =
      compile([](const Tensor& x, int n) { return (x * n).sum(); }, {.recompile_limit = 1'000'000});
  expect_children_work(
      10, [&](int turn) { f(ones({3}), turn); },
      [&] { return f(ones({3}), -2).item<float>() == -6; });
}

/// Whether LAPACK inverts matrices that are large enough for several threads.
bool inverts(const Shape& sizes) {
  const Tensor identity = eye(sizes.back(), {}, DType::Float64);
  const Tensor a = ones(sizes, DType::Float64) + identity;
  const Tensor error = linalg::solve(a, a) - identity;
  return error.abs().amax().item<double>() < 1e-9;
}

TEST(Fork, a_child_solves_while_its_parent_was_inside_lapack) {
  const auto work = [] { return inverts({200, 200}) && inverts({6, 40, 40}); };
  ASSERT_TRUE(work());
  expect_children_work(10, [&](int) { EXPECT_TRUE(work()); }, work);
}

TEST(Lapack, finishes_when_openmp_grants_fewer_threads) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  for (const auto& [name, value] :
       {std::pair("OMP_THREAD_LIMIT", "2"), std::pair("OMP_MAX_ACTIVE_LEVELS", "0")}) {
    setenv(name, value, 1);
    EXPECT_EXIT(
        {
          alarm(60);  // Ends a deadlock.
          set_num_threads(4);
          _exit(inverts({300, 300}) ? 0 : 1);
        },
        ::testing::ExitedWithCode(0), "");
    unsetenv(name);
  }
}

TEST(Lapack, serves_several_threads_of_the_host_at_once) {
  std::array<std::jthread, 3> threads;
  for (std::jthread& thread : threads)
    thread = std::jthread([] { EXPECT_TRUE(inverts({200, 200}) && inverts({6, 40, 40})); });
}

/// Uses each kind of library routine, at sizes that depend on `n` so that it compiles anew.
bool computes(int64_t n) {
  const Tensor x = ones({n, 8});
  const Tensor image = ones({1, 3, n, n});
  const auto f =
      compile([](const Tensor& in) { return (in * 2).sum(); }, {.dynamic = Dynamic::Always});
  taper_model* model = nullptr;
  return f(x).item<int64_t>() == 16 * n && matmul(x, x.t()).amax().item<float>() == 8 &&
         conv2d(image, ones({2, 3, 3, 3})).amax().item<float>() == 27 &&
         x.to(DType::Int16).sum().item<int64_t>() == 8 * n && inverts({2 * n, 2 * n}) &&
         taper_load("/dev/null/no such model.pt2", &model) != TAPER_OK &&
         std::string_view(taper_last_error()).find("no such model") != std::string_view::npos;
}

TEST(Exit, a_handler_registered_before_the_first_call_still_computes) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(
      {
        setenv("TAPER_CACHE_DIR", "/dev/null/none", 1);
        std::atexit([] { _exit(computes(9) ? 0 : 1); });
        std::exit(computes(5) ? 2 : 3);
      },
      ::testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace taper::test
