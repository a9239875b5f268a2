#include "taper/compiler/trace/functional_view.h"

#include <algorithm>
#include <unordered_map>

#include "taper/core/base/mutex.h"
#include "taper/core/symbolic/algebra.h"
#include "taper/core/symbolic/expect.h"
#include "taper/core/tensor/definition.h"
#include "taper/core/tensor/operator.h"
#include "taper/ops/creation/creation.h"
#include "taper/ops/dtypes/pairs.h"
#include "taper/ops/view/copy.h"
#include "taper/ops/view/rearrange.h"
#include "taper/ops/view/strided.h"
#include "taper/ops/view/views.h"

namespace taper::detail {
namespace {

/// Past this, a view starts afresh from its layout, so that a read costs a bounded number of nodes.
constexpr size_t longest_chain = 16;

Stretch stretch_of(const TensorType& layout) { return {layout.offset, span(layout)}; }

Tensor image_of(const FunctionalStorage& storage) {
  return image_of(storage.value, storage.layout, stretch_of(storage.layout));
}

/// Whether the storage's value has all elements of `layout`. Notes it if not.
bool check_covers(FunctionalStorage& storage, const TensorType& layout) {
  const TensorType& known = storage.layout;
  const bool covers =
      !storage.is_partial ||
      (layout.dtype == known.dtype && is_dense(known) && surely(layout.offset >= known.offset) &&
       surely(layout.offset + span(layout) <= known.offset + span(known)));
  storage.lacked_elements = storage.lacked_elements || !covers;
  return covers;
}

Tensor as_dtype(const Tensor& image, DType dtype) {
  return image.dtype() == dtype ? image : view(clone(image, MemoryFormat::Contiguous), dtype);
}

/// As many whole elements of `dtype` as the image holds.
Tensor reinterpret(const Tensor& image, DType dtype) {
  if (itemsize(dtype) <= itemsize(image.dtype())) return as_dtype(image, dtype);
  const int64_t ratio = itemsize(dtype) / itemsize(image.dtype());
  return as_dtype(narrow(image, 0, 0, image.size(0) / ratio * ratio), dtype);
}

Tensor read_layout(FunctionalStorage& storage, const TensorType& layout) {
  if (identical(layout, storage.layout)) return storage.value;
  if (layout.is_conjugate) return negate_imaginary(read_layout(storage, without_conjugate(layout)));
  if (surely(numel(layout.sizes) == 0) || !check_covers(storage, layout))
    return zeros(layout.sizes, layout.dtype);
  return read_image(reinterpret(image_of(storage), layout.dtype), storage.layout.offset, layout);
}

void write_layout(FunctionalStorage& storage, const TensorType& layout, const Tensor& value) {
  if (identical(layout, storage.layout)) {
    storage.value = value;
    return;
  }
  if (layout.is_conjugate)
    return write_layout(storage, without_conjugate(layout), negate_imaginary(value));
  if (surely(numel(layout.sizes) == 0) || !check_covers(storage, layout)) return;
  const SymInt& begin = storage.layout.offset;
  const Tensor old = image_of(storage);
  Tensor image =
      as_dtype(write_image(reinterpret(old, layout.dtype), begin, layout, value), old.dtype());
  if (!always(image.size(0) == old.size(0))) image = slice_scatter(old, image, 0, 0, image.size(0));
  storage.value = read_image(image, begin, storage.layout);
}

}  // namespace

ArgumentList FunctionalView::Step::arguments_on(const Tensor& value) const {
  ArgumentList all = arguments;
  all.insert(all.begin(), value);
  return all;
}

Tensor FunctionalView::Step::apply(const Tensor& value) const {
  const ArgumentList all = arguments_on(value);
  return op->view_or_copy != nullptr ? op->view_or_copy(all) : dispatch(*op, all).front();
}

FunctionalView FunctionalView::then(const Operator& op, Arguments arguments,
                                    const TensorType& type) const {
  if (op.addresses_storage || steps_.size() == longest_chain) return {storage_, type};
  FunctionalView next(storage_, anchor_);
  next.steps_ = steps_;
  next.steps_.push_back({&op, ArgumentList(arguments.begin() + 1, arguments.end())});
  if (value_.defined() && value_is_after_ == storage_->writes) {
    next.value_ = next.steps_.back().apply(value_);
    next.value_is_after_ = value_is_after_;
  }
  return next;
}

Tensor FunctionalView::read() {
  storage_->was_read = true;
  if (!value_.defined() || value_is_after_ != storage_->writes) {
    Tensor value = read_layout(*storage_, anchor_);
    for (const Step& step : steps_) value = step.apply(value);
    value_ = std::move(value);
    value_is_after_ = storage_->writes;
  }
  return value_;
}

void FunctionalView::write(const Tensor& value, const TensorType& type) {
  const bool can_scatter = !may_overlap_itself(anchor_) &&
                           std::all_of(steps_.begin(), steps_.end(), [](const Step& step) {
                             return step.op->scatter != nullptr;
                           });
  if (can_scatter) {
    Tensors parents;
    for (size_t i = 0; i < steps_.size(); ++i) {
      parents.push_back(i == 0 ? read_layout(*storage_, anchor_)
                               : steps_[i - 1].apply(parents.back()));
    }
    Tensor whole = value;
    for (size_t i = steps_.size(); i-- > 0;)
      whole = steps_[i].op->scatter(whole, steps_[i].arguments_on(parents[i]));
    write_layout(*storage_, anchor_, whole);
  } else {
    write_layout(*storage_, type, value);
  }
  value_ = value;
  value_is_after_ = ++storage_->writes;
}

const Operator& copy_form_of(const Operator& view) {
  static Mutex mutex;
  static std::unordered_map<const Operator*, const Operator*> forms;
  const std::scoped_lock lock(mutex);
  const Operator*& form = forms[&view];
  if (form == nullptr) {
    Schema schema = view.schema;
    schema.name += "_copy";
    schema.returns = {Schema::Return()};
    Operator& op = new_operator(std::move(schema));
    op.form = Form::Map;
    op.traits.result_sizes = view.traits.result_sizes;
    op.lower = view.lower;
    op.infer = [&view](Arguments arguments) {
      const TensorType type = view.infer(arguments).front();
      return TensorTypes{contiguous_type(type.dtype, type.sizes)};
    };
    form = &op;
  }
  return *form;
}

void grow(FunctionalStorage& storage, const SymInt& bytes) {
  if (storage.is_partial) {
    storage.lacked_elements = true;
    return;
  }
  const int64_t item = itemsize(storage.layout.dtype);
  const SymInt missing = bytes - (numel(storage.layout.sizes) * item);
  if (missing <= 0) return;
  // A view of a narrower dtype may ask for part of an element.
  const DType dtype = bytes % item == 0 ? storage.layout.dtype : DType::UInt8;
  storage.value =
      cat({as_dtype(image_of(storage), dtype), zeros({missing / itemsize(dtype)}, dtype)});
  storage.layout = contiguous_type(dtype, {bytes / itemsize(dtype)});
}

}  // namespace taper::detail
