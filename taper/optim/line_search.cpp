#include "taper/optim/line_search.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace taper::detail {
namespace {

/// The minimum, within [low, high], of the cubic that has the losses and slopes of both points.
double cubic_minimum(const LinePoint& a, const LinePoint& b, double low, double high) {
  const auto [left, right] = a.step <= b.step ? std::pair(&a, &b) : std::pair(&b, &a);
  const double width = right->step - left->step;
  const double mixed = left->slope + right->slope - (3 * (right->loss - left->loss) / width);
  const double root = std::sqrt((mixed * mixed) - (left->slope * right->slope));
  const double share = (right->slope + root - mixed) / (right->slope - left->slope + (2 * root));
  // The cubic may have no minimum.
  if (std::isnan(share)) return (low + high) / 2;
  return std::min(std::max(right->step - (width * share), low), high);
}

class WolfeSearch {
 public:
  WolfeSearch(const std::function<LinePoint(double)>& evaluate, const LinePoint& origin,
              const LineSearchLimits& limits)
      : evaluate_(evaluate), origin_(origin), limits_(limits) {}

  /// Lengthens the step until an acceptable one must lie behind it.
  LinePoint run(double first_step) {
    LinePoint before = origin_;
    LinePoint trial = evaluate_(first_step);
    while (used_ < limits_.evaluations) {
      if (overshoots(trial) || (used_ > 1 && trial.loss >= before.loss))
        return narrow_down(before, trial);
      if (is_flat(trial)) return trial;
      if (trial.slope >= 0) return narrow_down(before, trial);
      const double least = trial.step + (0.01 * (trial.step - before.step));
      const double next = cubic_minimum(before, trial, least, 10 * trial.step);
      before = std::exchange(trial, evaluate_again(next));
    }
    return trial.loss < origin_.loss ? trial : origin_;
  }

 private:
  /// Whether the loss fell by too little. A NaN counts as that, so the search backs away from it.
  bool overshoots(const LinePoint& point) const {
    return !(point.loss <= origin_.loss + (1e-4 * point.step * origin_.slope));
  }
  bool is_flat(const LinePoint& point) const {
    return std::abs(point.slope) <= -0.9 * origin_.slope;
  }

  LinePoint evaluate_again(double step) {
    ++used_;
    return evaluate_(step);
  }

  /// Shrinks the interval between two points.
  LinePoint narrow_down(LinePoint best, LinePoint other) {
    bool was_near_end = false;
    if (other.loss < best.loss) std::swap(best, other);
    while (used_ < limits_.evaluations && std::abs(other.step - best.step) >= limits_.resolution) {
      const auto [low, high] = std::minmax({best.step, other.step});
      double step = cubic_minimum(best, other, low, high);
      // A step near an end gains little, so it is allowed only once in a row.
      const double margin = 0.1 * (high - low);
      const double distance = std::min(high - step, step - low);
      const bool is_moved = distance < margin && (was_near_end || distance <= 0);
      if (is_moved) step = high - step < step - low ? high - margin : low + margin;
      was_near_end = distance < margin && !is_moved;

      LinePoint trial = evaluate_again(step);
      if (overshoots(trial) || trial.loss >= best.loss) {
        other = std::move(trial);
        if (other.loss < best.loss) std::swap(best, other);
        continue;
      }
      if (is_flat(trial)) return trial;
      if (trial.slope * (other.step - best.step) >= 0) other = best;
      best = std::move(trial);
    }
    return best;
  }

  const std::function<LinePoint(double)>& evaluate_;
  const LinePoint& origin_;
  LineSearchLimits limits_;
  int64_t used_ = 0;
};

}  // namespace

LinePoint strong_wolfe_search(const std::function<LinePoint(double step)>& evaluate,
                              const LinePoint& origin, double first_step,
                              const LineSearchLimits& limits) {
  return WolfeSearch(evaluate, origin, limits).run(first_step);
}

}  // namespace taper::detail
