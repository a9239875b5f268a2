#pragma once

// Models from PyTorch. Nothing in a file is ever executed. See docs/exported.md.

#include <concepts>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "taper/core/base/export.h"
#include "taper/nn/module.h"

TAPER_API_BEGIN

namespace taper {

class ExportedModule;

namespace detail {
/// Its buffers and constants, any of which a call may write to.
Tensors non_parameters_of(const ExportedModule& module);
}  // namespace detail

/// A model from `torch.export`, with the parameters, buffers and submodule names that it had there.
/// A call runs ordinary operators, so it can be differentiated to any order and compiled.
///
/// Its mode was fixed by the export, so `train()` or `eval()` throws if that would need another
/// graph.
class ExportedModule : public nn::Module {
 public:
  ExportedModule(const ExportedModule& other);
  ExportedModule(ExportedModule&&) noexcept = default;

  /// Takes a tensor per name in `input_names`, and returns one per name in `output_names`. A number
  /// is a tensor without dimensions, and None is undefined. Throws, naming the input, for a dtype
  /// or sizes that the export did not allow.
  Tensors operator()(const Tensors& inputs) const;
  template <std::convertible_to<Tensor>... Inputs>
  Tensors operator()(const Inputs&... inputs) const {
    return (*this)(Tensors{Tensor(inputs)...});
  }

  using nn::Module::to;
  /// Also moves the graph's constants, which each call would otherwise copy.
  void to(Device device) const override;

  /// The arguments of `forward`. What is nested in one has a name such as "batch.mask" or "pair.0".
  const std::vector<std::string>& input_names() const;
  /// Keys and positions in the result, such as "logits" or "state.0". A lone tensor is "0".
  const std::vector<std::string>& output_names() const;
  /// For each input, the dimensions that the export left dynamic, as CompileOptions takes them.
  std::vector<Dims> varying_dims() const;

  /// Puts named inputs in the order of a call. Throws ValueError for a missing or unknown name.
  /// Those that were saved without names, alone or in a sequence, keep their order.
  Tensors order_inputs(const StateDict& inputs) const;
  /// Reads from the file the inputs that the model was exported with, or throws IoError.
  StateDict sample_inputs() const;

 private:
  friend ExportedModule load_exported(const std::filesystem::path& path);
  friend Tensors detail::non_parameters_of(const ExportedModule& module);
  struct Model;

  ExportedModule() = default;

  std::shared_ptr<const Model> model_;
};

/// Loads what `torch.export.save` wrote in PyTorch 2.7 to 2.14. Throws IoError with the cause and
/// the cure. For a model with unsupported operators, that lists each with its source lines.
ExportedModule load_exported(const std::filesystem::path& path);

}  // namespace taper

TAPER_API_END
