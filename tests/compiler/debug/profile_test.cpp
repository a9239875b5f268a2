#include <thread>

#include "tests/compiler/debug/models.h"
#include "tests/support/expect.h"

namespace taper::test {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

std::vector<std::string> steps_in(const Profile& profile) {
  std::vector<std::string> steps;
  for (const Profile::Event& event : profile.events)
    steps.push_back(event.name + " " + event.sizes);
  return steps;
}

TEST(Profile, names_a_kernel_by_its_operators_and_the_sizes_of_each_call) {
  const auto f =
      compile([](const Tensor& x) { return (sin(x.t()) * 2).sum(); }, {.dynamic = Dynamic::Always});
  const Tensor small = ones({3, 4});
  const Tensor large = ones({5, 6});
  const Profile result = profile([&] {
    f(small);
    f(large);
  });
  ASSERT_THAT(steps_in(result),
              ElementsAre("sin, mul, sum float32[4, 3]", "sin, mul, sum float32[6, 5]"));
  const Profile::Event& first = result.events[0];
  EXPECT_TRUE(first.is_generated);
  EXPECT_GE(first.seconds, 0);
  EXPECT_LE(first.start_seconds + first.seconds, result.events[1].start_seconds);
  EXPECT_LE(first.seconds + result.events[1].seconds, result.seconds);
}

TEST(Profile, has_an_event_for_each_of_the_pieces_that_run_together) {
  const auto f = compile([](const Tensor& x) { return cumsum(cat({sin(x), cos(x)}), 0); });
  const Tensor x = ones({5});
  EXPECT_THAT(steps_in(profile([&] { f(x); })),
              ElementsAre(HasSubstr("sin"), HasSubstr("cos"), HasSubstr("cumsum")));
}

TEST(Profile, sees_eager_kernels_and_library_calls) {
  const Tensor a = ones({64, 32});
  const Tensor b = ones({32, 48});
  const Profile result = profile([&] { exp(matmul(a, b)); });
  ASSERT_EQ(result.events.size(), 2);
  EXPECT_EQ(result.events[0].sizes, "float32[64, 32], [32, 48]");
  EXPECT_FALSE(result.events[0].is_generated);
  EXPECT_EQ(steps_in(result)[1], "exp float32[64, 48]");
}

TEST(Profile, knows_the_module_of_each_kernel_forward_and_backward) {
  const NamedLayer model("body");
  const auto f = compile([&](const Tensor& x) { return model(x); });
  const Tensor x = ones({64, 4});
  const Tensor grad = ones({64, 8});
  Tensor y;
  EXPECT_THAT(profile([&] { y = f(x); }).events.back().modules, ::testing::Contains("body.1"));
  EXPECT_THAT(profile([&] { y.backward(grad); }).events.front().modules,
              ::testing::Contains("body.1"));
}

TEST(Profile, nests_and_ends_with_an_error) {
  const Tensor x = ones({4});
  Profile inner;
  const Profile outer = profile([&] {
    sin(x);
    inner = profile([&] { cos(x); });
    expect_error<ValueError>([] { profile([] { throw ValueError("stop"); }); }, "stop");
    exp(x);
  });
  EXPECT_THAT(steps_in(inner), ElementsAre("cos float32[4]"));
  EXPECT_THAT(steps_in(outer), ElementsAre("sin float32[4]", "cos float32[4]", "exp float32[4]"));
  expect_error<TraceError>([] { compile([] { profile([] {}); })(); }, "profile is not possible");
}

TEST(Profile, keeps_threads_apart) {
  const auto f = compile([](const Tensor& x) { return x * 2; });
  const Tensor x = ones({4});
  std::array<Profile, 3> profiles;
  const Profile own = profile([&] {
    std::vector<std::jthread> threads;
    for (size_t i = 0; i < profiles.size(); ++i) {
      threads.emplace_back([&, i] {
        profiles[i] = profile([&] {
          for (size_t call = 0; call < 100 + i; ++call) f(x);
        });
      });
    }
  });
  EXPECT_TRUE(own.events.empty());
  for (size_t i = 0; i < profiles.size(); ++i) EXPECT_EQ(profiles[i].events.size(), 100 + i);
  EXPECT_NE(profiles[0].events[0].thread, profiles[1].events[0].thread);
}

TEST(Profile, prints_the_most_costly_first) {
  const Profile made{.events = {{"neg", "int64[2]", {}, true, 0, 0.5e-3},
                                {"mul, add", "float32[8]", {"a.b"}, true, 1, 1e-3},
                                {"abs", "int64[2]", {}, true, 2, 0.5e-3},
                                {"mul, add", "float32[8]", {"a.c"}, true, 3, 5e-3}},
                     .seconds = 4};
  EXPECT_EQ(to_string(made, 1),
            "    total  share  calls      each  operators  sizes       modules\n"
            "  6.00 ms  85.7%      2   3.00 ms  mul, add   float32[8]  a.b +1\n"
            "  1.00 ms  14.3%      2    500 µs  (2 more)\n"
            "7.00 ms in 4 calls, of 4.00 s in all\n");
  EXPECT_THAT(to_string(Profile()), HasSubstr("in 0 calls"));
}

TEST(Profile, keeps_names_as_text_in_the_table_and_the_trace) {
  const Profile made{.events = {{"tanh", "float32[8]", {hostile_name}, true, 2, 0.5, 7}}};
  EXPECT_THAT(to_string(made), AllOf(HasSubstr("</script>"), Not(HasSubstr("\x1b"))));
  EXPECT_THAT(
      chrome_trace(made),
      AllOf(::testing::StartsWith(R"({"traceEvents":[{)"),
            HasSubstr(R"(["</script><img src=x onerror=\"alert('&')\">{}\\\n\u001b\ufffd"])"),
            HasSubstr(R"("cat":"kernel","dur":500000.0,"name":"tanh","ph":"X")"),
            HasSubstr(R"("tid":7,"ts":2000000.0)")));
}

}  // namespace
}  // namespace taper::test
