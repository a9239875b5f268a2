#include "taper/ops/view/strided.h"

#include <numeric>

#include "taper/core/base/fail.h"
#include "taper/core/symbolic/shape_env.h"
#include "taper/core/tensor/possible_aliases.h"
#include "taper/core/tensor/tensor_impl.h"
#include "taper/ops/creation/creation.h"
#include "taper/ops/dtypes/complex.h"
#include "taper/ops/dtypes/pairs.h"
#include "taper/ops/pointwise/binary.h"
#include "taper/ops/pointwise/logic.h"
#include "taper/ops/pointwise/ternary.h"
#include "taper/ops/preconditions.h"
#include "taper/ops/reduction/reduction.h"
#include "taper/ops/support.h"
#include "taper/ops/view/copy.h"
#include "taper/ops/view/views.h"

namespace taper {
namespace detail {
namespace {

using loop::Expr;

SymInt position_of(const Index& at, const Shape& strides, const SymInt& offset) {
  return std::inner_product(at.begin(), at.end(), strides.begin(), offset);
}

/// Like as_strided, but counting in the elements of a one-dimensional value, not in its storage.
struct ReadStrided {
  static constexpr std::string_view schema =
      "prims::read_strided(Tensor(a) image, SymInt[] size, SymInt[] stride, SymInt offset) -> "
      "Tensor(a)";
  static constexpr OperatorTraits traits = {.linearity = Linearity::Linear, .result_sizes = "size"};
  static constexpr Form form = Form::View;

  static TensorType infer(const Tensor& image, const Shape& sizes, Shape strides,
                          const SymInt& offset) {
    need(image.dim() == 1, "an image of one dimension");
    need_within(sizes, strides, offset, image.size(0));
    for (SymInt& stride : strides) stride *= image.stride(0);
    return {image.dtype(), sizes, strides, image.storage_offset() + (offset * image.stride(0))};
  }

  static void vjp(Tape& tape, const Tensor& image, const Shape& sizes, const Shape& strides,
                  const SymInt& offset) {
    const TensorType layout{image.dtype(), sizes, strides, offset};
    tape.gradient(image, [layout, length = image.size(0)](const Tensor& grad) {
      return image_of(grad, layout, {0, length}, Collisions::Add);
    });
  }

  static Expr lower(Lowering& loop, const Index& at, const Tensor& image, const Shape& /*sizes*/,
                    const Shape& strides, const SymInt& offset) {
    return loop.load(image, {position_of(at, strides, offset)});
  }
};

struct WriteStrided {
  /// Whether elements may collide is decided beforehand, since a lowering cannot ask.
  enum class Mode : uint8_t { Distinct, LastWins, Add };

  static constexpr std::string_view schema =
      "prims::write_strided(Tensor image, Tensor source, SymInt[] stride, SymInt offset, int mode) "
      "-> Tensor";
  static constexpr Form form = Form::Write;

  static TensorType infer(const Tensor& image, const Tensor& source, const Shape& strides,
                          const SymInt& offset, Mode mode) {
    need(image.dim() == 1 && image.dtype() == source.dtype(), "a flat image of the source's dtype");
    need_within(source.sizes(), strides, offset, image.size(0));
    need_choice(mode, Mode::Add);
    return contiguous_type(image.dtype(), image.sizes());
  }

  static void vjp(Tape& tape, const Tensor& image, const Tensor& source, const Shape& strides,
                  const SymInt& offset, Mode mode) {
    const TensorType layout{image.dtype(), source.sizes(), strides, offset};
    tape.gradient(image, [layout, mode](const Tensor& grad) {
      return mode == Mode::Add ? grad
                               : write_image(grad, 0, layout, zeros(layout.sizes, layout.dtype));
    });
    tape.gradient(source, [layout, mode, length = image.size(0)](const Tensor& grad) {
      const Tensor all = read_image(grad, 0, layout);
      return mode == Mode::LastWins ? where(winners(layout, length), all, 0) : all;
    });
  }

  static void lower(Lowering& loop, const Tensor& image, const Tensor& source, const Shape& strides,
                    const SymInt& offset, Mode mode) {
    Lowering::Nest nest{source.sizes()};
    if (mode != Mode::Distinct) {
      nest.serial.resize(source.dim());
      std::iota(nest.serial.begin(), nest.serial.end(), 0);
    }
    if (mode == Mode::Add) nest.combine = loop::Reduction::Add;
    loop.start_from(image);
    loop.write(nest, [=](Lowering& inner, const Index& at) {
      return Lowering::Store{{position_of(at, strides, offset)}, inner.load(source, at)};
    });
  }

 private:
  /// Which elements of `layout` are the last to be written to their place.
  static Tensor winners(const TensorType& layout, const SymInt& length) {
    const Tensor order = view(arange(numel(layout.sizes)), layout.sizes);
    return eq(read_image(image_of(order, layout, {0, length}), 0, layout), order);
  }
};

/// The shortest stretch that holds both layouts.
Stretch stretch_over(const TensorType& a, const TensorType& b) {
  const SymInt begin = min(a.offset, b.offset);
  return {begin, max(a.offset + span(a), b.offset + span(b)) - begin};
}

bool fills(const TensorType& layout, const Stretch& stretch) {
  return always(layout.offset == stretch.begin) && always(numel(layout.sizes) == stretch.length) &&
         is_dense(layout);
}

/// What memory holds for these values at `layout`, or the reverse.
Tensor as_stored(const Tensor& values, const TensorType& layout) {
  return layout.is_conjugate ? negate_imaginary(values) : values;
}

/// The same as real numbers, for a storage that has both complex and real layouts.
Tensor stored_reals(const Tensor& values, const TensorType& layout) {
  const Tensor stored = resolve_conj(as_stored(values, layout));
  return is_complex(layout.dtype) ? view_as_real(stored) : stored;
}

Tensor from_stored_reals(const Tensor& reals, const TensorType& layout) {
  return as_stored(is_complex(layout.dtype) ? from_pairs(reals) : reals, layout);
}

TensorType requested_layout(const Tensor& x, const Shape& sizes, const Shape& strides,
                            const std::optional<SymInt>& offset) {
  check_sizes(sizes);
  TensorType type{x.dtype(), sizes, strides, offset.value_or(x.storage_offset())};
  if (sizes.size() != strides.size())
    fail<ShapeError>("sizes {} and strides {} differ in length", sizes, strides);
  if (!expect(type.offset >= 0)) fail<ShapeError>("the storage offset {} is negative", type.offset);
  for (const SymInt& stride : strides) {
    if (!expect(stride >= 0)) fail<ShapeError>("strides {} include a negative one", strides);
  }
  return type;
}

struct AsStrided {
  static constexpr std::string_view schema =
      "aten::as_strided(Tensor(a) self, SymInt[] size, SymInt[] stride, SymInt? "
      "storage_offset=None) -> Tensor(a)";
  static constexpr Form form = Form::View;
  static constexpr bool addresses_storage = true;

  static TensorType infer(const Tensor& x, const Shape& sizes, const Shape& strides,
                          const std::optional<SymInt>& offset) {
    PossibleAliases::note_identity_use(x);
    TensorType type = requested_layout(x, sizes, strides, offset);
    const SymInt available = x.impl().storage->bytes / itemsize(x.dtype());
    if (!expect((type.offset + span(type) <= available) | (numel(sizes) == 0))) {
      fail<ShapeError>("sizes {} and strides {} at offset {} reach past the storage's {} elements",
                       sizes, strides, type.offset, available);
    }
    return type;
  }

  static void vjp(Tape& tape, const Tensor& x, const Shape& /*sizes*/, const Shape& /*strides*/,
                  const std::optional<SymInt>& /*offset*/) {
    tape.gradient(x, [from = type_of(tape.result()), to = type_of(x)](const Tensor& grad) {
      return gradient_between_layouts(grad, from, to);
    });
  }
};

struct AsStridedScatter {
  static constexpr std::string_view schema =
      "aten::as_strided_scatter(Tensor self, Tensor src, SymInt[] size, SymInt[] stride, "
      "SymInt? storage_offset=None) -> Tensor";
  static Tensor body(const Tensor& x, const Tensor& source, const Shape& sizes,
                     const Shape& strides, const std::optional<SymInt>& offset) {
    const TensorType part = AsStrided::infer(x, sizes, strides, offset);
    check_scatter_source(source, sizes);
    return clone(write_part(x, type_of(x), part, to(source, x.dtype())));
  }
};

struct ViewDType {
  static constexpr std::string_view schema =
      "aten::view.dtype(Tensor(a) self, ScalarType dtype) -> Tensor(a)";
  static constexpr OperatorTraits traits = {.kind = OpKind::Reinterpret, .needs_strides = true};
  static constexpr Form form = Form::View;
  static constexpr bool differentiable = false;
  static constexpr bool detaches = true;

  static TensorType infer(const Tensor& x, DType dtype) {
    TensorType type = type_of(x);
    const int64_t from = itemsize(std::exchange(type.dtype, dtype));
    const int64_t to = itemsize(dtype);
    if (from == to) return type;
    // A stride that separates no elements may be anything, since compiled code does not keep it.
    const SymBool is_empty = x.numel() == 0;
    const auto rescale = [&](SymInt& count, const SymBool& is_idle) {
      if (!expect((count * from % to == 0) | is_idle)) {
        fail<ShapeError>(
            "cannot view {} as {}: its last size, other strides and offset must be multiples of {}",
            to_string(type_of(x)), dtype, to / from);
      }
      count = count * from / to;
    };
    if (x.dim() == 0 || !expect((x.stride(-1) == 1) | (x.size(-1) == 1) | is_empty)) {
      fail<ShapeError>("cannot view {} as {}: that needs a last dimension with stride 1",
                       to_string(type_of(x)), dtype);
    }
    type.strides.back() = 1;
    rescale(type.sizes.back(), false);
    rescale(type.offset, is_empty);
    for (int64_t d = 0; d + 1 < x.dim(); ++d) rescale(type.strides[d], (x.size(d) == 1) | is_empty);
    return type;
  }

  // Little-endian, like every target so far.
  static Expr lower(Lowering& loop, Index at, const Tensor& x, DType dtype) {
    if (!is_native(dtype) || !is_native(x.dtype()))
      refuse_dtype(is_native(dtype) ? x.dtype() : dtype);
    const int64_t from = itemsize(x.dtype());
    const int64_t to = itemsize(dtype);
    const auto load_bits = [&] {
      const Expr value = loop.load(x, at);
      return x.dtype() == DType::Bool ? cast(value, DType::UInt8)
                                      : bitcast(value, integer_of_size(from));
    };
    const auto constant = [&](const SymInt& value) {
      return loop.builder().value(value, DType::Int64);
    };
    Expr bits;
    if (from == to) {
      bits = load_bits();
    } else if (from > to) {
      const SymInt shift = at.back() % (from / to) * (8 * to);
      at.back() = at.back() / (from / to);
      bits = apply(loop::Op::ShiftRightLogical, cast(load_bits(), DType::Int64), constant(shift));
    } else {
      bits = constant(0);
      at.back() *= to / from;
      for (int64_t shift = 0; shift < 8 * to; shift += 8 * from, at.back() += 1) {
        const Expr part =
            cast(load_bits(), DType::Int64) & constant((int64_t{1} << (8 * from)) - 1);
        bits = bits | apply(loop::Op::ShiftLeft, part, constant(shift));
      }
    }
    bits = cast(bits, integer_of_size(to));
    return dtype == DType::Bool ? cast(bits, dtype) : bitcast(bits, dtype);
  }

  static Tensor scatter(const Tensor& source, const Tensor& x, DType /*dtype*/) {
    return view_or_copy(source, x.dtype());
  }

  static Tensor view_or_copy(const Tensor& x, DType dtype) {
    if (itemsize(dtype) == itemsize(x.dtype())) return view(x, dtype);
    return view(clone(x, MemoryFormat::Contiguous), dtype);
  }
};

}  // namespace

Tensor image_of(const Tensor& values, const TensorType& layout, const Stretch& stretch,
                Collisions collisions) {
  if (fills(layout, stretch))
    return reshape(permute(as_stored(values, layout), memory_order(layout)), {stretch.length});
  return write_image(zeros({stretch.length}, values.dtype()), stretch.begin, layout, values,
                     collisions);
}

Tensor read_image(const Tensor& image, const SymInt& begin, const TensorType& layout) {
  if (layout.is_conjugate)
    return negate_imaginary(read_image(image, begin, without_conjugate(layout)));
  if (!fills(layout, {begin, image.size(0)})) {
    return call<ReadStrided>(image, layout.sizes, layout.strides, layout.offset - begin);
  }
  // Spelled with views that have inverses, so that a write through it can be put back in place.
  const Dims order = memory_order(layout);
  Shape sizes;
  Dims positions(order.size(), 0);
  for (const int64_t dim : order) {
    positions[dim] = std::ssize(sizes);
    sizes.push_back(layout.sizes[dim]);
  }
  return permute(view(image, sizes), positions);
}

Tensor write_image(const Tensor& image, const SymInt& begin, const TensorType& layout,
                   const Tensor& values, Collisions collisions) {
  if (layout.is_conjugate) {
    return write_image(image, begin, without_conjugate(layout), negate_imaginary(values),
                       collisions);
  }
  using enum WriteStrided::Mode;
  const SymInt offset = layout.offset - begin;
  if (collisions == Collisions::Add) {
    // Many terms may meet in one place, too many for a 16-bit total.
    const Tensor start = widen(image);
    return to(call<WriteStrided>(start, widen(values), layout.strides, offset, Add), image.dtype());
  }
  const auto mode = may_overlap_itself(layout) ? LastWins : Distinct;
  return call<WriteStrided>(image, values, layout.strides, offset, mode);
}

Tensor gradient_between_layouts(const Tensor& grad, const TensorType& from, const TensorType& to) {
  if (is_complex(from.dtype) != is_complex(to.dtype)) {
    return from_stored_reals(
        gradient_between_layouts(stored_reals(grad, from), native_type(from), native_type(to)), to);
  }
  // Zeros that have the history of `grad`, as they do where a symbolic size turns out to be 0.
  if (is_implied(numel(from.sizes) == 0) || is_implied(numel(to.sizes) == 0))
    return expand(sum(narrow(unsqueeze(grad, 0), 0, 0, 0)), to.sizes);
  const Stretch stretch = stretch_over(from, to);
  const auto carry = [&](const Tensor& values, const TensorType& layout) {
    const auto collisions = may_overlap_itself(layout) ? Collisions::Add : Collisions::LastWins;
    return read_image(image_of(values, layout, stretch, collisions), stretch.begin, to);
  };
  if (!may_overlap_itself(to)) return carry(grad, from);
  // Elements that share a place share its gradient.
  return div(carry(grad, from), carry(ones(to.sizes, grad.dtype()), to));
}

Tensor write_part(const Tensor& whole, const TensorType& layout, const TensorType& part,
                  const Tensor& values) {
  if (is_implied(numel(part.sizes) == 0)) return whole;
  if (is_complex(layout.dtype) != is_complex(part.dtype)) {
    return from_stored_reals(write_part(stored_reals(whole, layout), native_type(layout),
                                        native_type(part), stored_reals(values, part)),
                             layout);
  }
  const Stretch stretch = stretch_over(layout, part);
  const Tensor image = write_image(image_of(whole, layout, stretch), stretch.begin, part, values);
  return read_image(image, stretch.begin, layout);
}

void check_scatter_source(const Tensor& source, const Shape& view_sizes) {
  if (!expect_equal(source.sizes(), view_sizes)) {
    fail<ShapeError>("the source has sizes {}, but the part it replaces has {}", source.sizes(),
                     view_sizes);
  }
}

void register_strided(Registry& registry) {
  registry.add<ReadStrided, WriteStrided, AsStrided, ViewDType>();
  registry.add<AsStridedScatter>();
}

}  // namespace detail

using detail::call;

Tensor view(const Tensor& x, DType dtype) { return call<detail::ViewDType>(x, dtype); }
Tensor as_strided(const Tensor& x, const Shape& sizes, const Shape& strides,
                  const std::optional<SymInt>& storage_offset) {
  return call<detail::AsStrided>(x, sizes, strides, storage_offset);
}
Tensor as_strided_scatter(const Tensor& x, const Tensor& source, const Shape& sizes,
                          const Shape& strides, const std::optional<SymInt>& storage_offset) {
  return call<detail::AsStridedScatter>(x, source, sizes, strides, storage_offset);
}

}  // namespace taper
