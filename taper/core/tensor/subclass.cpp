// Making tensors of a subclass, and looking inside them.

#include "taper/core/tensor/subclass.h"

#include <algorithm>

#include "taper/core/base/fail.h"
#include "taper/core/symbolic/expect.h"
#include "taper/core/symbolic/ragged.h"
#include "taper/core/tensor/capture.h"
#include "taper/core/tensor/subclass_state.h"

namespace taper {
namespace detail {
namespace {

/// A tensor for the same elements that has no history, and that nobody can give one. Integers stay
/// the tensors that they are, since a ragged size belongs to one tensor.
Tensor as_inner(Tensor tensor) {
  const TensorImpl& impl = tensor.impl();
  const bool is_private = &impl == tensor.handle().get() && tensor.handle().use_count() == 1 &&
                          !impl.base.defined() && !tensor.requires_grad();
  if (is_private) return tensor;
  return detail::is_differentiable(impl.type.dtype) ? shallow_alias(tensor) : resolve(tensor);
}

Results checked_inner(const WrapperSubclass* subclass, Tensors tensors, const Shape& sizes) {
  if (subclass == nullptr) fail<ValueError>("wrap: the subclass is null");
  const std::vector<std::string> names = subclass->inner_names();
  if (names.size() != tensors.size()) {
    fail<ValueError>("wrap: {} names {} inner tensors, but is given {}", subclass->name(),
                     names.size(), tensors.size());
  }
  Results inner;
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (!tensors[i].defined())
      fail<ValueError>("wrap: the inner tensor {} of {} is undefined", names[i], subclass->name());
    inner.push_back(as_inner(std::move(tensors[i])));
  }
  source_of_ragged_size(sizes, inner);
  return inner;
}

}  // namespace

std::string describe_subclass(const Subclass* subclass) {
  return subclass != nullptr ? subclass->name() : "a plain tensor";
}

std::shared_ptr<Storage> make_wrapper_storage(SymInt bytes, const Results& inner) {
  auto storage = std::make_shared_for_overwrite<Storage>();
  storage->bytes = std::move(bytes);
  if (!inner.empty()) storage->device = inner.front().handle()->storage->device;
  if (const Capture* capture = Capture::current()) storage->trace_id = capture->id();
  storage->is_fake = storage->trace_id != 0 || std::ranges::any_of(inner, [](const Tensor& tensor) {
                       return tensor.handle()->storage->is_fake;
                     });
  return storage;
}

Tensor assemble_wrapper(std::shared_ptr<const WrapperSubclass> subclass, Results inner,
                        TensorType type, std::shared_ptr<Storage> storage) {
  Tensor wrapper = make_tensor(std::move(type), std::move(storage));
  wrapper.handle()->interceptor(Slot::Subclass) =
      std::make_shared<InnerTensors>(std::move(subclass), std::move(inner));
  return wrapper;
}

Tensor assemble_wrapper(std::shared_ptr<const WrapperSubclass> subclass, Results inner,
                        TensorType type) {
  auto storage = make_wrapper_storage(at_nominal_length(span(type) * itemsize(type.dtype)), inner);
  return assemble_wrapper(std::move(subclass), std::move(inner), std::move(type),
                          std::move(storage));
}

Tensor plain_values_of(const Tensor& wrapper) {
  const std::shared_ptr<const WrapperSubclass> subclass = wrapper_of(wrapper);
  Tensor values = subclass->plain_values(wrapper);
  if (!values.defined() || same_subclass(subclass.get(), wrapper_subclass_in(values.impl()))) {
    fail<ValueError>(
        "{} has no plain values to read or to copy into a plain tensor. Use its inner_tensors().",
        subclass->name());
  }
  if (!expect_equal(values.sizes(), wrapper.sizes())) {
    fail<ShapeError>("{} has the sizes {}, but its plain values have {}", subclass->name(),
                     wrapper.sizes(), values.sizes());
  }
  return values;
}

void refuse_wrapper(const Tensor& tensor, std::string_view place) {
  if (const WrapperSubclass* subclass = wrapper_subclass_in(*tensor.handle())) {
    fail<TraceError>("{} is a wrapper subclass, which cannot be {}. Use its inner_tensors() there.",
                     subclass->name(), place);
  }
}

uint64_t version_of(const Tensor& tensor) {
  const TensorImpl& impl = tensor.impl();
  uint64_t version = impl.storage->version;
  if (const InnerTensors* inner = inner_of(impl)) {
    for (const Tensor& part : inner->tensors) version += version_of(part);
  }
  return version;
}

bool share_elements(const Tensor& a, const Tensor& b) {
  const auto has_part_in = [](const Tensor& whole, const Tensor& other) {
    const InnerTensors* inner = inner_of(whole);
    return inner != nullptr && std::ranges::any_of(inner->tensors, [&](const Tensor& part) {
             return detail::is_differentiable(part.dtype()) && share_elements(part, other);
           });
  };
  return a.is_alias_of(b) || has_part_in(a, b) || has_part_in(b, a);
}

}  // namespace detail

using detail::Slot;

Tensor with_override(const Tensor& x, std::shared_ptr<const FunctionOverride> subclass) {
  Slot& first_slot = detail::dispatch_state().first_slot;
  const detail::ScopedValue unseen(first_slot, std::max(first_slot, Slot::Autocast));
  Tensor view = x.expand(x.sizes());
  view.impl().interceptor(Slot::Override) =
      subclass != nullptr ? std::make_shared<detail::OverrideState>(std::move(subclass)) : nullptr;
  return view;
}

Tensor wrap(std::shared_ptr<const WrapperSubclass> subclass, Tensors inner, const OuterType& type) {
  detail::check_sizes(type.sizes);
  detail::TensorType full = detail::contiguous_type(type.dtype, type.sizes);
  if (!type.strides.empty()) full.strides = type.strides;
  const auto is_valid = [](const SymInt& stride) { return detail::expect(stride >= 0); };
  if (full.strides.size() != full.sizes.size() || !std::ranges::all_of(full.strides, is_valid))
    detail::fail<ShapeError>("wrap: sizes {} cannot have strides {}", full.sizes, full.strides);
  detail::Results parts = detail::checked_inner(subclass.get(), std::move(inner), type.sizes);
  return detail::assemble_wrapper(std::move(subclass), std::move(parts), std::move(full));
}

Tensor wrap(std::shared_ptr<const WrapperSubclass> subclass, Tensors inner, const Tensor& model) {
  const detail::TensorImpl& like = model.impl();
  detail::Results parts = detail::checked_inner(subclass.get(), std::move(inner), like.type.sizes);
  auto storage = detail::make_wrapper_storage(like.storage->bytes, parts);
  return detail::assemble_wrapper(std::move(subclass), std::move(parts), like.type,
                                  std::move(storage));
}

Tensors inner_tensors(const Tensor& x) {
  const detail::InnerTensors* inner = detail::inner_of(x);
  if (inner == nullptr) {
    detail::fail<ValueError>("inner_tensors: the tensor {} is not a wrapper",
                             to_string(detail::type_of(x)));
  }
  inner->subclass->settle();
  return {inner->tensors.begin(), inner->tensors.end()};
}

std::shared_ptr<const FunctionOverride> override_of(const Tensor& x) {
  const auto* state =
      static_cast<detail::OverrideState*>(x.impl().interceptor(Slot::Override).get());
  return state != nullptr ? state->subclass : nullptr;
}

std::shared_ptr<const WrapperSubclass> wrapper_of(const Tensor& x) {
  const detail::InnerTensors* inner = detail::inner_of(x);
  return inner != nullptr ? inner->subclass : nullptr;
}

}  // namespace taper
