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
  app.add_option("--sample-bytes", options.sample_bytes, "Length of the sample")->check(count);
  app.add_option("--seed", options.seed, "Decides the first weights, the batches and the sample");
  app.add_option("--threads", options.threads, "All cores by default; results repeat at one count")
      ->check(CLI::Range(1, 4096).description(""));
  app.add_option("--checkpoint", options.checkpoint, "Written every 100 steps and at the end");
  app.add_flag("--resume", options.resume, "Go on from the checkpoint instead of starting anew");
  app.add_flag("--bfloat16", options.bfloat16, "Train under autocast, with products in bfloat16");

  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  return options;
}

}  // namespace gpt
