#include "tests/compiler/fx/support.h"

namespace taper::test {
namespace {

TEST(DeadCode, goes_with_its_attributes_and_from_regions) {
  expect_graph(fx::eliminate_dead_code(fx::parse(R"(
    input %x: float32[]
    attribute %w: float32[]
    %dead = mul(%x, %w)
    u: float = item(%dead)
    v: float = item(%x)
    %y = cond(v > 0.0, [%x]) {
      input %x: float32[]
      %dead = mul(%x, u)
      return %x
    } {
      input %x: float32[]
      return %x
    }
    return %y)")),
               R"(
    input %x: float32[]
    v: float = item(%x)
    %y = cond(v > 0.0, [%x]) {
      input %x: float32[]
      return %x
    } {
      input %x: float32[]
      return %x
    }
    return %y)");
}

TEST(Effects, are_never_dropped_merged_or_folded) {
  const char* text = R"(
    symbol n
    input %x: float32[n]
    input %i: int64[1]
    attribute %f: object
    %a = rand([2])
    %b = rand([2])
    seed, counter = draw()
    seed2, counter2 = draw()
    check(n > 1)
    check(n > 1)
    %c = index_select(%x, 0, %i)
    %d = index_select(%x, 0, %i)
    %e = check_index(%i, n, 0)
    %g = check_index(%i, n, 0)
    %h = add_(%x, 1)
    %j = add_(%x, 1)
    %k = call(%f)
    %l = call(%f)
    %m = neg(%i)
    write %i = %m
    return)";
  expect_graph(fx::eliminate_dead_code(fx::parse(text)), text);
  expect_graph(fx::eliminate_common_subexpressions(fx::parse(text)), text);
  expect_graph(fx::fold_constants(fx::parse(text)), text);
}

TEST(Effects, follow_a_composites_arguments) {
  const fx::Node node =
      fx::parse("input %x: float32[2]\n%y = dropout(%x, 0.5, false)\nreturn").nodes()[0];
  EXPECT_FALSE(node.has_effect());
  node.set_argument("train", true);
  EXPECT_TRUE(node.has_effect());
}

TEST(CommonSubexpressions, merge_in_chains_but_tell_numbers_apart) {
  expect_graph(fx::eliminate_common_subexpressions(fx::parse(R"(
    input %x: float32[3]
    %a = sin(%x)
    %b = sin(%x)
    %c = softmax(%a, 0)
    %d = softmax(%b, 0)
    %e = mul(%c, 0.0)
    %f = mul(%d, -0.0)
    %g = cat([%d, %e, %f])
    return %g)")),
               R"(
    input %x: float32[3]
    %a = sin(%x)
    %c = softmax(%a, 0)
    %e = mul(%c, 0.0)
    %f = mul(%c, -0.0)
    %g = cat([%c, %e, %f])
    return %g)");
}

TEST(CommonSubexpressions, leave_what_is_changed_or_returned_apart) {
  const char* text = R"(
    input %x: float32[3]
    %a = zeros([3])
    %b = zeros([3])
    %before = sin(%a)
    %part = slice(%a, 0, 1)
    %same = add_(%part, 1)
    %after = sin(%a)
    %all = cat([%b, %before, %after])
    %c = cos(%x)
    %d = cos(%x)
    %e = view(%d, [3, 1])
    return %all, %c, %e)";
  expect_graph(fx::eliminate_common_subexpressions(fx::parse(text)), text);
}

TEST(Constants, fold_into_attributes_up_to_a_size) {
  const fx::Graph graph = fx::parse(R"(
    input %x: float32[3]
    %steps = arange(0, 3)
    %squares = mul(%steps, %steps)
    %y = mul(%x, %squares)
    %large = ones([100])
    %total = sum(%large, None)
    %fresh = neg(%squares)
    return %y, %total, %fresh)");
  const fx::Graph folded = fx::fold_constants(graph, {.max_bytes = 64});
  expect_graph(folded, R"(
    input %x: float32[3]
    attribute %squares: int64[3]
    %y = mul(%x, %squares)
    %large = ones([100])
    %total = sum(%large, None)
    %fresh = neg(%squares)
    return %y, %total, %fresh)");
  expect_values(folded({ones({3})})[0], {0, 1, 4});
}

TEST(Constants, include_attributes_only_when_frozen) {
  const Tensor fixed = ones({2});
  const Tensor learned = ones({2}).requires_grad_();
  const Tensor count = zeros({2});
  const fx::Graph graph =
      fx::trace([&](In x) { return x * -fixed * -learned * count.add_(1); }, {ones({2})});
  EXPECT_EQ(fx::fold_constants(graph).nodes().size(), graph.nodes().size());
  const fx::Graph frozen = fx::fold_constants(graph, {.freeze = true});
  EXPECT_EQ(frozen.nodes().size(), graph.nodes().size() - 1);
  fixed.zero_();
  expect_values(frozen({ones({2})})[0], {1, 1});
  expect_values(frozen({ones({2})})[0], {2, 2});
}

fx::Graph with_silu(const fx::Graph& graph,
                    const std::function<bool(const fx::Match&)>& accepts = {}) {
  const Tensor example = fx::fake({1});
  return fx::replace_pattern(graph, fx::trace([](In x) { return x * sigmoid(x); }, {example}),
                             fx::trace([](In x) { return silu(x); }, {example}), accepts);
}

TEST(Patterns, are_replaced_unless_they_differ_or_leak) {
  const fx::Graph graph = fx::parse(R"(
    input %x: float64[2, 3]
    %s = sigmoid(%x)
    %a = mul(%x, %s)
    %t = sigmoid(%a)
    %b = mul(%a, %t)
    %u = sigmoid(%b)
    %other = mul(%x, %u)
    %leaked = sigmoid(%other)
    %c = mul(%other, %leaked)
    return %c, %leaked)");
  expect_graph(with_silu(graph), R"(
    input %x: float64[2, 3]
    %a = silu(%x)
    %b = silu(%a)
    %u = sigmoid(%b)
    %other = mul(%x, %u)
    %leaked = sigmoid(%other)
    %c = mul(%other, %leaked)
    return %c, %leaked)");
  const auto only_first = [](const fx::Match& match) { return match.inputs[0].name() == "x"; };
  EXPECT_EQ(with_silu(graph, only_first).nodes().size(), 7);
}

TEST(Patterns, bind_numbers_and_sizes_and_do_not_overlap) {
  const fx::Graph pattern = fx::parse(R"(
    symbol n
    symbol a
    symbol b
    input %x: float32[n]
    %y = add(%x, a)
    %z = add(%y, b)
    return %z)");
  const fx::Graph replacement = fx::parse(R"(
    symbol n
    symbol a
    symbol b
    input %x
    %sum = full([n], a + b)
    %z = add(%x, %sum)
    return %z)");
  expect_graph(fx::replace_pattern(fx::parse(R"(
    input %x: float32[5]
    %p = add(%x, 1)
    %q = add(%p, 2)
    %r = add(%q, 4)
    return %r)"),
                                   pattern, replacement),
               R"(
    input %x: float32[5]
    %full = full([5], 3)
    %q = add(%x, %full)
    %r = add(%q, 4)
    return %r)");
}

TEST(Patterns, reach_into_regions_but_not_across_a_write) {
  const auto function = [](In x) {
    return cond(x.sum() > 0, [&] { return x * sigmoid(x); }, [&] { return x; });
  };
  const fx::Graph graph = with_silu(fx::trace(function, {ones({2})}));
  EXPECT_EQ(operators_of(graph.nodes().back().regions()[0]), Names{"aten::silu"});

  const char* text = R"(
    input %x: float32[2]
    %s = sigmoid(%x)
    %same = zero_(%x)
    %y = mul(%x, %s)
    return %y)";
  expect_graph(with_silu(fx::parse(text)), text);
}

TEST(Patterns, that_cannot_work_are_refused) {
  const fx::Graph sine = fx::parse("input %x: float32[2]\n%y = sin(%x)\nreturn %y");
  const auto refuses = [&](const fx::Graph& pattern, const char* replacement, const char* why) {
    expect_error<ValueError>(
        [&] { std::ignore = fx::replace_pattern(sine, pattern, fx::parse(replacement)); }, why);
  };
  refuses(sine, "return", "as many inputs and outputs");
  refuses(sine, "input %x\n%y = sum(%x, None)\nreturn %y",
          "gives float32[] for %y, which is float32[2]");
  refuses(sine, "symbol k\ninput %x\n%y = mul(%x, k)\nreturn %y", "the pattern does not give k");
  refuses(fx::parse("input %x\n%a = cos(%x)\n%y = sin(%x)\nreturn %y"), "input %x\nreturn %x",
          "%a (aten::cos): the pattern's last node does not depend on it");
}

TEST(Origins, are_kept_by_every_pass) {
  fx::Graph graph = fx::parse(R"(
    input %x: float32[2]
    %c = ones([2]) in "a" at "m.cpp:1"
    %y = add(%x, %c) in "b" at "m.cpp:2" with stage="1"
    %twin = add(%x, %c) in "c" at "m.cpp:3"
    %dead = cos(%y) in "d" at "m.cpp:4"
    %s = sigmoid(%twin) in "e" at "m.cpp:5"
    %z = mul(%y, %s) in "f" at "m.cpp:6"
    return %z)");
  graph = fx::eliminate_dead_code(fx::eliminate_common_subexpressions(fx::infer_types(graph)));
  graph = fx::split_module(with_silu(fx::fold_constants(graph)), [](const fx::Node&) { return 0; });
  EXPECT_EQ(to_string(graph.attribute("submod_0").graph(), {.origins = true}),
            R"(input %x: float32[2]
input %c: float32[2]
%y: float32[2] = aten::add.Tensor(%x, %c, alpha=1) in "b" at "m.cpp:2" with stage="1"
%z: float32[2] = aten::silu(%y) in "f" at "m.cpp:6"
return %z
)");
}

/// Gives the nodes these ids in turn.
fx::Graph split(const fx::Graph& graph, const std::vector<int64_t>& ids,
                const fx::SplitOptions& options = {}) {
  size_t next = 0;
  return fx::split_module(graph, [&](const fx::Node&) { return ids.at(next++); }, options);
}

fx::Graph piece(const fx::Graph& graph, int id) {
  return graph.attribute("submod_" + std::to_string(id)).graph();
}

TEST(Split, G11_makes_one_submodule_for_each_id) {
  const fx::Graph graph = fx::parse(R"(
    input %x: float32[2]
    %a = sin(%x)
    %b = cos(%x)
    %c = neg(%a)
    %d = mul(%b, %c)
    return %d, %x)");
  const fx::Graph parts = split(graph, {7, 3, 7, 3});
  expect_graph(parts, R"(
    input %x: float32[2]
    attribute %submod_7 {
      input %x: float32[2]
      %a = sin(%x)
      %c = neg(%a)
      return %c
    }
    attribute %submod_3 {
      input %x: float32[2]
      input %c: float32[2]
      %b = cos(%x)
      %d = mul(%b, %c)
      return %d
    }
    %c = call(%submod_7, %x)
    %d = call(%submod_3, %x, %c)
    return %d, %x)");
  const Tensor x = randn({2});
  expect_close(parts({x})[0], graph({x})[0]);
  EXPECT_EQ(names_of(split(graph, {9, 5, 1, 0}).attributes()),
            (Names{"submod_9", "submod_5", "submod_1", "submod_0"}));
  EXPECT_EQ(names_of(split(graph, {1, 0, 1, 0}).attributes()), (Names{"submod_1", "submod_0"}));
}

TEST(Split, G11_refuses_a_cycle) {
  const fx::Graph graph = fx::trace([](In x) { return -cos(sin(x)); }, {ones({2})});
  expect_error<ValueError>([&] { split(graph, {0, 1, 0}); }, "cycle");
  expect_error<ValueError>([&] { split(graph, {0, 1, 0}); }, "0 needs 1 needs 0");
  const fx::Graph draws = fx::parse("%a = rand([1])\n%b = rand([1])\n%c = rand([1])\nreturn");
  expect_error<ValueError>([&] { split(draws, {0, 1, 0}); }, "cycle");
}

TEST(Split, G12_dead_partition_survives) {
  const fx::Graph parts = split(fx::parse(R"(
    input %x: int64[]
    %y = mul(%x, 2)
    %d = add(%x, 2)
    return %y)"),
                                {0, 1});
  const fx::Node call = parts.nodes().at(1);
  EXPECT_EQ(call.argument("callee").value().name(), "submod_1");
  EXPECT_TRUE(call.results().empty());
  EXPECT_EQ(operators_of(piece(parts, 1)), Names{"aten::add.Tensor"});
  EXPECT_TRUE(piece(parts, 1).outputs().empty());
  expect_values(parts({scalar_tensor(3)})[0], {6});
}

TEST(Split, G13_input_names_are_kept_apart_from_node_names) {
  const fx::Graph graph = fx::trace([](In x, In y) { return (x + y) * y; }, {ones({1}), ones({1})},
                                    {.names = {"x", "y"}});
  graph.outputs()[0].set_name("product");
  for (const bool keep_node_names : {true, false}) {
    const fx::Graph kept = split(graph, {0, 1}, {.keep_node_names = keep_node_names});
    EXPECT_EQ(names_of(piece(kept, 0).inputs()), (Names{"x", "y"}));
    EXPECT_EQ(names_of(piece(kept, 1).inputs()), (Names{"add", "y"}));
    const fx::Graph plain = split(graph, {0, 1}, {false, keep_node_names});
    EXPECT_EQ(names_of(piece(plain, 0).inputs()), (Names{"arg_0", "arg_1"}));
    EXPECT_EQ(names_of(piece(plain, 1).inputs()), (Names{"arg_0", "arg_1"}));
    EXPECT_EQ(names_of(plain.inputs()), (Names{"x", "y"}));
    for (const fx::Graph& parts : {kept, plain})
      EXPECT_EQ(piece(parts, 1).outputs()[0].name(), keep_node_names ? "product" : "mul");
  }
}

TEST(Split, numbers_and_draws_cross_between_compiled_pieces) {
  const auto function = [](In x) {
    const Tensor total = x.sum() / x.size(0);
    const Tensor noisy = dropout(x * item(total), 0.5);
    return masked_select(noisy, x > 1);
  };
  const fx::Graph graph = fx::trace(function, {ones({4})}, {.shapes = {{Dim("n")}}});
  int64_t next = 0;
  fx::Graph parts = fx::split_module(graph, [&](const fx::Node&) { return next++; });
  parts.verify();
  expect_round_trip(parts);
  const Tensor x = arange(9.0);
  const auto expect_agreement = [&](const fx::Graph& candidate) {
    manual_seed(1);
    const Tensor expected = function(x);
    manual_seed(1);
    expect_close(candidate({x})[0], expected);
  };
  expect_agreement(fx::parse(to_string(parts)));
  for (const fx::Value& part : parts.attributes())
    parts.set_attribute(part.name(),
                        fx::TensorFunction(compile(parts.attribute(part.name()).graph())));
  expect_agreement(parts);
}

TEST(Passes, take_a_long_chain) {
  const auto function = [](Tensor x) {
    for (int i = 0; i < 2000; ++i) x = x * sigmoid(x);
    return x;
  };
  fx::Graph graph = fx::trace(function, {ones({1})});
  graph = fx::eliminate_dead_code(fx::eliminate_common_subexpressions(with_silu(graph)));
  EXPECT_EQ(graph.nodes().size(), 2000);
}

}  // namespace
}  // namespace taper::test
