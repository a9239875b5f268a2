// Every row of the table as a graph of the toolkit: printed, parsed, run and damaged.

#include <random>
#include <regex>

#include "taper/autograd/grad.h"
#include "taper/compiler/aot/compile.h"
#include "taper/compiler/aot/emit.h"
#include "taper/compiler/fx/fx.h"
#include "tests/ops/table.h"
#include "tests/support/expect.h"

namespace taper::test {
namespace {

fx::Graph parse_with_attributes(const std::string& text, const fx::Graph& original) {
  fx::Graph graph = fx::parse(text);
  for (const fx::Value& value : graph.attributes())
    graph.set_attribute(value.name(), original.attribute(value.name()));
  return graph;
}

/// The results, then the gradients of their sum of squares.
Tensors results_and_gradients(const fx::TensorFunction& function, const Row& row) {
  Tensors inputs = row.make_inputs();
  Tensors sources;
  for (const Tensor& x : inputs) {
    if (is_floating(x.dtype()) && !row.has(CutsGradient)) sources.push_back(x.requires_grad_());
  }
  manual_seed(7);
  Tensors results = function(inputs);
  Tensors ends;
  for (const Tensor& y : results) {
    if (y.requires_grad()) ends.push_back(y.square().sum());
  }
  const Tensors slopes =
      ends.empty() ? Tensors(sources.size()) : grad(ends, sources, {.allow_unused = true});
  for (size_t i = 0; i < slopes.size(); ++i)
    results.push_back(slopes[i].defined() ? slopes[i] : zeros_like(sources[i]));
  return results;
}

class TableGraphs : public ::testing::TestWithParam<Family> {};

void check_round_trip(const Row& row, const fx::TraceOptions& options, const Tensors& expected) {
  const fx::Graph graph = fx::trace(row.function, row.make_inputs(), options);
  const std::string text = to_string(graph);
  SCOPED_TRACE(text);
  graph.verify();
  const fx::Graph parsed = parse_with_attributes(text, graph);
  EXPECT_EQ(to_string(parsed), text);
  const Tensors actual = results_and_gradients(parsed, row);
  ASSERT_EQ(actual.size(), expected.size());
  for (size_t i = 0; i < actual.size(); ++i) expect_close(actual[i], expected[i]);
}

TEST_P(TableGraphs, parse_back_and_run_as_eager_does) {
  for (const Row& row : GetParam().rows()) {
    SCOPED_TRACE(row.name);
    const Tensors expected = results_and_gradients(row.function, row);
    for (const fx::TraceOptions& options : row.ways_to_trace())
      EXPECT_NO_THROW(check_round_trip(row, options, expected));
  }
}

TEST_P(TableGraphs, meet_their_preconditions_when_compiled_for_any_sizes) {
  const detail::ScopedValue engine(detail::current_engine(), detail::Engine::Interpreter);
  for (const Row& row : GetParam().rows()) {
    const fx::TensorFunction graph =
        fx::trace(row.function, row.make_inputs(), row.ways_to_trace().back());
    EXPECT_NO_THROW(compile(graph, {.dynamic = Dynamic::Always})(row.make_inputs())) << row.name;
  }
}

/// Replaces one number or value among the arguments by another, or removes it.
std::string damaged(std::string text, std::mt19937& random) {
  static const std::regex argument(R"((?:[(\[]|, )(-?\d+(?:, )?|%\w+)(?=[^=\n]*\n))");
  std::vector<std::smatch> places(std::sregex_iterator(text.begin(), text.end(), argument), {});
  if (places.empty()) return text;
  const std::smatch& place = places[random() % places.size()];
  const std::array<std::string, 7> numbers = {"-1", "0", "1", "2", "7", "-9", ""};
  std::string other = numbers[random() % numbers.size()];
  if (place.str(1).ends_with(' ') && !other.empty()) other += ", ";
  if (place.str(1).starts_with('%')) other = places[random() % places.size()].str(1);
  text.replace(place.position(1), place.length(1), other);
  // Without its types, more of the damage gets as far as running.
  static const std::regex types(
      R"((\n|, )(%\w+): \w+\[[^\]]*\](?: strides \[[^\]]*\])?(?: at \d+)?)");
  return std::regex_replace(text, types, "$1$2");
}

TEST_P(TableGraphs, damaged_ones_run_or_are_refused) {
  const char* setting = std::getenv("TAPER_DAMAGE_ROUNDS");
  const int rounds = setting != nullptr ? std::stoi(setting) : 3;
  std::mt19937 random(rounds);
  for (const Row& row : GetParam().rows()) {
    const std::vector<fx::TraceOptions> ways = row.ways_to_trace();
    for (int round = 0; round < rounds; ++round) {
      const fx::Graph graph = fx::trace(row.function, row.make_inputs(), ways[round % ways.size()]);
      const std::string text = damaged(to_string(graph), random);
      try {
        parse_with_attributes(text, graph)(row.make_inputs());
      } catch (const Error& error) {
        EXPECT_THAT(error.what(), ::testing::ContainsRegex("^(line [0-9]+: |%|prims::)")) << text;
        EXPECT_EQ(dynamic_cast<const InternalError*>(&error), nullptr) << error.what() << text;
      }
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Operators, TableGraphs, ::testing::ValuesIn(families()),
                         ::testing::PrintToStringParamName());

}  // namespace
}  // namespace taper::test
