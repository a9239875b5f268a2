#include "taper/compiler/trace/region.h"

#include <algorithm>
#include <set>

#include "taper/autograd/engine.h"
#include "taper/compiler/graph/control.h"
#include "taper/core/base/fail.h"
#include "taper/core/tensor/grad_mode.h"
#include "taper/ops/view/copy.h"
#include "taper/ops/view/views.h"

namespace taper::detail {
namespace {

/// Marks what is recorded during its life as nested, even if the function throws.
class Nesting {
 public:
  explicit Nesting(Trace& trace) : trace_(trace) {}
  Nesting(const Nesting&) = delete;
  Nesting& operator=(const Nesting&) = delete;
  ~Nesting() {
    trace_.recording.nest(first_node_);
    trace_.nested_histories.emplace_back(first_sequence_, present_sequence());
  }

  size_t first_node() const { return first_node_; }

 private:
  Trace& trace_;
  size_t first_node_ = trace_.recording.size();
  uint64_t first_sequence_ = present_sequence();
};

uint64_t changes_to_grads(const Trace& trace) {
  uint64_t changes = 0;
  for (const Input& input : trace.inputs.tensors) changes += find_state(input.proxy)->grad_changes;
  return changes;
}

bool is_nested(const Trace& trace, const GradNode& node) {
  // An input's node is made wherever the trace first meets the input.
  return dynamic_cast<const InputNode*>(&node) == nullptr &&
         std::ranges::any_of(trace.nested_histories, [&](const auto& range) {
           return range.first < node.sequence() && node.sequence() < range.second;
         });
}

/// The result's value, with sizes in terms of what is known outside wherever a check allows that.
Tensor value_for_outside(Trace& trace, const Tensor& result, size_t first_node) {
  const auto is_inner = [&](const Scalar& symbol) {
    const std::optional<size_t> position = trace.recording.definer(symbol);
    return position && *position >= first_node;
  };
  Shape sizes = result.sizes();
  for (SymInt& size : sizes) {
    if (std::ranges::any_of(symbols_of(size), is_inner)) size = ShapeEnv::current()->simplify(size);
  }
  const Tensor resized = identical(sizes, result.sizes()) ? result : reshape(result, sizes);
  return trace.output_value(resized, contiguous_type(result.dtype(), sizes));
}

}  // namespace

Trace& trace_for_regions(std::string_view caller) {
  Trace& trace = *Trace::current();
  const ModeScope* innermost = dispatch_state().modes[static_cast<size_t>(Slot::Functionalize)];
  if (innermost == nullptr || &innermost->mode() != &trace.functionalizer) {
    fail<TraceError>(
        "{} cannot be traced inside functionalize(). Leave that out: compile functionalizes too.",
        caller);
  }
  return trace;
}

Region trace_region(Trace& trace, const std::vector<SymBool>& facts,
                    const std::function<Tensors()>& function) {
  const Nesting nesting(trace);
  const Functionalizer::RegionScope storages(trace.functionalizer);
  ShapeEnv& shapes = *ShapeEnv::current();  // A backward pass has its own.
  const ShapeEnv::Scope knowledge(shapes);
  // A checkpoint has nothing to drop here: a backward region computes again what it needs.
  const ScopedValue<const SavedValueKeeper*> keeper(current_saved_value_keeper(), nullptr);
  const size_t outer_facts = shapes.assumed().size();
  for (const SymBool& fact : facts) shapes.assume(fact);

  const uint64_t changes_before = changes_to_grads(trace);
  const Tensors results = function();
  if (changes_to_grads(trace) != changes_before) {
    fail<TraceError>(
        "a compiled cond or while_loop cannot change the grad() of a tensor from outside. Use "
        "grad() instead of backward(), and return the gradients.");
  }

  Region region;
  for (const Tensor& result : results) {
    const bool is_present = result.defined();
    region.histories.push_back(is_present && is_grad_enabled() ? history(result) : Edge());
    region.values.push_back(is_present ? value_for_outside(trace, result, nesting.first_node())
                                       : Tensor());
  }
  // Nothing outside can use a symbol from inside, so only its readers keep its node.
  region.effects = trace.recording.effects(nesting.first_node());
  std::erase_if(region.effects,
                [&](size_t position) { return !has_effect(trace.recording[position]); });
  const std::vector<SymBool>& assumed = shapes.assumed();
  region.facts.assign(assumed.begin() + static_cast<ptrdiff_t>(outer_facts), assumed.end());
  return region;
}

std::exception_ptr defer_errors(Trace& trace, const std::function<void()>& function) {
  const auto defer = [&](Fault fault, const Error& error) {
    trace.append(make_check(false, fault, error.what()));
    return std::current_exception();
  };
  try {
    function();
  } catch (const ShapeError& error) {
    return defer(Fault::Shape, error);
  } catch (const IndexError& error) {
    return defer(Fault::Index, error);
  } catch (const ValueError& error) {
    return defer(Fault::Value, error);
  } catch (const AutogradError& error) {
    return defer(Fault::Autograd, error);
  }
  return nullptr;
}

ClosedRegions::ClosedRegions(const Recording& recording, const std::array<Region, 2>& regions,
                             const Tensors& parameters) {
  ValueSet known;
  for (const Tensor& parameter : parameters) known.insert(key_of(parameter));
  const auto capture = [&](const Tensor& value) {
    if (known.insert(key_of(value)).second) captured.push_back(value);
  };
  for (size_t i = 0; i < graphs.size(); ++i) {
    Graph& graph = graphs[i];
    graph.outputs = regions[i].values;
    graph.nodes = recording.cut_nested(graph.outputs, regions[i].effects);
    for (const Node& node : graph.nodes) {
      for_each_tensor(node.arguments, capture);
      for (const Tensor& result : node.results) known.insert(key_of(result));
    }
    std::ranges::for_each(graph.outputs, capture);
  }
  for (Graph& graph : graphs) {
    graph.inputs = parameters;
    graph.inputs.insert(graph.inputs.end(), captured.begin(), captured.end());
    graph.symbols = free_symbols(graph);
  }
}

Edges edges_out_of(const Trace& trace, const std::array<Region, 2>& regions) {
  std::vector<Edge> pending;
  for (const Region& region : regions)
    pending.insert(pending.end(), region.histories.begin(), region.histories.end());
  Edges exits;
  std::set<std::pair<const GradNode*, size_t>> seen;
  for (size_t next = 0; next != pending.size(); ++next) {
    const Edge edge = pending[next];
    if (!edge || !seen.emplace(edge.node.get(), edge.result).second) continue;
    if (is_nested(trace, *edge.node)) {
      pending.insert(pending.end(), edge.node->inputs.begin(), edge.node->inputs.end());
    } else {
      exits.push_back(edge);
    }
  }
  return exits;
}

Tensors record_with_regions(Trace& trace, Node node) {
  node.location = SourceLocation::capture();
  Tensors proxies;
  for (const Tensor& value : trace.append(std::move(node)).results)
    proxies.push_back(trace.functionalizer.wrap_result(value, type_of(value)));
  return proxies;
}

Tensors contiguous_copies(const Tensors& results) {
  Tensors copies;
  for (const Tensor& result : results) copies.push_back(clone(result, MemoryFormat::Contiguous));
  return copies;
}

void check_defined(const Tensors& tensors, std::string_view source) {
  const auto missing = std::ranges::find_if_not(tensors, &Tensor::defined);
  if (missing != tensors.end())
    fail<ValueError>("{} has an undefined tensor at position {}", source,
                     missing - tensors.begin());
}

Tensor truth_of(const Tensor& predicate, std::string_view name) {
  if (!expect(predicate.numel() == 1)) {
    fail<ShapeError>("{} has sizes {}, but must have one element. Use any(), all() or where().",
                     name, predicate.sizes());
  }
  const Tensor truth = to(predicate, DType::Bool);
  return truth.dim() == 0 ? truth : reshape(truth, {});
}

}  // namespace taper::detail
