#include "taper/ops/creation/creation.h"

#include <algorithm>
#include <cmath>

#include "taper/core/tensor/capture.h"
#include "taper/core/tensor/device_runtime.h"
#include "taper/ops/pointwise/infix.h"
#include "taper/ops/support.h"
#include "taper/ops/view/rearrange.h"

namespace taper {
using namespace detail;
namespace {

using OptionalDType = std::optional<DType>;

struct Full {
  static constexpr std::string_view schema =
      "aten::full(SymInt[] size, Scalar fill_value, *, ScalarType? dtype=None) -> Tensor";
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

struct Arange {
  static constexpr std::string_view schema =
      "aten::arange.start_step(Scalar start, Scalar end, Scalar step=1, *, "
      "ScalarType? dtype=None) -> Tensor";
  static constexpr Form form = Form::Map;
  static constexpr bool differentiable = false;

  static bool has_float(const Scalar& start, const Scalar& end, const Scalar& step) {
    return is_floating(start.dtype()) || is_floating(end.dtype()) || is_floating(step.dtype());
  }

  /// Nothing if the steps never reach the end.
  static std::optional<SymInt> count(const Scalar& start, const Scalar& end, const Scalar& step) {
    if (has_float(start, end, step)) {
      const double steps = ((end.to_float() - start.to_float()) / step.to_float()).value();
      if (steps >= 0 && steps < 0x1p62) return static_cast<int64_t>(std::ceil(steps));
      return {};
    }
    const SymInt distance = end.to_int() - start.to_int();
    const SymInt stride = step.to_int();
    if (stride > 0 && expect(distance >= 0, Fault::Value)) return (distance + stride - 1) / stride;
    if (stride < 0 && expect(distance <= 0, Fault::Value)) return (distance + stride + 1) / stride;
    return {};
  }

  static TensorType infer(const Scalar& start, const Scalar& end, const Scalar& step,
                          OptionalDType dtype) {
    if (dtype == DType::Bool) fail<DTypeError>("cannot count in bools.");
    const std::optional<SymInt> size = count(start, end, step);
    if (!size) fail<ValueError>("steps of {} do not lead from {} to {}.", step, start, end);
    const DType inferred = has_float(start, end, step) ? DType::Float32 : DType::Int64;
    return contiguous_type(dtype.value_or(inferred), {*size});
  }

  static Expr lower(Lowering& loop, const Index& at, const Scalar& start, const Scalar& end,
                    const Scalar& step, OptionalDType /*dtype*/) {
    const DType dtype = loop.result_type().dtype;
    const bool is_exact = dtype == DType::Int64 || !has_float(start, end, step);
    const Expr first = loop.builder().value(start, is_exact ? DType::Int64 : DType::Float64);
    const Expr stride = like(first, step);
    return cast(first + stride * like(first, at[0]), dtype);
  }
};

struct Linspace {
  static constexpr std::string_view schema =
      "aten::linspace(Scalar start, Scalar end, SymInt steps, *, ScalarType? dtype=None) -> Tensor";
  static constexpr Form form = Form::Map;
  static constexpr bool differentiable = false;

  static TensorType infer(const Scalar& /*start*/, const Scalar& /*end*/, const SymInt& steps,
                          OptionalDType dtype) {
    if (!expect(steps >= 0, Fault::Value))
      fail<ValueError>("the number of steps is {}, but must not be negative.", steps);
    return contiguous_type(dtype.value_or(DType::Float32), {steps});
  }

  // Each half counts from its own end, so that both ends are exact.
  static Expr lower(Lowering& loop, const Index& at, const Scalar& start, const Scalar& end,
                    const SymInt& steps, OptionalDType /*dtype*/) {
    const DType dtype = loop.result_type().dtype;
    const DType ends = is_integer(dtype) ? dtype : DType::Float64;
    const Expr first = cast(loop.builder().value(start, ends), DType::Float64);
    const Expr last = cast(loop.builder().value(end, ends), DType::Float64);
    const Expr done = like(first, at[0]);
    const Expr gaps = like(first, max(steps - 1, 1));
    const Expr stride = (last - first) / gaps;
    const Expr left = gaps - done;
    const Expr value = select(done < left, first + stride * done, last - stride * left);
    return cast(value, dtype);
  }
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

Tensor arange(const Scalar& end, OptionalDType dtype) { return arange(0, end, 1, dtype); }
Tensor arange(const Scalar& start, const Scalar& end, const Scalar& step, OptionalDType dtype) {
  return call<Arange>(start, end, step, dtype);
}
Tensor linspace(const Scalar& start, const Scalar& end, const SymInt& steps, DType dtype) {
  return call<Linspace>(start, end, steps, dtype);
}
Tensor eye(const SymInt& rows, const std::optional<SymInt>& columns, DType dtype) {
  return call<Eye>(rows, columns.value_or(rows), dtype);
}

void detail::register_creation(Registry& registry) {
  registry.add<Full, ScalarTensor, Zeros, Ones, Empty, FullLike, ZerosLike, OnesLike, EmptyLike,
               Arange, Linspace, Eye>();
}

}  // namespace taper
