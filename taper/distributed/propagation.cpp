// Runs operators on DTensors: chooses how the operands should lie, moves them there, and makes the
// call on each rank's parts. Every choice depends only on what all ranks know.

#include <algorithm>

#include "taper/autograd/engine.h"
#include "taper/distributed/dtensor_parts.h"
#include "taper/distributed/layout.h"
#include "taper/distributed/sharding_rule.h"
#include "taper/ops/creation/creation.h"
#include "taper/ops/support.h"
#include "taper/ops/view/mutation.h"

namespace taper {
namespace detail {
namespace {

using namespace distributed;  // NOLINT(google-build-using-namespace)

/// The mesh with the most dimensions.
DeviceMesh mesh_of_call(const Tensors& operands, DeviceMesh mesh) {
  for (const Tensor& x : operands) {
    const auto subclass = dtensor_of(x);
    if (subclass != nullptr && subclass->mesh().groups().size() > mesh.groups().size())
      mesh = subclass->mesh();
  }
  return mesh;
}

/// How the operands and the results of one call lie.
class Strategy {
 public:
  Strategy(const OperatorCall& call, const DeviceMesh& mesh)
      : rule_(call.op(), call.arguments()), tensors_(call.tensors()), mesh_(mesh) {
    for (const Tensor& x : tensors_) given.push_back(placements_on(mesh, x));
    operands.resize(tensors_.size());
    for (size_t m = 0; m < mesh.groups().size(); ++m) {
      std::optional<Split> split = cheapest_split(m);
      if (!split) split = passing_terms(m);
      // The placements of one tensor have one kind of reduction.
      if (!split || !fits_earlier_terms(split->result)) split = Split{Placements(tensors_.size())};
      for (size_t i = 0; i < tensors_.size(); ++i) operands[i].push_back(split->operands[i]);
      result.push_back(split->result);
      splits_.push_back(std::move(*split));
    }
  }

  std::vector<Placements> given;
  std::vector<Placements> operands;
  Placements result;

 private:
  bool fits_earlier_terms(const Placement& placement) const {
    return !std::holds_alternative<Partial>(placement) ||
           std::ranges::all_of(result, [&](const Placement& earlier) {
             return earlier == placement || !std::holds_alternative<Partial>(earlier);
           });
  }

  bool divides_evenly(const Split& split, size_t m) const {
    int64_t parts = mesh_.groups()[m].size();
    for (size_t earlier = 0; earlier < m; ++earlier) {
      if (splits_[earlier].operands == split.operands) parts *= mesh_.groups()[earlier].size();
    }
    return std::ranges::all_of(split.must_divide,
                               [&](const SymInt& size) { return surely(size % parts == 0); });
  }

  /// The elements that would have to travel. Cutting a replicated tensor is free.
  SymInt cost_of(const Split& split, size_t m) const {
    SymInt elements = 0;
    for (size_t i = 0; i < tensors_.size(); ++i) {
      if (given[i][m] != split.operands[i] && given[i][m] != Placement(Replicate()))
        elements += tensors_[i].numel();
    }
    return elements;
  }

  /// Among those that leave some sharded operand as it is.
  std::optional<Split> cheapest_split(size_t m) const {
    std::optional<Split> best;
    for (size_t i = 0; i < tensors_.size(); ++i) {
      const auto* shard = std::get_if<Shard>(&given[i][m]);
      if (shard == nullptr || (best && best->operands[i] == given[i][m])) continue;
      std::optional<Split> split = rule_.split_along(i, shard->dim);
      if (!split || !divides_evenly(*split, m)) continue;
      // The comparison becomes a guard, as ranks may have traced their programs at other sizes.
      if (!best || surely(cost_of(*split, m) < cost_of(*best, m))) best = std::move(split);
    }
    return best;
  }

  /// Puts off a reduction if the operator is linear.
  std::optional<Split> passing_terms(size_t m) const {
    Split split;
    std::vector<bool> is_partial;
    for (const Placements& placements : given) {
      const bool is_first = split.result == Placement(Replicate());
      if (is_first && std::holds_alternative<Partial>(placements[m])) split.result = placements[m];
      is_partial.push_back(std::holds_alternative<Partial>(placements[m]) &&
                           placements[m] == split.result);
      split.operands.push_back(is_partial.back() ? split.result : Replicate());
    }
    const auto* partial = std::get_if<Partial>(&split.result);
    if (partial == nullptr || !rule_.commutes_with(partial->op, is_partial)) return std::nullopt;
    return split;
  }

  ShardingRule rule_;
  Tensors tensors_;
  const DeviceMesh& mesh_;
  std::vector<Split> splits_;
};

/// The arguments of this rank's part of the call.
ArgumentList own_arguments(const OperatorCall& call, const Strategy& strategy,
                           const DeviceMesh& mesh, const TensorTypes& types) {
  Tensors parts;
  for (const Tensor& x : call.tensors()) {
    const size_t i = parts.size();
    const Tensor part = local_under(x, mesh, strategy.operands[i]);
    const bool must_keep_order =
        call.op().form == Form::Host && strategy.operands[i] != strategy.given[i];
    parts.push_back(must_keep_order ? laid_out_as(part, type_of(x)) : part);
  }
  const Shape sizes =
      types.empty() ? Shape() : local_block(types[0].sizes, mesh, strategy.result).sizes;
  return local_arguments(call.op(), call.arguments(), parts, sizes);
}

Tensors run_on_parts(const OperatorCall& call, const DeviceMesh& mesh) {
  const Strategy strategy(call, mesh);
  const TensorTypes types = call.op().infer(call.arguments());
  Tensors results;
  for (const Tensor& part : dispatch(call.op(), own_arguments(call, strategy, mesh, types)))
    results.push_back(make_dtensor(part, mesh, strategy.result, types[results.size()]));
  return results;
}

/// Ranks may hold different values in a plain tensor, which would silently count as one.
void refuse_plain_operands(const OperatorCall& call) {
  if (call.op().traits.kind == OpKind::CopyInto) return;
  const Tensor* plain = nullptr;
  bool has_dtensor = false;
  for_each_tensor(call.arguments(), [&](const Tensor& x) {
    if (x.dim() == 0) return;
    if (dtensor_of(x) == nullptr) plain = &x;
    has_dtensor = has_dtensor || dtensor_of(x) != nullptr;
  });
  if (plain == nullptr || !has_dtensor) return;
  fail<ValueError>(
      "cannot mix a DTensor with the plain tensor {}{}. Convert one with from_local or to_local. "
      "After fully_shard, call the model through the object that fully_shard returned, and only "
      "then construct its optimizer.",
      plain->dtype(), plain->sizes());
}

}  // namespace
}  // namespace detail

namespace distributed {

std::optional<Tensors> DTensor::dispatch(const OperatorCall& call) const {
  const detail::Operator& op = call.op();
  if (op.start != nullptr)
    detail::fail<ValueError>("takes no DTensor. Use redistribute, or pass its to_local().");
  const DeviceMesh mesh = detail::mesh_of_call(call.tensors(), mesh_);
  if (&op == &detail::write_operator()) {
    if (copied_from_) {
      detail::fail<ValueError>(
          "cannot write to a view of a DTensor that needs elements of other ranks, since it is a "
          "copy. redistribute the DTensor first, or write to its to_local().");
    }
    const auto self = call.get<Tensor>("self");
    const Tensor value = detail::conform(call.get<Operand>("value"), self);
    detail::overwrite(detail::local_of(self),
                      detail::local_under(value, mesh, detail::placements_on(mesh, self)),
                      detail::OldContents::Discarded);
    return Tensors();
  }
  if (op.form == detail::Form::Mutation || op.addresses_storage) return std::nullopt;
  return call.is_view() ? Tensors{view_of(call)} : detail::run_on_parts(call, mesh);
}

Tensor DTensor::view_of(const OperatorCall& call) const {
  const detail::Operator& op = call.op();
  const detail::Strategy strategy(call, mesh_);
  const auto subclass = std::make_shared<DTensor>(mesh_, strategy.result);
  subclass->copied_from_ = copied_from_;
  if (!copied_from_ && strategy.operands != strategy.given) {
    const auto storage = detail::local_of(call.tensors().front()).impl().storage;
    subclass->copied_from_ = {storage, storage->version};
  }
  const detail::ArgumentList arguments =
      detail::own_arguments(call, strategy, mesh_, op.infer(call.arguments()));
  const Tensor view = subclass->copied_from_ && op.view_or_copy != nullptr
                          ? op.view_or_copy(arguments)
                          : detail::dispatch(op, arguments).front();
  return wrap(subclass, {view}, call.result_type());
}

std::optional<Tensors> DTensor::rewrite(const OperatorCall& call) const {
  if (call.op().traits.kind == detail::OpKind::FullLike) {
    const auto x = call.get<Tensor>("self");
    const Tensor part = call.map(detail::local_of).run().front();
    return Tensors{detail::make_dtensor(part, mesh_, detail::without_partial(placements_),
                                        detail::type_like(detail::type_of(x), part.dtype()))};
  }
  // The tensors that bodies and gradient rules make are the same on all ranks.
  thread_local bool is_inside_call = false;
  if (is_inside_call || detail::backward_depth() > 0) return std::nullopt;
  detail::refuse_plain_operands(call);
  const detail::ScopedValue inside(is_inside_call, true);
  return call.run();
}

}  // namespace distributed
}  // namespace taper
