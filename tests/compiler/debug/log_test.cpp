#include <cstdlib>

#include "tests/compiler/debug/models.h"
#include "tests/support/expect.h"

namespace taper::test {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

std::string log_of(const char* topics, const std::function<void()>& work) {
  setenv("TAPER_LOG", topics, 1);
  ::testing::internal::CaptureStderr();
  work();
  unsetenv("TAPER_LOG");
  return ::testing::internal::GetCapturedStderr();
}

void train_on_two_sizes() {
  const auto f = compile([](const Tensor& x) { return (sin(x) * 2).sum(); },
                         {.names = {"x"}, .label = "loss"});
  f(ones({3}).requires_grad_()).backward();
  f(ones({5}).requires_grad_());
}

TEST(Log, says_nothing_unless_asked) { EXPECT_EQ(log_of("", train_on_two_sizes), ""); }

TEST(Log, shows_each_graph) {
  EXPECT_THAT(
      log_of("graphs", train_on_two_sizes),
      AllOf(HasSubstr("[taper graphs] loss: traced\n  input %x: float32[3]"),
            HasSubstr("loss: joint"), HasSubstr("loss: forward"), HasSubstr("loss: backward"),
            HasSubstr("aten::cos(%x)"), Not(HasSubstr("[taper guards]"))));
}

TEST(Log, shows_guards_and_why_a_function_compiles_again) {
  EXPECT_THAT(
      log_of("guards, recompiles", train_on_two_sizes),
      AllOf(HasSubstr("[taper guards] loss: program 1"), HasSubstr("gradients are on"),
            HasSubstr("x is float32[3], requires a gradient"), HasSubstr("x.size(0) >= 2"),
            HasSubstr("[taper recompiles] loss: program 2, because x.size(0) is 5, but was 3\n"),
            Not(HasSubstr("[taper kernels]"))));
}

TEST(Log, shows_kernels_with_their_operators) {
  EXPECT_THAT(log_of("kernels", train_on_two_sizes),
              AllOf(HasSubstr("[taper kernels] loss: forward"), HasSubstr("# sin, mul, sum")));
}

TEST(Log, names_an_unknown_topic_once_and_keeps_the_others) {
  const std::string log = log_of("grpahs,recompiles", train_on_two_sizes);
  EXPECT_THAT(
      log, ::testing::StartsWith("taper: TAPER_LOG has no topic \"grpahs\". Its topics are "
                                 "graphs, guards, recompiles, kernels, fallbacks.\n[taper recomp"));
  EXPECT_EQ(log.find("grpahs"), log.rfind("grpahs"));
}

TEST(Log, keeps_control_characters_from_the_terminal) {
  const NamedLayer model(hostile_name);
  const std::string log = log_of("graphs,guards,kernels", [&] {
    compile([&](const Tensor& x) { return model(x); }, {.label = hostile_name})(ones({2, 4}));
  });
  EXPECT_THAT(log, AllOf(HasSubstr("</script>"), Not(HasSubstr("\x1b")), Not(HasSubstr("\\\n"))));
}

}  // namespace
}  // namespace taper::test
