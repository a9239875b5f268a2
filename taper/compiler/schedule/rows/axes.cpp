#include "taper/compiler/schedule/rows/axes.h"

#include <algorithm>

#include "taper/compiler/schedule/layout.h"
#include "taper/compiler/schedule/materialize.h"
#include "taper/compiler/schedule/probe.h"
#include "taper/compiler/schedule/rows/costs.h"
#include "taper/ops/handles.h"
#include "taper/ops/linalg/matmul.h"

namespace taper::detail::schedule {
namespace {

constexpr int64_t longest_row = 1 << 20;
// A library sums longer products in blocks, which rounds less.
constexpr int64_t deepest_matmul = 2048;

/// How often the rows go into `size`, if that is a constant.
std::optional<int64_t> repeats_in(const SymInt& size, const SymInt& rows) {
  const std::optional<SymInt> repeats = exact_quotient(size, rows);
  if (!repeats || !repeats->is_constant() || repeats->value() < 1) return std::nullopt;
  return repeats->value();
}

bool has_axis(const Shape& sizes, const RowAxis& axis) {
  if (axis.dim >= std::ssize(sizes) || !repeats_in(sizes[axis.dim], axis.rows * axis.inner))
    return false;
  const Shape row = axis.row_sizes(sizes);
  return std::ranges::all_of(row, &SymInt::is_constant) && estimate_count(row) >= 1 &&
         estimate_count(row) <= longest_row;
}

/// Reads one node's lowering, with the rows of its result or nest at a given axis.
class RowReader {
 public:
  RowReader(const Node& node, const RowAxis& axis)
      : node_(node), row_(make_index_symbol("row", axis.rows)) {
    found_.axis = axis;
  }

  /// Returns whether the node does its work row by row.
  bool read() {
    if (node_.op->form == Form::Write) return read_writes();
    const Shape& sizes = node_.results.front().sizes();
    if (!has_axis(sizes, found_.axis)) return false;
    Probe probe;
    probe.compute(node_, found_.axis.open_row(probe, sizes, row_));
    if (!read_loads(probe)) return false;
    const bool is_map = node_.op->form == Form::Map && !node_.op->is_check;
    if (is_map && looks_up(probe) && !found_.tables.empty()) {
      found_.kind = RowNode::Kind::Gather;
    } else if (node_.op->form == Form::View || (is_map && found_.operands.empty())) {
      found_.kind = RowNode::Kind::Free;
    }
    return true;
  }

  const RowNode& found() const { return found_; }
  /// For each of the operands that it found.
  const SmallVector<RowAxis, 3>& operand_axes() const { return operand_axes_; }

 private:
  static bool looks_up(Probe& probe) {
    return std::ranges::count(probe.builder().code(), loop::Op::Bind, &loop::Instruction::op) != 0;
  }

  bool has_row(const Index& at) const {
    return std::ranges::any_of(at, [&](const SymInt& place) { return depends_on(place, row_); });
  }

  /// The axis along which `at` stays within the row.
  std::optional<RowAxis> axis_of(const Index& at, const Shape& sizes) const {
    std::optional<RowAxis> axis;
    for (int64_t dim = 0; dim < std::ssize(at); ++dim) {
      if (!depends_on(at[dim], row_)) continue;
      const std::optional<SymInt> inner = linear_coefficient(at[dim], row_);
      if (axis || !inner || !inner->is_constant() || inner->value() < 1) return std::nullopt;
      axis = {dim, inner->value(), found_.axis.rows};
      if (!has_axis(sizes, *axis)) return std::nullopt;
      const SymInt period = axis->rows * axis->inner;
      const SymInt rest = at[dim] - (row_ * *inner);
      const SymInt within = identical(sizes[dim], period) ? rest : rest % period;
      if (!always(within >= 0) || !always(within < *inner)) return std::nullopt;
    }
    return axis;
  }

  /// A value must be read in one way only.
  bool add_use(const Tensor& value, const std::optional<RowAxis>& axis) {
    const auto operand = std::ranges::find(found_.operands, key_of(value), key_of);
    if (operand != found_.operands.end())
      return axis == operand_axes_[operand - found_.operands.begin()];
    if (std::ranges::count(found_.tables, key_of(value), key_of) != 0) return !axis;
    if (axis) operand_axes_.push_back(*axis);
    axis ? found_.operands.push_back(value) : found_.tables.push_back(value);
    return !is_empty(type_of(value));
  }

  bool read_loads(Probe& probe) {
    const SymInt points = numel(extents_of(probe.loops()));
    if (!points.is_constant() || probe.has_no_points()) return false;
    found_.cost += cost_in_lanes(node_, points.value(), probe.arithmetic_cost());
    return std::ranges::all_of(probe.loads(), [&](const Probe::Load& load) {
      const std::optional<RowAxis> axis = axis_of(load.at, load.tensor.sizes());
      return (axis || !has_row(load.at)) && add_use(load.tensor, axis);
    });
  }

  bool read_writes() {
    const Writes writes = writes_of(node_);
    const RowAxis& axis = found_.axis;
    for (const WriteNest& write : writes.nests) {
      const Lowering::Nest& nest = write.nest;
      if (!has_axis(nest.extents, axis)) return false;
      for (const int64_t dim : nest.serial) {
        if (identical(nest.extents[dim], 1)) continue;
        if (dim != axis.dim || !identical(nest.extents[dim], axis.rows) ||
            writes.nests.size() != 1 || node_.op != &put_operator())
          return false;
        found_.kind = RowNode::Kind::Scatter;
      }
      Probe probe;
      const Index at = probe.compute(node_, write, axis.open_row(probe, nest.extents, row_)).at;
      if (!read_loads(probe)) return false;
      if (found_.kind == RowNode::Kind::Scatter) return add_use(writes.base, std::nullopt);
      if (looks_up(probe) || axis_of(at, node_.results.front().sizes()) != axis) return false;
    }
    return !writes.nests.empty() && (!writes.base.defined() || add_use(writes.base, axis));
  }

  const Node& node_;
  SymInt row_;
  RowNode found_;
  SmallVector<RowAxis, 3> operand_axes_;
};

/// The sizes that a node's loops run over, other than those that it reduces.
const Shape& domain_of(const Node& node) {
  return node.op == &put_operator() ? *node.arguments[1].get_if<Shape>()
                                    : node.results.front().sizes();
}

bool is_lookup(const Node& node) {
  return node.op == &take_operator() || node.op == &put_operator();
}

class RowFinder {
 public:
  RowFinder(const Dataflow& flow, std::unordered_set<const Node*> excluded, const Backend& backend)
      : flow_(flow), backend_(backend), is_taken_(std::move(excluded)) {}

  // Lookups go first, since they show a row whole, where a batch may have been flattened.
  RowStructure run() {
    for (const Node* node : flow_.nodes()) {
      if (is_lookup(*node)) start_from_positions(*node);
    }
    for (const Node* node : flow_.nodes()) {
      if (is_lookup(*node) && rows_.nodes.contains(node)) start_from_table(*node);
    }
    for (const Node* node : flow_.nodes()) {
      if (is_batch_of_small_matmuls(*node)) start_from_batch(*node);
    }
    return std::move(rows_);
  }

 private:
  bool has_enough_rows(const SymInt& rows) const {
    return estimate(rows) >= backend_.target().rows_per_block;
  }

  void start_from_positions(const Node& node) {
    const Shape& sizes = domain_of(node);
    const auto axes = unbox<Dims>(node.arguments[2]);
    for (int64_t dim = 0; dim < std::ssize(sizes); ++dim) {
      if (std::ranges::count(axes, dim) == 0 && has_enough_rows(sizes[dim]) &&
          try_join(node, {dim, 1, sizes[dim]}))
        return spread();
    }
  }

  void start_from_table(const Node& node) {
    const Tensor& table =
        node.op == &put_operator() ? node.results.front() : node.arguments[0].tensor();
    const auto axes = unbox<Dims>(node.arguments[2]);
    const int64_t dim = std::ranges::min_element(axes) - axes.begin();
    const RowAxis axis{dim, 1, table.size(dim)};
    if (!has_enough_rows(axis.rows) || !has_axis(table.sizes(), axis)) return;
    label(table, axis);
    spread();
  }

  void start_from_batch(const Node& node) {
    const Shape& sizes = domain_of(node);
    const int64_t dim = std::max_element(sizes.begin(), sizes.end() - 2,
                                         [](auto& a, auto& b) {
                                           return std::pair(!a.is_constant(), estimate(a)) <
                                                  std::pair(!b.is_constant(), estimate(b));
                                         }) -
                        sizes.begin();
    if (has_enough_rows(sizes[dim]) && try_join(node, {dim, 1, sizes[dim]})) spread();
  }

  bool may_join(const Node& node) const {
    if (is_taken_.contains(&node) || node.results.size() != 1) return false;
    if (!is_call(node, backend_)) return true;
    const DType dtype = node.results.front().dtype();
    return node.op == &matmul_operator() &&
           always(node.arguments[0].tensor().size(-1) <= deepest_matmul) &&
           (compute_dtype(dtype) == dtype || is_batch_of_small_matmuls(node));
  }

  bool may_label(const Tensor& value, const RowAxis& axis) const {
    const auto known = rows_.axes.find(key_of(value));
    return known == rows_.axes.end() || known->second == axis;
  }

  void label(const Tensor& value, const RowAxis& axis) {
    if (rows_.axes.try_emplace(key_of(value), axis).second) values_.push_back(value);
  }

  /// `operand`, if there is one, must be among those that the node reads by rows.
  bool try_join(const Node& node, const RowAxis& axis, const Tensor* operand = nullptr) {
    RowReader reader(node, axis);
    if (!may_join(node) || !reader.read()) return false;
    const RowNode& found = reader.found();
    if (operand != nullptr && std::ranges::count(found.operands, key_of(*operand), key_of) == 0)
      return false;
    const bool makes_rows = found.kind != RowNode::Kind::Scatter;
    if (makes_rows && !may_label(node.results.front(), axis)) return false;
    for (size_t i = 0; i < found.operands.size(); ++i) {
      if (!may_label(found.operands[i], reader.operand_axes()[i])) return false;
    }

    for (size_t i = 0; i < found.operands.size(); ++i)
      label(found.operands[i], reader.operand_axes()[i]);
    if (makes_rows) label(node.results.front(), axis);
    is_taken_.insert(&node);
    rows_.nodes.emplace(&node, found);
    part_.push_back(&node);
    return true;
  }

  void try_reader(const Node& node, const Tensor& operand, const RowAxis& from) {
    if (!may_join(node)) return;
    const Shape& sizes = domain_of(node);
    const int64_t rank = std::ssize(sizes);
    for (int64_t shift = 0; shift < rank; ++shift) {
      const int64_t dim = (from.dim + shift) % rank;
      const std::optional<int64_t> repeats = repeats_in(sizes[dim], from.rows);
      if (!repeats) continue;
      if (try_join(node, {dim, *repeats, from.rows}, &operand)) return;
      if (*repeats == 1) continue;
      // Merging dimensions puts those after the rows within them.
      int64_t inner = from.inner;
      for (int64_t next = from.dim + 1; inner < *repeats; inner *= operand.size(next++).value()) {
        if (try_join(node, {dim, inner, from.rows}, &operand)) return;
        if (next == operand.dim()) break;
      }
    }
  }

  void spread() {
    // NOLINTNEXTLINE(modernize-loop-convert): joining adds values.
    for (size_t next = 0; next < values_.size(); ++next) {
      const Tensor value = values_[next];
      const RowAxis axis = rows_.axes.at(key_of(value));
      const Node* producer = flow_.producer(value);
      if (producer != nullptr && producer->op != &put_operator()) try_join(*producer, axis);
      for (const Node* reader : flow_.readers(value)) try_reader(*reader, value, axis);
    }
    if (!gains_from_lanes(part_, rows_, flow_)) {
      for (const Node* node : part_) rows_.nodes.erase(node);
    }
    values_.clear();
    part_.clear();
  }

  const Dataflow& flow_;
  const Backend& backend_;
  std::unordered_set<const Node*> is_taken_;
  RowStructure rows_;
  // Of the part that is being found.
  Tensors values_;
  std::vector<const Node*> part_;
};

}  // namespace

Shape RowAxis::row_sizes(const Shape& sizes) const {
  Shape row = sizes;
  row[dim] = exact_quotient(sizes[dim], rows).value();
  return row;
}

Index RowAxis::open_row(LoopBody& body, const Shape& sizes, const SymInt& row) const {
  Shape extents = row_sizes(sizes);
  extents[dim] = extents[dim].value() / inner;
  extents.insert(extents.begin() + dim + 1, inner);
  Index at = body.open_loops(extents);
  at[dim] = (((at[dim] * rows) + row) * inner) + at[dim + 1];
  at.erase(at.begin() + dim + 1);
  return at;
}

const RowNode* RowStructure::find(const Node* node) const {
  const auto found = nodes.find(node);
  return found == nodes.end() ? nullptr : &found->second;
}

RowStructure find_rows(const Dataflow& flow, const std::unordered_set<const Node*>& excluded,
                       const Backend& backend) {
  return RowFinder(flow, excluded, backend).run();
}

}  // namespace taper::detail::schedule
