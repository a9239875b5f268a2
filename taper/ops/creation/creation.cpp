#include "taper/ops/creation/creation.h"

#include <algorithm>
#include <cmath>

#include "taper/core/tensor/capture.h"
#include "taper/core/tensor/device_runtime.h"
#include "taper/ops/catalog.h"
#include "taper/ops/dtypes/pairs.h"
#include "taper/ops/handles.h"

namespace taper {
using namespace detail;
namespace {

struct Full {
  static constexpr std::string_view schema =
      "aten::full(SymInt[] size, Scalar fill_value, *, ScalarType? dtype=None) -> Tensor";
  static constexpr OperatorTraits traits = {.result_sizes = "size"};
  static constexpr Form form = Form::Map;
  static constexpr bool differentiable = false;

  static TensorType infer(const Shape& sizes, const Scalar& value, OptionalDType requested) {
    const DType dtype = requested.value_or(default_dtype(value));
    check_sizes(sizes);
    check_fits(value, dtype);
    return contiguous_type(dtype, sizes);
  }

  static Expr lower(Lowering& loop, const Index& /*at*/, const Shape& /*sizes*/,
                    const Scalar& value, OptionalDType /*dtype*/) {
    return loop.builder().value(value, loop.result_type().dtype);
  }
};

struct ScalarTensor {
  static constexpr std::string_view schema =
      "aten::scalar_tensor(Scalar s, *, ScalarType? dtype=None) -> Tensor";
  static Tensor body(const Scalar& value, OptionalDType dtype) {
    return full({}, value, dtype.value_or(DType::Float32));
  }
};

template <int value>
struct Filled {
  static Tensor body(const Shape& sizes, OptionalDType dtype) {
    return full(sizes, value, dtype.value_or(DType::Float32));
  }
};

struct Zeros : Filled<0> {
  static constexpr std::string_view schema =
      "aten::zeros(SymInt[] size, *, ScalarType? dtype=None) -> Tensor";
};

struct Ones : Filled<1> {
  static constexpr std::string_view schema =
      "aten::ones(SymInt[] size, *, ScalarType? dtype=None) -> Tensor";
};

// Zeros keep every program deterministic, and a compiled one drops them when they are overwritten.
struct Empty : Filled<0> {
  static constexpr std::string_view schema =
      "aten::empty.memory_format(SymInt[] size, *, ScalarType? dtype=None) -> Tensor";
};

struct FullLike {
  static constexpr std::string_view schema =
      "aten::full_like(Tensor self, Scalar fill_value, *, ScalarType? dtype=None) -> Tensor";
  static constexpr OperatorTraits traits = {.kind = OpKind::FullLike};
  static Tensor body(const Tensor& x, const Scalar& value, OptionalDType dtype) {
    return laid_out_like(full(x.sizes(), value, dtype.value_or(x.dtype())), x);
  }
};

template <int value>
struct FilledLike {
  static Tensor body(const Tensor& x, OptionalDType dtype) { return full_like(x, value, dtype); }
};

struct ZerosLike : FilledLike<0> {
  static constexpr std::string_view schema =
      "aten::zeros_like(Tensor self, *, ScalarType? dtype=None) -> Tensor";
};

struct OnesLike : FilledLike<1> {
  static constexpr std::string_view schema =
      "aten::ones_like(Tensor self, *, ScalarType? dtype=None) -> Tensor";
};

struct EmptyLike : FilledLike<0> {
  static constexpr std::string_view schema =
      "aten::empty_like(Tensor self, *, ScalarType? dtype=None) -> Tensor";
};

struct Eye {
  static constexpr std::string_view schema =
      "aten::eye.m(SymInt n, SymInt m, *, ScalarType? dtype=None) -> Tensor";
  static Tensor body(const SymInt& rows, const SymInt& columns, OptionalDType dtype) {
    check_sizes({rows, columns});
    return to(unsqueeze(arange(rows), 1) == arange(columns), dtype.value_or(DType::Float32));
  }
};

template <class T>
T element_from(const Scalar& number) {
  if constexpr (std::is_same_v<T, bool>) {
    return number.to_bool().value();
  } else if constexpr (std::is_integral_v<T>) {
    const auto narrow = [](auto value) {
      check_fits(value, dtype_of<T>);
      return static_cast<T>(value);
    };
    return is_floating(number.dtype()) ? narrow(number.to_float().value())
                                       : narrow(number.to_int().value());
  } else if constexpr (std::is_same_v<T, double>) {
    return number.to_float().value();
  } else {
    return T(static_cast<float>(number.to_float().value()));
  }
}

Tensor emulated_literal(const std::vector<Scalar>& values, const Shape& sizes, DType dtype) {
  for (const Scalar& value : values) check_fits(value, dtype);
  if (!is_complex(dtype))
    return to(tensor(values, sizes, is_floating(dtype) ? DType::Float32 : DType::Int64), dtype);
  std::vector<Scalar> parts;
  for (const Scalar& value : values) parts.insert(parts.end(), {value.real(), value.imag()});
  return from_pairs(tensor(parts, joined(sizes, {2}), real_dtype(dtype)));
}

template <int value>
Tensor new_filled(const Tensor& x, const Shape& sizes, OptionalDType dtype) {
  return full(sizes, value, dtype.value_or(x.dtype()));
}

Tensor empty_strided(const Shape& sizes, const Shape& strides, OptionalDType requested) {
  check_sizes(sizes);
  if (sizes.size() != strides.size()) {
    fail<ShapeError>("sizes {} and strides {} differ in length.", sizes, strides);
  }
  const DType dtype = requested.value_or(DType::Float32);
  return detach(as_strided(empty({span({dtype, sizes, strides})}, dtype), sizes, strides));
}

Tensor empty_permuted(const Shape& sizes, const Dims& order, OptionalDType dtype) {
  if (order.size() != sizes.size()) {
    fail<ValueError>("{} does not name each dimension of {} once.", order, sizes);
  }
  const Dims wrapped = wrap_dims(order, std::ssize(sizes));
  return empty_strided(sizes, dense_type(DType::Bool, sizes, wrapped).strides, dtype);
}

}  // namespace

Tensor detail::literal(size_t count, const Shape& sizes, DType dtype,
                       const std::function<void(void*)>& fill) {
  check_sizes(sizes);
  Shape known;
  for (const SymInt& size : sizes) known.push_back(size.value());
  if (numel(known) != count) {
    fail<ShapeError>("tensor: sizes {} take {} values, but {} were given.", known, numel(known),
                     count);
  }
  Tensor values = allocate_tensor(contiguous_type(dtype, known));
  fill(address_of(*values.handle()));
  const Device device = default_device();
  if (device != Device::Cpu && Capture::current() == nullptr) return values.to(device);
  // A trace keeps it on the device, so that runs do not copy it there.
  if (device != Device::Cpu) values = runtime_of(device).upload(values);
  // A trace keeps `values` for all runs, and a functionalizer writes only to what operators made.
  const bool is_functionalized =
      dispatch_state().modes[static_cast<size_t>(Slot::Functionalize)] != nullptr;
  return Capture::current() != nullptr || is_functionalized ? clone(values) : values;
}

Tensor tensor(const std::vector<Scalar>& values, const Shape& sizes, OptionalDType dtype) {
  DType inferred = values.empty() ? DType::Float32 : DType::Bool;
  for (const Scalar& value : values) inferred = promote_types(inferred, default_dtype(value));
  const DType chosen = dtype.value_or(inferred);
  if (std::ranges::any_of(values, depends_on_data)) {
    Tensors elements;
    for (const Scalar& value : values) elements.push_back(scalar_tensor(value, chosen));
    return view(stack(elements), sizes);
  }
  if (!is_native(chosen)) return emulated_literal(values, sizes, chosen);
  return literal(values.size(), sizes, chosen, [&](void* elements) {
    visit_dtype(chosen, [&]<class T>(T /*zero*/) {
      T* next = static_cast<T*>(elements);
      for (const Scalar& value : values) *next++ = element_from<T>(value);
    });
  });
}

Tensor tensor(const std::vector<Scalar>& values, OptionalDType dtype) {
  return tensor(values, Shape{values.size()}, dtype);
}

Tensor scalar_tensor(const Scalar& value, OptionalDType dtype) {
  return call<ScalarTensor>(value, dtype.value_or(default_dtype(value)));
}

Tensor full(const Shape& sizes, const Scalar& value, OptionalDType dtype) {
  return call<Full>(sizes, value, dtype);
}
Tensor zeros(const Shape& sizes, DType dtype) { return call<Zeros>(sizes, dtype); }
Tensor ones(const Shape& sizes, DType dtype) { return call<Ones>(sizes, dtype); }
Tensor empty(const Shape& sizes, DType dtype) { return call<Empty>(sizes, dtype); }

Tensor full_like(const Tensor& x, const Scalar& value, OptionalDType dtype) {
  return call<FullLike>(x, value, dtype);
}
Tensor zeros_like(const Tensor& x, OptionalDType dtype) { return call<ZerosLike>(x, dtype); }
Tensor ones_like(const Tensor& x, OptionalDType dtype) { return call<OnesLike>(x, dtype); }
Tensor empty_like(const Tensor& x, OptionalDType dtype) { return call<EmptyLike>(x, dtype); }

Tensor eye(const SymInt& rows, const std::optional<SymInt>& columns, DType dtype) {
  return call<Eye>(rows, columns.value_or(rows), dtype);
}

const Operator& detail::full_operator() { return operator_of<Full>(); }

void detail::register_creation(Registry& registry) {
  registry
      .add<Full, ScalarTensor, Zeros, Ones, Empty, FullLike, ZerosLike, OnesLike, EmptyLike, Eye>();

  Catalog catalog(registry);
  catalog.add("aten::eye(SymInt n, *, ScalarType? dtype=None) -> Tensor",
              [](const SymInt& size, OptionalDType dtype) {
                return eye(size, size, dtype.value_or(DType::Float32));
              });
  catalog.add("aten::new_zeros(Tensor self, SymInt[] size, *, ScalarType? dtype=None) -> Tensor",
              new_filled<0>);
  catalog.add("aten::new_ones(Tensor self, SymInt[] size, *, ScalarType? dtype=None) -> Tensor",
              new_filled<1>);
  registry.add_synonym("aten::new_empty", "aten::new_zeros");
  catalog.add(
      "aten::new_full(Tensor self, SymInt[] size, Scalar fill_value, *, ScalarType? dtype=None) "
      "-> Tensor",
      [](const Tensor& x, const Shape& sizes, const Scalar& value, OptionalDType dtype) {
        return full(sizes, value, dtype.value_or(x.dtype()));
      });
  catalog.add(
      "aten::empty_strided(SymInt[] size, SymInt[] stride, *, ScalarType? dtype=None) -> Tensor",
      empty_strided);
  catalog.add(
      "aten::empty_permuted(SymInt[] size, int[] physical_layout, *, ScalarType? dtype=None) "
      "-> Tensor",
      empty_permuted);
  catalog.add(
      "aten::new_empty_strided(Tensor self, SymInt[] size, SymInt[] stride, *, "
      "ScalarType? dtype=None) -> Tensor",
      [](const Tensor& x, const Shape& sizes, const Shape& strides, OptionalDType dtype) {
        return empty_strided(sizes, strides, dtype.value_or(x.dtype()));
      });
}

}  // namespace taper
