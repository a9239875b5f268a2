// Taper's side of the timings of gpu-check. gpu_worker.py is PyTorch's.

#include <fmt/format.h>
#include <taper/taper.h>

#include <cmath>
#include <span>

#include "bench/padding.h"
#include "bench/turns.h"
#include "cli/job.h"
#include "examples/gpt/model.h"

namespace {

using taper::Device;
using taper::Tensor;
using taper::Tensors;
using Words = std::span<const std::string>;
using Work = std::function<Tensors()>;

/// The step of `taper bench`, with the gradients of the names that follow the folder.
Work exported_step(Words words) {
  const std::filesystem::path folder = words[0];
  static const cli::Status status;
  const auto job = std::make_shared<cli::Job>(cli::Options{.command = cli::Command::Bench,
                                                           .model = folder / "model.pt2",
                                                           .inputs = folder / "inputs.safetensors",
                                                           .wrt = {words.begin() + 1, words.end()},
                                                           .device = Device::Cuda},
                                              status);
  status.clear();
  return [job] { return job->step(); };
}

/// The same for an export of the GPT, under autocast, which an export would have to record.
Work bfloat16_gpt_step(Words words) {
  const std::filesystem::path folder = words[0];
  const taper::StateDict weights = taper::load_exported(folder / "model.pt2").state_dict();
  int64_t layers = 0;
  while (weights.contains(fmt::format("blocks.{}.up.weight", layers))) ++layers;
  const auto model = std::make_shared<gpt::Gpt>(layers, weights.at("norm.weight").size(0).value());
  model->load_state_dict(weights);
  model->to(Device::Cuda);
  const taper::StateDict inputs = taper::load_tensors(folder / "inputs.safetensors");
  const auto step = taper::compile([model](const Tensor& tokens, const Tensor& targets) {
    const Tensor loss = (taper::Autocast(taper::DType::BFloat16), model->loss(tokens, targets));
    Tensors results = taper::grad({loss}, model->parameters());
    results.insert(results.begin(), loss.detach());
    return results;
  });
  return [step, tokens = inputs.at("tokens").to(Device::Cuda),
          targets = inputs.at("targets").to(Device::Cuda)] { return step(tokens, targets); };
}

/// On the parameters of a GPT of the given width, in seven chunks, so that nearly all need padding.
template <bool is_padded_first>
Work chunk_cat_step(Words words) {
  constexpr int64_t chunks = 7;
  Tensors tensors;
  for (const Tensor& parameter : gpt::Gpt(4, std::stoi(words[0])).parameters())
    tensors.push_back(taper::ones_like(parameter).to(Device::Cuda));
  return [tensors] {
    return Tensors{is_padded_first ? bench::pad_then_concatenate(tensors, chunks)
                                   : taper::chunk_cat(tensors, 0, chunks)};
  };
}

/// Lets gpu-check see that all systems compute the same.
void print_norms(const Tensors& results) {
  const auto squares = [](const Tensor& x) {
    return taper::square(x.detach().to(Device::Cpu).to(taper::DType::Float64)).sum().item<double>();
  };
  double rest = 0;
  for (const Tensor& result : std::span(results).subspan(1)) rest += squares(result);
  fmt::println(stderr, "norms: {} {}", std::sqrt(squares(results[0])), std::sqrt(rest));
}

void serve(const Work& work, int calls_per_wait, bench::Clock::time_point start) {
  bool is_first = true;
  bench::serve(
      [&] {
        if (std::exchange(is_first, false)) return print_norms(work());
        for (int i = 0; i < calls_per_wait; ++i) work();
        taper::synchronize(Device::Cuda);
      },
      start);
}

void print_profile(const Work& work, int calls) {
  const auto microseconds_since = [](bench::Clock::time_point start) {
    return std::chrono::duration<double, std::micro>(bench::Clock::now() - start).count();
  };
  double on_host = INFINITY;
  double in_all = INFINITY;
  for (int i = 0; i < bench::warmup_steps + calls; ++i) {
    const bench::Clock::time_point start = bench::Clock::now();
    work();
    on_host = std::min(on_host, microseconds_since(start));
    taper::synchronize(Device::Cuda);
    in_all = std::min(in_all, microseconds_since(start));
  }
  fmt::println("one call, at best: {:.1f} us on the host, {:.1f} us with its wait", on_host,
               in_all);
  fmt::println("{} calls fell back to the CPU; the peak memory is {} MiB",
               taper::cuda::fallback_count(), taper::cuda::memory_stats().peak_in_use_bytes >> 20);
  taper::profile(work);
  const taper::Profile profile = taper::profile(work);
  fmt::println("{}\nIn order, each with its launch and a wait:", to_string(profile, 40));
  for (const taper::Profile::Event& event : profile.events)
    fmt::println("{:8.1f} us  {:.90}  {}", 1e6 * event.seconds, event.name, event.sizes);
}

struct Workload {
  std::string_view name;
  std::string_view usage;
  Work (*make)(Words);
};

constexpr std::array<Workload, 4> workloads = {{
    {"exported", "FOLDER [NAME...]", exported_step},
    {"bfloat16-gpt", "FOLDER", bfloat16_gpt_step},
    {"chunk-cat", "WIDTH", chunk_cat_step<false>},
    {"pad-then-concatenate", "WIDTH", chunk_cat_step<true>},
}};

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> args(argv + 1, argv + argc);
  for (const Workload& workload : workloads) {
    if (args.size() < 4 || args[2] != workload.name) continue;
    const int calls = std::stoi(args[1]);
    const bench::Clock::time_point start = bench::Clock::now();
    const Work work = workload.make(Words(args).subspan(3));
    if (args[0] == "serve") {
      serve(work, calls, start);
    } else if (args[0] == "profile") {
      print_profile(work, calls);
    } else if (args[0] == "launch") {
      // No wait follows, so the simulator loads the kernels and runs none.
      for (int i = 0; i < calls; ++i) work();
    } else {
      break;
    }
    return 0;
  }
  for (const Workload& workload : workloads) {
    fmt::println(stderr, "usage: gpu_bench serve|profile|launch CALLS {} {}", workload.name,
                 workload.usage);
  }
  return 2;
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
