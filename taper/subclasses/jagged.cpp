// Between jagged tensors and plain ones.

#include "taper/subclasses/jagged.h"

#include "taper/autograd/function.h"
#include "taper/core/base/fail.h"
#include "taper/ops/ops.h"
#include "taper/subclasses/jagged_rows.h"

namespace taper {
namespace detail {
namespace {

class JoinRows final : public Function {
 public:
  JoinRows(Tensor offsets, OuterType type) : offsets_(std::move(offsets)), type_(std::move(type)) {}

  std::string_view name() const override { return "jagged_from_values"; }

  Tensors forward(ForwardContext& /*context*/, const Tensors& values) override {
    return {wrap(jagged_subclass(), {values[0], offsets_}, type_)};
  }

  Tensors backward(const BackwardContext& /*context*/, const Tensors& grads) const override {
    return {jagged_values(grads[0])};
  }

 private:
  Tensor offsets_;
  OuterType type_;
};

class TakeValues final : public Function {
 public:
  explicit TakeValues(JaggedRows rows) : rows_(std::move(rows)) {}

  std::string_view name() const override { return "jagged_values"; }

  Tensors forward(ForwardContext& /*context*/, const Tensors& x) override {
    return {inner_tensors(x[0])[0]};
  }

  Tensors backward(const BackwardContext& /*context*/, const Tensors& grads) const override {
    return {rows_.join(grads[0])};
  }

 private:
  // Not among the saved tensors, which come back as other tensors with another ragged size.
  JaggedRows rows_;
};

void check_offsets(const Tensor& offsets, const SymInt& total) {
  const Tensor are_valid =
      all(JaggedRows(offsets, total).lengths() >= 0) & eq(offsets[0], 0) & eq(offsets[-1], total);
  check(item(are_valid).to_bool(),
        "a jagged tensor's offsets must start at 0, never fall, and end at the number of values");
}

void check_offsets_type(const Tensor& offsets) {
  if (offsets.dtype() != DType::Int64)
    fail<DTypeError>("a jagged tensor's offsets must be int64, not {}", offsets.dtype());
  if (offsets.dim() != 1 || offsets.size(0) == 0) {
    fail<ShapeError>(
        "a jagged tensor's offsets must be a vector with one more entry than there are rows, but "
        "they have the sizes {}",
        offsets.sizes());
  }
}

}  // namespace

JaggedRows::JaggedRows(Tensor offsets, SymInt total)
    : offsets_(std::move(offsets)), total_(std::move(total)) {}

JaggedRows::JaggedRows(const Tensor& x) : offsets_(jagged_offsets(x)) {
  const SymInt ragged = ragged_size(offsets_);
  while (x.size(dim_) != ragged) ++dim_;
  total_ = inner_tensors(x)[0].size(values_dim());
}

Tensor JaggedRows::lengths() const { return offsets_.slice(0, 1) - offsets_.slice(0, 0, -1); }

Tensor JaggedRows::row_numbers() const {
  const Tensor ends = offsets_.slice(0, 1);
  const Tensor rows_ending = index_add(zeros({total_ + 1}, DType::Int64), 0, ends, ones_like(ends));
  return cumsum(rows_ending.narrow(0, 0, total_), 0);
}

Shape JaggedRows::values_sizes(const Shape& sizes) const {
  const SymInt ragged = ragged_size(offsets_);
  Shape inner(sizes.begin() + 1, sizes.end());
  for (SymInt& size : inner) {
    if (size == ragged) size = total_;
  }
  return inner;
}

Tensor JaggedRows::join(const Tensor& values) const {
  // With the rows outermost in memory, the outer strides are the values' own.
  const Tensor dense = movedim(contiguous(movedim(values, values_dim(), 0)), 0, values_dim());
  const SymInt ragged = ragged_size(offsets_);
  OuterType type{dense.dtype(), dense.sizes(), Shape(dense.dim())};
  SymInt stride = 1;
  for (int64_t d = dense.dim(); d-- > 0;) {
    if (d != values_dim()) type.strides[d] = std::exchange(stride, stride * dense.size(d));
  }
  type.sizes[values_dim()] = ragged;
  type.strides[values_dim()] = stride;
  type.sizes.insert(type.sizes.begin(), count());
  type.strides.insert(type.strides.begin(), stride * ragged);
  return join(dense, type);
}

Tensor JaggedRows::join(const Tensor& values, const OuterType& type) const {
  return Function::apply(JoinRows(offsets_, type), {values}).front();
}

Tensor JaggedRows::pad(const Tensor& values, const Scalar& padding,
                       const std::optional<SymInt>& length) const {
  const Tensor row_lengths = lengths();
  const SymInt width = length ? *length : item(amax(taper::pad(row_lengths, {0, 1}))).to_int();
  check(width >= 0, "the length to pad to is negative");
  const Tensor rows = movedim(values, values_dim(), 0);
  Shape one_entry = rows.sizes();
  one_entry.front() = 1;
  const Tensor source = cat({rows, full(one_entry, padding, rows.dtype())});
  const Tensor columns = arange(width);
  const Tensor places = where(columns < row_lengths.unsqueeze(1),
                              offsets_.slice(0, 0, -1).unsqueeze(1) + columns, total_);
  return movedim(index(source, {places}), 1, dim_);
}

Tensor JaggedRows::unpad(const Tensor& padded) const {
  const Tensor rows = row_numbers();
  const Tensor columns = arange(total_) - index_select(offsets_, 0, rows);
  return movedim(index(movedim(padded, dim_, 1), {rows, columns}), 0, values_dim());
}

}  // namespace detail

using detail::fail;
using detail::JaggedRows;

Tensor jagged(const Tensors& rows) {
  if (rows.empty()) fail<ValueError>("jagged: there must be at least one row");
  std::vector<int64_t> offsets = {0};
  for (const Tensor& row : rows) offsets.push_back(offsets.back() + row.size(0).value());
  // The joined tensor is a view, which could not be changed in place.
  return JaggedRows(tensor(offsets), offsets.back()).join(cat(rows)).clone();
}

Tensor jagged_from_values(const Tensor& values, const Tensor& offsets) {
  detail::check_offsets_type(offsets);
  if (is_jagged(values)) fail<ValueError>("jagged_from_values: the values are jagged themselves");
  detail::check_offsets(offsets, values.size(0));
  return JaggedRows(offsets, values.size(0)).join(values);
}

Tensor jagged_from_padded(const Tensor& padded, const Tensor& offsets) {
  detail::check_offsets_type(offsets);
  if (padded.dim() < 2 || padded.size(0) != offsets.size(0) - 1) {
    fail<ShapeError>(
        "jagged_from_padded: the offsets describe {} rows, so {} must be [{}, length, ...]",
        offsets.size(0) - 1, padded.sizes(), offsets.size(0) - 1);
  }
  const SymInt total = item(offsets[-1]).to_int();
  detail::check_offsets(offsets, total);
  check(total >= 0);
  const JaggedRows rows(offsets, total);
  check(item(all(rows.lengths() <= padded.size(1))).to_bool(),
        "jagged_from_padded: the offsets describe a row that is longer than the padded ones");
  return rows.join(rows.unpad(padded)).clone();
}

bool is_jagged(const Tensor& x) { return wrapper_of(x) == detail::jagged_subclass(); }

Tensor jagged_offsets(const Tensor& x) {
  if (!is_jagged(x)) fail<ValueError>("expected a jagged tensor, but got sizes {}", x.sizes());
  return inner_tensors(x)[1];
}

Tensor jagged_values(const Tensor& x) {
  return Function::apply(detail::TakeValues(JaggedRows(x)), {x}).front();
}

Tensor jagged_to_padded(const Tensor& x, const Scalar& padding,
                        const std::optional<SymInt>& length) {
  return JaggedRows(x).pad(jagged_values(x), padding, length);
}

}  // namespace taper
