#include "taper/ops/linalg/einsum.h"

#include <algorithm>
#include <bit>
#include <map>

#include "taper/core/symbolic/algebra.h"
#include "taper/ops/linalg/matmul.h"
#include "taper/ops/pointwise/infix.h"
#include "taper/ops/reduction/reduction.h"
#include "taper/ops/support.h"

namespace taper {
using namespace detail;
namespace {

/// A label for each dimension: a letter's code, or within an ellipsis -1, -2, ... from its end.
using Labels = Dims;

int64_t place_of(int64_t label, const Labels& labels) {
  return std::ranges::find(labels, label) - labels.begin();
}

bool has_label(const Labels& labels, int64_t label) {
  return place_of(label, labels) < std::ssize(labels);
}

Labels chained(Labels first, const Labels& second) {
  for (const int64_t label : second) first.push_back(label);
  return first;
}

Labels parse_labels(std::string_view text, int64_t ellipsis_rank) {
  const size_t ellipsis = text.find("...");
  Labels labels;
  for (size_t i = 0; i < text.size(); ++i) {
    const char letter = text[i];
    if (i == ellipsis) {
      labels = chained(labels, dim_range(-ellipsis_rank, 0));
      i += 2;
    } else if ((letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z')) {
      labels.push_back(letter);
    } else {
      fail<ValueError>("{:?} must be letters, with at most one '...'.", text);
    }
  }
  return labels;
}

struct Factor {
  Tensor values;
  Labels labels;

  Shape sizes_of(const Labels& some) const {
    Shape sizes;
    for (const int64_t label : some) sizes.push_back(values.size(place_of(label, labels)));
    return sizes;
  }

  Tensor arranged(const Labels& order) const {
    Dims dims;
    for (const int64_t label : order) dims.push_back(place_of(label, labels));
    return permute(values, dims);
  }

  /// A label that repeats stands for a diagonal.
  void take_diagonals() {
    for (int64_t d = 0; d < std::ssize(labels); ++d) {
      const int64_t first = place_of(labels[d], labels);
      if (first == d) continue;
      if (!expect(values.size(first) == values.size(d))) {
        fail<ShapeError>("a repeated letter names two different sizes of {}.", values.sizes());
      }
      values = movedim(diagonal(values, 0, first, d), -1, first);
      labels.erase(labels.begin() + d--);
    }
  }

  void sum_all_but(const Labels& needed, std::optional<DType> dtype) {
    Dims dims;
    for (int64_t d = std::ssize(labels); d-- > 0;) {
      if (has_label(needed, labels[d])) continue;
      dims.push_back(d);
      labels.erase(labels.begin() + d);
    }
    if (!dims.empty()) values = sum(values, dims, KeepDim::No, dtype);
  }
};

/// The parts that labels play in the product of two factors.
struct Roles {
  Labels batch;
  Labels rows;
  Labels inner;
  Labels columns;

  /// A label of one factor alone that is not `needed` plays none, since it is summed first.
  Roles(const Labels& a, const Labels& b, const Labels& needed) {
    for (const int64_t label : a) {
      if (has_label(b, label)) {
        (has_label(needed, label) ? batch : inner).push_back(label);
      } else if (has_label(needed, label)) {
        rows.push_back(label);
      }
    }
    for (const int64_t label : b) {
      if (!has_label(a, label) && has_label(needed, label)) columns.push_back(label);
    }
  }

  Labels of_product() const { return chained(chained(batch, rows), columns); }
};

/// The product, summed over all labels but the `needed` ones.
Factor contract(Factor a, Factor b, const Labels& needed) {
  a.sum_all_but(chained(needed, b.labels), a.values.dtype());
  b.sum_all_but(chained(needed, a.labels), b.values.dtype());
  const Roles roles(a.labels, b.labels, needed);
  const Labels& batch = roles.batch;
  const auto matrices = [&](const Factor& factor, const Labels& down, const Labels& across) {
    Shape sizes = factor.sizes_of(batch);
    sizes.push_back(numel(factor.sizes_of(down)));
    sizes.push_back(numel(factor.sizes_of(across)));
    return reshape(factor.arranged(chained(chained(batch, down), across)), sizes);
  };
  const Tensor left = matrices(a, roles.rows, roles.inner);
  const Tensor right = matrices(b, roles.inner, roles.columns);
  const Shape sizes = joined(a.sizes_of(chained(batch, roles.rows)), b.sizes_of(roles.columns));
  return {.values = reshape(roles.inner.empty() ? left * right : matmul(left, right), sizes),
          .labels = roles.of_product()};
}

/// Finds the order of products with the fewest multiplications. A set of factors is a bit mask.
class CheapestOrder {
 public:
  /// The search takes time in three to the power of their number.
  static constexpr size_t most_factors = 8;

  CheapestOrder(const std::vector<Factor>& factors, const Labels& result)
      : factors_(factors), result_(result), ways_(size_t{1} << factors.size()) {
    for (size_t i = 0; i < factors.size(); ++i) {
      for (const int64_t label : factors[i].labels) {
        Use& use = uses_[label];
        use.factors |= size_t{1} << i;
        use.size = static_cast<double>(estimate(factors[i].sizes_of(label).front()));
      }
    }
    for (size_t set = 1; set < ways_.size(); ++set) {
      if (std::has_single_bit(set)) continue;
      // Among equals, the written order wins.
      const size_t last = std::bit_floor(set);
      ways_[set] = {cost_of(set - last, last), set - last};
      for (size_t left = set - last; left != 0; left = (left - 1) & (set - last)) {
        if (const double cost = cost_of(left, set - left); cost < ways_[set].cost)
          ways_[set] = {cost, left};
      }
    }
  }

  /// It lies in memory as it would in the written order, so that its strides do not depend on
  /// sizes.
  Factor product() const {
    const size_t all = ways_.size() - 1;
    Labels written = factors_.front().labels;
    for (size_t i = 1; i < factors_.size(); ++i)
      written =
          Roles(written, factors_[i].labels, needed_beyond((size_t{2} << i) - 1)).of_product();
    Factor found = product_of(all);
    if (found.labels == written) return found;
    return {found.arranged(written).contiguous(), written};
  }

 private:
  struct Use {
    size_t factors = 0;
    double size = 0;
  };

  struct Way {
    double cost = 0;
    size_t left = 0;
  };

  double cost_of(size_t left, size_t right) const {
    double points = 1;
    for (const auto& [label, use] : uses_) {
      const bool is_in_left = (use.factors & left) != 0;
      const bool is_in_right = (use.factors & right) != 0;
      const bool is_needed = (use.factors & ~(left | right)) != 0 || has_label(result_, label);
      if ((is_in_left && is_in_right) || ((is_in_left || is_in_right) && is_needed))
        points *= use.size;
    }
    return ways_[left].cost + ways_[right].cost + points;
  }

  Labels needed_beyond(size_t set) const {
    Labels needed = result_;
    for (const auto& [label, use] : uses_) {
      if ((use.factors & ~set) != 0) needed.push_back(label);
    }
    return needed;
  }

  Factor product_of(size_t set) const {
    if (std::has_single_bit(set)) return factors_[std::countr_zero(set)];
    Factor left = product_of(ways_[set].left);
    return contract(std::move(left), product_of(set - ways_[set].left), needed_beyond(set));
  }

  const std::vector<Factor>& factors_;
  const Labels& result_;
  std::map<int64_t, Use> uses_;
  std::vector<Way> ways_;
};

std::vector<Factor> parse_factors(std::string_view text, const Tensors& tensors) {
  if (std::ranges::count(text, ',') + 1 != std::ssize(tensors)) {
    fail<ValueError>("{:?} does not describe {} tensors.", text, tensors.size());
  }
  std::vector<Factor> factors;
  for (const Tensor& x : tensors) {
    const std::string_view own = text.substr(0, text.find(','));
    text.remove_prefix(std::min(own.size() + 1, text.size()));
    factors.push_back({x, parse_labels(own, x.dim() - std::ssize(parse_labels(own, 0)))});
    if (std::ssize(factors.back().labels) != x.dim()) {
      fail<ShapeError>("{:?} does not name the dimensions of {}.", own, x.sizes());
    }
  }
  return factors;
}

Labels result_labels(const std::vector<Factor>& factors, std::optional<std::string_view> text) {
  Labels all;
  for (const Factor& factor : factors) all = chained(all, factor.labels);
  std::ranges::sort(all);
  const int64_t ellipsis_rank = all.empty() ? 0 : std::max<int64_t>(-all.front(), 0);
  Labels labels = parse_labels(text.value_or("..."), ellipsis_rank);
  for (const int64_t label : labels) {
    if (!has_label(all, label) || std::ranges::count(labels, label) > 1) {
      fail<ValueError>("the result {:?} repeats a letter, or has one that no tensor has.", *text);
    }
  }
  for (const int64_t label : all) {
    if (!text && label > 0 && std::ranges::count(all, label) == 1) labels.push_back(label);
  }
  return labels;
}

/// Gives each label one size in all factors, and all of them one dtype.
void unify(std::vector<Factor>& factors) {
  std::map<int64_t, Shape> sizes;
  DType dtype = DType::Bool;
  for (Factor& factor : factors) {
    factor.take_diagonals();
    dtype = promote_types(dtype, factor.values.dtype());
    for (const int64_t label : factor.labels) {
      sizes[label] = broadcast_shapes(sizes[label], factor.sizes_of(label));
    }
  }
  for (Factor& factor : factors) {
    Shape full;
    for (const int64_t label : factor.labels) full.push_back(sizes[label].front());
    factor.values = expand(to(factor.values, dtype), full);
  }
}

struct Einsum {
  static constexpr std::string_view schema =
      "aten::einsum(str equation, Tensor[] tensors, *, int[]? path=None) -> Tensor";
  static constexpr OperatorTraits traits = {.kind = OpKind::Einsum, .autocast = CastPolicy::Enter};

  /// A path names a pair of factors for each step, whose product joins the list at its end.
  static Factor take_next(std::vector<Factor>& factors, int64_t position) {
    if (position < 0 || position >= std::ssize(factors)) {
      fail<ValueError>("the path names factor {} of {}.", position, factors.size());
    }
    Factor factor = std::move(factors[position]);
    factors.erase(factors.begin() + position);
    return factor;
  }

  static Tensor body(std::string_view equation, const Tensors& tensors,
                     const std::optional<Dims>& path) {
    std::string text(equation);
    std::erase(text, ' ');
    const std::string_view whole = text;
    const size_t arrow = whole.find("->");
    std::vector<Factor> factors = parse_factors(whole.substr(0, arrow), tensors);
    const Labels result =
        result_labels(factors, arrow == std::string::npos ? std::nullopt
                                                          : std::optional(whole.substr(arrow + 2)));
    unify(factors);
    if (path && path->size() != 2 * (factors.size() - 1)) {
      fail<ValueError>("the path {} must have a pair for each product.", *path);
    }
    if (!path && factors.size() > 2 && factors.size() <= CheapestOrder::most_factors)
      factors = {CheapestOrder(factors, result).product()};
    for (size_t step = 0; factors.size() > 1; step += 2) {
      Factor b = take_next(factors, path ? std::max((*path)[step], (*path)[step + 1]) : 1);
      Factor a = take_next(factors, path ? std::min((*path)[step], (*path)[step + 1]) : 0);
      Labels needed = result;
      for (const Factor& other : factors) needed = chained(needed, other.labels);
      factors.insert(path ? factors.end() : factors.begin(),
                     contract(std::move(a), std::move(b), needed));
    }
    factors.front().sum_all_but(result, {});
    return factors.front().arranged(result);
  }
};

}  // namespace

Tensor einsum(std::string_view equation, const Tensors& tensors) {
  return call<Einsum>(equation, tensors, std::nullopt);
}

void detail::register_einsum(Registry& registry) { registry.add<Einsum>(); }

}  // namespace taper
