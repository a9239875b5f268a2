#pragma once

#include <cstdint>
#include <functional>
#include <iosfwd>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "taper/core/base/dtype.h"
#include "taper/core/base/error.h"
#include "taper/core/base/export.h"
#include "taper/core/symbolic/scalar.h"
#include "taper/core/symbolic/shape.h"
#include "taper/core/tensor/device.h"
#include "taper/core/tensor/watchable.h"

TAPER_API_BEGIN

namespace taper {

namespace detail {
struct TensorImpl;
}

class Operand;
class Tensor;
struct ValuesAndIndices;
using Tensors = std::vector<Tensor>;

enum class KeepDim : bool { No, Yes };
enum class Order : bool { Ascending, Descending };

enum class MemoryFormat : uint8_t {
  Contiguous,
  Preserve,        // The source's order of dimensions.
  ChannelsLast,    // NHWC, for four dimensions.
  ChannelsLast3d,  // NDHWC, for five.
};

struct BackwardOptions {
  /// Keeps saved tensors for another backward pass. Defaults to `create_graph`.
  std::optional<bool> retain_graph;
  /// Gives the gradients a history, so that they can be differentiated again.
  bool create_graph = false;
};

/// Undoes a registration. Dropping the handle leaves the hook in place.
struct HookHandle {
  std::function<void()> remove;
};

/// A handle to a strided array. Copies of a handle are the same tensor, as in Python, and `const`
/// protects only the handle.
///
/// The methods that compute are in method_list.h.
class Tensor {
 public:
  /// An undefined tensor, which stands for PyTorch's `None`.
  Tensor() = default;
  explicit Tensor(std::shared_ptr<detail::TensorImpl> impl) : impl_(std::move(impl)) {}
  Tensor(const Tensor& other) : impl_(other.impl_), watchable_(detail::Watchable::Unborn()) {
    if (detail::is_anyone_watching()) [[unlikely]]
      finish_copy(other);
  }
  Tensor(Tensor&& other) noexcept
      : impl_(std::move(other.impl_)), watchable_(detail::Watchable::Unborn()) {
    if (detail::is_anyone_watching() || other.watchable_.is_watched()) [[unlikely]]
      finish_move(other);
  }
  ~Tensor() = default;

  /// Makes this variable a handle to `other`. No elements change.
  Tensor& operator=(const Tensor& other) & {  // NOLINT(bugprone-unhandled-self-assignment)
    return rebind(other.read());
  }
  Tensor& operator=(Tensor&& other) & noexcept { return rebind(other.take()); }
  /// Assigning to a view that has no name writes its elements: `x[0] = row`, `x[0] = 1`. Throws for
  /// a temporary that shares its memory with nothing, where the write would be lost.
  const Tensor& operator=(const Tensor& source) &&;
  const Tensor& operator=(const Scalar& value) &&;

  bool defined() const { return read() != nullptr; }
  DType dtype() const;
  Device device() const;
  int64_t dim() const;
  const Shape& sizes() const;
  const Shape& strides() const;
  SymInt size(int64_t dim) const;
  SymInt stride(int64_t dim) const;
  SymInt storage_offset() const;
  SymInt numel() const;
  bool is_contiguous(MemoryFormat format = MemoryFormat::Contiguous) const;

  /// Whether both handles are one tensor.
  bool is_same(const Tensor& other) const;
  /// Whether both tensors have one storage.
  bool is_alias_of(const Tensor& other) const;

  // Reading values throws TraceError inside `compile`.

  /// The only element, converted to `T`.
  template <Element T>
  T item() const {
    T value{};
    read_item(&value, dtype_of<T>);
    return value;
  }

  /// All elements in row-major order, converted to `T`.
  template <Element T>
  std::vector<T> to_vector() const {
    const auto count = static_cast<size_t>(numel().value());
    const auto values = std::make_unique<T[]>(count);  // NOLINT: vector<bool> has no data().
    read_elements(values.get(), dtype_of<T>);
    return {values.get(), values.get() + count};
  }

  /// The first element's address, on the CPU only. Autograd does not see writes through it.
  void* data_ptr() const;
  template <Element T>
  T* data_ptr() const {
    expect_dtype(dtype_of<T>);
    return static_cast<T*>(data_ptr());
  }

  // Autograd.

  bool requires_grad() const;
  const Tensor& requires_grad_(bool required = true) const;
  bool is_leaf() const;
  /// The accumulated gradient, or an undefined tensor.
  Tensor grad() const;
  /// Replaces the gradient. An undefined tensor clears it.
  void set_grad(const Tensor& grad) const;
  /// Makes `backward` fill `grad()` although this is not a leaf.
  void retain_grad() const;
  /// Calls `hook` with each gradient of this tensor. A defined result replaces the gradient.
  HookHandle register_hook(std::function<Tensor(const Tensor&)> hook) const;
  /// Adds this tensor's gradients to its leaves. `gradient` may be left out for one element.
  void backward(const Tensor& gradient = {}, const BackwardOptions& options = {}) const;
  const Tensor& detach_() const;
  /// Makes this tensor a view of `source`'s data, keeping its identity and `requires_grad`.
  void set_data(const Tensor& source) const;

  /// `select` along dimension 0.
  Tensor operator[](const SymInt& index) const;
  /// This tensor if it is on that device, otherwise a copy, through which gradients flow back.
  Tensor to(Device device) const;

#define TAPER_METHOD(Result, name, parameters, ...) Result name parameters const;
#define TAPER_OR(...) = __VA_ARGS__
#include "taper/core/tensor/method_list.h"

  /// Internal. Inside a trace, this resolves the tensor to its proxy and returns the proxy's state.
  /// That makes a captured tensor an input of the trace, and throws for a tensor from another
  /// trace.
  detail::TensorImpl& impl() const;
  /// Internal. The tensor's own state, even inside a trace, where it adds no input.
  const std::shared_ptr<detail::TensorImpl>& handle() const { return impl_; }

 private:
  void read_item(void* out, DType dtype) const;
  void read_elements(void* out, DType dtype) const;
  void expect_dtype(DType expected) const;

  // Compiled functions follow the variables that they capture. See captured_variables.h.
  const std::shared_ptr<detail::TensorImpl>& read() const {
    if (detail::is_anyone_watching()) [[unlikely]]
      record_read();
    return impl_;
  }
  std::shared_ptr<detail::TensorImpl> take() {
    read();
    std::shared_ptr<detail::TensorImpl> taken = std::move(impl_);
    if (watchable_.is_watched()) [[unlikely]]
      report_change();
    return taken;
  }
  Tensor& rebind(std::shared_ptr<detail::TensorImpl> impl) {
    impl_.swap(impl);
    if (watchable_.is_watched()) [[unlikely]]
      report_change();
    return *this;
  }
  // Out of line, so that the constructors stay small enough to inline.
  void finish_copy(const Tensor& source);
  void finish_move(Tensor& source) noexcept;
  void record_read() const;
  void report_change() const noexcept;

  std::shared_ptr<detail::TensorImpl> impl_;
  detail::Watchable watchable_;
};

/// A tensor or a number, for the operators that take either.
class Operand {
 public:
  Operand(Tensor tensor) : tensor_(std::move(tensor)), is_tensor_(true) {}
  template <std::convertible_to<Scalar> T>
  Operand(const T& scalar) : scalar_(scalar) {}

  bool is_tensor() const { return is_tensor_; }
  const Tensor& tensor() const { return tensor_; }
  const Scalar& scalar() const { return scalar_; }
  DType dtype() const { return is_tensor_ ? tensor_.dtype() : scalar_.dtype(); }

 private:
  Tensor tensor_;
  Scalar scalar_;
  bool is_tensor_ = false;
};

struct BlobOptions {
  /// In elements. Row-major if left out.
  std::optional<Shape> strides;
  /// Called once no tensor uses the memory any more.
  std::function<void()> on_release;
};

/// Wraps the caller's memory without copying it. The memory must outlive the tensor and its views.
/// A compiled function would keep the tensor for good, so inside one this throws TraceError unless
/// `on_release` is given.
Tensor from_blob(void* data, const Shape& sizes, DType dtype, const BlobOptions& options = {});

template <Element T>
Tensor from_blob(T* data, const Shape& sizes, const BlobOptions& options = {}) {
  return from_blob(data, sizes, dtype_of<T>, options);
}

/// The values, laid out as PyTorch prints them. A long dimension shows only its ends.
std::string to_string(const Tensor& tensor);
std::ostream& operator<<(std::ostream& out, const Tensor& tensor);

}  // namespace taper

TAPER_API_END
