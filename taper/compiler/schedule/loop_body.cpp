#include "taper/compiler/schedule/loop_body.h"

#include <algorithm>

#include "taper/core/base/fail.h"
#include "taper/core/base/scoped_value.h"
#include "taper/core/loop/op_traits.h"
#include "taper/core/symbolic/algebra.h"
#include "taper/ops/linalg/matmul.h"

namespace taper::detail::schedule {
namespace {

using loop::Expr;

class WriteRecorder final : public LoopBody {
  Expr load(const Tensor& /*tensor*/, const Index& /*at*/) override {
    broken_invariant("a Write primitive loads only inside its nests");
  }
};

}  // namespace

Writes writes_of(const Node& node) {
  WriteRecorder recorder;
  LoopBody& body = recorder;
  body.node_ = &node;
  node.op->lower_writes(body, node.arguments);
  std::erase_if(body.writes_.nests,
                [](const WriteNest& write) { return identical(numel(write.nest.extents), 0); });
  return std::move(body.writes_);
}

SymInt LoopBody::open_loop(const SymInt& extent, bool is_serial) {
  has_no_points_ = has_no_points_ || identical(extent, 0);
  if (identical(extent, 0) || identical(extent, 1)) return 0;
  return loops_.emplace_back(make_loop(extent, is_serial)).symbol;
}

Index LoopBody::open_loops(const Shape& extents, const Dims& serial) {
  Index at;
  for (int64_t dim = 0; dim < std::ssize(extents); ++dim) {
    at.push_back(open_loop(extents[dim], std::ranges::find(serial, dim) != serial.end()));
  }
  return at;
}

Expr LoopBody::lower(const Node& node, const Index& at, Unrolling* unrolling) {
  const ScopedValue scope(node_, &node);
  const ScopedValue terms(unrolling_, unrolling);
  const Expr element = node.op->lower(*this, at, node.arguments);
  if (element.type() != result_type().dtype) {
    fail<InternalError>("{} lowers to {}, but its result is {}", node.op->schema.qualified_name(),
                        element.type(), result_type().dtype);
  }
  return element;
}

Expr LoopBody::compute(const Node& node, const Index& at) { return lower(node, at, nullptr); }

Expr LoopBody::compute_unrolled(const Node& node, const Index& at) {
  for (Unrolling unrolling;; unrolling.terms = 1) {
    const Expr element = lower(node, at, &unrolling);
    if (++unrolling.term == unrolling.terms) return element;
  }
}

Lowering::Store LoopBody::compute(const Node& node, const WriteNest& write, const Index& at) {
  const ScopedValue scope(node_, &node);
  return write.element(*this, at);
}

Lowering::Store LoopBody::compute(const Node& node, const WriteNest& write) {
  return compute(node, write, open_loops(write.nest.extents, write.nest.serial));
}

void LoopBody::check(const Expr& condition, const CheckError& error, const Expr& first,
                     const Expr& second) {
  if (has_no_points_) return;
  builder_.emit({.op = loop::Op::Check,
                 .operands = {condition.id(), cast(first, DType::Int64).id(),
                              cast(second, DType::Int64).id()},
                 .check = static_cast<int32_t>(checks_.size())});
  checks_.push_back(error);
}

SymInt LoopBody::reduction_axis(const SymInt& extent) {
  if (unrolling_ == nullptr) return open_loop(extent, true);
  const int64_t position = unrolling_->term / unrolling_->terms % extent.value();
  unrolling_->terms *= extent.value();
  return position;
}

bool LoopBody::may_contract(const Expr& term) const {
  return node_->op == &matmul_operator() && is_floating(term.type());
}

Expr LoopBody::accumulate(loop::Op op, loop::Reduction reduction, const Expr& value) {
  return builder_.emit({.op = op,
                        .type = value.type(),
                        .reduction = reduction,
                        .may_contract = may_contract(value),
                        .operands = {value.id(), loop::no_value, loop::no_value}});
}

Expr LoopBody::reduce(loop::Reduction reduction, const Expr& value) {
  if (unrolling_ != nullptr) {
    const Expr before =
        unrolling_->total.value_or(like(value, identity_of(reduction, value.type())));
    if (!may_contract(value))
      return unrolling_->total.emplace(apply(combiner_of(reduction), before, value));
    return unrolling_->total.emplace(
        builder_.emit({.op = loop::Op::Add,
                       .type = value.type(),
                       .may_contract = true,
                       .operands = {value.id(), before.id(), loop::no_value}}));
  }
  if (!has_no_points_ && has_serial(loops_)) return accumulate(loop::Op::Reduce, reduction, value);
  std::erase_if(loops_, [](const Loop& loop) { return loop.is_serial; });
  const Expr identity = like(value, identity_of(reduction, value.type()));
  return has_no_points_ ? identity : apply(combiner_of(reduction), identity, value);
}

void LoopBody::write(const Nest& nest, std::function<Store(Lowering&, const Index&)> element) {
  writes_.nests.push_back({nest, std::move(element)});
}

Expr LoopBody::scan(loop::Reduction reduction, const Expr& value) {
  return has_serial(loops_) ? accumulate(loop::Op::Scan, reduction, value) : value;
}

}  // namespace taper::detail::schedule
