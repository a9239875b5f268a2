// The worked example of docs/architecture.md.

#include <cstdlib>
#include <sstream>

#include "tests/manual/support.h"

namespace manual {
namespace {

/// The log without the indentation of its entries, and without the source lines that end nodes.
std::string as_on_the_page(const std::string& log) {
  std::istringstream lines(log);
  std::string text;
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with("  ")) line.erase(0, 2);
    text += line.substr(0, line.find(" at \"")) + '\n';
  }
  return text;
}

TEST(ArchitecturePage, one_function_from_graph_to_kernel) {
  setenv("TAPER_LOG", "graphs,guards,kernels", 1);
  ::testing::internal::CaptureStderr();
  auto f = compile([](const Tensor& x, const Tensor& w) { return relu(matmul(x, w) + 1).sum(1); },
                   {.names = {"x", "w"}, .label = "f"});
  const Tensor y = f(ones({8, 16}), ones({16, 32}));
  const std::string log = as_on_the_page(::testing::internal::GetCapturedStderr());
  unsetenv("TAPER_LOG");

  expect_close(y, full({8}, 32.0 * 17));
  for (const char* start : {"input %x", "plan with", "k0 = kernel", "The call:"})
    EXPECT_THAT(log, HasSubstr(shown_in("architecture.md", start) + '\n'));
}

}  // namespace
}  // namespace manual
