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
  const DType dtype = impl.type.dtype;
  const Shape& sizes = impl.type.sizes;
  const Shape& strides = impl.type.strides;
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

/// Like `visit_dtype`, but for the wide unsigned integers too.
template <class Visitor>
decltype(auto) visit_real_dtype(DType dtype, Visitor&& visitor) {
  if (dtype == DType::UInt16) return visitor(uint16_t{});
  if (dtype == DType::UInt32) return visitor(uint32_t{});
  if (dtype == DType::UInt64) return visitor(uint64_t{});
  return detail::visit_dtype(dtype, visitor);
}

template <class T, class Source>
T convert_element(const std::byte* address) {
  using Stored = std::conditional_t<std::is_same_v<Source, bool>, uint8_t, Source>;
  Stored stored{};
  std::memcpy(static_cast<void*>(&stored), address, sizeof stored);
  using Number = std::conditional_t<std::is_class_v<Source>, float, Source>;
  const auto number = static_cast<Number>(stored);
  if constexpr (std::is_class_v<T>) {
    return T(static_cast<float>(number));
  } else {
    if constexpr (is_integer(dtype_of<T>)) {
      const long double whole = std::trunc(static_cast<long double>(number));
      const bool fits =
          whole >= std::numeric_limits<T>::min() && whole <= std::numeric_limits<T>::max();
      if (!fits) fail<ValueError>("the value {} does not fit in {}", +number, dtype_of<T>);
    }
    return static_cast<T>(number);
  }
}

using ElementCopier = void (*)(const std::byte* from, std::byte* to);

ElementCopier element_copier(DType from, DType to) {
  return visit_real_dtype(from, [&]<class Source>(Source) {
    return visit_real_dtype(to, []<class T>(T) -> ElementCopier {
      return [](const std::byte* source, std::byte* target) {
        const T value = convert_element<T, Source>(source);
        std::memcpy(target, &value, sizeof(T));
      };
    });
  });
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
  if (impl.type.is_conjugate) {
    fail<ValueError>(
        "data_ptr: the memory of a conjugate view does not hold its values. clone() it first.");
  }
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
  const DType own = impl.type.dtype;
  if (is_complex(own) && !is_complex(dtype)) {
    fail<DTypeError>("cannot read {} as {}. Read a std::complex, or take real() or abs() first.",
                     own, dtype);
  }
  const bool is_float8 = is_floating(own) && !detail::is_native(own);
  if (impl.type.is_conjugate || is_float8 || (is_complex(dtype) && !is_complex(own))) {
    const Tensor values = detail::shallow_alias(*this);
    if (impl.type.is_conjugate) return values.clone().read_elements(out, dtype);
    return values.to(is_complex(dtype) ? dtype : DType::Float32).read_elements(out, dtype);
  }
  const ElementCopier copy = element_copier(real_dtype(own), real_dtype(dtype));
  const int64_t parts = is_complex(dtype) ? 2 : 1;
  auto* next = static_cast<std::byte*>(out);
  for_each_address(impl, [&](const std::byte* address) {
    for (int64_t part = 0; part < parts; ++part, next += itemsize(real_dtype(dtype)))
      copy(address + (part * itemsize(real_dtype(own))), next);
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
  if (reinterpret_cast<uintptr_t>(data) % itemsize(real_dtype(dtype)) != 0) {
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
