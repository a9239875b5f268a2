#pragma once

#include <memory>
#include <string>
#include <vector>

#include "taper/core/base/export.h"
#include "taper/formats/aten/graph.h"

namespace taper::detail::aten {

/// A graph whose calls are bound to Taper's operators. It runs them as eager code would, so a run
/// may be differentiated to any order, traced and compiled. Threads may run it at the same time.
class ImportedGraph {
 public:
  /// Throws ValueError for a malformed graph, and for one that needs unsupported calls. The latter
  /// contains "unsupported", and lists each such operator with its source lines.
  TAPER_API explicit ImportedGraph(const Graph& graph);

  /// Takes a value per input, and returns one per output. Errors name the call's source line.
  TAPER_API Values operator()(const Values& inputs) const;

  size_t input_count() const;

 private:
  struct Context;
  struct Expression;
  struct Steps;

  TAPER_API ImportedGraph(const Graph& given, const Context& context);

  std::shared_ptr<const Steps> steps_;
};

struct Unsupported {
  /// The call's target, followed by the reason if Taper has the operator itself.
  std::string what;
  std::string location;
};

/// What ImportedGraph would refuse in a call and its subgraphs; nothing if it is supported. Names
/// are not looked up, so the call need not be in a graph.
TAPER_API std::vector<Unsupported> find_unsupported(const Call& call);

}  // namespace taper::detail::aten
