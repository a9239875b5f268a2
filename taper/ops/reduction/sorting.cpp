#include "taper/ops/reduction/sorting.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "taper/ops/creation/creation.h"
#include "taper/ops/indexing/indexing.h"
#include "taper/ops/ordering_operators.h"
#include "taper/ops/pointwise/pointwise.h"
#include "taper/ops/reduction/search.h"

namespace taper {
using namespace detail;
namespace {

/// Integers in the order of the elements, so that one comparison serves every dtype.
std::vector<int64_t> sort_keys(const Tensor& x) {
  if (!is_floating(x.dtype())) return x.to_vector<int64_t>();
  std::vector<int64_t> keys;
  for (const double value : x.to_vector<double>()) {
    const auto size = std::bit_cast<int64_t>(std::abs(value));
    keys.push_back(std::isnan(value) ? std::numeric_limits<int64_t>::max()
                   : value < 0       ? -size
                                     : size);
  }
  return keys;
}

/// The positions of the first `count` elements of each sorted row.
struct SortOrder {
  static constexpr std::string_view schema =
      "prims::sort_order(Tensor rows, SymInt count, bool descending) -> Tensor";
  static constexpr Form form = Form::Host;
  static constexpr bool differentiable = false;

  static TensorTypes infer(const Tensor& rows, const SymInt& count, Order /*order*/) {
    Shape sizes = rows.sizes();
    if (!expect((count >= 0) & (count <= rows.size(-1)), Fault::Index)) {
      fail<IndexError>("cannot take {} of {} elements.", count, rows.size(-1));
    }
    sizes.back() = count;
    return {contiguous_type(DType::Int64, sizes)};
  }

  static void run(const Results& results, const Tensor& rows, const SymInt& count, Order order) {
    if (results.front().numel() == 0) return;
    const std::vector<int64_t> keys = sort_keys(rows);
    std::vector<std::pair<int64_t, int64_t>> row(rows.size(-1).value());
    const auto last = row.begin() + count.value();
    auto* out = results.front().data_ptr<int64_t>();
    for (auto key = keys.begin(); key != keys.end();) {
      for (int64_t i = 0; i < std::ssize(row); ++i, ++key) {
        row[i] = {order == Order::Descending ? ~*key : *key, i};
      }
      std::nth_element(row.begin(), last, row.end());
      std::sort(row.begin(), last);
      out = std::transform(row.begin(), last, out, [](const auto& entry) { return entry.second; });
    }
  }
};

std::array<Tensor, 2> first_in_order(const Tensor& x, const SymInt& count, int64_t dim,
                                     Order order) {
  dim = wrap_dim(dim, x.dim());
  if (x.dim() == 0) {
    SortOrder::infer(unsqueeze(x, 0), count, order);
    return {clone(x), zeros({}, DType::Int64)};
  }
  const Tensor positions = call<SortOrder>(transpose(detach(x), dim, -1), count, order).front();
  const Tensor indices = contiguous(transpose(positions, dim, -1));
  return {gather(x, dim, indices), indices};
}

struct Sort {
  static constexpr std::string_view schema =
      "aten::sort(Tensor self, int dim=-1, bool descending=False) "
      "-> (Tensor values, Tensor indices)";
  static std::array<Tensor, 2> body(const Tensor& x, int64_t dim, Order order) {
    const auto [values, indices] = first_in_order(x, extent_of(x, dim), dim, order);
    return {laid_out_like(values, x), laid_out_like(indices, x)};
  }
};

struct Argsort {
  static constexpr std::string_view schema =
      "aten::argsort(Tensor self, int dim=-1, bool descending=False) -> Tensor";
  static Tensor body(const Tensor& x, int64_t dim, Order order) {
    return sort(detach(x), dim, order).indices;
  }
};

struct Topk {
  static constexpr std::string_view schema =
      "aten::topk(Tensor self, SymInt k, int dim=-1, bool largest=True, bool sorted=True) "
      "-> (Tensor values, Tensor indices)";
  static std::array<Tensor, 2> body(const Tensor& x, const SymInt& k, int64_t dim, Order order,
                                    bool /*sorted*/) {
    return first_in_order(x, k, dim, order);
  }
};

struct Search {
  static constexpr std::string_view schema =
      "prims::search(Tensor sorted, Tensor values, bool right) -> Tensor";
  static constexpr Form form = Form::Host;
  static constexpr bool differentiable = false;

  static TensorTypes infer(const Tensor& sorted, const Tensor& values, bool /*right*/) {
    if (sorted.dim() == 0) fail<ShapeError>("the sorted sequence needs a dimension.");
    const int64_t rows = sorted.dim() - 1;
    if (rows > 0 &&
        (values.dim() != sorted.dim() ||
         !expect_equal(sizes_between(values, 0, rows), sizes_between(sorted, 0, rows)))) {
      fail<ShapeError>("the values {} must have a row for each row of the sorted sequence {}.",
                       values.sizes(), sorted.sizes());
    }
    return {contiguous_type(DType::Int64, values.sizes())};
  }

  template <class T>
  static void fill(int64_t* out, const Tensor& sorted, const Tensor& values, bool right) {
    const std::vector<T> sequence = sorted.to_vector<T>();
    const std::vector<T> wanted = values.to_vector<T>();
    const int64_t length = sorted.size(-1).value();
    const int64_t per_row = (sorted.dim() == 1 ? values.numel() : values.size(-1)).value();
    for (int64_t i = 0; i < std::ssize(wanted); ++i) {
      const auto row = sequence.begin() + (i / per_row * length);
      // The negations put NaN last.
      const auto comes_before = [&](T item) {
        return right ? !(item > wanted[i]) : !(item >= wanted[i]);
      };
      out[i] = std::partition_point(row, row + length, comes_before) - row;
    }
  }

  static void run(const Results& results, const Tensor& sorted, const Tensor& values, bool right) {
    (is_floating(sorted.dtype())
         ? fill<double>
         : fill<int64_t>)(results.front().data_ptr<int64_t>(), sorted, values, right);
  }
};

}  // namespace

ValuesAndIndices sort(const Tensor& x, int64_t dim, Order order) {
  const auto [values, indices] = call<Sort>(x, dim, order);
  return {.values = values, .indices = indices};
}

Tensor argsort(const Tensor& x, int64_t dim, Order order) { return call<Argsort>(x, dim, order); }

ValuesAndIndices topk(const Tensor& x, const SymInt& k, int64_t dim, Order order) {
  const auto [values, indices] = call<Topk>(x, k, dim, order, true);
  return {.values = values, .indices = indices};
}

const Operator& detail::sort_order_operator() { return operator_of<SortOrder>(); }
const Operator& detail::search_operator() { return operator_of<Search>(); }

Tensor detail::insertion_points(const Tensor& sorted, const Tensor& values, bool right) {
  const DType dtype = Operands(sorted, values).common_dtype();
  return call<Search>(to(detach(sorted), dtype), to(detach(values), dtype), right).front();
}

void detail::register_sorting(Registry& registry) {
  registry.add<SortOrder, Sort, Argsort, Topk, Search>();
}

}  // namespace taper
