#include "taper/compiler/schedule/rows/costs.h"

#include <algorithm>
#include <bit>

#include "taper/compiler/schedule/layout.h"
#include "taper/ops/linalg/matmul.h"

namespace taper::detail::schedule {
namespace {

// For each byte, since a vector holds a fixed number of those.
constexpr double arithmetic_cycles = 1.0 / 64;
constexpr double multiply_add_cycles = 1.0 / 112;
constexpr double transposing_cycles = 0.1;
constexpr double keeping_cycles = 0.5;
// What a value costs that leaves the core's own caches between two steps.
constexpr double traffic_cycles = 0.05;

// A library's tiles are somewhat faster than loops, but take long to start.
constexpr double library_advantage = 0.2;
constexpr double library_start_cycles = 250;
constexpr int64_t most_small_multiply_adds = 4096;
// Along fewer elements, the usual layout leaves most lanes idle.
constexpr double shortest_full_run = 12;
// What it costs there to start and end each run.
constexpr double run_cycles = 2;

// With fewer blocks, smaller ones keep more threads busy.
constexpr int64_t fewest_full_blocks = 8;
// A stream must repay clearing its totals and adding them up.
constexpr double fewest_terms_per_total = 8;
constexpr double most_streams = 8;

double row_bytes(const Tensor& value, const RowAxis& axis) {
  return static_cast<double>(axis.row_length(value.sizes()) * itemsize(value.dtype()));
}

/// The size of the dimension that varies fastest.
double run_length(const Tensor& value) {
  const TensorType dense = dense_like(type_of(value));
  for (int64_t dim = 0; dim < value.dim(); ++dim) {
    if (identical(dense.strides[dim], 1) && !identical(dense.sizes[dim], 1))
      return std::max(estimate_count({dense.sizes[dim]}), 1.0);
  }
  return 1;
}

double gain_of_matmul(const Node& node, const RowNode& row) {
  const Tensor& result = node.results.front();
  const auto elements = static_cast<double>(row.axis.row_length(result.sizes()));
  const double traffic = 2 * traffic_cycles * row_bytes(result, row.axis);
  if (row.axis.dim < result.dim() - 2) {
    // Neither factor stays in a register from one row to the next.
    const double matrices = elements / estimate_count({result.size(-2), result.size(-1)});
    return traffic + (matrices * library_start_cycles) - row.cost;
  }
  const double idle = run_length(result) < shortest_full_run ? 1 : 0;
  return traffic + (row.cost * (idle - library_advantage));
}

double gain_of(const Node& node, const RowNode& row, const RowStructure& rows) {
  const Tensor& result = node.results.front();
  if (node.op == &matmul_operator()) return gain_of_matmul(node, row);
  if (row.kind == RowNode::Kind::Free) return 0;
  if (row.kind == RowNode::Kind::Gather) return -cost_of_transposing(result, row.axis);
  // The threads share a scatter's work, which pays for transposing its rows.
  if (row.kind == RowNode::Kind::Scatter) return 0;

  // Elementwise nodes merge their dimensions, unless their operands lie differently.
  const bool is_flat =
      node.op->form == Form::Map && std::ranges::all_of(row.operands, [&](const Tensor& x) {
        return identical(x.sizes(), result.sizes()) && same_strides(type_of(x), type_of(result));
      });
  if (is_flat) return 0;
  const auto runs_in = [&](const Tensor& value) {
    return static_cast<double>(rows.axes.at(key_of(value)).row_length(value.sizes())) /
           run_length(value);
  };
  double runs = runs_in(result);
  for (const Tensor& operand : row.operands) runs = std::max(runs, runs_in(operand));
  return run_cycles * runs;
}

}  // namespace

bool is_batch_of_small_matmuls(const Node& node) {
  if (node.op != &matmul_operator() || node.results.front().dim() < 3) return false;
  const Tensor& a = node.arguments[0].tensor();
  return always(a.size(-2) * a.size(-1) * node.results.front().size(-1) <=
                most_small_multiply_adds);
}

double cost_in_lanes(const Node& node, int64_t points, int arithmetic_cost) {
  const auto bytes = static_cast<double>(points * itemsize(node.results.front().dtype()));
  if (node.op->form == Form::View) return 0;
  return bytes * (node.op == &matmul_operator() ? multiply_add_cycles
                                                : arithmetic_cycles * std::max(arithmetic_cost, 1));
}

double cost_of_transposing(const Tensor& value, const RowAxis& axis) {
  return transposing_cycles * row_bytes(value, axis);
}

double cost_of_keeping(const Tensor& value, const RowAxis& axis) {
  return keeping_cycles * row_bytes(value, axis);
}

SymbolMap<int64_t> choose_block_sizes(const RowStructure& rows, const Dataflow& flow,
                                      const TargetInfo& target) {
  SymbolMap<double> excess_of_wide;  // How much more of the work is on 64 bits than on fewer.
  for (const Node* node : flow.nodes()) {
    if (const RowNode* row = rows.find(node))
      excess_of_wide[row->axis.rows] +=
          itemsize(node->results.front().dtype()) == 8 ? row->cost : -row->cost;
  }
  SymbolMap<int64_t> sizes;
  for (const auto& [count, excess] : excess_of_wide) {
    const bool is_halved =
        excess > 0 || estimate(count.to_int()) < fewest_full_blocks * target.rows_per_block;
    sizes[count] = target.rows_per_block / (is_halved ? 2 : 1);
  }
  return sizes;
}

int64_t choose_streams(std::span<const Node* const> scatters) {
  double terms = 0;
  double totals = 1;
  for (const Node* scatter : scatters) {
    const Tensor& result = scatter->results.front();
    const Lowering::Nest nest = writes_of(*scatter).nests.front().nest;
    if (nest.combine != loop::Reduction::Add) return 1;
    terms += estimate_count(nest.extents);
    totals += estimate_count(result.sizes());
  }
  const double worth = std::clamp(terms / totals / fewest_terms_per_total, 1.0, most_streams);
  return static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(worth)));
}

bool gains_from_lanes(std::span<const Node* const> part, const RowStructure& rows,
                      const Dataflow& flow) {
  const auto is_inside = [&](const Node* node) {
    const RowNode* row = rows.find(node);
    return row != nullptr && row->kind != RowNode::Kind::Scatter;
  };
  double gain = 0;
  ValueSet crossing;
  const auto cross = [&](const Tensor& value) {
    // Of a chain of views, only the start moves.
    const Tensor root = flow.root_of(value);
    const Tensor& moved = rows.axes.contains(key_of(root)) ? root : value;
    if (crossing.insert(key_of(moved)).second)
      gain -= cost_of_transposing(moved, rows.axes.at(key_of(moved)));
  };
  for (const Node* node : part) {
    const RowNode& row = rows.nodes.at(node);
    gain += gain_of(*node, row, rows);
    for (const Tensor& operand : row.operands) {
      if (row.kind != RowNode::Kind::Free && !is_inside(flow.producer(flow.root_of(operand))))
        cross(operand);
    }
    const Tensor& result = node->results.front();
    const RowNode* source = rows.find(flow.producer(flow.root_of(result)));
    if (source == nullptr || source->kind == RowNode::Kind::Scatter ||
        source->kind == RowNode::Kind::Free)
      continue;
    const auto reads_rows = [&](const Node* reader) {
      const RowNode* other = rows.find(reader);
      return other != nullptr && std::ranges::count(other->operands, key_of(result), key_of) != 0;
    };
    const auto readers = flow.readers(result);
    if (flow.use_count(result) > readers.size() || !std::ranges::all_of(readers, reads_rows))
      cross(result);
  }
  return gain > 0;
}

}  // namespace taper::detail::schedule
