#include "taper/backends/cpu/convolution/convolution_pieces.h"

#include <cstring>
#include <numeric>

#include "taper/backends/cpu/convolution/indirection_table.h"

namespace taper::detail::cpu {
namespace {

// Images are taken together while they fit a second-level cache, or the weight, which each piece
// rearranges, would be a large part of the work.
constexpr int64_t piece_elements = 1 << 17;
constexpr int64_t piece_elements_per_weight = 16;
// Kernels for several groups take a vector of channels at a time.
constexpr int64_t group_run_channels = 16;

// Short lines would take long to copy.
int64_t length_class(int64_t length) { return length <= 32 ? length : size_class(length, 8); }

Boxes::Cut even_cut(int64_t size, int64_t length) {
  return {.count = ceil_div(size, length), .step = length, .length = length};
}

/// How many parts of each of so many tasks would keep the threads equally busy.
int64_t parts_to_balance(int64_t tasks, int64_t threads) {
  return std::min(threads / std::gcd(threads, tasks), ceil_div(4 * threads, tasks));
}

int64_t most_group_runs(int64_t groups, int64_t channels, int64_t wanted) {
  wanted = std::min(wanted, groups);
  while (wanted > 1 && (groups % wanted != 0 || channels / wanted % group_run_channels != 0))
    --wanted;
  return wanted;
}

}  // namespace

Boxes::Boxes(const RawTensor& tensor, const Cuts& cuts) : data_(tensor.data) {
  const TensorType& whole = tensor.type;
  Shape sizes;
  int64_t boxes = 1;
  for (const Cut& cut : cuts) {
    sizes.emplace_back(cut.length);
    boxes *= cut.count;
  }
  for (int64_t d = 0; d < whole.dim(); ++d) {
    boxes /= cuts[d].count;
    axes_.push_back({cuts[d], boxes, whole.sizes[d].value(), 0, 0});
  }
  const auto is_whole = [](const Axis& axis) {
    const Cut& cut = axis.cut;
    return cut.count == 1 && cut.first == 0 && cut.length == axis.size && cut.step == axis.size;
  };
  const bool is_contiguous = has_format(whole, MemoryFormat::Contiguous);
  const MemoryFormat format =
      is_contiguous ? MemoryFormat::Contiguous : channels_last_format(whole.dim());
  // The stride of a dimension of size 1 is arbitrary, so the tensor's are made anew.
  const Shape strides = type_like(whole, whole.dtype, format).strides;
  type_ = type_like(contiguous_type(whole.dtype, sizes), whole.dtype, format);
  for (int64_t d = 0; d < whole.dim(); ++d) {
    axes_[d].stride = strides[d].value() * itemsize(whole.dtype);
    axes_[d].box_stride = type_.strides[d].value() * itemsize(whole.dtype);
  }
  if (!is_contiguous) std::rotate(axes_.begin() + 1, axes_.begin() + 2, axes_.end());
  while (axes_.size() > 1 && is_whole(axes_.back())) axes_.pop_back();
}

size_t Boxes::scratch_bytes() const { return axes_.front().cut.length * axes_.front().box_stride; }

std::byte* Boxes::in_place(int64_t box) const {
  std::byte* place = data_;
  for (const Axis& axis : axes_) {
    const int64_t start = axis.start_of(box);
    if (start < 0 || start + axis.cut.length > axis.size || axis.cut.length != axis.cut.step ||
        (axis.cut.length > 1 && &axis != &axes_.back())) {
      return nullptr;
    }
    place += start * axis.stride;
  }
  return place;
}

std::byte* Boxes::read(int64_t box, std::byte* scratch) const {
  if (std::byte* place = in_place(box)) return place;
  gather(box, axes_.begin(), data_, scratch);
  return scratch;
}

std::byte* Boxes::place_for(int64_t box, std::byte* scratch) const {
  std::byte* place = in_place(box);
  return place != nullptr ? place : scratch;
}

void Boxes::write(int64_t box, const std::byte* place) const {
  if (in_place(box) == nullptr) scatter(box, axes_.begin(), place, data_);
}

void Boxes::gather(int64_t box, const Axis* axis, const std::byte* source,
                   std::byte* target) const {
  const int64_t start = axis->start_of(box);
  const int64_t length = axis->cut.length;
  const int64_t first = std::clamp<int64_t>(-start, 0, length);
  const int64_t end = std::clamp(axis->size - start, first, length);
  std::memset(target, 0, first * axis->box_stride);
  std::memset(target + (end * axis->box_stride), 0, (length - end) * axis->box_stride);
  for (int64_t i = first; i < end; ++i) {
    const std::byte* from = source + ((start + i) * axis->stride);
    std::byte* to = target + (i * axis->box_stride);
    if (axis == &axes_.back()) {
      std::memcpy(to, from, (end - first) * axis->stride);
      return;
    }
    gather(box, axis + 1, from, to);
  }
}

void Boxes::scatter(int64_t box, const Axis* axis, const std::byte* source,
                    std::byte* target) const {
  const int64_t start = axis->start_of(box);
  const int64_t first = std::max(-start, axis->cut.margin);
  const int64_t end = std::min(axis->size - start, axis->cut.margin + axis->cut.step);
  for (int64_t i = first; i < end; ++i) {
    const std::byte* from = source + (i * axis->box_stride);
    std::byte* to = target + ((start + i) * axis->stride);
    if (axis == &axes_.back()) {
      std::memcpy(to, from, (end - first) * axis->stride);
      return;
    }
    scatter(box, axis + 1, from, to);
  }
}

ConvolutionPieces::ConvolutionPieces(ConvolutionPart result, const ConvolutionSpec& whole,
                                     const Shape& input_sizes, const Shape& weight_sizes,
                                     const Shape& output_sizes, int threads, Images images)
    : convolution(whole) {
  for (const SymInt& size : input_sizes) input.push_back(even_cut(size.value(), size.value()));
  for (const SymInt& size : output_sizes) output.push_back(even_cut(size.value(), size.value()));

  const int64_t batch = input[0].length;
  const int64_t cache_loads =
      ceil_div(numel(input_sizes).value() + numel(output_sizes).value(),
               std::max(piece_elements, piece_elements_per_weight * numel(weight_sizes).value()));
  input[0] = output[0] =
      even_cut(batch, size_class(std::max<int64_t>(batch / round_up(cache_loads, threads), 1), 4));

  // An image is cut for the threads, or so that its copies stay in the cache.
  const auto is_round = [](const Boxes::Cut& cut) {
    return length_class(cut.length) == cut.length;
  };
  const bool is_copied = !std::all_of(input.begin() + 2, input.end(), is_round);
  const auto wanted_parts = [&] {
    return std::max(parts_to_balance(count(), threads), is_copied ? cache_loads / count() : 1);
  };
  const int64_t runs = most_group_runs(whole.groups, input[1].length, wanted_parts());
  convolution.groups /= runs;
  for (Boxes::Cut* cut : {&input[1], &output[1]}) *cut = even_cut(cut->length, cut->length / runs);
  if (images == Images::Cut) cut_images(result, weight_sizes, wanted_parts());
}

void ConvolutionPieces::cut_images(ConvolutionPart result, const Shape& weight_sizes,
                                   int64_t wanted) {
  Sliding& sliding = convolution.sliding;
  // The outermost dimension that is long enough, which keeps the lines whole.
  int64_t divided = 0;
  while (divided + 1 < sliding.rank() && output[2 + divided].length < 4 * wanted) ++divided;
  for (int64_t d = 0; d < sliding.rank(); ++d) {
    const int64_t size = input[2 + d].length;
    const int64_t stride = sliding.stride[d];
    const int64_t before = sliding.before[d];
    const int64_t reach = sliding.reach(d, weight_sizes[2 + d]).value();
    // So many earlier outputs also read the inputs at which an output's window starts.
    const int64_t overlap = (reach - 1) / stride;
    // A result is cut by outputs, or by the runs of inputs from one window's start to the next.
    const bool is_input = result == ConvolutionPart::Input;
    const int64_t steps =
        is_input ? ceil_div(before + size, stride) - (before / stride) : output[2 + d].length;
    const int64_t parts =
        d == divided ? std::clamp<int64_t>(steps / ((2 * overlap) + 1), 1, wanted) : 1;
    if ((parts == 1 && length_class(size) == size) || reach + stride > size) continue;

    const int64_t step = length_class(ceil_div(steps, parts));
    const int64_t margin = is_input ? overlap : 0;
    const int64_t first = is_input ? (before / stride) - margin : 0;
    const int64_t count = ceil_div(steps, step);
    output[2 + d] = {count, first, step, step + margin};
    input[2 + d] = {count, (first * stride) - before, step * stride,
                    ((step + margin - 1) * stride) + std::max(reach, stride), margin * stride};
    sliding.before[d] = sliding.after[d] = 0;
    windows *= count;
    has_cut_images = true;
  }
}

}  // namespace taper::detail::cpu
