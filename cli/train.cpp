#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cmath>
#include <csignal>
#include <numeric>
#include <random>

#include "cli/commands.h"
#include "cli/job.h"
#include "cli/ranks.h"

namespace cli {
namespace {

namespace optim = taper::optim;

/// Cuts shuffled batches along the first dimension. The first input that has one decides how many
/// rows there are, and any input with another number of them goes whole into each batch.
/// All ranks shuffle alike, and take consecutive batches.
class Batches {
 public:
  Batches(const taper::ExportedModule& model, const Options& options, const Ranks& ranks)
      : data_(model.order_inputs(load_tensors(options.train.data))),
        random_(options.seed),
        ranks_(ranks) {
    const auto first = std::ranges::find_if(data_, [](const Tensor& x) { return x.dim() > 0; });
    if (first == data_.end()) throw taper::ShapeError("the data has no rows to cut batches from.");
    order_.resize(first->size(0).value());
    std::iota(order_.begin(), order_.end(), 0);
    size_ = options.train.batch_size ? *options.train.batch_size
                                     : exported_batch_size(model, first - data_.begin());
    if (size_ == 0 || rows() < rows_per_step()) {
      throw taper::ShapeError(fmt::format(
          "the data has {} rows, and a batch takes {}{}. Give more data, or another --batch-size.",
          rows(), size_,
          ranks.count() > 1 ? fmt::format(" on each of {} ranks", ranks.count()) : ""));
    }
    next_ = rows();
  }

  int64_t rows() const { return std::ssize(order_); }
  int64_t rows_per_step() const { return size_ * ranks_.count(); }

  /// Rows that do not fill a batch wait for the next shuffle.
  Tensors next() {
    if (next_ + rows_per_step() > rows()) {
      std::ranges::shuffle(order_, random_);
      next_ = 0;
    }
    const auto begin = order_.begin() + next_ + (ranks_.own() * size_);
    next_ += rows_per_step();
    const Tensor chosen = taper::tensor(std::vector(begin, begin + size_));
    Tensors batch;
    for (const Tensor& whole : data_) {
      const bool has_rows = whole.dim() > 0 && whole.size(0) == rows();
      batch.push_back(has_rows ? taper::index_select(whole, 0, chosen) : whole);
    }
    return batch;
  }

 private:
  static int64_t exported_batch_size(const taper::ExportedModule& model, size_t input) try {
    return model.order_inputs(model.sample_inputs())[input].size(0).value();
  } catch (const taper::Error& error) {
    throw taper::ValueError(fmt::format("{}\nPass --batch-size.", error.what()));
  }

  Tensors data_;
  std::mt19937_64 random_;
  const Ranks& ranks_;
  std::vector<int64_t> order_;
  int64_t size_ = 0;
  int64_t next_ = 0;
};

std::unique_ptr<optim::Optimizer> make_optimizer(const Tensors& parameters,
                                                 const TrainOptions& options) {
  if (options.optimizer == "sgd") {
    return std::make_unique<optim::SGD>(
        parameters, optim::SGDOptions{.lr = options.lr,
                                      .momentum = options.momentum,
                                      .weight_decay = options.weight_decay.value_or(0)});
  }
  optim::AdamWOptions adamw{.lr = options.lr};
  adamw.weight_decay = options.weight_decay.value_or(adamw.weight_decay);
  return std::make_unique<optim::AdamW>(parameters, adamw);
}

/// Reports the mean loss since the last report: often on a terminal, and in twenty lines elsewhere.
class LossReport {
 public:
  LossReport(const Status& status, int64_t steps) : status_(status), steps_(steps) {}

  void add(int64_t step, double loss) {
    total_ += loss;
    ++count_;
    const auto now = std::chrono::steady_clock::now();
    const bool is_line = step == 1 || step == steps_ ||
                         (!status_.is_visible() && step % std::max<int64_t>(steps_ / 20, 1) == 0);
    if (!is_line && (!status_.is_visible() || now - shown_ < std::chrono::milliseconds(100)))
      return;
    const std::string text = fmt::format("step {}/{}  loss {:.6g}", step, steps_, total_ / count_);
    if (is_line) {
      status_.clear();
      fmt::print("{}\n", text);
      std::fflush(stdout);
    }
    status_.show(text, step, steps_);
    shown_ = now;
    total_ = count_ = 0;
  }

 private:
  const Status& status_;
  int64_t steps_;
  double total_ = 0;
  double count_ = 0;
  std::chrono::steady_clock::time_point shown_;
};

std::atomic<int> stop_signal = 0;

/// The first signal lets the step finish, and a second one ends the process at once.
void defer_stop_signals() {
  struct sigaction action = {};
  action.sa_handler = [](int signal) { stop_signal = signal; };
  action.sa_flags = SA_RESETHAND | SA_RESTART;
  sigaction(SIGINT, &action, nullptr);
  sigaction(SIGTERM, &action, nullptr);
}

[[noreturn]] void diverged(int64_t step, int64_t saved_step) {
  throw taper::ValueError(fmt::format(
      "training diverged: step {} gave a value that is not finite. Lower --lr, or pass --clip. {}",
      step,
      saved_step == 0 ? "Nothing was saved."
                      : fmt::format("The file has the weights of step {}.", saved_step)));
}

bool are_finite(const Tensors& tensors) {
  const taper::NoGrad no_grad;
  return std::ranges::all_of(
      tensors, [](const Tensor& x) { return taper::all(taper::isfinite(x)).item<bool>(); });
}

}  // namespace

void train(const Options& options) {
  const TrainOptions& settings = options.train;
  check_destination(*options.out, options);
  const Status status;
  const taper::ExportedModule model = load_model(options, status);
  const std::unique_ptr<const Ranks> ranks = make_ranks(model, settings.parallel);
  const bool is_first = ranks->own() == 0;
  taper::manual_seed(options.seed + ranks->own());  // Each rank draws its own dropout masks.
  Batches batches(model, options, *ranks);
  Tensors parameters = model.parameters();
  std::erase_if(parameters, [](const Tensor& parameter) { return !parameter.requires_grad(); });
  if (parameters.empty()) throw taper::ValueError("the model has no trainable parameter.");

  const auto optimizer = make_optimizer(parameters, settings);
  optim::LrScheduler scheduler(*optimizer,
                               optim::linear_warmup(std::max<int64_t>(settings.warmup, 1)));
  const auto compiled_step = taper::compile([&](const Tensors& batch) {
    optimizer->zero_grad();
    const Tensor loss = objective_of(ranks->call_model(batch)).mean();
    loss.backward();
    if (settings.clip) optim::clip_grad_norm_(parameters, *settings.clip);
    optimizer->step();
    optimizer->zero_grad();
    return ranks->mean(loss.detach());
  });

  const int64_t steps = settings.steps.value_or(
      (taper::SymInt(settings.epochs) * (batches.rows() / batches.rows_per_step())).value());
  LossReport report(status, steps);
  int64_t saved_step = 0;
  int stopped_by = 0;
  status.show("compiling");
  for (int64_t step = 1; step <= steps; ++step) {
    const auto loss = compiled_step(batches.next()).item<double>();
    if (!std::isfinite(loss)) diverged(step, saved_step);
    if (step == 1) defer_stop_signals();
    scheduler.step();
    if (is_first) report.add(step, loss);
    stopped_by = ranks->highest(stop_signal);
    const bool stops = stopped_by != 0;
    if (step % settings.save_every != 0 && step != steps && !stops) continue;
    if (!are_finite(parameters)) diverged(step, saved_step);
    const taper::StateDict weights = ranks->gather_weights();
    if (is_first) {
      taper::save_safetensors(*options.out, weights,
                              {{"format", "pt"}, {"step", std::to_string(step)}});
    }
    saved_step = step;
    if (stops) break;
  }
  status.clear();
  // The first rank to end by a signal would take the others with it.
  if (!is_first) return;
  fmt::print("saved the weights of step {} to {}\n", saved_step, options.out->string());
  // A shell should see that the run was cut short.
  if (saved_step < steps) {
    std::fflush(stdout);
    std::signal(stopped_by, SIG_DFL);
    std::raise(stopped_by);
  }
}

}  // namespace cli
