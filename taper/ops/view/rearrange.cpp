#include "taper/ops/view/rearrange.h"

#include <algorithm>

#include "taper/ops/catalog.h"
#include "taper/ops/reduction/search.h"
#include "taper/ops/requirement.h"

namespace taper {
using namespace detail;
namespace {

struct Flip {
  static constexpr std::string_view schema = "aten::flip(Tensor self, int[] dims) -> Tensor";
  static constexpr OperatorTraits traits = {.linearity = Linearity::Linear};
  static constexpr Form form = Form::Map;

  static TensorType infer(const Tensor& x, const Dims& dims) {
    wrap_dims(dims, x.dim());
    return type_like(type_of(x), x.dtype());
  }

  static void vjp(Tape& tape, const Tensor& x, const Dims& dims) { tape.gradient(x, flip, dims); }

  static Expr lower(Lowering& loop, const Index& at, const Tensor& x, const Dims& dims) {
    if (x.dim() == 0) return loop.load(x, at);
    Index source = at;
    for (const int64_t dim : wrap_dims(dims, x.dim())) source[dim] = x.size(dim) - 1 - at[dim];
    return loop.load(x, source);
  }
};

struct Repeat {
  static constexpr std::string_view schema =
      "aten::repeat(Tensor self, SymInt[] repeats) -> Tensor";

  static Tensor body(const Tensor& x, const Shape& repeats) {
    const int64_t added = std::ssize(repeats) - x.dim();
    if (added < 0 ||
        std::ranges::any_of(repeats, [](const SymInt& n) { return !expect(n >= 0); })) {
      fail<ShapeError>("repeats {} must hold a count of zero or more for each dimension of {}.",
                       repeats, x.sizes());
    }
    // Each dimension gets a broadcast one before it, with which it merges after the copy.
    Tensor spaced = x;
    Shape tiled(repeats.begin(), repeats.begin() + added);
    Shape merged = tiled;
    for (int64_t d = 0; d < x.dim(); ++d) {
      spaced = unsqueeze(spaced, 2 * d);
      tiled.push_back(repeats[added + d]);
      tiled.push_back(x.size(d));
      merged.push_back(repeats[added + d] * x.size(d));
    }
    return view(clone(expand(spaced, tiled), MemoryFormat::Contiguous), merged);
  }
};

template <class Definition>
struct Triangle {
  static constexpr Form form = Form::Map;

  static TensorType infer(const Tensor& x, const SymInt& /*diagonal*/) {
    if (x.dim() < 2) fail<ShapeError>("the input {} must have at least two dimensions.", x.sizes());
    return contiguous_type(x.dtype(), x.sizes());
  }

  static void vjp(Tape& tape, const Tensor& x, const SymInt& diagonal) {
    tape.gradient(x, [diagonal](const Tensor& grad) { return call<Definition>(grad, diagonal); });
  }

  static Expr lower(Lowering& loop, const Index& at, const Tensor& x, const SymInt& diagonal) {
    const Expr height = loop.builder().value(at.back() - at[at.size() - 2], DType::Int64);
    const Expr kept = Definition::keeps(height, like(height, diagonal));
    const Expr value = loop.load(x, at);
    return select(kept, value, like(value, 0));
  }
};

struct Tril : Triangle<Tril> {
  static constexpr std::string_view schema = "aten::tril(Tensor self, SymInt diagonal=0) -> Tensor";
  static Expr keeps(const Expr& height, const Expr& diagonal) { return height <= diagonal; }
};

struct Triu : Triangle<Triu> {
  static constexpr std::string_view schema = "aten::triu(Tensor self, SymInt diagonal=0) -> Tensor";
  static Expr keeps(const Expr& height, const Expr& diagonal) { return height >= diagonal; }
};

Tensor roll(const Tensor& x, const Shape& shifts, const Dims& dims) {
  if (dims.empty() && shifts.size() == 1) return view(roll(flatten(x), shifts, 0), x.sizes());
  if (dims.empty() || shifts.size() != dims.size()) {
    fail<ValueError>("shifts {} must have a number for each of the dimensions {}.", shifts, dims);
  }
  Tensor rolled = x;
  for (size_t i = 0; i < dims.size(); ++i) {
    const SymInt size = x.size(dims[i]);
    rolled = index_select(rolled, dims[i], (arange(size) - shifts[i]) % max(size, 1));
  }
  return rolled;
}

Tensor rot90(const Tensor& x, int64_t turns, const Dims& plane) {
  if (wrap_dims(plane, x.dim()).size() != 2) fail<ValueError>("{} is not two dimensions.", plane);
  switch (turns & 3) {
    case 0: return fresh(x);
    case 1: return transpose(flip(x, plane[1]), plane[0], plane[1]);
    case 2: return flip(x, plane);
    default: return transpose(flip(x, plane[0]), plane[0], plane[1]);
  }
}

Tensor tile(const Tensor& x, Shape repeats) {
  while (std::ssize(repeats) < x.dim()) repeats.insert(repeats.begin(), 1);
  return repeat(x, repeats);
}

/// Each position, as often as its count says.
Tensor repeated_positions(const Tensor& counts, const std::optional<SymInt>& given_total) {
  check_rank(counts, "repeats", 1, 1);
  if (!is_integer(counts.dtype())) fail<DTypeError>("repeats is {}, not integers.", counts.dtype());
  require(counts >= 0, Requirement::NotNegative);
  if (given_total) require(sum(counts) == *given_total, Requirement::Total);
  const SymInt total = given_total ? *given_total : item(sum(counts)).to_int();
  return to(insertion_points(cumsum(counts, 0), arange(total), true), counts.dtype());
}

Tensor repeat_interleave(const Tensor& x, const Operand& repeats, OptionalDim along,
                         const std::optional<SymInt>& total) {
  const Tensor input = along ? x : flatten(x);
  const int64_t dim = wrap_dim(along.value_or(0), input.dim());
  if (repeats.is_tensor()) {
    const Tensor counts = expand(repeats.tensor(), {input.size(dim)});
    return index_select(input, dim, repeated_positions(counts, total));
  }
  const SymInt count = repeats.scalar().to_int();
  if (!expect(count >= 0, Fault::Value)) fail<ValueError>("repeats is negative: {}.", count);
  if (total && !expect(*total == count * input.size(dim))) {
    fail<ShapeError>("output_size is {}, not {}.", *total, count * input.size(dim));
  }
  return flatten(fresh(expand_dim(unsqueeze(input, dim + 1), dim + 1, count)), dim, dim + 1);
}

}  // namespace

Tensor flip(const Tensor& x, const Dims& dims) { return call<Flip>(x, dims); }
Tensor repeat(const Tensor& x, const Shape& repeats) { return call<Repeat>(x, repeats); }
Tensor tril(const Tensor& x, const SymInt& diagonal) { return call<Tril>(x, diagonal); }
Tensor triu(const Tensor& x, const SymInt& diagonal) { return call<Triu>(x, diagonal); }
const Tensor& tril_(const Tensor& x, const SymInt& diagonal) {
  return call_in_place<Tril>(x, diagonal);
}
const Tensor& triu_(const Tensor& x, const SymInt& diagonal) {
  return call_in_place<Triu>(x, diagonal);
}

void detail::register_rearrange(Registry& registry) {
  registry.add<Flip, Repeat>();
  registry.add_with_in_place<Tril, Triu>();

  Catalog catalog(registry);
  catalog.add("aten::roll(Tensor self, SymInt[1] shifts, int[1] dims=[]) -> Tensor", roll);
  catalog.add("aten::rot90(Tensor self, int k=1, int[] dims=[0, 1]) -> Tensor", rot90);
  catalog.add("aten::flipud(Tensor self) -> Tensor", [](const Tensor& x) { return flip(x, 0); });
  catalog.add("aten::fliplr(Tensor self) -> Tensor", [](const Tensor& x) { return flip(x, 1); });
  catalog.add("aten::tile(Tensor self, SymInt[] dims) -> Tensor", tile);
  catalog.add(
      "aten::repeat_interleave.Tensor(Tensor repeats, *, SymInt? output_size=None) -> Tensor",
      repeated_positions);
  catalog.add(
      "aten::repeat_interleave.self_Tensor(Tensor self, Tensor repeats, int? dim=None, *, "
      "SymInt? output_size=None) -> Tensor",
      repeat_interleave);
}

}  // namespace taper
