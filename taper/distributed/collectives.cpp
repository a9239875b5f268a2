// The collectives as operators. Dispatching one blocks, so whatever runs a graph node by node is
// right as it stands. Only the scheduler and `launch` start one without waiting.

#include "taper/distributed/collectives.h"

#include <algorithm>

#include "taper/autograd/function.h"
#include "taper/core/tensor/subclass_state.h"
#include "taper/distributed/collective.h"
#include "taper/distributed/pending.h"
#include "taper/ops/creation/creation.h"
#include "taper/ops/pointwise/infix.h"
#include "taper/ops/pointwise/ternary.h"
#include "taper/ops/support.h"

namespace taper {
namespace detail {
namespace {

using distributed::Group;
using distributed::ReduceOp;
using Kind = Collective::Kind;

constexpr std::array<std::string_view, 4> reduction_names = {"sum", "mean", "max", "min"};

// In the order of Kind.
constexpr std::array<std::string_view, 5> collective_schemas = {
    "distributed::all_reduce(Tensor self, int group, str op, str subject='') -> Tensor",
    "distributed::all_gather(Tensor self, int group, str subject='') -> Tensor",
    "distributed::reduce_scatter(Tensor self, int group, str op, str subject='') -> Tensor",
    "distributed::broadcast(Tensor self, int group, int root, str subject='') -> Tensor",
    "distributed::all_to_all(Tensor self, int group, str subject='') -> Tensor"};

ArgumentList arguments_of(const Collective& collective, const Tensor& x) {
  ArgumentList arguments = {x, collective.group.id()};
  if (collective.reduces()) arguments.emplace_back(std::string_view(to_string(collective.op)));
  if (collective.kind == Kind::Broadcast) arguments.emplace_back(collective.root);
  arguments.emplace_back(std::string_view(collective.subject));
  return arguments;
}

Collective collective_of(Kind kind, Arguments arguments) {
  Collective collective{.kind = kind,
                        .group = Group(unbox<int64_t>(arguments[1])),
                        .subject = arguments.back().text()};
  if (kind == Kind::Broadcast) collective.root = unbox<int64_t>(arguments[2]);
  if (collective.reduces()) {
    const auto* const name = std::ranges::find(reduction_names, arguments[2].text());
    if (name == reduction_names.end())
      fail<ValueError>("{:?} is not sum, mean, max or min", arguments[2].text());
    collective.op = static_cast<ReduceOp>(name - reduction_names.begin());
  }
  return collective;
}

TensorType result_type_of(const Collective& collective, const Tensor& x) {
  const int64_t ranks = collective.group.size();
  if (x.device() != Device::Cpu) fail<DeviceError>("runs on the CPU, not on {}.", x.device());
  if (collective.op == ReduceOp::Mean) check_floating(x);
  if (collective.root < 0 || collective.root >= ranks)
    fail<IndexError>("the root {} is not one of the group's {} ranks.", collective.root, ranks);
  Shape sizes = x.sizes();
  if (collective.kind == Kind::AllReduce || collective.kind == Kind::Broadcast)
    return contiguous_type(x.dtype(), sizes);
  if (sizes.empty()) fail<ShapeError>("needs a tensor with a dimension. Use unsqueeze.");
  if (collective.kind == Kind::AllGather) {
    sizes[0] *= ranks;
  } else if (!expect(sizes[0] % ranks == 0)) {
    fail<ShapeError>("cannot cut a size of {} evenly for {} ranks. Pad it.", sizes[0], ranks);
  }
  if (collective.kind == Kind::ReduceScatter) sizes[0] = sizes[0] / ranks;
  return contiguous_type(x.dtype(), sizes);
}

/// The gradient of the sum of all ranks' objectives.
Tensor gradient_of(const Collective& collective, const Tensor& grad) {
  const Group& group = collective.group;
  if (collective.op == ReduceOp::Max || collective.op == ReduceOp::Min)
    fail<AutogradError>("{} with {} has no gradient.", collective.name(), to_string(collective.op));
  switch (collective.kind) {
    case Kind::AllReduce:
    case Kind::AllToAll: return launch(collective, grad);
    case Kind::AllGather: return launch({Kind::ReduceScatter, group}, grad);
    case Kind::ReduceScatter:
      return launch({Kind::AllGather, group},
                    collective.op == ReduceOp::Mean ? grad / group.size() : grad);
    case Kind::Broadcast: break;
  }
  // Every rank keeps the result in its history, so that all make the same calls at the next order.
  const Tensor is_root = scalar_tensor(group.rank() == collective.root, DType::Bool);
  return where(is_root, launch({Kind::AllReduce, group}, grad), 0);
}

const Operator& define_collective(Kind kind) {
  Operator op{.schema = Schema::parse(collective_schemas[static_cast<size_t>(kind)]),
              .form = Form::Host,
              .is_check = true};
  op.infer = [kind](Arguments arguments) {
    return TensorTypes{result_type_of(collective_of(kind, arguments), arguments[0].tensor())};
  };
  op.vjp = [kind](Tape& tape, Arguments arguments) {
    tape.gradient(arguments[0].tensor(),
                  [collective = collective_of(kind, arguments)](const Tensor& g) {
                    return gradient_of(collective, g);
                  });
  };
  op.start = [kind](const Results& results, Arguments arguments) {
    const ScopedValue unobserved(dispatch_state(), {.grad_enabled = false});
    return start_exchange(collective_of(kind, arguments),
                          contiguous(shallow_alias(arguments[0].tensor())), results.front());
  };
  op.run = [start = op.start](const Results& results, Arguments arguments) {
    start(results, arguments)->wait();
  };
  return Registry::add_custom(std::move(op));
}

/// Marks where a graph needs a collective's result. The scheduler waits just before that is read.
struct WaitTensor {
  static constexpr std::string_view schema = "distributed::wait_tensor(Tensor self) -> Tensor";
  static constexpr Form form = Form::Map;

  static TensorType infer(const Tensor& x) { return type_like(type_of(x), x.dtype()); }
  static void vjp(Tape& tape, const Tensor& x) { tape.gradient(x, same_gradient); }
  static Expr lower(Lowering& loop, const Index& at, const Tensor& x) { return loop.load(x, at); }
};

struct CollectiveOperators {
  CollectiveOperators() : wait(&Registry::add_custom(operator_of<WaitTensor>())) {
    for (size_t i = 0; i < by_kind.size(); ++i)
      by_kind[i] = &define_collective(static_cast<Kind>(i));
  }

  static const CollectiveOperators& instance() {
    static const CollectiveOperators operators;
    return operators;
  }

  const Operator* wait;
  std::array<const Operator*, collective_schemas.size()> by_kind = {};
};

const Operator& operator_for(Kind kind) {
  return *CollectiveOperators::instance().by_kind[static_cast<size_t>(kind)];
}

struct StartCollective final : Function {
  explicit StartCollective(const Collective& collective) : collective(collective) {}

  std::string_view name() const override { return collective.name(); }

  Tensors forward(ForwardContext& /*context*/, const Tensors& inputs) override {
    Tensor result = allocate_tensor(result_type_of(collective, inputs[0]));
    // The caller may change the input at once.
    const Tensor copy = clone(inputs[0], MemoryFormat::Contiguous);
    std::unique_ptr<Work> work = start_exchange(collective, copy, result);
    return {make_pending(result, std::move(work))};
  }

  Tensors backward(const BackwardContext& /*context*/, const Tensors& grads) const override {
    return {gradient_of(collective, grads[0])};
  }

  Collective collective;
};

/// Whether a trace, a mode or a subclass has to see the call.
bool needs_dispatch(const Tensor& x) {
  const TensorImpl& impl = x.impl();
  return dispatch_state().has_modes() || impl.storage->is_fake || override_in(impl) != nullptr ||
         (inner_of(impl) != nullptr && !is_pending_wrapper(x));
}

Tensor launch_along(const Collective& collective, const Tensor& x, int64_t dim) {
  if (wrap_dim(dim, x.dim()) == 0) return launch(collective, x);
  return movedim(launch(collective, movedim(x, dim, 0)), 0, dim);
}

}  // namespace

Tensor launch(const Collective& collective, const Tensor& x) try {
  // Another device would put the call off, past others that a rank makes meanwhile.
  if (x.device() != Device::Cpu)
    return distributed::wait_tensor(launch(collective, x.to(Device::Cpu))).to(x.device());
  const DefaultDevice on_cpu(Device::Cpu);
  if (!needs_dispatch(x)) return Function::apply(StartCollective(collective), {x}).front();
  const Results started =
      dispatch(operator_for(collective.kind), arguments_of(collective, contiguous(x)));
  return dispatch(*CollectiveOperators::instance().wait, ArgumentList{started.front()}).front();
} catch (Error& error) {
  error.set_operator(collective.name());
  throw;
}

std::string_view Collective::name() const { return operator_for(kind).schema.name; }

void register_collectives() { CollectiveOperators::instance(); }

}  // namespace detail

namespace distributed {

using detail::Kind;

std::string to_string(ReduceOp op) {
  return std::string(detail::reduction_names.at(static_cast<size_t>(op)));
}

Tensor all_reduce(const Tensor& x, ReduceOp op, const Group& group) {
  return detail::launch({Kind::AllReduce, group, op}, x);
}

Tensor all_gather(const Tensor& x, int64_t dim, const Group& group) {
  return detail::launch_along({Kind::AllGather, group}, x, dim);
}

Tensor reduce_scatter(const Tensor& x, ReduceOp op, int64_t dim, const Group& group) {
  return detail::launch_along({Kind::ReduceScatter, group, op}, x, dim);
}

Tensor broadcast(const Tensor& x, int64_t root, const Group& group) {
  return detail::launch({.kind = Kind::Broadcast, .group = group, .root = root}, x);
}

Tensor all_to_all(const Tensor& x, const Group& group) {
  return detail::launch({Kind::AllToAll, group}, x);
}

}  // namespace distributed
}  // namespace taper
