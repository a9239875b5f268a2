#pragma once

#include <optional>

#include "cli/job.h"

namespace cli {

/// Cuts shuffled batches along the first dimension of the data. The first input that has one
/// decides how many rows there are. An input that the model takes whole goes into each batch.
class Batches {
 public:
  /// Throws, naming the inputs, if their rows do not match.
  Batches(const taper::ExportedModule& model, const Options& options);

  /// All ranks shuffle alike, and take consecutive batches. Throws if the rows are too few.
  void share_among(int64_t own_rank, int64_t ranks);

  int64_t size() const { return size_; }
  int64_t rows_per_step() const { return size_ * ranks_; }
  /// Rows that do not fill a batch wait for the next shuffle.
  int64_t steps_per_epoch() const { return rows_ / rows_per_step(); }
  std::string digest() const;

  /// This rank's batch, which depends only on the seed and the step. Steps count from 1.
  Tensors of_step(int64_t step);
  /// The numbers of its rows, for a message.
  std::string describe_step(int64_t step);
  /// Where the data has a NaN, or else an infinity, as in `"x" has a NaN in row 5`.
  std::optional<std::string> find_non_finite() const;

 private:
  std::vector<int64_t> rows_of_step(int64_t step);
  Tensors cut(const std::vector<int64_t>& rows) const;
  void choose_cut_inputs(const taper::ExportedModule& model, const Tensors& exported, size_t first);

  std::vector<std::string> names_;
  Tensors data_;
  std::vector<bool> is_cut_;
  uint64_t seed_;
  int64_t rows_ = 0;
  int64_t size_ = 0;
  int64_t own_rank_ = 0;
  int64_t ranks_ = 1;
  std::optional<int64_t> epoch_;
  std::vector<int64_t> order_;
};

}  // namespace cli
