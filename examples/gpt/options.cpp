#include "examples/gpt/options.h"

#include <CLI/CLI.hpp>

namespace gpt {

std::variant<Options, int> parse_options(int argc, char** argv, Options defaults) {
  Options options = std::move(defaults);
  const CLI::Validator count = CLI::Range(0, 1'000'000'000).description("");

  CLI::App app("Trains a small GPT on the bytes of a text, holding out its last tenth.",
               "./dev demo");
  app.option_defaults()->always_capture_default();
  app.add_option("FILE", options.file, "The text; Taper's own sources by default");
  app.add_option("--steps", options.steps, "Train up to this step")->check(count);
  app.add_option("--batch-size", options.batch_size, "Sequences in a step, on each rank")
      ->check(CLI::Range(1, 65536).description(""));
  app.add_option("--sample-bytes", options.sample_bytes, "Length of the sample")->check(count);
  app.add_option("--seed", options.seed, "Decides the first weights, the batches and the sample");
  app.add_option_function<std::string>(
         "--device",
         [&options](const std::string& name) {
           options.device = name == "cuda" ? taper::Device::Cuda : taper::Device::Cpu;
         },
         "Where to compute; cpu by default")
      ->check(CLI::IsMember({"cpu", "cuda"}));
  app.add_option("--threads", options.threads, "All cores by default; results repeat at one count")
      ->check(CLI::Range(1, 4096).description(""));
  const CLI::Option* checkpoint = app.add_option("--checkpoint", options.checkpoint,
                                                 "A file, or under --parallel a folder of shards");
  app.add_option("--save-every", options.save_every, "Steps between checkpoints")
      ->check(CLI::Range(1, 1'000'000'000).description(""));
  app.add_option("--save-seconds", options.save_seconds, "And the time between them")
      ->check(CLI::Range(0.0, 1e9).description(""));
  app.add_flag("--resume", options.resume, "Go on from the checkpoint instead of starting anew");
  app.add_flag("--bfloat16", options.bfloat16, "Train under autocast, with products in bfloat16");
  std::string parallel;
  app.add_option("--parallel", parallel, "Under mpirun or srun, replicate or shard the model")
      ->check(CLI::IsMember({"ddp", "fsdp", "none"}));

  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  options.is_independent = parallel == "none";
  if (!parallel.empty() && !options.is_independent) {
    options.parallel = parallel == "ddp" ? Parallel::Ddp : Parallel::Fsdp;
    if (checkpoint->empty()) options.checkpoint.replace_extension();
  }
  return options;
}

}  // namespace gpt
