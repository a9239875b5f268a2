#include "taper/ops/indexing/enumeration.h"

#include "taper/ops/catalog.h"
#include "taper/ops/reduction/search.h"

namespace taper {
using namespace detail;
namespace {

struct NonzeroStatic {
  static constexpr std::string_view schema =
      "aten::nonzero_static(Tensor self, *, SymInt size, int fill_value=-1) -> Tensor";

  static Tensor body(const Tensor& x, const SymInt& size, int64_t fill_value) {
    if (!expect(size >= 0, Fault::Value)) {
      fail<ValueError>("size is {}, but must not be negative.", size);
    }
    if (x.dim() == 0) return zeros({size, 0}, DType::Int64);
    const Tensor holds = to(flatten(detach(x)), DType::Bool);
    // One more place takes the positions that are not wanted.
    const Tensor places = where(holds, clamp(cumsum(holds, 0) - 1, std::nullopt, size), size);
    const Tensor found = narrow(
        scatter(full({size + 1}, -1, DType::Int64), 0, places, arange(x.numel())), 0, 0, size);
    Tensors columns(x.dim());
    Tensor rest = found;
    for (int64_t d = x.dim(); d-- > 0;) {
      const SymInt extent = max(x.size(d), 1);
      columns[d] = where(found < 0, fill_value, remainder(rest, extent));
      rest = floor_divide(rest, extent);
    }
    return stack(columns, 1);
  }
};

struct Combinations {
  static constexpr std::string_view schema =
      "aten::combinations(Tensor self, int r=2, bool with_replacement=False) -> Tensor";
  static constexpr int64_t most_chosen = 1024;  // Each takes a few operators.

  static SymInt ways_to_choose(const SymInt& pool, int64_t r) {
    // The shorter product cannot overflow before the count does.
    if (pool.is_constant() && pool >= r) r = std::min(r, pool.value() - r);
    SymInt count = max(min(pool - r + 1, 1), 0);
    for (int64_t k = 0; k < r; ++k) count = count * max(pool - k, 0) / (k + 1);
    return count;
  }

  /// Reads each row's number, counted from the last, in the combinatorial number system. So it
  /// costs only as much as the result.
  static Tensor body(const Tensor& x, int64_t r, bool with_replacement) {
    check_rank(x, "the input", 1, 1);
    if (r < 0) fail<ValueError>("r is {}, but must not be negative.", r);
    if (r > most_chosen) fail<ValueError>("r above {} is unsupported.", most_chosen);
    if (r == 0) return zeros({0}, x.dtype());
    // Repeating choices are distinct ones from a larger pool, each less its place.
    const SymInt pool = x.size(0) + (with_replacement ? r - 1 : 0);
    const SymInt count = ways_to_choose(pool, r);
    // Row k holds the binomial coefficients (i, k). Those too large to be exact are only compared.
    Tensors coefficients = {ones({pool}, DType::Float64)};
    for (int64_t k = 1; k <= r; ++k)
      coefficients.push_back(narrow(pad(cumsum(coefficients.back(), 0), {1, 0}), 0, 0, pool));
    Tensor rest = to(count - 1 - arange(count), DType::Float64);
    Tensors columns;
    for (int64_t place = 0; place < r; ++place) {
      const Tensor& row = coefficients[r - place];
      const Tensor digit = insertion_points(row, rest, true) - 1;
      rest = rest - index_select(row, 0, digit);
      columns.push_back(pool - 1 - (with_replacement ? place : 0) - digit);
    }
    return index(x, {stack(columns, 1)});
  }
};

}  // namespace

Tensor nonzero_static(const Tensor& x, const SymInt& size, int64_t fill_value) {
  return call<NonzeroStatic>(x, size, fill_value);
}

Tensor combinations(const Tensor& x, int64_t r, bool with_replacement) {
  return call<Combinations>(x, r, with_replacement);
}

void detail::register_enumeration(Registry& registry) {
  registry.add<NonzeroStatic, Combinations>();
}

}  // namespace taper
