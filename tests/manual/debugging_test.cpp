// The samples of docs/debugging.md.

#include <fstream>
#include <iostream>

#include "tests/manual/support.h"

namespace manual {
namespace {

using DebuggingPage = Page;

TEST_F(DebuggingPage, explain) {
  auto loss = compile([&](const Tensor& x, const Tensor& y) { return model.loss(x, y); },
                      {.names = {"tokens", "targets"}, .label = "GPT loss"});
  std::ofstream("report.html") << explain(loss, tokens, targets);
  const std::string report = file_text("report.html");
  for (const char* part : {"GPT loss", "Times", "Kernels", "Memory plan", "Saved for backward",
                           "Guards", "Graphs", "</html>"}) {
    EXPECT_THAT(report, HasSubstr(part));
  }
}

TEST_F(DebuggingPage, the_profiler) {
  const auto step = compile([&](const Tensor& x, const Tensor& y) { return model.loss(x, y); });
  ::testing::internal::CaptureStdout();
  step(tokens, targets);
  const Profile times = profile([&] { step(tokens, targets); });
  std::cout << times;                                  // Or to_string(times, max_rows).
  std::ofstream("trace.json") << chrome_trace(times);  // For Perfetto or chrome://tracing.
  EXPECT_THAT(::testing::internal::GetCapturedStdout(),
              HasSubstr("total  share  calls      each  operators"));
  EXPECT_THAT(file_text("trace.json"), HasSubstr(times.events.at(0).name));
}

TEST_F(DebuggingPage, bisecting) {
  const auto function = [](const Tensor& x) { return x * x; };
  auto suspect = compile(function, {.stop_after = CompileStage::Autograd});
  expect_values(suspect(tensor({2, 3})), {4, 9});
}

}  // namespace
}  // namespace manual
