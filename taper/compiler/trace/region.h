#pragma once

// Tracing the branches of `cond` and the two functions of `while_loop`.
//
// They are traced into the same recording as the code around them, on the same proxies, and are
// then marked as nested. So they capture tensors as any code does, and keep their autograd history.

#include <array>
#include <exception>
#include <functional>
#include <string_view>

#include "taper/compiler/trace/trace.h"

namespace taper::detail {

/// One traced call of a function.
struct Region {
  Region without_results() const { return {.effects = effects, .facts = facts}; }

  /// For each result, a contiguous graph value. Undefined where the result is.
  Tensors values;
  /// For each result, its history. That may lead through nested nodes, or lie outside from the
  /// start.
  Edges histories;
  /// The positions of the nodes that must run because they may fail.
  std::vector<size_t> effects;
  /// The conditions that hold inside the region, but may not hold outside it.
  std::vector<SymBool> facts;
};

/// The trace that this thread is in. Throws TraceError, naming `caller`, if it cannot take a
/// region.
Trace& trace_for_regions(std::string_view caller);

/// Traces `function` as code that runs only where `facts` hold.
Region trace_region(Trace& trace, const std::vector<SymBool>& facts,
                    const std::function<Tensors()>& function);

/// Calls `function` inside a region. A ShapeError, IndexError, ValueError or AutogradError may be
/// what the region is there to avoid, so it is returned, and the program throws it only if it gets
/// that far.
std::exception_ptr defer_errors(Trace& trace, const std::function<void()>& function);

/// Two regions as closed graphs with the same inputs: `parameters`, then what either captures.
struct ClosedRegions {
  ClosedRegions(const Recording& recording, const std::array<Region, 2>& regions,
                const Tensors& parameters = {});

  std::array<Graph, 2> graphs;
  Tensors captured;
};

/// Where the histories of the regions' results leave all nested code. There are no repeats.
Edges edges_out_of(const Trace& trace, const std::array<Region, 2>& regions);

/// Appends a node that has regions, and returns a proxy for each result.
Tensors record_with_regions(Trace& trace, Node node);

/// What an eager `cond` or `while_loop` returns, so that it aliases no more than a compiled one.
Tensors contiguous_copies(const Tensors& results);

/// Throws ValueError, naming `source`, if a tensor is undefined.
void check_defined(const Tensors& tensors, std::string_view source);

/// `predicate` as a bool without dimensions. Throws ShapeError, naming it, unless it has one
/// element.
Tensor truth_of(const Tensor& predicate, std::string_view name);

}  // namespace taper::detail
