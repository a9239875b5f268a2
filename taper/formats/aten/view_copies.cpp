#include "taper/formats/aten/view_copies.h"

#include <algorithm>
#include <span>

#include "taper/core/base/fail.h"
#include "taper/core/tensor/operator.h"
#include "taper/ops/view/copy.h"
#include "taper/ops/view/views.h"

namespace taper::detail::aten {
namespace {

bool lies_in(const Value& value, const std::weak_ptr<Storage>& storage) {
  const auto* tensor = value.get_if<Tensor>();
  return tensor != nullptr && tensor->impl().storage == storage.lock();
}

Value run_with_order(const Values& arguments, const Regions& /*regions*/) {
  const Tensor& x = arguments[0].defined_tensor();
  Dims order;
  for (const Value& dim : arguments[1].list()) order.push_back(dim.number().to_int().value());
  const Tensor ordered = permute(x, order);
  if (ordered.is_contiguous() && x.storage_offset() == 0) return {x};
  Dims inverse(order.size(), 0);
  for (int64_t d = 0; d < x.dim(); ++d) inverse[wrap_dim(order[d], x.dim())] = d;
  return {permute(ViewCopies::current()->add(ordered), inverse)};
}

}  // namespace

ViewCopies::Side::Side(const Tensor& tensor)
    : tensor(tensor),
      version(tensor.impl().storage->version),
      handle(tensor.handle()),
      storage(tensor.impl().storage) {}

bool ViewCopies::Side::was_written() const { return tensor.impl().storage->version != version; }

ViewCopies*& ViewCopies::current() {
  thread_local ViewCopies* innermost = nullptr;
  return innermost;
}

Tensor ViewCopies::add(const Tensor& source) {
  Tensor copy = clone(source, MemoryFormat::Contiguous);
  pairs_.push_back({Side(source), Side(copy)});
  return copy;
}

void ViewCopies::synchronize() {
  const std::span pairs = std::span(pairs_).subspan(released_);
  const auto pass_on = [](Side& from, Side& to) {
    if (!from.was_written()) return;
    to.tensor.copy_(from.tensor);
    from.version = from.tensor.impl().storage->version;
    to.version = to.tensor.impl().storage->version;
  };
  // A source may lie in an earlier copy. So a write goes up to the first source, and then down.
  for (size_t i = pairs.size(); i-- > 0;) pass_on(pairs[i].copy, pairs[i].source);
  for (Pair& pair : pairs) pass_on(pair.source, pair.copy);
}

void ViewCopies::release() {
  for (; released_ < pairs_.size(); ++released_) {
    pairs_[released_].source.tensor = {};
    pairs_[released_].copy.tensor = {};
  }
}

bool ViewCopies::restore_aliases(const Values& inputs, Values& outputs) const {
  bool is_restored = true;
  for (const auto& [source, copy] : pairs_) {
    if (std::ranges::none_of(outputs, [&](const Value& y) { return lies_in(y, copy.storage); }))
      continue;
    const auto is_source = [&](const Value& value) { return lies_in(value, source.storage); };
    const bool is_input = std::ranges::any_of(inputs, is_source);
    for (Value& output : outputs) {
      if (is_input || !is_source(output) || copy.handle.expired()) continue;
      if (output.tensor().handle() == source.handle.lock()) output = {Tensor(copy.handle.lock())};
    }
    is_restored &= !is_input && std::ranges::none_of(outputs, is_source);
  }
  return is_restored;
}

void copy_where_view_fails(Binding& binding) {
  if (binding.op == nullptr || !binding.op->traits.needs_strides) return;
  binding.run = [run = std::move(binding.run)](const Values& given, const Regions& regions) {
    try {
      return run(given, regions);
    } catch (const ShapeError&) {
      // If the sizes are at fault, this throws again.
      Values arguments = given;
      arguments[0] = {ViewCopies::current()->add(given[0].defined_tensor())};
      return run(arguments, regions);
    }
  };
}

std::optional<Binding> bind_layout(const Call& call) {
  if (call.target != "taper.with_order" || call.arguments.size() != 2) return std::nullopt;
  return Binding{call.arguments, run_with_order};
}

}  // namespace taper::detail::aten
