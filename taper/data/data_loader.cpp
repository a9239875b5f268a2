#include "taper/data/data_loader.h"

#include <algorithm>
#include <numeric>
#include <random>

#include "taper/compiler/trace/assume.h"
#include "taper/core/base/fail.h"
#include "taper/ops/ops.h"

namespace taper::data {
namespace {

using detail::fail;

int64_t count_rows(const Tensors& tensors) {
  if (tensors.empty()) fail<ValueError>("DataLoader: there are no tensors");
  for (const Tensor& x : tensors) {
    if (x.dim() == 0 || x.size(0) != tensors.front().size(0)) {
      fail<ShapeError>("DataLoader: the tensors {} and {} must each have a row for each sample",
                       tensors.front().sizes(), x.sizes());
    }
  }
  return tensors.front().size(0).value();
}

Tensors stack_samples(const std::function<Tensors(int64_t)>& sample,
                      const std::vector<int64_t>& indices) {
  std::vector<Tensors> columns;
  for (const int64_t index : indices) {
    const Tensors parts = sample(index);
    if (columns.empty()) columns.resize(parts.size());
    if (parts.empty() || parts.size() != columns.size()) {
      fail<ValueError>(
          "DataLoader: sample {} has {} tensors, but all must have equally many, and at least one",
          index, parts.size());
    }
    for (size_t i = 0; i < parts.size(); ++i) columns[i].push_back(parts[i]);
  }
  Tensors batch;
  for (const Tensors& column : columns) batch.push_back(stack(column));
  return batch;
}

}  // namespace

DataLoader::DataLoader(Tensors tensors, const DataLoaderOptions& options) : options_(options) {
  const int64_t samples = count_rows(tensors);
  start(samples, [tensors = std::move(tensors)](const std::vector<int64_t>& indices) {
    const Tensor rows = tensor(indices);
    Tensors batch;
    for (const Tensor& x : tensors) batch.push_back(x.index_select(0, rows.to(x.device())));
    return batch;
  });
}

DataLoader::DataLoader(int64_t samples, std::function<Tensors(int64_t index)> sample,
                       const DataLoaderOptions& options)
    : options_(options) {
  if (!sample) fail<ValueError>("DataLoader: the function that gives a sample is empty");
  start(samples, [sample = std::move(sample)](const std::vector<int64_t>& indices) {
    return stack_samples(sample, indices);
  });
}

void DataLoader::start(int64_t samples, Gather gather) {
  detail::refuse_while_tracing("constructing a data loader");
  samples_ = samples;
  gather_ = std::move(gather);
  if (options_.batch_size < 1 || samples < 1 || size() == 0) {
    fail<ValueError>("DataLoader: {} samples make no batch of {}", samples, options_.batch_size);
  }
  const DefaultDevice host(Device::Cpu);
  const bool draws = options_.shuffle && !options_.seed;
  seed_ = draws ? randint(int64_t{1} << 32, {}) : scalar_tensor(options_.seed.value_or(0));
  batches_ = zeros({}, DType::Int64);
}

int64_t DataLoader::size() const {
  const bool has_rest = !options_.drop_last && samples_ % options_.batch_size != 0;
  return (samples_ / options_.batch_size) + int{has_rest};
}

int64_t DataLoader::batches_done() const {
  detail::refuse_while_tracing("using a data loader");
  const auto done = batches_.item<int64_t>();
  if (done < 0) fail<ValueError>("DataLoader: the loaded state counts {} batches", done);
  return done;
}

const std::vector<int64_t>& DataLoader::order_of(int64_t epoch) {
  const std::pair key(seed_.item<int64_t>(), epoch);
  if (order_key_ == key) return order_;
  order_.resize(samples_);
  std::iota(order_.begin(), order_.end(), 0);
  // The standard fixes this engine's numbers but not std::shuffle's use of them, and a checkpoint
  // must give the same order to every build.
  std::seed_seq words = {key.first, key.first >> 32, epoch, epoch >> 32};
  std::mt19937_64 engine(words);
  for (size_t left = order_.size(); left > 1; --left)
    std::swap(order_[left - 1], order_[engine() % left]);
  order_key_ = key;
  return order_;
}

Tensors DataLoader::next() {
  const int64_t done = batches_done();
  const int64_t first = (done % size()) * options_.batch_size;
  std::vector<int64_t> indices(std::min(options_.batch_size, samples_ - first));
  if (options_.shuffle) {
    std::copy_n(order_of(done / size()).begin() + first, indices.size(), indices.begin());
  } else {
    std::iota(indices.begin(), indices.end(), first);
  }
  Tensors batch = gather_(indices);
  batches_.add_(1);
  return batch;
}

DataLoader::Iterator DataLoader::begin() { return Iterator(*this); }

StateDict DataLoader::state_dict() const {
  return {{"seed", seed_.detach()}, {"batches", batches_.detach()}};
}

void DataLoader::load_state_dict(const StateDict& state) const {
  detail::copy_state(state_dict(), state, "the state dict does not fit this DataLoader");
}

DataLoader::Iterator::Iterator(DataLoader& loader)
    : loader_(&loader), epoch_(loader.epoch()), batch_(loader.next()) {}

DataLoader::Iterator& DataLoader::Iterator::operator++() {
  batch_ = loader_->epoch() == epoch_ ? loader_->next() : Tensors();
  return *this;
}

}  // namespace taper::data
