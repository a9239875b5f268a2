#include <fmt/format.h>

#include "cli/commands.h"
#include "cli/destination.h"
#include "cli/job.h"
#include "taper/core/base/printable.h"

namespace cli {
namespace {

void print_results(const Job& job, const Tensors& results) {
  const std::vector<std::string>& keys = job.model().output_names();
  for (size_t i = 0; i < results.size(); ++i) {
    std::string name = job.result_names()[i];
    if (i < keys.size() && keys[i] != std::to_string(i)) name += fmt::format(" ({})", keys[i]);
    name = taper::detail::printable(name);
    const Tensor& result = results[i];
    if (!result.defined()) {
      fmt::print("{}: None\n", name);
    } else {
      fmt::print("{}: {}{}\n{}\n", name, to_string(result.dtype()), to_string(result.sizes()),
                 to_string(result));
    }
  }
}

}  // namespace

void run(const Options& options) {
  if (options.out) check_destination(*options.out, options);
  const Status status;
  Job job(options, status);
  const Tensors results = job.step();
  taper::synchronize(options.device);
  status.clear();
  if (!options.out) return print_results(job, results);

  taper::StateDict named;
  for (size_t i = 0; i < results.size(); ++i) {
    if (results[i].defined()) named.emplace(job.result_names()[i], results[i]);
  }
  taper::save_safetensors(*options.out, named);
}

}  // namespace cli
