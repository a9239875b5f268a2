// Tensors joined along an old or a new dimension.

#include <algorithm>
#include "taper/ops/catalog.h"
#include "taper/ops/handles.h"

namespace taper {
using namespace detail;
namespace {

void check_not_empty(const Tensors& tensors) {
  if (tensors.empty()) fail<ValueError>("needs a non-empty list of tensors.");
}

struct Cat {
  static constexpr std::string_view schema = "aten::cat(Tensor[] tensors, int dim=0) -> Tensor";
  static constexpr OperatorTraits traits = {.kind = OpKind::Cat, .linearity = Linearity::Linear};
  static constexpr Form form = Form::Write;

  /// An empty vector may be joined with anything, so that a loop can start from one.
  static bool is_placeholder(const Tensor& x) { return x.dim() == 1 && always(x.size(0) == 0); }

  static void check_joins(const Tensor& first, const Tensor& x, size_t position, int64_t dim) {
    bool fits = x.dim() == first.dim();
    for (int64_t d = 0; fits && d < x.dim(); ++d) {
      fits = d == dim || expect(x.size(d) == first.size(d));
    }
    if (fits) return;
    fail<ShapeError>("tensor {} is {}, but must match {} in all dimensions other than {}.",
                     position, x.sizes(), first.sizes(), dim);
  }

  /// Images that all have their channels last keep them there.
  static Dims order(const Tensors& tensors, int64_t rank) {
    Dims channels_last = dim_range(0, rank);
    if (rank != 4 && rank != 5) return channels_last;
    std::rotate(channels_last.begin() + 1, channels_last.begin() + 2, channels_last.end());
    const bool all_agree = std::ranges::all_of(
        tensors, [&](const Tensor& x) { return memory_order(type_of(x)) == channels_last; });
    return all_agree ? channels_last : dim_range(0, rank);
  }

  static TensorType infer(const Tensors& tensors, int64_t dim) {
    check_not_empty(tensors);
    DType dtype = DType::Bool;
    for (const Tensor& x : tensors) dtype = promote_types(dtype, x.dtype());
    const auto first = std::ranges::find_if_not(tensors, is_placeholder);
    if (first == tensors.end()) return contiguous_type(dtype, {0});
    if (first->dim() == 0) fail<ShapeError>("cannot join tensors without dimensions. Use stack.");

    dim = wrap_dim(dim, first->dim());
    Shape sizes = first->sizes();
    sizes[dim] = 0;
    for (size_t i = 0; i < tensors.size(); ++i) {
      if (is_placeholder(tensors[i])) continue;
      check_joins(*first, tensors[i], i, dim);
      sizes[dim] += tensors[i].size(dim);
    }
    return dense_type(dtype, sizes, order(tensors, first->dim()));
  }

  static void vjp(Tape& tape, const Tensors& tensors, int64_t dim) {
    SymInt start = 0;
    for (const Tensor& x : tensors) {
      if (is_placeholder(x)) {
        tape.gradient(x, [](const Tensor& grad) { return zeros({0}, grad.dtype()); });
        continue;
      }
      tape.gradient(x, narrow, dim, start, x.size(dim));
      start += x.size(dim);
    }
  }

  static void lower(Lowering& loop, const Tensors& tensors, int64_t dim) {
    const DType dtype = loop.result_type().dtype;
    SymInt start = 0;
    for (const Tensor& x : tensors) {
      if (x.dim() != loop.result_type().dim() || is_placeholder(x)) continue;
      const int64_t along = wrap_dim(dim, x.dim());
      loop.write({.extents = x.sizes()}, [=](Lowering& inner, const Index& at) {
        Index target = at;
        target[along] += start;
        return Lowering::Store{.at = target, .value = cast(inner.load(x, at), dtype)};
      });
      start += x.size(along);
    }
  }
};

struct Stack {
  static constexpr std::string_view schema = "aten::stack(Tensor[] tensors, int dim=0) -> Tensor";

  static Tensor body(const Tensors& tensors, int64_t dim) {
    check_not_empty(tensors);
    Tensors layers;
    for (const Tensor& x : tensors) {
      if (!expect_equal(x.sizes(), tensors.front().sizes())) {
        fail<ShapeError>("tensor {} is {}, but tensor 0 is {}. All must have the same sizes.",
                         layers.size(), x.sizes(), tensors.front().sizes());
      }
      layers.push_back(unsqueeze(x, dim));
    }
    return cat(layers, dim);
  }
};

Tensor at_least(const Tensor& x, int64_t rank) {
  if (rank < 3 || x.dim() >= 3) return with_rank(x, rank);
  return unsqueeze(with_rank(x, 2), -1);
}

template <int rank>
Tensors each_at_least(const Tensors& tensors) {
  Tensors results;
  for (const Tensor& x : tensors) results.push_back(at_least(x, rank));
  return results;
}

template <int rank>
void add_at_least(Catalog& catalog) {
  catalog.add(fmt::format("aten::atleast_{}d(Tensor self) -> Tensor", rank),
              [](const Tensor& x) { return at_least(x, rank); });
  catalog.add(fmt::format("aten::atleast_{}d.Sequence(Tensor[] tensors) -> Tensor[]", rank),
              each_at_least<rank>);
}

}  // namespace

Tensor cat(const Tensors& tensors, int64_t dim) { return call<Cat>(tensors, dim); }

Tensor stack(const Tensors& tensors, int64_t dim) { return call<Stack>(tensors, dim); }

const Operator& detail::cat_operator() { return operator_of<Cat>(); }

void detail::register_cat(Registry& registry) {
  registry.add<Cat, Stack>();

  Catalog catalog(registry);
  add_at_least<1>(catalog);
  add_at_least<2>(catalog);
  add_at_least<3>(catalog);
  catalog.add("aten::hstack(Tensor[] tensors) -> Tensor", [](const Tensors& tensors) {
    return cat(each_at_least<1>(tensors), !tensors.empty() && tensors.front().dim() > 1 ? 1 : 0);
  });
  catalog.add("aten::vstack(Tensor[] tensors) -> Tensor",
              [](const Tensors& tensors) { return cat(each_at_least<2>(tensors), 0); });
  catalog.add("aten::dstack(Tensor[] tensors) -> Tensor",
              [](const Tensors& tensors) { return cat(each_at_least<3>(tensors), 2); });
  catalog.add("aten::column_stack(Tensor[] tensors) -> Tensor", [](Tensors tensors) {
    for (Tensor& x : tensors) x = x.dim() < 2 ? reshape(x, {x.numel(), 1}) : x;
    return cat(tensors, 1);
  });
}

}  // namespace taper
