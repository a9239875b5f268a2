#include <set>

#include "tests/compiler/debug/models.h"
#include "tests/support/expect.h"

namespace taper::test {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

/// From the heading with this id to the next one.
std::string section(const std::string& page, const std::string& id) {
  const size_t begin = page.find("<h2 id=\"" + id + '"');
  return page.substr(begin, page.find("<h2", begin + 1) - begin);
}

/// Expects the tags to nest properly, and returns their names.
std::set<std::string> tags_in(const std::string& page) {
  std::set<std::string> names;
  std::vector<std::string> open;
  for (size_t at = page.find('<', 1); at != std::string::npos; at = page.find('<', at + 1)) {
    const std::string tag = page.substr(at + 1, page.find('>', at) - at - 1);
    const std::string name = tag.substr(0, tag.find_first_of(" \n"));
    if (name.starts_with('/')) {
      EXPECT_TRUE(!open.empty() && '/' + open.back() == name) << page.substr(at - 40, 80);
      if (!open.empty()) open.pop_back();
      continue;
    }
    names.insert(name);
    if (name != "meta" && !tag.ends_with('/')) open.push_back(name);
  }
  EXPECT_TRUE(open.empty());
  return names;
}

TEST(Explain, shows_each_stage_of_a_differentiable_function) {
  const NamedLayer model("body");
  const auto f = compile([&](const Tensor& x) { return (model(x) * 3).sum(); },
                         {.shapes = {{Dim("batch", 2, 100)}}, .names = {"x"}, .label = "Loss"});
  const std::string page = explain(f, ones({64, 4}));
  EXPECT_THAT(page, HasSubstr("<title>Loss</title>"));
  EXPECT_THAT(section(page, "times"), AllOf(HasSubstr("Tracing"), HasSubstr("Code generation")));
  EXPECT_THAT(section(page, "kernels"),
              AllOf(HasSubstr("<svg"), HasSubstr(">tanh</text>"), HasSubstr("float32[64, 8]"),
                    HasSubstr("in body.1"), HasSubstr("<h3>Backward"), Not(HasSubstr("not run"))));
  EXPECT_THAT(section(page, "memory"), HasSubstr("float32[64, 8], 2.00 KiB"));
  EXPECT_THAT(
      section(page, "saved"),
      AllOf(HasSubstr(">float32[64, 8]</td><td class=\"number\">2.00 KiB<"),
            HasSubstr(">%x</td><td class=\"code\">float32[64, 4]</td><td class=\"number\">none<")));
  EXPECT_THAT(section(page, "guards"),
              AllOf(HasSubstr("x is float32[batch, 4]"), HasSubstr("2 &lt;= batch &lt;= 100"),
                    HasSubstr("body.0.weight is float32[8, 4], requires a gradient")));
  EXPECT_THAT(section(page, "graphs"),
              AllOf(HasSubstr(">Traced<"), HasSubstr(">Joint<"), HasSubstr(">Forward<"),
                    HasSubstr(">Backward<"), HasSubstr("aten::tanh")));
  EXPECT_EQ(f.compile_count(), 0);
}

TEST(Explain, changes_no_tensor_gradient_or_random_state) {
  const Tensor weight = ones({4}).requires_grad_();
  const auto step = compile([&](const Tensor& x) {
    (dropout(weight * x.add_(1))).sum().backward();
    const NoGrad no_grad;
    weight.sub_(weight.grad());
  });
  const Tensor x = ones({4});
  const uint64_t draws = rng_state().draws;
  EXPECT_THAT(explain(step, x), HasSubstr("no backward pass can follow"));
  expect_values(weight, {1, 1, 1, 1});
  expect_values(x, {1, 1, 1, 1});
  EXPECT_FALSE(weight.grad().defined());
  EXPECT_EQ(rng_state().draws, draws);
}

TEST(Explain, shows_the_program_that_would_serve_the_call) {
  const auto f = compile([](const Tensor& x) { return x * 2; }, {.names = {"x"}});
  f(ones({1, 3}));
  f(ones({5, 3}));
  EXPECT_THAT(explain(f, ones({1, 3})), HasSubstr("x is float32[1, 3]"));
  EXPECT_THAT(explain(f, ones({7, 3})),
              AllOf(HasSubstr("x is float32[x.size(0), 3]"), HasSubstr("is 5, but was 1")));
}

TEST(Explain, keeps_names_as_text) {
  const auto page_for = [](const std::string& name) {
    const NamedLayer model(name);
    return explain(compile([&](const Tensor& x) { return model(x).sum(); },
                           {.shapes = {{Dim(name + "n", 2)}}, .names = {name}, .label = name}),
                   ones({64, 4}));
  };
  const std::string page = page_for(hostile_name);
  const std::set<std::string> tags = tags_in(page);
  EXPECT_EQ(tags, tags_in(page_for("plain")));
  EXPECT_FALSE(tags.contains("script"));
  EXPECT_THAT(page, AllOf(HasSubstr("&lt;/script&gt;&lt;img src=x onerror=&quot;alert(&#39;&amp;"),
                          Not(HasSubstr("onerror=\"")), Not(HasSubstr("\x1b")),
                          Not(HasSubstr("://")), Not(HasSubstr("url("))));
}

TEST(Explain, lets_no_name_reverse_the_words_after_it) {
  const std::string right_to_left = {'\xe2', '\x80', '\xae'};
  const auto f =
      compile([](const Tensor& x) { return -x; }, {.names = {"a" + right_to_left + "→"}});
  EXPECT_THAT(explain(f, ones({2})),
              AllOf(HasSubstr("a\\u202e→ is float32[2]"), Not(HasSubstr(right_to_left))));
}

TEST(Explain, covers_branches_not_taken_and_sizes_from_data) {
  const auto f = compile([](const Tensor& x) {
    const Tensor kept = masked_select(x, x > 0);
    return cond(kept.sum() > 100, [&] { return sin(x); }, [&] { return cos(x); });
  });
  const std::string page = explain(f, tensor({1.0, -1.0, 2.0}));
  tags_in(page);
  EXPECT_THAT(page, AllOf(HasSubstr("Forward, segment 2"), HasSubstr("not run by this call"),
                          HasSubstr("prims::cond")));
}

TEST(Explain, says_what_it_cannot_show) {
  const auto loop = compile([](const Tensor& x) {
    return while_loop([](const Tensors& now) { return now[0].sum() < 10; },
                      [](const Tensors& now) { return Tensors{now[0] * 2}; }, {x});
  });
  EXPECT_THAT(explain(loop, ones({2}).requires_grad_()), HasSubstr("The backward pass failed"));
  const auto early =
      compile([](const Tensor& x) { return x * 2; }, {.stop_after = CompileStage::Autograd});
  EXPECT_THAT(explain(early, ones({2})), HasSubstr("There are no kernels to show"));
  tags_in(explain(compile([] {})));
  expect_error<TraceError>([&] { compile([&] { explain(early, ones({2})); })(); }, "explain");
}

TEST(Explain, grows_in_proportion_to_the_graph) {
  const auto size_for = [](int depth) {
    const auto f = compile([depth](Tensor x) {
      for (int i = 0; i < depth; ++i) x = tanh(x - x.mean({i % 2}, KeepDim::Yes));
      return x;
    });
    return explain(f, ones({8, 8}).requires_grad_()).size();
  };
  EXPECT_LT(size_for(120), 5 * size_for(30));
}

}  // namespace
}  // namespace taper::test
