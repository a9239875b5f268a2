#include "taper/core/tensor/tensor.h"

#include <cmath>
#include <cstring>
#include <limits>

#include "taper/core/base/fail.h"
#include "taper/core/tensor/capture.h"
#include "taper/core/tensor/device_runtime.h"
#include "taper/core/tensor/grad_mode.h"
#include "taper/core/tensor/subclass_state.h"
#include "taper/core/tensor/tensor_impl.h"

namespace taper {
namespace {

using detail::fail;
using detail::TensorImpl;
using detail::type_of;

const TensorImpl& real_impl(const Tensor& tensor) {
  const TensorImpl& impl = tensor.impl();
  if (impl.storage->is_fake) {
    fail<TraceError>(
        "the values of a tensor {} are not known while tracing, so C++ code cannot read them or "
        "branch on them (data-dependent control flow). Branch with cond(), loop with "
        "while_loop(), choose elements with where(), or get a symbolic number with item(x).",
        to_string(impl.type));
  }
  return impl;
}

/// Calls `visit` with the address of each element, in row-major order.
template <class Visitor>
void for_each_address(const TensorImpl& impl, Visitor visit) {
  const auto& [dtype, sizes, strides, offset, device] = impl.type;
  Dims at(sizes.size(), 0);
  int64_t position = 0;
  for (int64_t left = numel(sizes).value(); left > 0; --left) {
    visit(address_of(impl) + (position * itemsize(dtype)));
    for (size_t d = sizes.size(); d-- > 0;) {
      position += strides[d].value();
      if (++at[d] < sizes[d].value()) break;
      position -= at[d] * strides[d].value();
      at[d] = 0;
    }
  }
}

Scalar load_element(const std::byte* address, DType dtype) {
  return detail::visit_dtype(dtype, [&]<class T>(T value) -> Scalar {
    if constexpr (std::is_same_v<T, bool>) {
      return *address != std::byte{0};
    } else {
      std::memcpy(static_cast<void*>(&value), address, sizeof(T));
      return static_cast<std::conditional_t<is_floating(dtype_of<T>), double, int64_t>>(value);
    }
  });
}

template <class T>
T convert_element(const Scalar& number) {
  if constexpr (std::is_same_v<T, bool>) {
    return number.to_bool().value();
  } else if constexpr (std::is_floating_point_v<T>) {
    return static_cast<T>(number.to_float().value());
  } else if constexpr (is_floating(dtype_of<T>)) {
    return T(static_cast<float>(number.to_float().value()));
  } else {
    const long double whole = is_floating(number.dtype())
                                  ? std::trunc(static_cast<long double>(number.to_float().value()))
                                  : static_cast<long double>(number.to_int().value());
    const bool fits =
        whole >= std::numeric_limits<T>::min() && whole <= std::numeric_limits<T>::max();
    if (!fits) fail<ValueError>("the value {} does not fit in {}", number, dtype_of<T>);
    return static_cast<T>(whole);
  }
}

}  // namespace

TensorImpl& Tensor::impl() const { return *detail::resolve(*this).impl_; }

DType Tensor::dtype() const { return type_of(*this).dtype; }
int64_t Tensor::dim() const { return type_of(*this).dim(); }
const Shape& Tensor::sizes() const { return type_of(*this).sizes; }
const Shape& Tensor::strides() const { return type_of(*this).strides; }
SymInt Tensor::storage_offset() const { return type_of(*this).offset; }
SymInt Tensor::numel() const { return taper::numel(sizes()); }

SymInt Tensor::size(int64_t dim) const {
  const Shape& all = sizes();
  if (all.empty()) fail<IndexError>("a tensor without dimensions has no dimension {}", dim);
  return all[detail::wrap_dim(dim, std::ssize(all))];
}

SymInt Tensor::stride(int64_t dim) const {
  const Shape& all = strides();
  if (all.empty()) fail<IndexError>("a tensor without dimensions has no dimension {}", dim);
  return all[detail::wrap_dim(dim, std::ssize(all))];
}

bool Tensor::is_contiguous(MemoryFormat format) const {
  return detail::is_contiguous(type_of(*this), format);
}

bool Tensor::is_same(const Tensor& other) const {
  return defined() && other.defined() ? &impl() == &other.impl() : impl_ == other.impl_;
}

bool Tensor::is_alias_of(const Tensor& other) const {
  return impl().storage == other.impl().storage;
}

void* Tensor::data_ptr() const {
  if (const auto subclass = wrapper_of(*this)) {
    fail<ValueError>("data_ptr: {} has no memory of its own. Use its inner_tensors().",
                     subclass->name());
  }
  if (device() != Device::Cpu) {
    fail<DeviceError>("data_ptr: the tensor is on {}, not on cpu. Copy it with to(Device::Cpu).",
                      device());
  }
  const TensorImpl& impl = real_impl(*this);
  ++impl.storage->exposures;
  return address_of(impl);
}

void Tensor::expect_dtype(DType expected) const {
  if (dtype() != expected) {
    fail<DTypeError>("data_ptr: the tensor holds {}, not {}", dtype(), expected);
  }
}

void Tensor::read_item(void* out, DType dtype) const {
  if (numel() != 1) {
    fail<ShapeError>("item: needs a tensor of one element, but this one has sizes {}", sizes());
  }
  read_elements(out, dtype);
}

void Tensor::read_elements(void* out, DType dtype) const {
  const TensorImpl& impl = real_impl(*this);
  if (inner_of(impl) != nullptr) {
    const NoGrad no_grad;
    return detail::plain_values_of(*this).read_elements(out, dtype);
  }
  if (device() != Device::Cpu)
    return detail::runtime_of(device()).download(*this).read_elements(out, dtype);
  auto* next = static_cast<std::byte*>(out);
  detail::visit_dtype(dtype, [&]<class T>(T) {
    for_each_address(impl, [&](const std::byte* address) {
      const T value = convert_element<T>(load_element(address, impl.type.dtype));
      std::memcpy(next, &value, sizeof(T));
      next += sizeof(T);
    });
  });
}

Tensor from_blob(void* data, const Shape& sizes, DType dtype, const BlobOptions& options) {
  if (detail::Capture::current() != nullptr && !options.on_release) {
    fail<TraceError>(
        "from_blob: a compiled function reads its tensors after it has returned, when this memory "
        "may be gone. Call from_blob outside the function, or copy the values with tensor().");
  }
  detail::check_sizes(sizes);
  detail::TensorType type = detail::contiguous_type(dtype, sizes);
  if (options.strides) type.strides = *options.strides;
  if (type.strides.size() != sizes.size()) {
    fail<ShapeError>("from_blob: sizes {} and strides {} differ in length", sizes, type.strides);
  }
  for (size_t d = 0; d < sizes.size(); ++d) {
    // A real tensor's layout is constant, even inside a trace.
    type.sizes[d] = type.sizes[d].value();
    type.strides[d] = type.strides[d].value();
    if (type.strides[d] < 0) fail<ShapeError>("from_blob: strides {} are negative", type.strides);
  }
  if (data == nullptr && numel(sizes) != 0) fail<ValueError>("from_blob: the pointer is null");
  if (reinterpret_cast<uintptr_t>(data) % itemsize(dtype) != 0) {
    fail<ValueError>("from_blob: the pointer {} is not aligned for {}", data, dtype);
  }
  auto storage = std::make_shared<detail::Storage>();
  storage->data = static_cast<std::byte*>(data);
  storage->bytes = span(type) * itemsize(dtype);
  storage->is_borrowed = true;
  storage->is_blob = true;
  storage->on_release = options.on_release;
  return make_tensor(std::move(type), std::move(storage));
}

}  // namespace taper
