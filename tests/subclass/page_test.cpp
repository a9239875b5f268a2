// Each example in docs/subclasses.md is code that the tests compile and run.

#include <gtest/gtest.h>

#include <fstream>
#include <sstream>
#include <string>

namespace {

std::string text_of(const std::string& path) {
  return (std::ostringstream() << std::ifstream(SOURCE_ROOT "/" + path).rdbuf()).str();
}

std::string without_spaces(std::string text) {
  std::erase_if(text, [](char c) { return c == ' ' || c == '\n'; });
  return text;
}

TEST(Guide, every_example_on_the_page_is_in_a_test) {
  const std::string code =
      without_spaces(text_of("tests/support/pair.h") + text_of("tests/subclass/guide_test.cpp"));
  const std::string page = text_of("docs/subclasses.md");
  const std::string opening = "```cpp\n";
  ASSERT_NE(page.find(opening), std::string::npos);
  for (size_t at = page.find(opening); at != std::string::npos; at = page.find(opening, at)) {
    at += opening.size();
    const std::string example = page.substr(at, page.find("```", at) - at);
    EXPECT_NE(code.find(without_spaces(example)), std::string::npos) << example;
  }
}

}  // namespace
