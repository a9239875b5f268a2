// A chain of matrices, multiplied in the cheapest order.

#include "taper/ops/catalog.h"

namespace taper {
using namespace detail;
namespace {

/// For the factors from `first` to `last`, the one at `[first][last]` ends the left part.
using Splits = std::vector<std::vector<size_t>>;

/// The order with the fewest multiplications. A symbolic size counts as large, and adds no guard.
Splits cheapest_splits(const Tensors& factors) {
  const auto extent = [](const Tensor& factor, int64_t dim) -> double {
    if (factor.dim() == 1) return 1;
    return factor.size(dim).is_constant() ? factor.size(dim).value() : 1024;
  };
  const size_t count = factors.size();
  Splits splits(count, std::vector<size_t>(count));
  std::vector costs(count, std::vector<double>(count));
  for (size_t last = 1; last < count; ++last) {
    for (size_t first = last; first-- > 0;) {
      costs[first][last] = infinity;
      for (size_t end = first; end < last; ++end) {
        const double cost =
            costs[first][end] + costs[end + 1][last] +
            (extent(factors[first], 0) * extent(factors[end], 1) * extent(factors[last], 1));
        // Of equal orders, PyTorch takes the last for three factors and otherwise the first.
        if (cost > costs[first][last] || (cost == costs[first][last] && count != 3)) continue;
        costs[first][last] = cost;
        splits[first][last] = end;
      }
    }
  }
  return splits;
}

Tensor chain_product(const Tensors& factors, const Splits& splits, size_t first, size_t last) {
  if (first == last) return factors[first];
  const size_t end = splits[first][last];
  const Tensor left = chain_product(factors, splits, first, end);
  return matmul(left, chain_product(factors, splits, end + 1, last));
}

Tensor multi_dot(const Tensors& factors) {
  if (factors.size() < 2) fail<ValueError>("needs at least two tensors.");
  for (const Tensor& factor : factors) {
    const bool is_end = &factor == &factors.front() || &factor == &factors.back();
    check_rank(factor, "a factor", is_end ? 1 : 2, 2);
  }
  return chain_product(factors, cheapest_splits(factors), 0, factors.size() - 1);
}

}  // namespace

void detail::register_multi_dot(Registry& registry) {
  Catalog catalog(registry);
  catalog.add("aten::linalg_multi_dot(Tensor[] tensors) -> Tensor", multi_dot,
              {.autocast = CastPolicy::Enter});
  catalog.add("aten::chain_matmul(Tensor[] matrices) -> Tensor",
              [](const Tensors& factors) {
                for (const Tensor& factor : factors) check_rank(factor, "a factor", 2, 2);
                return factors.size() == 1 ? clone(factors.front()) : multi_dot(factors);
              },
              {.autocast = CastPolicy::Enter});
}

}  // namespace taper
