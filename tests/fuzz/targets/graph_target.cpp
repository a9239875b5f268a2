// Graph text, which is parsed, printed and run.

#include <cctype>
#include <set>

#include "taper/compiler/aot/emit.h"
#include "taper/core/symbolic/algebra.h"
#include "taper/taper.h"
#include "tests/fuzz/targets/exercise.h"
#include "tests/fuzz/targets/targets.h"
#include "tests/ops/table.h"

namespace taper::test {
namespace {

/// The seeds name each symbol after its size, as in "size 3".
int64_t size_for(const SymInt& size) {
  const auto by_name = [](const Scalar& symbol) {
    const std::string name = to_string(symbol);
    const bool is_seeded = name.starts_with("size ") && std::isdigit(name.back()) != 0;
    return Scalar(is_seeded ? name.back() - '0' : 3);
  };
  return detail::substitute(size, by_name).value();
}

/// Its values suit most operators as indices, divisors or matrices, unless they are to be extreme.
Tensor tensor_for(const fx::Type& type, bool is_extreme) {
  Shape sizes;
  SymInt room = 1;
  for (const SymInt& size : type.has_layout() ? type.sizes() : Shape{3}) {
    sizes.push_back(size_for(size));
    room *= max(sizes.back(), 1);
  }
  if (room > 4096) throw ValueError("an input is too large to try");
  const DType dtype = type.has_layout() ? type.dtype() : DType::Float32;
  constexpr std::array<int64_t, 5> extremes = {-1, 9, INT64_MAX, -77, INT64_MIN};
  std::vector<int64_t> values(std::max<int64_t>(numel(sizes).value(), 0));
  const int64_t row = sizes.empty() ? 1 : sizes.back().value();
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    const bool is_on_diagonal = is_floating(dtype) && i % row == i / row % row;
    values[i] = is_extreme ? extremes[i % extremes.size()] : (is_on_diagonal ? 2 : 1);
  }
  return tensor(values, sizes).to(dtype).requires_grad_(is_floating(dtype));
}

/// An empty last line chooses the extreme values.
void read_graph(std::string_view text) {
  const bool is_extreme = text.ends_with("\n\n");
  exercise(text, [&] {
    fx::Graph graph = fx::parse(text);
    to_string(graph, {.origins = true});
    LoadedModel model{graph};
    for (const fx::Value& input : graph.inputs())
      model.inputs.push_back(tensor_for(input.type(), is_extreme));
    for (const fx::Value& attribute : graph.attributes()) {
      if (attribute.type().has_layout())
        graph.set_attribute(attribute.name(), tensor_for(attribute.type(), is_extreme));
    }
    return model;
  });
}

/// With its backward pass, which has primitives of its own.
fx::Graph trace_with_gradients(const Row& row, const fx::TraceOptions& options) {
  const Tensors examples = row.make_inputs();
  const bool is_differentiated = options.keep.empty() && !row.has(CutsGradient);
  for (const Tensor& x : examples) x.requires_grad_(is_differentiated && is_floating(x.dtype()));
  const auto function = [&](Tensors inputs) {
    Tensors results = row.function(inputs);
    std::erase_if(inputs, [](const Tensor& x) { return !x.requires_grad(); });
    if (results.empty() || !results[0].requires_grad() || inputs.empty()) return results;
    for (const Tensor& slope : grad({results[0].sum()}, inputs, {.allow_unused = true})) {
      if (slope.defined()) results.push_back(slope);
    }
    return results;
  };
  return fx::trace(function, examples, options);
}

/// Rows of the operator table, as far as they show an operator that no earlier one has.
void add_table_seeds(Seeds& seeds) {
  const detail::ScopedValue engine(detail::current_engine(), detail::Engine::Interpreter);
  std::array<std::set<std::string>, 3> seen;
  for (const Family& family : families()) {
    for (const Row& row : family.rows()) {
      const std::vector<fx::TraceOptions> ways = row.ways_to_trace();
      for (size_t way = 0; way < ways.size(); ++way) {
        const fx::Graph graph = trace_with_gradients(row, ways[way]);
        const size_t known = seen.at(way).size();
        for (const fx::Node& node : graph.nodes()) {
          seen.at(way).insert(node.schema().qualified_name());
          // Most changes would otherwise be refused for not giving the stated type.
          for (const fx::Value& result : node.symbols().empty() ? node.results() : fx::Values())
            result.set_type({});
        }
        if (seen.at(way).size() > known) seeds.push_back(to_string(graph));
      }
    }
  }
}

Seeds graph_seeds() {
  Seeds seeds = {
      R"(symbol n in [2, inf]
input %x: float32[n, 3] strides [1, n]
attribute %w: float32[3]
%y = add(%x, %w, alpha=2) in "blocks.0" at "model.cpp:41" with stage="1"
%total = sum(%y, None)   # A comment.
s: float = item(%total)
%z = cond(s > 0.0 && n % 2 == 0, [%y]) {
  input %y: float32[n, 3]
  return %y
} {
  input %y: float32[n, 3]
  %scaled = mul(%y, -inf)
  return %scaled
}
write %x = %z
return %z
)",
      R"(input %x: int64[4]
%last = while_loop([%x], []) {
  input %v: int64[4]
  %total = sum(%v, None)
  %more = lt(%total, 9)
  return %more
} {
  input %v: int64[4]
  %next = add(%v, 1)
  return %next
}
return %last
)",
      R"(input %x: float32[6]
attribute %part {
  input %"a b": Tensor
  %rest, %half = split(%"a b", 3)
  return %half
}
%y = call(%part, %x)
return %y
)",
      R"(input %x: float32[6]
input %y: tuple(Tensor, ...)
input %z: list(tuple(a: int, b: object))
return %x
)",
      R"(input %x: int64[2, 3]
%y = clone(%x)
%window = as_strided(%y, [2, 2], [1, 2], 1)
%sum = add_(%window, 1)
%longer = resize_(%y, [3, 4])
%bytes = view(%longer, uint8)
%flags = view(%bytes, bool)
%into = mul(%x, %x, out=%y)
return %flags, %window, %into
)",
      R"(input %x: int64[6]
input %i: int64[]
k in [0, 4] = item(%i, 0, 4)
%part = take_range(%x, 0, k, 2, 1)
%strided = read_strided(%x, [2, k], [1, 1], k)
return %part, %strided
)",
  };
  add_table_seeds(seeds);
  return seeds;
}

}  // namespace

const FuzzTarget graph_target = {"graph", read_graph, graph_seeds};

}  // namespace taper::test
