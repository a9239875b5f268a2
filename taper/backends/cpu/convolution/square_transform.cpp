#include "taper/backends/cpu/convolution/square_transform.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include "taper/core/loop/draft.h"

namespace taper::detail::cpu {
namespace {

template <class Element>
loop::Expr weighted_sum(const std::vector<double>& weights, const Element& element) {
  std::optional<loop::Expr> sum;
  for (int64_t i = 0; i < std::ssize(weights); ++i) {
    if (weights[i] == 0) continue;
    const loop::Expr x = element(i);
    const double factor = sum ? std::abs(weights[i]) : weights[i];
    const loop::Expr term = factor == 1 ? x : x * like(x, factor);
    sum = !sum ? term : weights[i] > 0 ? *sum + term : *sum - term;
  }
  return *sum;
}

/// The kernel's view of Squares.
class SquareOperand {
 public:
  SquareOperand(loop::KernelDraft& k, const std::array<SymInt, 3>& point)
      : buffer(k.buffer(DType::Float32)) {
    for (SymInt& stride : strides_) stride = k.parameter(int64_t{0}).to_int();
    corner_ = (point[0] * strides_[2]) + (point[1] * strides_[3]) + point[2];
  }

  SymInt at(int64_t row, int64_t column) const {
    return corner_ + (row * strides_[0]) + (column * strides_[1]);
  }

  const int32_t buffer;

 private:
  std::array<SymInt, 4> strides_;
  SymInt corner_;
};

/// Calls `visit(row, column, result)` for each element of `m @ square @ m^T`.
template <class Element, class Visit>
void transform_square(const SquareTransform::Coefficients& m, const Element& element,
                      const Visit& visit) {
  std::vector<std::vector<loop::Expr>> halves(m[0].size());  // By column, then by row.
  for (int64_t column = 0; column < std::ssize(halves); ++column) {
    for (const std::vector<double>& weights : m) {
      halves[column].push_back(
          weighted_sum(weights, [&](int64_t row) { return element(row, column); }));
    }
  }
  for (int64_t row = 0; row < std::ssize(m); ++row) {
    for (int64_t column = 0; column < std::ssize(m); ++column)
      visit(row, column, weighted_sum(m[column], [&](int64_t i) { return halves[i][row]; }));
  }
}

// Unlike Op::Max, this is one instruction. A NaN shows in the results anyway.
loop::Expr larger_of(const loop::Expr& a, const loop::Expr& b) { return select(a > b, a, b); }

SquareTransform::Coefficients without_signs(SquareTransform::Coefficients m) {
  for (std::vector<double>& weights : m) {
    for (double& weight : weights) weight = std::abs(weight);
  }
  return m;
}

}  // namespace

loop::Kernel SquareTransform::kernel_for(const Recipe& recipe) {
  loop::KernelDraft k(loop::Lanes::Parallel);
  std::array<SymInt, 3> extents;
  std::array<SymInt, 3> point;
  for (size_t d = 0; d < point.size(); ++d) point[d] = k.parallel(extents[d] = k.size());
  const SquareOperand source(k, point);
  const SquareOperand target(k, point);
  const auto load = [&](int64_t row, int64_t column) {
    return k.load(source.buffer, source.at(row, column));
  };
  std::vector<loop::Expr> results;
  transform_square(recipe.m, load, [&](int64_t row, int64_t column, const loop::Expr& result) {
    k.store(target.buffer, target.at(row, column), results.emplace_back(result));
  });
  const auto magnitude = [&](int64_t row, int64_t column) {
    return apply(loop::Op::Abs, load(row, column));
  };
  const int64_t side = std::ssize(recipe.m);
  const int64_t source_side = std::ssize(recipe.m[0]);
  if (recipe.makes_bounds) {
    loop::Expr largest = magnitude(0, 0);
    for (int64_t i = 1; i < source_side * source_side; ++i)
      largest = larger_of(largest, magnitude(i / source_side, i % source_side));
    k.store(target.buffer, target.at(side, 0), largest);
  }
  if (recipe.most_cancellation == 0) return k.kernel();

  const loop::Expr total =
      weighted_sum(std::vector<double>(results.size(), 1), [&](int64_t i) { return results[i]; });
  const loop::Expr zero = like(total, 0);
  k.check(0, total * zero == zero, k.value(0), k.value(0));

  // Each square leaves the sum of what its doubtful results would be without cancellation.
  std::optional<loop::Expr> least;
  if (recipe.weight_of_bound != 0)
    least = load(source_side, 0) * like(zero, recipe.weight_of_bound);
  const loop::Expr rows = k.value(k.size() - (point[0] * side));
  const loop::Expr columns = k.value(k.size() - (point[1] * side));
  loop::Expr doubts = zero;
  transform_square(
      without_signs(recipe.m), magnitude, [&](int64_t row, int64_t column, const loop::Expr& sum) {
        const loop::Expr uncancelled = least ? larger_of(sum, *least) : sum;
        const loop::Expr counts = (k.value(row) < rows) & (k.value(column) < columns);
        const loop::Expr share = select(counts, like(zero, 1 / recipe.most_cancellation), zero);
        const loop::Expr size = apply(loop::Op::Abs, results[(row * side) + column]);
        doubts = select(size < uncancelled * share, doubts + uncancelled, doubts);
      });
  k.store(k.buffer(DType::Float32), (((point[0] * extents[1]) + point[1]) * extents[2]) + point[2],
          doubts);
  return k.kernel();
}

bool SquareTransform::launch(const Squares& source, const Squares& target, const Extents& extents,
                             const Checks& checks) const {
  std::array<Word, 13> parameters = {extents.grid_rows, extents.grid_columns, extents.run};
  Word* next = &parameters[3];
  for (const Squares* squares : {&source, &target}) {
    for (const int64_t bytes : {squares->row_stride, squares->column_stride,
                                squares->grid_row_stride, squares->grid_column_stride}) {
      *next++ = bytes / int64_t{sizeof(float)};
    }
  }
  *next++ = checks.rows;
  *next = checks.columns;
  const std::array<void*, 3> buffers = {source.data, target.data, checks.scratch};
  loop::Failure failure;
  code_->entry(buffers.data(), parameters.data(), 0, 1, &failure);
  return failure.check < 0;
}

bool SquareTransform::run(const Squares& source, const Squares& target, const Extents& extents,
                          const Checks& checks) const {
  if (!launch(source, target, extents, checks)) return false;
  // Nearly all are zeros, which memcmp passes fastest.
  constexpr int64_t at_once = 64;
  static constexpr std::array<std::byte, at_once * sizeof(float)> zeros = {};
  const auto* doubts = reinterpret_cast<const float*>(checks.scratch);
  const int64_t count = extents.grid_rows * extents.grid_columns * extents.run;
  for (int64_t first = 0; first < count; first += at_once) {
    const int64_t end = std::min(first + at_once, count);
    const std::byte* bytes = checks.scratch + (first * sizeof(float));
    if (std::memcmp(bytes, zeros.data(), (end - first) * sizeof(float)) == 0) continue;
    for (int64_t i = first; i < end; ++i) {
      if (doubts[i] != 0 && !settle_square(target, extents, checks, i, doubts[i])) return false;
    }
  }
  return true;
}

bool SquareTransform::settle_square(const Squares& target, const Extents& extents,
                                    const Checks& checks, int64_t number, float uncancelled) const {
  const int64_t in_run = number % extents.run;
  const int64_t grid_row = number / extents.run / extents.grid_columns;
  const int64_t grid_column = number / extents.run % extents.grid_columns;
  const int64_t top = grid_row * side_;
  const int64_t left = grid_column * side_;
  std::byte* const corner =
      target.data + (grid_row * target.grid_row_stride) + (grid_column * target.grid_column_stride);
  for (int64_t row = 0; row < std::min(side_, checks.rows - top); ++row) {
    for (int64_t column = 0; column < std::min(side_, checks.columns - left); ++column) {
      float& value = reinterpret_cast<float*>(corner + (row * target.row_stride) +
                                              (column * target.column_stride))[in_run];
      if (std::abs(value) * most_cancellation_ < uncancelled &&
          !checks.settle({top + row, left + column, in_run, uncancelled, value})) {
        return false;
      }
    }
  }
  return true;
}

}  // namespace taper::detail::cpu
