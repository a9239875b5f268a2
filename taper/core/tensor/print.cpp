// Tensors as text, in the layout that PyTorch users know.

#include <algorithm>
#include <cmath>
#include <complex>
#include <limits>
#include <ostream>

#include "taper/core/base/fail.h"
#include "taper/core/tensor/subclass_state.h"
#include "taper/core/tensor/tensor_impl.h"

namespace taper {
namespace {

constexpr int64_t summary_threshold = 1000;
constexpr int64_t edge_items = 3;
constexpr size_t line_width = 80;
constexpr std::string_view opening = "tensor(";

/// The elements that are shown, in row-major order, with a long dimension cut to its two ends.
struct Shown {
  Dims sizes;
  std::vector<bool> is_cut;
  Tensor elements;

  explicit Shown(const Tensor& tensor) {
    const detail::TensorImpl& impl = tensor.impl();
    detail::TensorType ends{impl.type.dtype, {}, {}, impl.type.offset};
    for (int64_t d = 0; d < tensor.dim(); ++d) {
      const int64_t size = tensor.size(d).value();
      is_cut.push_back(tensor.numel() > summary_threshold && size > 2 * edge_items);
      sizes.push_back(is_cut.back() ? 2 * edge_items : size);
      if (is_cut.back()) {
        ends.sizes.push_back(2);
        ends.strides.push_back(tensor.stride(d) * (size - edge_items));
      }
      ends.sizes.push_back(is_cut.back() ? edge_items : size);
      ends.strides.push_back(tensor.stride(d));
    }
    ends.is_conjugate = impl.type.is_conjugate;
    elements = make_tensor(std::move(ends), impl.storage);
  }
};

/// One notation for all values, so that columns line up.
std::vector<std::string> format_floats(const std::vector<double>& values) {
  bool all_whole = true;
  double smallest = std::numeric_limits<double>::infinity();
  double largest = 0;
  for (const double value : values) {
    if (!std::isfinite(value) || value == 0) continue;
    all_whole = all_whole && value == std::trunc(value);
    smallest = std::min(smallest, std::abs(value));
    largest = std::max(largest, std::abs(value));
  }
  const bool scientific = largest / smallest > 1000 || largest > 1e8 || smallest < 1e-4;
  std::vector<std::string> texts;
  for (const double value : values) {
    if (!std::isfinite(value)) {
      texts.push_back(std::isnan(value) ? "nan" : fmt::format("{}", value));
    } else if (scientific) {
      texts.push_back(fmt::format("{:.4e}", value));
    } else {
      texts.push_back(all_whole ? fmt::format("{:.0f}.", value) : fmt::format("{:.4f}", value));
    }
  }
  return texts;
}

std::vector<std::string> format_complex(const std::vector<std::complex<double>>& values) {
  std::vector<double> real;
  std::vector<double> imag;
  for (const std::complex<double>& value : values) {
    real.push_back(value.real());
    imag.push_back(value.imag());
  }
  std::vector<std::string> texts = format_floats(real);
  const std::vector<std::string> ends = format_floats(imag);
  for (size_t i = 0; i < texts.size(); ++i)
    texts[i] += fmt::format("{}{}j", ends[i].starts_with('-') ? "" : "+", ends[i]);
  return texts;
}

std::vector<std::string> format_elements(const Tensor& elements) {
  if (is_complex(elements.dtype()))
    return format_complex(elements.to_vector<std::complex<double>>());
  if (is_floating(elements.dtype())) return format_floats(elements.to_vector<double>());
  const bool is_bool = elements.dtype() == DType::Bool;
  std::vector<std::string> texts;
  if (elements.dtype() == DType::UInt64) {
    for (const uint64_t value : elements.to_vector<uint64_t>())
      texts.push_back(std::to_string(value));
    return texts;
  }
  for (const int64_t value : elements.to_vector<int64_t>()) {
    const char* truth = value != 0 ? "True" : "False";
    texts.push_back(is_bool ? truth : std::to_string(value));
  }
  return texts;
}

class Printer {
 public:
  explicit Printer(const Tensor& tensor)
      : shown_(tensor), texts_(format_elements(shown_.elements)) {
    for (const std::string& text : texts_) width_ = std::max(width_, text.size());
  }

  std::string print(size_t dim) {
    const size_t rank = shown_.sizes.size();
    if (dim == rank) return fmt::format("{:>{}}", texts_[next_++], width_);
    const bool is_row = dim + 1 == rank;
    std::vector<std::string> items;
    for (int64_t i = 0; i < shown_.sizes[dim]; ++i) {
      if (shown_.is_cut[dim] && i == edge_items) items.emplace_back(is_row ? " ..." : "...");
      items.push_back(print(dim + 1));
    }
    const size_t indent = opening.size() + dim + 1;
    const size_t per_line =
        is_row ? std::max<size_t>((line_width + 1 - indent) / (width_ + 2), 1) : 1;
    const std::string line_break =
        std::string(std::max<size_t>(rank - dim - 1, 1), '\n') + std::string(indent, ' ');
    std::string text = "[" + items[0];
    for (size_t i = 1; i < items.size(); ++i) {
      text += "," + (i % per_line == 0 ? line_break : " ") + items[i];
    }
    return text + "]";
  }

 private:
  Shown shown_;
  std::vector<std::string> texts_;
  size_t width_ = 0;
  size_t next_ = 0;
};

std::string plain_text(const Tensor& tensor) {
  const DType dtype = tensor.dtype();
  const std::string device =
      tensor.device() == Device::Cpu ? "" : ", device=" + to_string(tensor.device());
  if (detail::is_fake(tensor))
    return fmt::format("{}..., size={}, dtype={}{})", opening, tensor.sizes(), dtype, device);
  if (tensor.numel() == 0)
    return fmt::format("{}[], size={}, dtype={}{})", opening, tensor.sizes(), dtype, device);
  const bool is_implied = dtype == DType::Float32 || dtype == DType::Int64 ||
                          dtype == DType::Bool || dtype == DType::Complex64;
  return fmt::format("{}{}{}{})", opening, Printer(tensor.to(Device::Cpu)).print(0),
                     is_implied ? "" : ", dtype=" + to_string(dtype), device);
}

std::string wrapper_text(const detail::InnerTensors& inner) {
  inner.subclass->settle();
  const std::vector<std::string> names = inner.subclass->inner_names();
  std::string text = inner.subclass->name() + "(";
  for (size_t i = 0; i < names.size(); ++i)
    text += fmt::format("{}{}={}", i == 0 ? "" : ", ", names[i], to_string(inner.tensors[i]));
  return text + ")";
}

}  // namespace

std::string to_string(const Tensor& tensor) {
  if (!tensor.defined()) return "undefined";
  const detail::InnerTensors* inner = detail::inner_of(tensor);
  const std::string text = inner != nullptr ? wrapper_text(*inner) : plain_text(tensor);
  const FunctionOverride* subclass = override_in(tensor.impl());
  return subclass != nullptr ? fmt::format("{}({})", subclass->name(), text) : text;
}

std::ostream& operator<<(std::ostream& out, const Tensor& tensor) {
  return out << to_string(tensor);
}

}  // namespace taper
