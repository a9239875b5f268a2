#include "taper/compiler/schedule/rows/lower_loop.h"

#include <algorithm>

#include "taper/compiler/schedule/layout.h"
#include "taper/compiler/schedule/loop_order.h"
#include "taper/compiler/schedule/materialize.h"
#include "taper/compiler/schedule/rows/costs.h"
#include "taper/compiler/schedule/stage_builder.h"

namespace taper::detail::schedule {
namespace {

using loop::Expr;
using Passing = RowLoop::Passing;

constexpr int64_t most_unrolled_terms = 8;
// A kernel shares an inlined value among about this many results.
constexpr double most_inlined_repeats = 9;
// Fewer columns move faster one by one than as a tile.
constexpr int64_t fewest_transposed_columns = 3;
// A row that is added to the same place as the one before waits for that store. From this length
// on, going along the row hides the wait, which repays storing the rows first.
constexpr int64_t shortest_staged_row = 48;

/// One block of a value. Each element of a row is a run of memory, with one place for each lane.
struct InLanes {
  BufferId buffer = no_buffer;
  SymInt start;
  TensorType row_type;
  /// Each row is a run of memory instead.
  bool is_by_rows = false;
};

class RowLoopLowering {
 public:
  RowLoopLowering(const RowLoop& loop, Plan& plan, std::vector<Task>& tasks)
      : loop_(loop),
        plan_(plan),
        tasks_(tasks),
        lane_(make_loop(loop.rows_per_block, false)),
        row_(make_index_symbol("row", loop.rows)),
        decision_(
            materialize(loop.body, {.target = plan.target,
                                    .is_call = [&](const Node& node) { return is_lookup(node); },
                                    .max_unrolled_terms = most_unrolled_terms,
                                    .max_inlined_repeats = most_inlined_repeats})) {
    const SymInt count = (loop.rows + (lane_.extent - 1)) / lane_.extent;
    blocks_ = {make_index_symbol("block", count), count};
  }

  void run(std::span<const Location> operands, std::span<const Location> results) {
    for (size_t i = 0; i < operands.size(); ++i)
      declare(loop_.body.inputs[i], loop_.inputs[i], operands[i], sources_.locations, in_lanes_);
    for (size_t i = 0; i < results.size(); ++i)
      declare(loop_.body.outputs[i], loop_.outputs[i], results[i], tables_made_, kept_);
    std::vector<const Node*> scatters;
    std::ranges::copy_if(decision_.nodes, std::back_inserter(scatters), [&](const Node* node) {
      return kind_of(*node) == RowNode::Kind::Scatter;
    });
    streams_ = choose_streams(scatters);
    for (const Node* scatter : scatters) start_totals(*scatter);
    for (const Node* node : decision_.nodes) lower_node(*node);
    for (const Node* scatter : scatters) add_up_totals(*scatter);
  }

 private:
  class Body final : public StageBuilder {
   public:
    explicit Body(RowLoopLowering& lowering)
        : StageBuilder(lowering.sources_), lowering_(lowering) {}

    using StageBuilder::load;
    Expr load(const Tensor& tensor, const Index& at) override {
      const InLanes* block = lowering_.find_or_bring_in(tensor);
      if (block == nullptr) return StageBuilder::load(tensor, at);
      return builder().load(block->buffer, tensor.dtype(), lowering_.place_in(*block, tensor, at));
    }

    /// Opens loops over one row of `sizes`, which are the value's own or those of one of its nests.
    Index open_row(const Tensor& value, const Shape& sizes) {
      return lowering_.axis_of(value).open_row(*this, sizes, lowering_.row_);
    }

    Stage store(const InLanes& block, const Tensor& value, const Index& at, const Expr& element,
                Coverage coverage = Coverage::Whole) {
      return store_at(block.buffer, lowering_.place_in(block, value, at), element, coverage);
    }

   private:
    RowLoopLowering& lowering_;
  };

  RowNode::Kind kind_of(const Node& node) const {
    return loop_.kinds.at(key_of(node.results.front()));
  }
  const RowAxis& axis_of(const Tensor& value) const { return loop_.axes.at(key_of(value)); }

  bool is_lookup(const Node& node) const {
    return kind_of(node) == RowNode::Kind::Gather || kind_of(node) == RowNode::Kind::Scatter;
  }

  void declare(const Tensor& value, Passing passing, const Location& location,
               ValueMap<Location>& tables, ValueMap<InLanes>& kept) {
    if (passing == Passing::Table) {
      tables.emplace(key_of(value), location);
    } else if (passing == Passing::Rows) {
      outside_.emplace(key_of(value), location);
    } else {
      const TensorType type = row_type_of(value);
      kept[key_of(value)] = {location.buffer, blocks_.symbol * lane_.extent * numel(type.sizes),
                             type};
    }
  }

  TensorType row_type_of(const Tensor& value) const {
    return dense_like({value.dtype(), axis_of(value).row_sizes(value.sizes()), value.strides()});
  }

  InLanes make_room(const Tensor& value) {
    if (const auto kept = kept_.find(key_of(value)); kept != kept_.end()) return kept->second;
    const TensorType type = row_type_of(value);
    const TensorType flat{type.dtype, {numel(type.sizes) * lane_.extent}, {1}};
    return {add_buffer(plan_, flat, BufferKind::Block).buffer, 0, type};
  }

  /// `at` is known to lie in the current row, so any row gives its place within that.
  SymInt place_in(const InLanes& block, const Tensor& value, Index at) const {
    const RowAxis& axis = axis_of(value);
    for (SymInt& coordinate : at) coordinate = substituted(coordinate, {{row_, 0}});
    if (!identical(block.row_type.sizes[axis.dim], axis.inner)) {
      const SymInt period = axis.rows * axis.inner;
      at[axis.dim] = (at[axis.dim] / period * axis.inner) + (at[axis.dim] % period);
    }
    const SymInt within = place_of(block.row_type, at);
    if (block.is_by_rows) return (lane_.symbol * numel(block.row_type.sizes)) + within;
    return block.start + (within * lane_.extent) + lane_.symbol;
  }

  SymInt unclamped_row() const { return (blocks_.symbol * lane_.extent) + lane_.symbol; }

  void prepare(Stage& stage, const loop::Instruction& leading_access) const {
    arrange_loops_by(stage, leading_access);
    substitute_in(stage.code, {{row_, min(unclamped_row(), loop_.rows - 1)}});
    stage.blocking = Blocking{blocks_, streams_};
  }

  /// Adds a stage that works across the lanes.
  void add(Stage stage) {
    prepare(stage, stage.code.back());
    stage.loops.push_back(lane_);
    tasks_.emplace_back(std::move(stage));
  }

  /// Adds a stage that goes row by row, between the lanes and memory in its usual layout.
  Stage& add_transfer(Stage stage, loop::Lanes lanes = loop::Lanes::Transposed) {
    // The columns may lie anywhere in the lanes, so they follow the other side.
    const auto outside =
        std::find_if(stage.code.rbegin(), stage.code.rend(), [&](const auto& access) {
          return (access.op == loop::Op::Load || access.op == loop::Op::Store) &&
                 !depends_on(access.index, lane_.symbol);
        });
    prepare(stage, outside != stage.code.rend() ? *outside : stage.code.back());
    stage.coverage = Coverage::Ordered;
    const bool has_columns =
        !stage.loops.empty() && stage.loops.back().extent.value() >= fewest_transposed_columns;
    stage.lanes = has_columns ? lanes : loop::Lanes::None;
    if (has_columns) stage.loops.back().is_serial = true;
    stage.loops.insert(stage.loops.end() - int{has_columns}, {lane_.symbol, lane_.extent, true});
    return std::get<Stage>(tasks_.emplace_back(std::move(stage)));
  }

  /// Null for a value that is inlined, or a table.
  const InLanes* find_or_bring_in(const Tensor& value) {
    if (const auto found = in_lanes_.find(key_of(value)); found != in_lanes_.end())
      return &found->second;
    const auto source = outside_.find(key_of(value));
    if (source == outside_.end()) return nullptr;
    const InLanes& block = in_lanes_[key_of(value)] = make_room(value);
    Body body(*this);
    const Index at = body.open_row(value, value.sizes());
    add_transfer(body.store(block, value, at, body.load(source->second, at)));
    return &block;
  }

  void lower_node(const Node& node) {
    const Tensor& value = node.results.front();
    if (kind_of(node) == RowNode::Kind::Scatter) return lower_scatter(node);
    if (node.op->form == Form::Write) {
      lower_writes(node);
    } else if (decision_.values.contains(key_of(value))) {
      lower_elements(node);
    } else {
      sources_.inlined[key_of(value)] = &node;
    }
    if (const auto target = outside_.find(key_of(value)); target != outside_.end()) {
      Body body(*this);
      const Index at = body.open_row(value, value.sizes());
      add_transfer(body.store_at(target->second.buffer, place_of(target->second.type, at),
                                 body.load(value, at), Coverage::Ordered));
    }
  }

  void lower_elements(const Node& node) {
    const Tensor& value = node.results.front();
    InLanes block = make_room(value);
    Body body(*this);
    const Index at = body.open_row(value, value.sizes());
    body.note(node);
    Stage stage = body.store(block, value, at,
                             decision_.unrolled.contains(&node) ? body.compute_unrolled(node, at)
                                                                : body.compute(node, at));
    const loop::Instruction* source = copied_load(stage);
    if (source != nullptr && !kept_.contains(key_of(value))) {
      block.buffer = source->buffer;
    } else if (kind_of(node) == RowNode::Kind::Gather) {
      add_transfer(std::move(stage));
    } else {
      add(std::move(stage));
    }
    in_lanes_[key_of(value)] = std::move(block);
  }

  void lower_writes(const Node& node) {
    const Tensor& value = node.results.front();
    const Writes writes = writes_of(node);
    const InLanes block = make_room(value);
    if (writes.base.defined()) {
      Body body(*this);
      const Index at = body.open_row(value, value.sizes());
      add(body.store(block, value, at, body.load(writes.base, at), Coverage::Part));
    }
    for (const WriteNest& write : writes.nests) {
      Body body(*this);
      auto [at, element] =
          body.compute(body.note(node), write, body.open_row(value, write.nest.extents));
      if (write.nest.combine) {
        const Expr old =
            body.builder().load(block.buffer, value.dtype(), place_in(block, value, at));
        element = combine(*write.nest.combine, old, element);
      }
      add(body.store(block, value, at, element, Coverage::Part));
    }
    in_lanes_[key_of(value)] = block;
  }

  /// Where a stream's rows are added up. One stream alone uses the result.
  Location totals_of(const Node& scatter, const SymInt& stream) const {
    const ValueKey key = key_of(scatter.results.front());
    Location totals = tables_made_.at(key);
    if (streams_ > 1) totals.buffer = partial_totals_.at(key);
    totals.type.offset += stream * numel(totals.type.sizes);
    return totals;
  }

  void start_totals(const Node& scatter) {
    const Tensor& result = scatter.results.front();
    if (streams_ == 1) {
      tasks_.emplace_back(read_stage(sources_, writes_of(scatter).base, totals_of(scatter, 0)));
      return;
    }
    const Location all = add_buffer(plan_, {result.dtype(), {streams_ * result.numel()}, {1}});
    partial_totals_[key_of(result)] = all.buffer;
    StageBuilder body(sources_);
    const Index at = body.open_loops(all.type.sizes);
    // Adding this keeps even the sign of a zero.
    tasks_.emplace_back(
        body.store(all, at, body.builder().value(-0.0, result.dtype()), Coverage::Whole));
  }

  void add_up_totals(const Node& scatter) {
    if (streams_ == 1) return;
    const Location& result = tables_made_.at(key_of(scatter.results.front()));
    StageBuilder body(sources_);
    const Index at = body.open_loops(result.type.sizes);
    Expr sum = body.load(writes_of(body.note(scatter)).base, at);
    for (int64_t stream = 0; stream < streams_; ++stream)
      sum = sum + body.load(totals_of(scatter, stream), at);
    tasks_.emplace_back(body.store(result, at, sum, Coverage::Whole));
  }

  /// Moves a scatter's values out of the lanes, if that is worth it.
  bool stage_rows(const Argument& argument) {
    const auto* values = argument.get_if<Tensor>();
    if (values == nullptr || !in_lanes_.contains(key_of(*values)) ||
        axis_of(*values).row_length(values->sizes()) < shortest_staged_row)
      return false;
    InLanes rows = make_room(*values);
    rows.is_by_rows = true;
    Body body(*this);
    const Index at = body.open_row(*values, values->sizes());
    add_transfer(body.store(rows, *values, at, body.load(*values, at)));
    in_lanes_[key_of(*values)] = std::move(rows);
    return true;
  }

  void lower_scatter(const Node& node) {
    const bool is_staged = stage_rows(node.arguments[4]);
    const Tensor& value = node.results.front();
    const SymInt stream_length = (blocks_.extent + (streams_ - 1)) / streams_;
    const Location table =
        totals_of(node, streams_ > 1 ? blocks_.symbol / max(stream_length, 1) : 0);
    const WriteNest write = writes_of(node).nests.front();
    Body body(*this);
    auto [at, element] =
        body.compute(body.note(node), write, body.open_row(value, write.nest.extents));
    if (write.nest.combine) {
      const Expr old = body.load(table, at);
      const Expr row = body.builder().value(unclamped_row(), DType::Int64);
      element =
          select(row < like(row, loop_.rows), combine(*write.nest.combine, old, element), old);
    }
    add_transfer(body.store_at(table.buffer, place_of(table.type, at), element, Coverage::Ordered),
                 is_staged ? loop::Lanes::Serial : loop::Lanes::Transposed)
        .blocking->is_ordered = true;
  }

  const RowLoop& loop_;
  Plan& plan_;
  std::vector<Task>& tasks_;
  Loop lane_;
  SymInt row_;
  loop::Axis blocks_;
  int64_t streams_ = 1;
  const Materialization decision_;

  Sources sources_;  // The tables and the inlined values.
  ValueMap<InLanes> in_lanes_;
  /// Where the values lie that come in or go out by rows.
  ValueMap<Location> outside_;
  ValueMap<InLanes> kept_;
  ValueMap<Location> tables_made_;
  ValueMap<BufferId> partial_totals_;
};

}  // namespace

void lower_row_loop(const RowLoop& loop, std::span<const Location> operands,
                    std::span<const Location> results, Plan& plan, std::vector<Task>& tasks) {
  RowLoopLowering(loop, plan, tasks).run(operands, results);
}

}  // namespace taper::detail::schedule
