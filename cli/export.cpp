#include <fmt/format.h>

#include "cli/commands.h"
#include "cli/destination.h"
#include "cli/job.h"
#include "taper/core/base/printable.h"
#include "taper/formats/io/file.h"

namespace cli {
namespace {

/// What each input of the module is in the model's terms.
std::vector<std::string> meanings_of(const Tensors& inputs, const taper::ExportedModule& model) {
  std::vector<std::string> meanings = model.input_names();
  taper::nn::Named<Tensor> state = model.named_parameters();
  std::ranges::copy(model.named_buffers(), std::back_inserter(state));
  for (size_t i = meanings.size(); i < inputs.size(); ++i) {
    const auto found =
        std::ranges::find_if(state, [&](const auto& one) { return one.second.is_same(inputs[i]); });
    meanings.push_back(found != state.end() ? found->first : "(a constant or a random key)");
  }
  return meanings;
}

}  // namespace

void export_model(const Options& options) {
  check_destination(options.stablehlo, options);
  if (options.out) check_destination(*options.out, options);
  if (options.out && are_one_file(*options.out, options.stablehlo))
    throw taper::IoError("--stablehlo and --out name one file.");
  const Status status;
  const Job job(options, status);
  std::vector<std::string> outputs;
  const taper::StableHlo exported = taper::export_stablehlo(
      [&](const Tensors& inputs) {
        Tensors results = job.compiled()(inputs);
        outputs.clear();
        for (size_t i = 0; i < results.size(); ++i) {
          if (results[i].defined()) outputs.push_back(job.result_names()[i]);
        }
        std::erase_if(results, [](const Tensor& result) { return !result.defined(); });
        return results;
      },
      job.inputs());

  taper::detail::AtomicFile file(options.stablehlo);
  file.write(exported.text.data(), exported.text.size());
  if (options.out) {
    taper::StateDict values;
    for (const Tensor& input : exported.inputs)
      values.emplace(fmt::format("arg{}", values.size()), input);
    taper::save_safetensors(*options.out, values);
  }
  file.commit();

  status.clear();
  const std::vector<std::string> inputs = meanings_of(exported.inputs, job.model());
  for (const taper::Donation& donation : exported.donations)
    outputs.push_back("the new " + inputs[donation.input]);
  for (size_t i = 0; i < inputs.size(); ++i)
    fmt::print("arg{}: {}\n", i, taper::detail::printable(inputs[i]));
  for (size_t i = 0; i < outputs.size(); ++i)
    fmt::print("result{}: {}\n", i, taper::detail::printable(outputs[i]));
}

}  // namespace cli
