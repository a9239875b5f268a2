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

/// Uses each kind of library routine, at sizes that depend on `n` so that it compiles anew.
bool computes(int64_t n) {
  const Tensor x = ones({n, 8});
  const Tensor image = ones({1, 3, n, n});
  const auto f =
      compile([](const Tensor& in) { return (in * 2).sum(); }, {.dynamic = Dynamic::Always});
  taper_model* model = nullptr;
  return f(x).item<int64_t>() == 16 * n && matmul(x, x.t()).amax().item<float>() == 8 &&
         conv2d(image, ones({2, 3, 3, 3})).amax().item<float>() == 27 &&
         x.to(DType::Int16).sum().item<int64_t>() == 8 * n &&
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
