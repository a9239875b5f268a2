#include "taper/cpu/frame.h"

#include "taper/schedule/layout.h"

namespace taper::detail::cpu {

using schedule::Home;

FrameLayout::FrameLayout(const schedule::Plan& plan, Evaluator& evaluator)
    : plan_(plan), evaluator_(evaluator) {}

size_t FrameLayout::address_of(schedule::BufferId id) {
  const schedule::Buffer& owner = buffer(buffer(id).owner);
  if (owner.home == Home::Input) return owner.position;
  if (owner.home == Home::Output) return plan_.input_count + owner.position;
  const auto [found, is_new] = block_numbers_.try_emplace(owner.owner, blocks_.size());
  if (is_new) {
    blocks_.push_back({slot_of(owner.arena_offset), slot_of(schedule::bytes_of(owner.type))});
  }
  return plan_.input_count + plan_.outputs.size() + found->second;
}

FrameType::FrameType(const TensorType& type, FrameLayout& layout) : dtype_(type.dtype) {
  for (int64_t dim = 0; dim < type.dim(); ++dim) {
    sizes_and_strides_.emplace_back(layout.slot_of(type.sizes[dim]),
                                    layout.slot_of(type.strides[dim]));
  }
}

TensorType FrameType::in(const Frame& frame) const {
  TensorType type;  // Braces would clear all of it first, at more cost than the rest.
  type.dtype = dtype_;
  for (const auto& [size, stride] : sizes_and_strides_) {
    type.sizes.emplace_back(frame.slots[size]);
    type.strides.emplace_back(frame.slots[stride]);
  }
  return type;
}

}  // namespace taper::detail::cpu
