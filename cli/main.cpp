// The `taper` command. See docs/command.md.

#include <taper/taper.h>

#include <cerrno>
#include <cstdio>
#include <system_error>

#include "cli/commands.h"

int main(int argc, char** argv) try {
  const auto parsed = cli::parse_options(argc, argv);
  if (const int* status = std::get_if<int>(&parsed)) return *status;
  const auto& options = std::get<cli::Options>(parsed);
  if (options.threads) taper::set_num_threads(*options.threads);
  taper::manual_seed(options.seed);
  switch (options.command) {
    case cli::Command::Run: cli::run(options); break;
    case cli::Command::Bench: cli::bench(options); break;
    case cli::Command::Train: cli::train(options); break;
    case cli::Command::Explain: cli::explain(options); break;
    case cli::Command::Export: cli::export_model(options); break;
  }
  if (std::fflush(stdout) != 0)
    throw std::system_error(errno, std::generic_category(), "cannot print");
  return 0;
} catch (const std::exception& error) {
  std::fflush(stdout);
  std::fprintf(stderr, "taper: %s\n", error.what());
  return 1;
}
