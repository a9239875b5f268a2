#pragma once

// What lies behind the toolkit's handles: the nodes of a detail::Graph, linked so that each edit
// takes constant time, with the uses of each value.

#include <deque>
#include <set>

#include "taper/compiler/fx/graph.h"
#include "taper/compiler/graph/graph.h"
#include "taper/core/base/mutex.h"
#include "taper/core/base/unique_names.h"

namespace taper::detail {

class GraphState {
 public:
  static constexpr size_t none = -1;
  // What a Use has in place of a node.
  static constexpr size_t outputs_user = -2;
  static constexpr size_t writes_user = -3;

  struct Use {
    size_t node = 0;
    size_t argument = 0;
    size_t item = 0;  // In a list.
    auto operator<=>(const Use&) const = default;
  };

  struct ValueEntry {
    size_t producer = none;
    size_t position = 0;  // Among the producer's results, or the inputs.
    std::set<Use> uses;
  };

  struct NodeEntry {
    Node node;
    /// The node's regions, for handles to refer to.
    std::vector<std::shared_ptr<GraphState>> regions;
    size_t previous = none;
    size_t next = none;
    bool is_erased = false;
  };

  /// The graph at one moment.
  struct Snapshot {
    Graph ir;
    /// For each node: its number, and the values that nothing reads after it.
    std::vector<size_t> ids;
    std::vector<SmallVector<ValueKey, 2>> last_uses;
  };

  GraphState() = default;
  /// Names the values that have no name. Numbers the nodes in order.
  explicit GraphState(const Graph& ir);

  /// A copy of a valid graph that refuses edits, to lie within another.
  static std::shared_ptr<GraphState> nested_copy(const Graph& ir);

  /// It may break the rules of `verify`.
  std::shared_ptr<const Snapshot> snapshot() const;
  /// Throws if it does.
  std::shared_ptr<const Snapshot> valid_snapshot() const;

  // Reading. Those that take a number throw ValueError if its node is erased.

  /// All but the nodes.
  const Graph& frame() const { return frame_; }
  std::vector<size_t> order() const;
  const NodeEntry& node(size_t id) const;
  const ValueEntry& value(size_t id) const;
  const Tensor& token(size_t id) const;
  const Label& label(size_t id) const;
  fx::Type type(size_t id) const;
  size_t id_of(const Tensor& token) const { return ids_.at(key_of(token)); }
  /// These give `none` if there is no such input or attribute.
  size_t find_input(const std::string& name) const;
  size_t find_attribute(const fx::Argument& content) const;

  // Editing. A name in a label gets a suffix if it is taken.

  size_t add_input(const Tensor& token, Label label);
  size_t add_attribute(const std::string& name, const fx::Argument& content);
  void set_attribute(size_t id, const fx::Argument& content);
  /// Takes back the last attributes, to which no handle or node refers yet.
  void drop_inputs_from(size_t position);
  void declare(const Scalar& symbol);
  size_t insert(Node node);
  void erase(size_t id);
  void set_argument(size_t id, size_t position, Argument argument);
  void set_region(size_t id, size_t position, const Graph& region);
  /// Only for the fields that no table here refers to: the origin, the location and the effects.
  Node& edit_node(size_t id);
  void set_outputs(Tensors outputs);
  void add_write(size_t target, size_t value);
  void replace_uses(size_t id, size_t other);
  void rename(size_t id, const std::string& name);
  void retype(size_t id, const fx::Type& type);
  bool has_name(const std::string& name) const { return names_.contains(name); }

  struct Cursor {
    /// New nodes go before this one, or at the end.
    size_t before = none;
    /// They take the origin of this node, even if it is erased by then.
    size_t anchor = none;
  };
  /// The innermost is last.
  std::vector<Cursor> cursors;
  /// Null outside any insertion point.
  const Node* anchor() const;

 private:
  void begin_edit();
  Tensor& slot(const Use& use);
  void add_uses(size_t id, size_t position);
  void drop_uses(size_t id, size_t position);
  size_t define(const Tensor& token, size_t producer, size_t position);
  void adopt_region(NodeEntry& entry, size_t position, const Graph& region);
  void contain(const GraphState& inner);
  void index_attribute(size_t id);
  Tensor& edit_token(size_t id) { return const_cast<Tensor&>(token(id)); }
  Label& edit_label(size_t id) { return const_cast<Label&>(label(id)); }

  Graph frame_;
  std::deque<NodeEntry> nodes_;
  size_t first_ = none;
  size_t last_ = none;
  std::deque<ValueEntry> values_;
  ValueMap<size_t> ids_;
  UniqueNames names_;
  std::unordered_map<std::string, size_t> inputs_by_name_;
  std::unordered_map<const void*, size_t> attributes_by_identity_;
  std::unordered_set<size_t> written_;
  int depth_ = 0;
  bool is_nested_ = false;

  mutable detail::Mutex mutex_;
  mutable std::shared_ptr<const Snapshot> snapshot_;
  mutable bool is_verified_ = false;
};

/// Makes and opens the public handles.
struct FxAccess {
  using State = std::shared_ptr<GraphState>;

  static fx::Graph graph(State state) { return fx::Graph(std::move(state)); }
  static fx::Node node(const State& state, size_t id) { return fx::Node({state, id}); }
  static fx::Value value(const State& state, size_t id) { return fx::Value({state, id}); }
  static fx::Values values(const State& state, std::span<const Tensor> tokens);

  static const State& state(const fx::Graph& graph) { return graph.state_; }
  static const GraphPart& part(const fx::Node& node) { return node.part_; }
  /// These throw ValueError if the handle is of another graph, or erased.
  static size_t id_in(const State& state, const fx::Node& node);
  static size_t id_in(const State& state, const fx::Value& value);

  static const void* identity(const fx::Argument& argument) { return argument.identity(); }
};

/// A fake tensor for a value of `type`, and in `label` what that cannot tell.
Tensor make_token(const fx::Type& type, Label& label);

fx::Type attribute_type(const fx::Argument& content);
/// Throws ValueError for what an attribute cannot hold.
Label attribute_label(const std::string& name, const fx::Argument& content);
/// Drops the attributes that no node, output or write uses.
void drop_unused_attributes(Graph& graph);

/// The two ways between the compiler's graphs and the toolkit's handles. Nothing is lost on either,
/// and declared symbols keep their order. `ir_of` throws if the graph breaks the toolkit's rules.
fx::Graph graph_from(const Graph& ir);
std::shared_ptr<const Graph> ir_of(const fx::Graph& graph);

}  // namespace taper::detail
