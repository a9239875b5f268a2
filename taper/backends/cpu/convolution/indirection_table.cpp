#include "taper/backends/cpu/convolution/indirection_table.h"

#include "taper/core/symbolic/algebra.h"

namespace taper::detail::cpu {

bool has_format(const TensorType& type, MemoryFormat format) {
  const Shape strides = type_like(type, type.dtype, format).strides;
  for (int64_t d = 0; d < type.dim(); ++d) {
    if (!identical(type.sizes[d], 1) && !identical(type.strides[d], strides[d])) return false;
  }
  return true;
}

bool has_image_format(const TensorType& type) {
  return has_format(type, MemoryFormat::Contiguous) ||
         has_format(type, channels_last_format(type.dim()));
}

Images::Images(const RawTensor& tensor) : count(tensor.type.sizes[0].value()) {
  const int64_t item = itemsize(tensor.type.dtype);
  const int64_t channels = tensor.type.sizes[1].value();
  const int64_t area = numel(tensor.type.sizes).value() / count / channels;
  first = area > 1 && has_format(tensor.type, MemoryFormat::Contiguous)
              ? Matrix{tensor.data, area, channels, item, area * item}
              : Matrix{tensor.data, area, channels, channels * item, item};
  stride = area * channels * item;
}

Matrix Images::operator[](int64_t image) const {
  Matrix matrix = first;
  matrix.data += image * stride;
  return matrix;
}

IndirectionTable::IndirectionTable(const Sliding& sliding, Anchors anchors, const Shape& input,
                                   const Shape& weight, const Shape& output)
    : anchors_(anchors) {
  const bool is_output = anchors == Anchors::Output;
  for (int64_t d = 0; d < sliding.rank(); ++d) {
    axes_.push_back({.anchors = (is_output ? output : input)[2 + d].value(),
                     .partners = (is_output ? input : output)[2 + d].value(),
                     .kernel = weight[2 + d].value(),
                     .stride = sliding.stride[d],
                     .dilation = sliding.dilation[d],
                     .before = sliding.before[d]});
    count_ *= axes_.back().kernel;
  }
}

int64_t IndirectionTable::partner_of(int64_t anchor, int64_t shift, const Axis& axis) const {
  int64_t partner = anchor - shift;
  if (anchors_ == Anchors::Output) {
    partner = (anchor * axis.stride) + shift;
  } else if (axis.stride > 1) {
    partner = partner % axis.stride == 0 ? partner / axis.stride : -1;
  }
  return partner < axis.partners ? partner : -1;
}

void IndirectionTable::list_offsets(int64_t tap, const Run& run, const Images& partners,
                                    std::vector<OffsetPair>& offsets) const {
  SmallVector<int64_t, 3> shifts(axes_.size());
  for (size_t d = axes_.size(); d-- > 0; tap /= axes_[d].kernel) {
    shifts[d] = (tap % axes_[d].kernel * axes_[d].dilation) - axes_[d].before;
  }
  const Axis& last = axes_.back();
  // The offset of the line of partners that goes with a line of anchors, or a negative number.
  const auto offset_for = [&](int64_t line) -> int64_t {
    int64_t pixel = 0;
    int64_t step = last.partners;
    for (size_t d = axes_.size() - 1; d-- > 0; line /= axes_[d].anchors) {
      const int64_t partner = partner_of(line % axes_[d].anchors, shifts[d], axes_[d]);
      if (partner < 0) return -1;
      pixel += partner * step;
      step *= axes_[d].partners;
    }
    return (line * partners.stride) + (pixel * partners.first.row_stride);
  };

  offsets.resize(run.count);
  OffsetPair* next = offsets.data();
  for (int64_t done = 0; done < run.count;) {
    const int64_t start = (run.first + done) % last.anchors;
    const int64_t length = std::min(last.anchors - start, run.count - done);
    const int64_t offset = offset_for((run.first + done) / last.anchors);
    for (int64_t i = 0; offset >= 0 && i < length; ++i) {
      const int64_t partner = partner_of(start + i, shifts.back(), last);
      if (partner < 0) continue;
      *next++ = {offset + (partner * partners.first.row_stride), (done + i) * run.stride};
    }
    done += length;
  }
  offsets.resize(next - offsets.data());
}

}  // namespace taper::detail::cpu
