#include "taper/backends/cpu/convolution/patches.h"

#include <cstring>

namespace taper::detail::cpu {

PatchedImages::PatchedImages(const Tiles& tiles, const Patching& patching, const RawTensor& tensor)
    : tiles_(tiles),
      patching_(patching),
      images_(tensor),
      width_(tensor.type.sizes[3].value()),
      pixel_bytes_(tiles.row_major(1, channels(), nullptr).row_stride) {}

PatchedImages::PatchedImages(const Tiles& tiles, const Patching& patching, const RawTensor& tensor,
                             const Dims& before)
    : PatchedImages(tiles, patching, tensor) {
  overlap_ = patching.point_side() - patching.side;
  before_ = before;
}

size_t PatchedImages::bytes_for(int64_t strips) const {
  return line_count(std::min(strips, patching_.image_strips)) * padded_width() * pixel_bytes_;
}

Squares PatchedImages::squares_in(std::byte* copy) const {
  const int64_t line_bytes = padded_width() * pixel_bytes_;
  return {copy, line_bytes, pixel_bytes_, patching_.side * line_bytes,
          patching_.side * pixel_bytes_};
}

int64_t PatchedImages::top_of(const StripRange& band) const {
  return (band.first % patching_.image_strips * patching_.side) - before_[0];
}

Matrix PatchedImages::pixels_of(const StripRange& band) const {
  const Matrix image = images_[band.first / patching_.image_strips];
  const auto pixel_at = [&](int64_t line) {
    return std::clamp<int64_t>((top_of(band) + line) * width_, 0, image.rows);
  };
  return image.row_block(pixel_at(0), pixel_at(line_count(band.count())) - pixel_at(0));
}

// Lines may be shorter than a vector. So all are turned at once, and then moved apart.
void PatchedImages::read(const StripRange& band, std::byte* copy) const {
  const Matrix pixels = pixels_of(band);
  std::byte* const end = copy + bytes_for(band.count());
  std::byte* line = end - (pixels.rows * pixel_bytes_);
  if (pixels.rows > 0) tiles_.copy_exactly(pixels, tiles_.row_major(pixels.rows, channels(), line));

  const int64_t bytes = width_ * pixel_bytes_;
  int64_t place = (std::max<int64_t>(-top_of(band), 0) * padded_width()) + before_[1];
  std::byte* filled = copy;
  for (; line < end; line += bytes, place += padded_width()) {
    std::byte* const target = copy + (place * pixel_bytes_);
    std::memset(filled, 0, target - filled);
    if (target != line) std::memmove(target, line, bytes);
    filled = target + bytes;
  }
  std::memset(filled, 0, end - filled);
}

void PatchedImages::write(const StripRange& band, std::byte* copy) const {
  const Matrix pixels = pixels_of(band);
  const int64_t bytes = width_ * pixel_bytes_;
  for (int64_t line = 1; line * width_ < pixels.rows && padded_width() != width_; ++line) {
    std::memmove(copy + (line * bytes), copy + (line * padded_width() * pixel_bytes_), bytes);
  }
  tiles_.copy_exactly(tiles_.row_major(pixels.rows, channels(), copy), pixels);
}

}  // namespace taper::detail::cpu
