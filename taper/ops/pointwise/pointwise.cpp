#include "taper/ops/pointwise/pointwise.h"

namespace taper::detail {
namespace {

void include(std::optional<DType>& common, DType dtype) {
  common = common ? promote_types(*common, dtype) : dtype;
}

/// `strong`, unless `weak` is of a higher category.
std::optional<DType> combine(std::optional<DType> strong, std::optional<DType> weak) {
  if (!strong) return weak;
  if (!weak || can_cast(*weak, *strong)) return strong;
  // Floats keep their precision beside a complex number.
  if (is_complex(*weak) && is_floating(*strong)) return promote_types(*strong, DType::Complex64);
  return promote_types(*strong, *weak);
}

/// What the domain takes, in words, if that excludes `dtype`.
std::optional<std::string_view> objection(Domain domain, DType dtype) {
  if (domain == Domain::Numbers && dtype == DType::Bool) return "integer or floating";
  if (domain == Domain::Floats && !is_floating(dtype)) return "floating";
  if (domain == Domain::Bits && is_floating(dtype)) return "integer or bool";
  if (domain == Domain::Integers && !is_integer(dtype)) return "integer";
  return {};
}

}  // namespace

void Operands::add(const Tensor& tensor) {
  const TensorType& type = type_of(tensor);
  tensors_.push_back(&type);
  include(type.dim() > 0 ? with_dims_ : without_dims_, type.dtype);
}

void Operands::add(const Operand& operand) {
  if (operand.is_tensor()) {
    add(operand.tensor());
  } else {
    include(numbers_, default_dtype(operand.scalar()));
  }
}

void Operands::add(const std::optional<Operand>& operand) {
  if (operand) add(*operand);
}

DType Operands::common_dtype(Domain domain) const {
  if (domain == Domain::Logic) return DType::Bool;
  const DType dtype = combine(with_dims_, combine(without_dims_, numbers_)).value_or(DType::Bool);
  if (const auto wanted = objection(domain, dtype)) {
    fail<DTypeError>("takes {} tensors, not {}. Convert them with to().", *wanted, dtype);
  }
  return domain == Domain::ToFloats && !is_differentiable(dtype) ? DType::Float32 : dtype;
}

TensorType Operands::result_type(Domain domain) const {
  const DType dtype = domain == Domain::Comparison ? DType::Bool : common_dtype(domain);
  Shape sizes;
  for (const TensorType* tensor : tensors_) sizes = broadcast_shapes(sizes, tensor->sizes);
  return dense_type(dtype, sizes, memory_order(static_cast<int64_t>(sizes.size()), tensors_));
}

Expr ElementLoader::operator()(const Tensor& tensor) const { return (*this)(Operand(tensor)); }

Expr ElementLoader::operator()(const Operand& operand) const {
  const DType wide = compute_dtype(dtype);
  const bool is_lone = !operand.is_tensor() || operand.tensor().dim() == 0;
  return cast(load_broadcast(loop, operand, at, keeps_precision && is_lone ? wide : dtype), wide);
}

Expr ElementLoader::operator()(const Scalar& setting) const {
  return loop.builder().value(setting, compute_dtype(dtype));
}

}  // namespace taper::detail
