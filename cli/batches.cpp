#include "cli/batches.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>
#include <random>

#include "cli/digest.h"

namespace cli {
namespace {

/// The inputs of the export. A file may have none, and `--batch-size` then stands in for them.
Tensors exported_inputs(const taper::ExportedModule& model, const TrainOptions& options) try {
  return model.order_inputs(model.sample_inputs());
} catch (const taper::Error& error) {
  if (options.batch_size) return {};
  throw taper::ValueError(fmt::format("{}\nPass --batch-size.", error.what()));
}

bool accepts(const taper::ExportedModule& model, const Tensors& inputs) try {
  const taper::NoGrad no_grad;
  taper::fx::trace([&](const Tensors& traced) { model(traced); }, inputs);
  return true;
} catch (const taper::Error&) {
  return false;
}

int64_t first_size(const Tensor& x) { return x.dim() > 0 ? x.size(0).value() : -1; }

}  // namespace

Batches::Batches(const taper::ExportedModule& model, const Options& options)
    : names_(model.input_names()),
      data_(model.order_inputs(load_tensors(options.train.data))),
      seed_(options.seed) {
  const size_t first =
      std::ranges::find_if(data_, [](const Tensor& x) { return x.dim() > 0; }) - data_.begin();
  if (first == data_.size()) throw taper::ShapeError("the data has no rows to cut batches from.");
  rows_ = first_size(data_[first]);
  const Tensors exported = exported_inputs(model, options.train);
  size_ = options.train.batch_size ? *options.train.batch_size : exported[first].size(0).value();
  choose_cut_inputs(model, exported, first);
}

void Batches::choose_cut_inputs(const taper::ExportedModule& model, const Tensors& exported,
                                size_t first) {
  std::optional<size_t> suspect;
  for (size_t i = 0; i < data_.size(); ++i) {
    const int64_t rows = first_size(data_[i]);
    const bool had_batch_rows =
        exported.empty() ? rows == size_ : first_size(exported[i]) == first_size(exported[first]);
    // A shared input may have as many rows as the data by chance.
    const bool is_shared = !had_batch_rows && !exported.empty() && first_size(exported[i]) == rows;
    is_cut_.push_back(rows == rows_ && !is_shared);
    if (had_batch_rows && rows >= 0 && rows != rows_ && !suspect) suspect = i;
  }
  if (!suspect) return;

  // It may have had a batch's rows by chance, too. Then the model takes it with other batches.
  const auto fits_batch_of = [&](int64_t size) {
    return size > 0 && rows_ > 0 && accepts(model, cut(std::vector<int64_t>(size)));
  };
  if (fits_batch_of(size_) && (fits_batch_of(size_ + 1) || fits_batch_of(size_ - 1))) return;
  throw taper::ShapeError(fmt::format(
      "the data has {} rows of {:?}, but {} of {:?}. Give each a row per example. To use one whole "
      "in each batch, export the model with a batch size that is dynamic, or is not its first "
      "size.",
      rows_, names_[first], first_size(data_[*suspect]), names_[*suspect]));
}

void Batches::share_among(int64_t own_rank, int64_t ranks) {
  own_rank_ = own_rank;
  ranks_ = ranks;
  if (size_ > 0 && rows_ >= rows_per_step()) return;
  throw taper::ShapeError(fmt::format(
      "the data has {} rows, and a batch takes {}{}. Give more data, or another --batch-size.",
      rows_, size_, ranks > 1 ? fmt::format(" on each of {} ranks", ranks) : ""));
}

std::string Batches::digest() const {
  taper::StateDict named;
  for (size_t i = 0; i < data_.size(); ++i) named[names_[i]] = data_[i];
  return digest_of_tensors(named);
}

std::vector<int64_t> Batches::rows_of_step(int64_t step) {
  const int64_t epoch = (step - 1) / steps_per_epoch();
  if (epoch_ != epoch) {
    // The odd factor keeps the later epochs of one seed apart from the first of the next.
    std::mt19937_64 random(seed_ + (static_cast<uint64_t>(epoch) * 0x9E3779B97F4A7C15));
    order_.resize(rows_);
    std::iota(order_.begin(), order_.end(), 0);
    std::ranges::shuffle(order_, random);
    epoch_ = epoch;
  }
  const auto begin =
      order_.begin() + ((step - 1) % steps_per_epoch() * rows_per_step()) + (own_rank_ * size_);
  return {begin, begin + size_};
}

Tensors Batches::cut(const std::vector<int64_t>& rows) const {
  const Tensor chosen = taper::tensor(rows);
  Tensors batch;
  for (size_t i = 0; i < data_.size(); ++i)
    batch.push_back(is_cut_[i] ? taper::index_select(data_[i], 0, chosen) : data_[i]);
  return batch;
}

Tensors Batches::of_step(int64_t step) { return cut(rows_of_step(step)); }

std::string Batches::describe_step(int64_t step) {
  constexpr size_t most_shown = 32;
  std::vector<int64_t> rows = rows_of_step(step);
  const bool is_shortened = rows.size() > most_shown;
  std::ranges::sort(rows);
  if (is_shortened) rows.resize(most_shown);
  return fmt::format("rows {}{}", fmt::join(rows, ", "), is_shortened ? ", ..." : "");
}

std::optional<std::string> Batches::find_non_finite() const {
  for (const bool wants_nan : {true, false}) {
    for (size_t i = 0; i < data_.size(); ++i) {
      const Tensor& x = data_[i];
      // Infinities are what a shared mask is made of.
      if (!is_floating(x.dtype()) || x.numel() == 0 || (!wants_nan && !is_cut_[i])) continue;
      const Tensor is_bad = wants_nan ? taper::isnan(x) : taper::isinf(x);
      const Tensor rows =
          taper::nonzero(taper::any(is_bad.reshape({is_cut_[i] ? rows_ : 1, -1}), 1));
      if (rows.numel() == 0) continue;
      return fmt::format("{:?} has {}{}", names_[i], wants_nan ? "a NaN" : "an infinity",
                         is_cut_[i] ? fmt::format(" in row {}", rows[0].item<int64_t>()) : "");
    }
  }
  return std::nullopt;
}

}  // namespace cli
