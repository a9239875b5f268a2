// Making DTensors and converting them. Their operators are in propagation.cpp.

#include "taper/distributed/dtensor.h"

#include "taper/autograd/function.h"
#include "taper/core/tensor/grad_mode.h"
#include "taper/distributed/dtensor_parts.h"
#include "taper/distributed/layout.h"
#include "taper/ops/pointwise/infix.h"
#include "taper/ops/support.h"

namespace taper {

using distributed::DeviceMesh;
using distributed::DTensor;
using distributed::Placements;

namespace detail {
namespace {

std::shared_ptr<const DTensor> required_dtensor(const Tensor& x, std::string_view function) {
  std::shared_ptr<const DTensor> subclass = dtensor_of(x);
  if (subclass == nullptr)
    fail<ValueError>("{}: the tensor {} is not a DTensor", function, to_string(type_of(x)));
  return subclass;
}

Tensor dtensor_under(const Tensor& x, const DeviceMesh& mesh, const Placements& placements) {
  const Tensor part = local_under(x, mesh, placements);
  // A write to a piece of a replicated tensor would leave the replicas unequal.
  return make_dtensor(part.is_alias_of(local_of(x)) ? clone(part, MemoryFormat::Contiguous) : part,
                      mesh, placements, contiguous_type(x.dtype(), x.sizes()));
}

/// What the three conversions remember of a DTensor. Each is linear, and its gradient is another.
struct Conversion : Function {
  Conversion(DeviceMesh mesh, Placements placements, Shape sizes)
      : mesh(std::move(mesh)), placements(std::move(placements)), sizes(std::move(sizes)) {}

  /// A gradient, which may be plain or on a smaller mesh, placed as that of the DTensor is.
  Tensor placed(const Tensor& grad) const;

  DeviceMesh mesh;
  Placements placements;
  Shape sizes;
};

struct FromLocal final : Conversion {
  using Conversion::Conversion;
  std::string_view name() const override { return "from_local"; }

  Tensors forward(ForwardContext& /*context*/, const Tensors& x) override {
    return {make_dtensor(x[0], mesh, placements, contiguous_type(x[0].dtype(), sizes))};
  }

  Tensors backward(const BackwardContext& /*context*/, const Tensors& grads) const override {
    Tensor local = distributed::to_local(placed(grads[0]));
    for (size_t m = 0; m < placements.size(); ++m) {
      const auto* partial = std::get_if<distributed::Partial>(&placements[m]);
      if (partial == nullptr || partial->op == distributed::ReduceOp::Sum) continue;
      if (partial->op != distributed::ReduceOp::Mean)
        fail<AutogradError>("from_local with Partial({}) has no gradient", to_string(partial->op));
      local = local / mesh.groups()[m].size();
    }
    return {local};
  }
};

struct ToLocal final : Conversion {
  using Conversion::Conversion;
  std::string_view name() const override { return "to_local"; }

  Tensors forward(ForwardContext& /*context*/, const Tensors& x) override {
    return {local_of(x[0])};
  }

  Tensors backward(const BackwardContext& /*context*/, const Tensors& grads) const override {
    return {distributed::from_local(grads[0], mesh, placements, sizes)};
  }
};

struct Redistribute final : Conversion {
  Redistribute(const DeviceMesh& mesh, Placements from, Placements to)
      : Conversion(mesh, std::move(from), {}), to(std::move(to)) {}
  std::string_view name() const override { return "redistribute"; }

  Tensors forward(ForwardContext& /*context*/, const Tensors& x) override {
    return {dtensor_under(x[0], mesh, to)};
  }

  Tensors backward(const BackwardContext& /*context*/, const Tensors& grads) const override {
    return {placed(grads[0])};
  }

  Placements to;
};

Tensor Conversion::placed(const Tensor& grad) const {
  const Placements wanted = without_partial(placements);
  const auto subclass = dtensor_of(grad);
  if (subclass != nullptr && subclass->equals(DTensor(mesh, wanted))) return grad;
  if (subclass != nullptr && subclass->mesh().groups().size() > mesh.groups().size())
    return placed(distributed::full_tensor(grad));
  return Function::apply(Redistribute(mesh, placements_on(mesh, grad), wanted), {grad}).front();
}

}  // namespace

Tensor local_of(const Tensor& x) { return dtensor_of(x) != nullptr ? inner_tensors(x)[0] : x; }

Placements placements_on(const DeviceMesh& mesh, const Tensor& x) {
  Placements placements(mesh.groups().size());
  const auto own = dtensor_of(x);
  if (own == nullptr) return placements;
  size_t found = 0;
  for (size_t m = 0; m < placements.size() && found < own->placements().size(); ++m) {
    if (mesh.groups()[m] == own->mesh().groups()[found]) placements[m] = own->placements()[found++];
  }
  if (found != own->placements().size()) {
    fail<ValueError>("DTensors on the meshes {} and {} cannot be combined. Use full_tensor.",
                     to_string(mesh), to_string(own->mesh()));
  }
  return placements;
}

Tensor local_under(const Tensor& x, const DeviceMesh& mesh, const Placements& placements) {
  return rearranged(local_of(x), x.sizes(), mesh, placements_on(mesh, x), placements);
}

Tensor laid_out_as(const Tensor& local, const TensorType& whole) {
  const Shape strides = dense_type(whole.dtype, local.sizes(), memory_order(whole)).strides;
  for (int64_t d = 0; d < local.dim(); ++d) {
    if (!surely((local.stride(d) == strides[d]) | (local.size(d) == 1)))
      return convert(local, whole.dtype, strides);
  }
  return local;
}

Tensor make_dtensor(const Tensor& local, const DeviceMesh& mesh, const Placements& placements,
                    const TensorType& whole) {
  return wrap(std::make_shared<DTensor>(mesh, placements), {laid_out_as(local, whole)},
              OuterType{whole.dtype, whole.sizes, whole.strides});
}

}  // namespace detail

namespace distributed {

using detail::fail;

std::string DTensor::name() const {
  return fmt::format("DTensor<{} on {}{}>", to_string(placements_), to_string(mesh_),
                     copied_from_ ? ", a gathered view" : "");
}

bool DTensor::equals(const Subclass& other) const {
  const auto& that = static_cast<const DTensor&>(other);
  return mesh_ == that.mesh_ && placements_ == that.placements_ &&
         copied_from_.has_value() == that.copied_from_.has_value();
}

Tensor DTensor::plain_values(const Tensor& x) const {
  return detail::local_under(x, mesh_, Placements(placements_.size()));
}

void DTensor::settle() const {
  const auto source = copied_from_ ? copied_from_->storage.lock() : nullptr;
  if (source == nullptr || source->version == copied_from_->version) return;
  fail<ValueError>(
      "a view of a DTensor that needs elements of other ranks is a copy, and its base has changed "
      "since. Take the view again, or clone() it before the change.");
}

Tensor DTensor::traced_tangent(const Tensor& output) const {
  return wrap(std::make_shared<DTensor>(mesh_, detail::without_partial(placements_)),
              inner_tensors(output), output);
}

Tensor DTensor::coerce_tangent(const Tensor& tangent, const WrapperSubclass* expected) const {
  if (expected == nullptr) return plain_values(tangent);
  const auto* wanted = dynamic_cast<const DTensor*>(expected);
  if (wanted == nullptr) return {};
  return detail::dtensor_under(wanted->mesh_ == mesh_ ? tangent : plain_values(tangent),
                               wanted->mesh_, wanted->placements_);
}

Tensor distribute_tensor(const Tensor& whole, const DeviceMesh& mesh,
                         const Placements& placements) {
  if (detail::dtensor_of(whole) != nullptr)
    fail<ValueError>("distribute_tensor: the tensor is a DTensor already. Use redistribute.");
  const Placements checked = detail::checked_placements(placements, mesh, whole.dim());
  const NoGrad no_grad;
  Tensor first = whole;
  for (const Group& group : mesh.groups()) first = broadcast(first, 0, group);
  // A view of the piece would keep all of the tensor alive.
  const Tensor local = clone(detail::local_under(first, mesh, checked), MemoryFormat::Contiguous);
  return detail::make_dtensor(local, mesh, checked,
                              detail::contiguous_type(whole.dtype(), whole.sizes()))
      .requires_grad_(whole.requires_grad());
}

Tensor from_local(const Tensor& local, const DeviceMesh& mesh, const Placements& placements,
                  const std::optional<Shape>& sizes) {
  if (detail::dtensor_of(local) != nullptr)
    fail<ValueError>("from_local: the tensor is a DTensor already. Use redistribute.");
  Placements checked = detail::checked_placements(placements, mesh, local.dim());
  Shape whole = sizes.value_or(local.sizes());
  for (size_t m = 0; m < checked.size() && !sizes; ++m) {
    if (const auto* shard = std::get_if<Shard>(&checked[m]))
      whole[shard->dim] *= mesh.groups()[m].size();
  }
  if (std::ssize(whole) != local.dim() ||
      !detail::expect_equal(detail::local_block(whole, mesh, checked).sizes, local.sizes())) {
    fail<ShapeError>("from_local: rank {}'s tensor {} is not its part of {} under {}", rank(),
                     local.sizes(), whole, to_string(checked));
  }
  return Function::apply(detail::FromLocal(mesh, std::move(checked), whole), {local}).front();
}

Tensor to_local(const Tensor& x, const std::optional<Placements>& grad_placements) {
  const auto subclass = detail::required_dtensor(x, "to_local");
  const DeviceMesh& mesh = subclass->mesh();
  Placements of_gradient = detail::checked_placements(
      grad_placements.value_or(detail::without_partial(subclass->placements())), mesh, x.dim());
  return Function::apply(detail::ToLocal(mesh, std::move(of_gradient), x.sizes()), {x}).front();
}

Tensor redistribute(const Tensor& x, const Placements& placements) {
  const auto subclass = detail::required_dtensor(x, "redistribute");
  Placements checked = detail::checked_placements(placements, subclass->mesh(), x.dim());
  if (checked == subclass->placements()) return x;
  return Function::apply(
             detail::Redistribute(subclass->mesh(), subclass->placements(), std::move(checked)),
             {x})
      .front();
}

Tensor full_tensor(const Tensor& x) {
  const auto subclass = detail::dtensor_of(x);
  if (subclass == nullptr) return x;
  return to_local(redistribute(x, Placements(subclass->placements().size())));
}

}  // namespace distributed
}  // namespace taper
