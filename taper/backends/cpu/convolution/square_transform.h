#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "taper/backends/cpu/codegen/kernel_compiler.h"

namespace taper::detail::cpu {

/// A grid of squares, each element of which is a run of floats. Strides count bytes.
struct Squares {
  std::byte* data = nullptr;
  int64_t row_stride = 0;  // Within a square.
  int64_t column_stride = 0;
  int64_t grid_row_stride = 0;  // From one square to the next.
  int64_t grid_column_stride = 0;
};

/// `target = m @ source @ m^T`, for each square and each float of the runs. A square may have one
/// more element, its *bound*, which lies where another row would start.
class SquareTransform {
 public:
  using Coefficients = std::vector<std::vector<double>>;

  struct Recipe {
    Coefficients m;
    /// Unless this is zero, results are checked. A result is *doubtful* if it is smaller by this
    /// factor than it would be without any cancellation.
    float most_cancellation = 0;
    /// Whether each target gets a bound: the largest magnitude in its source.
    bool makes_bounds = false;
    /// Unless this is zero, each source has a bound. Without cancellation, a result is then taken
    /// to be at least this multiple of that.
    float weight_of_bound = 0;
  };

  struct Extents {
    int64_t grid_rows = 0;
    int64_t grid_columns = 0;
    int64_t run = 0;
  };

  /// A doubtful result. Rows and columns are counted through the whole grid.
  struct Doubt {
    int64_t row;
    int64_t column;
    int64_t in_run;
    float uncancelled;  // At least what it would be without any cancellation.
    float& value;
  };

  struct Checks {
    /// Of the results that count. Squares at the edge may have more.
    int64_t rows = 0;
    int64_t columns = 0;
    /// With room for one float from each run.
    std::byte* scratch = nullptr;
    std::function<bool(const Doubt&)> settle;
  };

  static loop::Kernel kernel_for(const Recipe& recipe);
  /// `code` is that of the recipe's kernel.
  SquareTransform(const Recipe& recipe, std::shared_ptr<const MachineCode> code)
      : side_(std::ssize(recipe.m)),
        most_cancellation_(recipe.most_cancellation),
        code_(std::move(code)) {}

  void run(const Squares& source, const Squares& target, const Extents& extents) const {
    launch(source, target, extents, {});
  }

  /// For a recipe with checks. Returns false if a result is not finite, or if a doubt is not
  /// settled. Some results are then missing.
  bool run(const Squares& source, const Squares& target, const Extents& extents,
           const Checks& checks) const;

 private:
  bool launch(const Squares& source, const Squares& target, const Extents& extents,
              const Checks& checks) const;
  bool settle_square(const Squares& target, const Extents& extents, const Checks& checks,
                     int64_t number, float uncancelled) const;

  int64_t side_;  // Of a square of results.
  float most_cancellation_;
  std::shared_ptr<const MachineCode> code_;
};

}  // namespace taper::detail::cpu
