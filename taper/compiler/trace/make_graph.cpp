#include "taper/compiler/trace/make_graph.h"

#include "taper/compiler/trace/trace.h"

namespace taper::detail {

TracedGraph make_graph(const std::function<Tensors(const Tensors&)>& function,
                       const Tensors& arguments) {
  TracedGraph traced;
  Graph& graph = traced.graph;
  const std::shared_ptr<Trace> trace = trace_until_settled([&](Trace& attempt) {
    Tensors proxies;
    for (const Tensor& argument : arguments) proxies.push_back(resolve(argument));
    graph.outputs = function(proxies);
    for (Tensor& output : graph.outputs)
      output = attempt.output_value(output, type_like(type_of(output), output.dtype()));
  });
  graph.symbols = trace->symbols;
  graph.writes = trace->writes();
  for (const InputBuffer& buffer : trace->inputs.buffers) {
    graph.inputs.push_back(buffer.value);
    traced.inputs.push_back(buffer.memory().argument(trace->inputs.tensors[buffer.input].real));
  }
  graph.nodes = trace->recording.cut(graph, trace->recording.effects());
  if (trace->seed_symbol) {
    const Draw first = reserve_draws(trace->draw_count);
    traced.symbols = {first.seed.value(), first.counter.value()};
  }
  verify(graph);
  return traced;
}

}  // namespace taper::detail
