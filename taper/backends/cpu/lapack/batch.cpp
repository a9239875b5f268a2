#include "taper/backends/cpu/lapack/batch.h"

#include "taper/backends/cpu/parallel.h"

namespace taper::detail::lapack {

BatchLayout::BatchLayout(const Tensor& tensor, int64_t item_rank) {
  const TensorType& type = tensor.handle()->type;
  const auto axis = [&](int64_t d) { return Axis{type.sizes[d].value(), type.strides[d].value()}; };
  const int64_t batch_rank = type.dim() - item_rank;
  if (item_rank > 0) rows = axis(batch_rank);
  if (item_rank > 1) columns = axis(batch_rank + 1);
  // The stride of a dimension with one element is arbitrary.
  if (rows.size == 1) rows.stride = 1;
  if (columns.size == 1) columns.stride = rows.size;
  for (int64_t d = batch_rank; d-- > 0;) {
    const Axis outer = axis(d);
    count_ *= outer.size;
    if (outer.size == 1) continue;
    if (!axes_.empty() && outer.stride == axes_.back().size * axes_.back().stride) {
      axes_.back().size *= outer.size;
    } else {
      axes_.push_back(outer);
    }
  }
}

int64_t BatchLayout::nested_offset(int64_t index) const {
  int64_t offset = 0;
  for (const auto& [size, stride] : axes_) {
    offset += index % size * stride;
    index /= size;
  }
  return offset;
}

void share_items(int64_t count, double work, const RunItems& run, int limit) {
  if (count == 0) return;
  // Threads that are done early can take over a part of the others' work.
  constexpr int64_t tasks_per_thread = 4;
  const int threads = std::min(cpu::threads_for(static_cast<double>(count) * work), limit);
  const int64_t tasks = threads == 1 ? 1 : std::min(count, threads * tasks_per_thread);
  cpu::for_each_task(threads, tasks, [&](int64_t task, int /*thread*/) {
    run(count * task / tasks, count * (task + 1) / tasks);
  });
}

}  // namespace taper::detail::lapack
