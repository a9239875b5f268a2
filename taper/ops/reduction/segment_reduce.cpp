#include "taper/ops/reduction/segment_reduce.h"

#include "taper/ops/catalog.h"
#include "taper/ops/indexing/scatter_reduce.h"
#include "taper/ops/reduction/search.h"
#include "taper/ops/requirement.h"

namespace taper {
using namespace detail;
namespace {

struct SegmentReduce {
  static constexpr std::string_view schema =
      "aten::segment_reduce(Tensor data, str reduce, *, Tensor? lengths=None, "
      "Tensor? indices=None, Tensor? offsets=None, int axis=0, bool unsafe=False, "
      "Scalar? initial=None) -> Tensor";

  struct Kind {
    std::string_view name;
    std::string_view scattered_as;
    double identity = 0;
  };

  static Kind kind_of(std::string_view name) {
    constexpr auto kinds = std::to_array<Kind>({{"sum", "sum", 0},
                                                {"mean", "sum", 0},
                                                {"prod", "prod", 1},
                                                {"max", "amax", -infinity},
                                                {"min", "amin", infinity}});
    for (const Kind& kind : kinds) {
      if (kind.name == name || kind.scattered_as == name) return kind;
    }
    fail<ValueError>("reduce is '{}', but must be sum, prod, mean, max or min.", name);
  }

  /// As int64 offsets, whichever way they were given.
  static Tensor bounds_of(const Tensor& data, const Tensor& lengths, const Tensor& offsets,
                          int64_t axis, bool unsafe) {
    const Tensor& given = offsets.defined() ? offsets : lengths;
    if (!given.defined()) fail<ValueError>("needs lengths or offsets.");
    if (!is_integer(given.dtype())) {
      fail<DTypeError>("the segments are {}, but must be integers.", given.dtype());
    }
    if (given.dim() != axis + 1 ||
        !expect_equal(sizes_between(given, 0, axis), sizes_between(data, 0, axis))) {
      fail<ShapeError>("the segments {} must have the first {} sizes of the data {}, and one more.",
                       given.sizes(), axis, data.sizes());
    }
    if (offsets.defined()) return to(offsets, DType::Int64);
    if (!unsafe) require(sum(lengths, -1) == data.size(axis), Requirement::SegmentTotal);
    return pad(cumsum(lengths, -1), {1, 0});
  }

  static Tensor body(const Tensor& data, std::string_view reduce, const Tensor& lengths,
                     const Tensor& indices, const Tensor& offsets, int64_t axis, bool unsafe,
                     const OptionalScalar& initial) {
    if (indices.defined()) fail<ValueError>("indices are unsupported. Give lengths or offsets.");
    check_floating(data);
    check_rank(data, "the data", 1);
    axis = wrap_dim(axis, data.dim());
    const Kind kind = kind_of(reduce);
    const Tensor bounds = bounds_of(data, lengths, offsets, axis, unsafe);
    const SymInt count = bounds.size(-1) - 1;
    const Tensor spans = narrow(bounds, -1, 1, count) - narrow(bounds, -1, 0, count);
    require(spans >= 0, Requirement::NotNegative);

    const auto against_data = [&](const Tensor& values) {
      return reshape(values, joined(values.sizes(), Shape(data.dim() - axis - 1, 1)));
    };
    // A further segment at each end takes the slices that belong to none.
    const Tensor places = expand(arange(data.size(axis)), sizes_between(data, 0, axis + 1));
    const Tensor owners = against_data(insertion_points(bounds, places, true));
    Shape sizes = data.sizes();
    sizes[axis] = count + 2;
    const Tensor terms = widen(data);
    const Tensor all = scatter_reduce(full(sizes, kind.identity, terms.dtype()), axis,
                                      expand(owners, data.sizes()), terms, kind.scattered_as, true);
    Tensor result = narrow(all, axis, 1, count);
    if (initial) result = with_initial(result, kind, *initial);
    if (kind.name == "mean") {
      const Tensor is_empty = against_data(spans == 0);
      result = result / against_data(clamp(spans, 1));
      if (!initial) result = where(is_empty, not_a_number, result);
    }
    return fresh(to(result, data.dtype()));
  }

  /// An extreme that equals the initial value keeps its whole gradient.
  static Tensor with_initial(const Tensor& result, const Kind& kind, const Scalar& initial) {
    if (kind.name == "max") return where(result < initial, initial, result);
    if (kind.name == "min") return where(result > initial, initial, result);
    return kind.name == "prod" ? result * initial : result + initial;
  }
};

}  // namespace

Tensor segment_reduce(const Tensor& data, std::string_view reduce, const SegmentOptions& options) {
  const Tensor& given = options.offsets.defined() ? options.offsets : options.lengths;
  return call<SegmentReduce>(data, reduce, options.lengths, Tensor(), options.offsets,
                             given.defined() ? given.dim() - 1 : 0, false, options.initial);
}

void detail::register_segment_reduce(Registry& registry) { registry.add<SegmentReduce>(); }

}  // namespace taper
