#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <utility>

#include "cli/batches.h"
#include "cli/commands.h"
#include "cli/destination.h"
#include "cli/job.h"
#include "cli/loss.h"
#include "cli/ranks.h"
#include "cli/run_files.h"

namespace cli {
namespace {

namespace optim = taper::optim;

taper::ExportedModule model_to_train(const Options& options, const Status& status) {
  if (!options.train.resume) return load_model(options, status);
  // The command that began the run may name the weights that it began with.
  Options without_weights = options;
  without_weights.weights.reset();
  taper::ExportedModule model = load_model(without_weights, status);
  model.load_state_dict(taper::load_safetensors(*options.out).tensors);
  return model;
}

void check_checkpoint_destination(const Options& options, const Ranks& ranks) {
  const std::filesystem::path path = checkpoint_beside(*options.out, ranks.is_parallel());
  if (!ranks.is_parallel()) return check_destination(path, options);
  if (exists(path)) check_destination(path / "index.safetensors", options);
}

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
    const bool is_line = std::exchange(is_first_, false) || step == steps_ ||
                         (!status_.is_visible() && step % std::max<int64_t>(steps_ / 20, 1) == 0);
    if (!is_line && (!status_.is_visible() || now - shown_ < std::chrono::milliseconds(100)))
      return;
    const std::string text = fmt::format("step {}/{}  loss {:.6g}", step, steps_, total_ / count_);
    if (is_line) {
      status_.clear();
      std::puts(text.c_str());  // Unlike fmt, it does not throw if nobody reads any more.
      std::fflush(stdout);
    }
    status_.show(text, step, steps_);
    shown_ = now;
    total_ = count_ = 0;
  }

 private:
  const Status& status_;
  int64_t steps_;
  bool is_first_ = true;
  double total_ = 0;
  double count_ = 0;
  std::chrono::steady_clock::time_point shown_;
};

[[noreturn]] void diverged(int64_t step, int64_t saved_step, bool has_updated,
                           const Batches& batches) {
  const std::string kept = saved_step == 0
                               ? "Nothing was saved."
                               : fmt::format("The file has the weights of step {}.", saved_step);
  if (const std::optional<std::string> place = batches.find_non_finite()) {
    throw taper::ValueError(fmt::format(
        "step {} gave a value that is not finite, and in the data {}. Remove or replace that, or "
        "lower --lr if the model is meant to take it. {}",
        step, *place, kept));
  }
  if (!has_updated) {
    throw taper::ValueError(fmt::format(
        "the loss of step {} is not finite, before any update. The data is finite, so check the "
        "weights, and that the model can take such values.",
        step));
  }
  throw taper::ValueError(fmt::format(
      "training diverged: step {} gave a value that is not finite. Lower --lr, or pass --clip. {}",
      step, kept));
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
  const taper::ExportedModule model = model_to_train(options, status);
  Batches batches(model, options);
  const Origin origin(model);
  model.to(options.device);
  const std::unique_ptr<const Ranks> ranks = make_ranks(model, settings.parallel);
  if (settings.parallel != "none") {
    taper::refuse_duplicate_runs(
        ranks->count(),
        ranks->is_parallel()
            ? "Use the launcher of the MPI that Taper was built with, or srun --mpi=pmix."
            : "Pass --parallel ddp or fsdp, or --parallel none if each has an --out of its own.");
  }
  check_checkpoint_destination(options, *ranks);
  const bool is_first = ranks->own() == 0;
  taper::manual_seed(options.seed + ranks->own());  // Each rank draws its own dropout masks.
  batches.share_among(ranks->own(), ranks->count());
  Tensors parameters = model.parameters();
  std::erase_if(parameters, [](const Tensor& parameter) { return !parameter.requires_grad(); });
  if (parameters.empty()) throw taper::ValueError("the model has no trainable parameter.");

  const auto optimizer = make_optimizer(parameters, settings);
  const int64_t steps =
      settings.steps.value_or((taper::SymInt(settings.epochs) * batches.steps_per_epoch()).value());
  RunFiles files(options, model, origin, *ranks, batches, *optimizer, steps);
  status.clear();
  const int64_t steps_done = files.restore();
  const int64_t last_step = files.last_step();
  if (is_first && steps_done > 0) fmt::print("going on from step {}\n", steps_done);
  optim::LrScheduler scheduler(*optimizer, optim::linear_warmup(settings.warmup), steps_done);

  const auto compiled_step = taper::compile([&](const Tensors& batch) {
    optimizer->zero_grad();
    const Tensor loss =
        loss_of([&] { return ranks->call_model(batch); }, model.output_names(), batches.size());
    loss.backward();
    if (settings.clip > 0) optim::clip_grad_norm_(parameters, settings.clip);
    optimizer->step();
    optimizer->zero_grad();
    return ranks->mean(loss.detach());
  });
  const auto take_step = [&](int64_t step) {
    try {
      return compiled_step(moved_to(options.device, batches.of_step(step))).item<double>();
    } catch (const taper::DeviceError&) {
      throw;
    } catch (const taper::Error& error) {
      if (compiled_step.compile_count() == 0) throw;
      // The program is sound, so the values are at fault, such as a label that is out of range.
      throw taper::ValueError(fmt::format("{}\nThat was step {}, on {} of the data.", error.what(),
                                          step, batches.describe_step(step)));
    }
  };

  int64_t saved_step = 0;
  taper::Autosave autosave(
      [&](int64_t step) {
        if (!are_finite(parameters)) diverged(step, saved_step, true, batches);
        files.save(step);
        saved_step = step;
      },
      {.steps = settings.save_every, .seconds = settings.save_seconds, .highest = [&](int number) {
         return ranks->highest(number);
       }});
  LossReport report(status, last_step);
  status.show("compiling");
  for (int64_t step = steps_done + 1; step <= last_step && !autosave.is_stopped(); ++step) {
    const double loss = take_step(step);
    if (!std::isfinite(loss)) diverged(step, saved_step, step > 1, batches);
    scheduler.step();
    autosave.after_step(step, last_step);
    if (is_first) report.add(step, loss);
  }
  status.clear();
  if (!is_first || saved_step == 0) return;
  std::puts(
      fmt::format("saved the weights of step {} to {}", saved_step, options.out->string()).c_str());
  autosave.end_if_stopped();
}

}  // namespace cli
