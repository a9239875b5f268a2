#pragma once

#include <cstdint>
#include <functional>
#include <iterator>
#include <optional>
#include <utility>
#include <vector>

#include "taper/core/base/export.h"
#include "taper/core/tensor/tensor.h"
#include "taper/nn/state_dict.h"

TAPER_API_BEGIN

namespace taper::data {

struct DataLoaderOptions {
  int64_t batch_size = 1;
  /// Takes the samples in another order in each epoch.
  bool shuffle = false;
  /// Leaves out a last batch that would be smaller.
  bool drop_last = false;
  /// Decides the orders. If it is left out, the random generator draws it.
  std::optional<int64_t> seed;
};

/// Cuts a data set into batches, on the calling thread. A loop over it runs to the end of the
/// current epoch:
///
///     data::DataLoader loader({inputs, targets}, {.batch_size = 32, .shuffle = true});
///     while (loader.epoch() < 10) {
///       for (const Tensors& batch : loader) step(batch[0], batch[1]);
///     }
///
/// A batch is a copy, and counts as done once it is handed out. So a loader that is saved after a
/// training step goes on with the next batch.
class DataLoader {
 public:
  class Iterator;

  /// Sample `i` is row `i` of each tensor.
  explicit DataLoader(Tensors tensors, const DataLoaderOptions& options = {});
  /// `sample(i)` gives the tensors of one of `samples` samples, and a batch stacks them.
  DataLoader(int64_t samples, std::function<Tensors(int64_t index)> sample,
             const DataLoaderOptions& options = {});
  DataLoader(DataLoader&&) = default;
  DataLoader& operator=(DataLoader&&) = default;
  ~DataLoader() = default;

  /// The number of batches in an epoch.
  int64_t size() const;
  /// The number of finished epochs.
  int64_t epoch() const { return batches_done() / size(); }

  /// The next batch, which after an epoch's last is the first of the next epoch.
  Tensors next();
  Iterator begin();
  static std::default_sentinel_t end() { return {}; }

  /// "seed", and the number of "batches" so far. The tensors share the loader's memory.
  StateDict state_dict() const;
  /// Copies the values in. Unless all names and sizes agree, it throws and changes nothing.
  void load_state_dict(const StateDict& state) const;

 private:
  using Gather = std::function<Tensors(const std::vector<int64_t>& indices)>;

  void start(int64_t samples, Gather gather);
  int64_t batches_done() const;
  const std::vector<int64_t>& order_of(int64_t epoch);

  DataLoaderOptions options_;
  int64_t samples_ = 0;
  Gather gather_;
  Tensor seed_;
  Tensor batches_;
  std::vector<int64_t> order_;
  /// The seed and the epoch that `order_` was made for.
  std::optional<std::pair<int64_t, int64_t>> order_key_;
};

class DataLoader::Iterator {
 public:
  const Tensors& operator*() const { return batch_; }
  Iterator& operator++();
  bool operator==(std::default_sentinel_t /*end*/) const { return batch_.empty(); }

 private:
  friend class DataLoader;

  explicit Iterator(DataLoader& loader);

  DataLoader* loader_;
  int64_t epoch_;
  /// Empty at the end.
  Tensors batch_;
};

}  // namespace taper::data

TAPER_API_END
