#include "taper/cpu/square_transform.h"

#include <array>
#include <cmath>

#include "taper/loop/draft.h"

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

}  // namespace

loop::Kernel SquareTransform::kernel_for(const Coefficients& m, Checks checks) {
  loop::KernelDraft k(loop::Lanes::Parallel);
  std::array<SymInt, 3> point;
  for (SymInt& position : point) position = k.parallel(k.size());
  const SquareOperand source(k, point);
  const SquareOperand target(k, point);

  std::vector<std::vector<loop::Expr>> halves(m[0].size());  // By column, then by row.
  for (int64_t column = 0; column < std::ssize(halves); ++column) {
    for (const std::vector<double>& weights : m) {
      halves[column].push_back(weighted_sum(
          weights, [&](int64_t row) { return k.load(source.buffer, source.at(row, column)); }));
    }
  }
  std::vector<loop::Expr> results;
  for (int64_t row = 0; row < std::ssize(m); ++row) {
    for (int64_t column = 0; column < std::ssize(m); ++column) {
      results.push_back(weighted_sum(m[column], [&](int64_t i) { return halves[i][row]; }));
      k.store(target.buffer, target.at(row, column), results.back());
    }
  }
  if (checks == Checks::Finiteness) {
    const loop::Expr total =
        weighted_sum(std::vector<double>(results.size(), 1), [&](int64_t i) { return results[i]; });
    const loop::Expr zero = like(total, 0);
    k.check(0, total * zero == zero, k.value(0), k.value(0));
  }
  return k.kernel();
}

bool SquareTransform::run(const Squares& source, const Squares& target,
                          const Extents& extents) const {
  std::array<Word, 11> parameters = {extents.grid_rows, extents.grid_columns, extents.run};
  Word* next = &parameters[3];
  for (const Squares* squares : {&source, &target}) {
    for (const int64_t bytes : {squares->row_stride, squares->column_stride,
                                squares->grid_row_stride, squares->grid_column_stride}) {
      *next++ = bytes / int64_t{sizeof(float)};
    }
  }
  const std::array<void*, 2> buffers = {source.data, target.data};
  loop::Failure failure;
  code_->entry(buffers.data(), parameters.data(), 0, 1, &failure);
  return failure.check < 0;
}

}  // namespace taper::detail::cpu
