#include "cli/options.h"

#include <CLI/CLI.hpp>
#include <cmath>

namespace cli {
namespace {

/// Unlike CLI11's own ranges, it refuses NaN, and speaks of no limit that nobody meant.
CLI::Validator at_least(double least) {
  const auto complain = [least](const std::string& text) -> std::string {
    // CLI11 would drop it, and read 0,001 as 1.
    if (text.find(',') != std::string::npos) return "needs a number without a comma, not " + text;
    double value = 0;
    if (CLI::detail::lexical_cast(text, value) && value >= least && value <= 1e12) return {};
    return "needs a number from " + std::to_string(std::lround(least)) + " up, but got " + text;
  };
  return {complain, ""};
}

CLI::App& add_command(CLI::App& app, Options& options, Command command, const std::string& name,
                      const std::string& description) {
  CLI::App& parser = *app.add_subcommand(name, description);
  parser.callback([&options, command] { options.command = command; });
  parser.add_option("MODEL", options.model, "A .pt2 file from torch.export.save")->required();
  CLI::Option* weights =
      parser.add_option("--weights", options.weights,
                        "A state dict or a checkpoint to use instead of the model's own");
  parser
      .add_option("--weights-prefix", options.weights_prefix,
                  "Which weights to take if that file has several sets, such as model or ema")
      ->needs(weights);
  if (command != Command::Export) {
    parser
        .add_option_function<std::string>(
            "--device",
            [&options](const std::string& device) {
              options.device = device == "cuda" ? taper::Device::Cuda : taper::Device::Cpu;
            },
            "Where to compute; cpu by default")
        ->check(CLI::IsMember({"cpu", "cuda"}));
  }
  parser.add_option("--threads", options.threads, "All cores by default")
      ->check(CLI::Range(1, 4096).description(""));
  parser.add_option("--seed", options.seed, "Decides random operators and the order of batches")
      ->capture_default_str();
  if (command == Command::Train) return parser;

  parser.add_option("--inputs", options.inputs,
                    "A file of tensors keyed by forward's argument names; by default, the inputs "
                    "of the export");
  CLI::Option* grads = parser.add_flag(
      "--grads", options.grads,
      "Differentiate the first output's sum for each trainable parameter and floating input");
  parser.add_option("--wrt", options.wrt, "The same, but only for these")
      ->type_name("A,B")
      ->delimiter(',')
      ->transform([](const std::string& name) { return CLI::detail::trim_copy(name); })
      ->allow_extra_args(false)
      ->excludes(grads);
  return parser;
}

void add_train_options(CLI::App& parser, Options& options) {
  TrainOptions& train = options.train;
  const auto number = [&](const char* name, auto& value, double least, const char* description) {
    return parser.add_option(name, value, description)->check(at_least(least));
  };
  parser
      .add_option("--data", train.data, "A file of tensors keyed as the inputs, a row per example")
      ->required();
  parser.add_option("--out", options.out, "Where to save the weights, as safetensors")->required();
  parser.option_defaults()->always_capture_default();
  parser.add_option("--optimizer", train.optimizer)->check(CLI::IsMember({"adamw", "sgd"}));
  number("--lr", train.lr, 0, "The learning rate");
  number("--weight-decay", train.weight_decay, 0, "By default 0.01 for adamw and 0 for sgd");
  number("--momentum", train.momentum, 0, "For sgd");
  number("--clip", train.clip, 0, "Limit the norm of the gradients; 0 sets no limit");
  number("--warmup", train.warmup, 0, "Steps over which the learning rate rises");
  number("--batch-size", train.batch_size, 1, "By default, that of the export");
  CLI::Option* epochs = number("--epochs", train.epochs, 1, "Passes over the data");
  number("--steps", train.steps, 1, "Batches to train on, instead of --epochs")->excludes(epochs);
  number("--save-every", train.save_every, 1, "Steps between checkpoints");
  number("--save-seconds", train.save_seconds, 0, "And the time between them");
  parser.add_flag("--resume", train.resume,
                  "Go on with the run of --out, up to --steps or --epochs in all");
  parser
      .add_option("--parallel", train.parallel,
                  "Under mpirun or srun, replicate or shard the model; each rank takes a batch")
      ->check(CLI::IsMember({"ddp", "fsdp", "none"}));
  parser.parse_complete_callback([&train] {
    if (train.momentum != 0 && train.optimizer != "sgd") {
      throw CLI::ValidationError("--momentum", "needs --optimizer sgd");
    }
  });
}

}  // namespace

std::variant<Options, int> parse_options(int argc, char** argv) {
  Options options;
  CLI::App app("Runs, differentiates and trains PyTorch's exported models, without Python.",
               "taper");
  app.set_version_flag("--version", "taper " TAPER_VERSION);
  app.require_subcommand(0, 1);

  add_command(app, options, Command::Run, "run", "Compute a model's outputs and gradients")
      .add_option("--out", options.out, "Save the results as safetensors instead of printing them");

  CLI::App& bench = add_command(app, options, Command::Bench, "bench", "Time a model's step");
  bench.add_option("--seconds", options.seconds, "Time spent timing")
      ->capture_default_str()
      ->check(at_least(0));
  bench.add_flag("--json", options.json, "Print one line of JSON");

  add_train_options(
      add_command(app, options, Command::Train, "train", "Minimize a model's first output"),
      options);

  add_command(app, options, Command::Explain, "explain",
              "Write a page on a model's graphs, kernels, memory and times")
      .add_option("--out", options.out, "The HTML file; by default, report.html");

  CLI::App& exporting =
      add_command(app, options, Command::Export, "export", "Translate a model's step for XLA");
  exporting.add_option("--stablehlo", options.stablehlo, "Where to write the module, as text")
      ->required();
  exporting.add_option("--out", options.out,
                       "Save the module's arguments, the weights among them, as safetensors");

  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  if (!app.get_subcommands().empty()) return options;
  std::cerr << app.help();
  return 2;
}

}  // namespace cli
