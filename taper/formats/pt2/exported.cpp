#include "taper/formats/pt2/exported.h"
#include "taper/core/tensor/tensor_impl.h"

#include <algorithm>
#include <map>

#include "taper/core/base/fail.h"
#include "taper/formats/aten/imported_graph.h"
#include "taper/formats/io/limits.h"
#include "taper/formats/pt2/archive.h"
#include "taper/formats/pt2/reading.h"
#include "taper/ops/creation/creation.h"

namespace taper {

using detail::fail;
using detail::pt2::reading;
namespace aten = detail::aten;
namespace pt2 = detail::pt2;

struct ExportedModule::Model {
  std::filesystem::path path;
  aten::ImportedGraph program;
  pt2::Signature signature;
  std::vector<std::string> input_names;
  std::vector<std::string> output_names;
  /// The graph's first inputs. Each call reads them anew, as they may have been replaced.
  std::vector<nn::Attribute> state;
  /// The positions in `state` of those that `Module::to` leaves behind.
  std::vector<size_t> constants;
  /// The position in `state` and the stored dtype of a tensor that `Module::to` would convert.
  std::optional<std::pair<size_t, DType>> first_floating;

  std::optional<Device> device_of_state() const {
    if (state.empty() || !state.front()->defined() || state.front()->device() == Device::Cpu)
      return std::nullopt;
    return state.front()->device();
  }
};

namespace {

/// Makes the submodules that dotted paths lead through.
class ModuleTree {
 public:
  ModuleTree(nn::Module& root, std::optional<bool> is_training) : is_training_(is_training) {
    add("", root);
  }

  nn::Attribute place(const pt2::State& state, const Tensor& tensor) {
    const std::string& path = state.path;
    detail::limits::name_bytes.check(path.size());
    nn::Module* owner = modules_.at("");
    size_t start = 0;
    for (size_t dot = path.find('.'); dot != std::string::npos; dot = path.find('.', start)) {
      const std::string prefix = path.substr(0, dot + 1);
      if (!modules_.contains(prefix)) {
        add(prefix, *owner->register_module(path.substr(start, dot - start), nn::Module()));
      }
      owner = modules_.at(prefix);
      start = dot + 1;
    }
    const std::string name = path.substr(start);
    using enum pt2::State::Role;
    if (state.role == Constant) return owner->set(name, tensor);
    if (state.role == Parameter) {
      return owner->register_parameter(name, tensor, nn::RequiresGrad{tensor.requires_grad()});
    }
    return owner->register_buffer(name, tensor, nn::Persistent{state.role == Buffer});
  }

 private:
  void add(const std::string& prefix, nn::Module& module) {
    modules_[prefix] = &module;
    if (is_training_) detail::fix_mode(module, *is_training_);
  }

  std::optional<bool> is_training_;
  std::map<std::string, nn::Module*> modules_;
};

/// The tensors of a file that gives them no names: a lone one, a tuple, or the positional arguments
/// of `numpy.savez`. Empty for any others.
Tensors in_saved_order(const StateDict& inputs, const std::vector<std::string>& names) {
  Tensors ordered;
  for (size_t i = 0; i < inputs.size(); ++i) {
    auto found = inputs.find(std::to_string(i));
    if (found == inputs.end()) found = inputs.find(fmt::format("arr_{}", i));
    if (found == inputs.end() && inputs.size() == 1) found = inputs.find("");
    if (found == inputs.end() || std::ranges::count(names, found->first) != 0) return {};
    ordered.push_back(found->second);
  }
  return ordered;
}

Tensor output_tensor(const aten::Value& value) {
  if (const auto* number = value.get_if<Scalar>()) return scalar_tensor(*number, number->dtype());
  return value.get_if<std::string>() != nullptr ? Tensor() : value.tensor();
}

}  // namespace

Tensors ExportedModule::operator()(const Tensors& inputs) const {
  const Model& model = *model_;
  std::optional<DType> converted;
  if (model.first_floating) {
    const Tensor& now = *model.state[model.first_floating->first];
    if (now.defined() && now.dtype() != model.first_floating->second) converted = now.dtype();
  }
  const std::vector<Scalar> numbers = model.signature.check(inputs, converted);

  aten::Values values;
  values.reserve(model.program.input_count());
  for (const nn::Attribute& attribute : model.state) values.push_back(aten::value_of(*attribute));
  // The graph's own devices are those of the export, so its new tensors follow the inputs.
  Device device = model.device_of_state().value_or(default_device());
  for (const Tensor& input : inputs) {
    if (input.defined() && (input.dim() > 0 || input.device() != Device::Cpu))
      device = input.device();
  }
  const DefaultDevice scope(device);
  std::vector<std::pair<Tensor, Tensor>> copies;
  for (const size_t i : model.constants) {
    const Tensor& constant = *model.state[i];
    if (!constant.defined() || constant.device() == device) continue;
    values[i] = aten::value_of(copies.emplace_back(constant, constant.to(device)).second);
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    values.push_back(model.signature.inputs[i].is_number ? aten::Value{numbers[i]}
                                                         : aten::Value{inputs[i]});
  }
  Tensors outputs;
  for (const aten::Value& value : model.program(values)) outputs.push_back(output_tensor(value));
  for (const auto& [constant, copy] : copies) {
    if (copy.impl().storage->version > 0) constant.copy_(copy);
  }
  return outputs;
}

void ExportedModule::to(Device device) const {
  nn::Module::to(device);
  for (const size_t i : model_->constants) {
    const nn::Attribute& constant = model_->state[i];
    if (constant->defined() && constant->device() != device) constant = constant->to(device);
  }
}

std::vector<Dims> ExportedModule::varying_dims() const {
  std::vector<Dims> all;
  for (const pt2::Input& input : model_->signature.inputs) {
    Dims& dims = all.emplace_back();
    for (int64_t dim = 0; dim < std::ssize(input.sizes); ++dim) {
      if (!input.sizes[dim].names().empty()) dims.push_back(dim);
    }
  }
  return all;
}

// The model is copied for the handles in it, which must lead into a clone.
ExportedModule::ExportedModule(const ExportedModule& other)
    : nn::Module(other), model_(std::make_shared<const Model>(*other.model_)) {}

const std::vector<std::string>& ExportedModule::input_names() const { return model_->input_names; }
const std::vector<std::string>& ExportedModule::output_names() const {
  return model_->output_names;
}

Tensors ExportedModule::order_inputs(const StateDict& inputs) const {
  if (Tensors unnamed = in_saved_order(inputs, input_names()); !unnamed.empty()) {
    if (unnamed.size() == input_names().size()) return unnamed;
    fail<ValueError>(
        "the inputs have no names and number {}, but the model takes {}. Save them in one file, "
        "named after those arguments.",
        unnamed.size(), model_->signature.text());
  }
  std::string problems;
  const auto note = [&](const std::string& name, std::string_view problem) {
    if (problems.size() < 400) problems += fmt::format("{:.200?} {}, ", name, problem);
  };
  Tensors ordered;
  for (const std::string& name : input_names()) {
    const auto found = inputs.find(name);
    if (found == inputs.end()) note(name, "is missing");
    if (found != inputs.end()) ordered.push_back(found->second);
  }
  for (const auto& [name, tensor] : inputs) {
    if (std::ranges::count(input_names(), name) == 0) note(name, "is unknown");
  }
  if (!problems.empty()) {
    fail<ValueError>("the input {}and the model takes {}. Name the inputs after those arguments.",
                     problems, model_->signature.text());
  }
  return ordered;
}

StateDict ExportedModule::sample_inputs() const {
  return reading("the sample inputs of ", model_->path,
                 [&] { return pt2::Archive(model_->path).load_sample_inputs(model_->signature); });
}

Tensors detail::non_parameters_of(const ExportedModule& module) {
  Tensors tensors = module.buffers();
  for (const size_t i : module.model_->constants) tensors.push_back(*module.model_->state[i]);
  return tensors;
}

ExportedModule load_exported(const std::filesystem::path& path) {
  return reading("", path, [&] {
    const pt2::Archive archive(path);
    pt2::Description description = archive.description();
    // This comes before the weights, so that an unsupported operator is reported at once.
    ExportedModule::Model model{.path = std::filesystem::absolute(path),
                                .program = aten::ImportedGraph(description.graph),
                                .signature = std::move(description.signature),
                                .output_names = std::move(description.output_names)};
    for (const pt2::Input& input : model.signature.inputs) model.input_names.push_back(input.name);

    ExportedModule module;
    ModuleTree tree(module, description.is_training);
    const Tensors tensors = archive.load_state(description.state);
    for (size_t i = 0; i < tensors.size(); ++i) {
      const pt2::State& state = description.state[i];
      model.state.push_back(tree.place(state, tensors[i]));
      if (state.role == pt2::State::Role::Constant) model.constants.push_back(i);
      const bool converts =
          detail::is_differentiable(tensors[i].dtype()) && state.role != pt2::State::Role::Constant;
      if (converts && !model.first_floating) model.first_floating.emplace(i, tensors[i].dtype());
    }
    module.model_ = std::make_shared<const ExportedModule::Model>(std::move(model));
    return module;
  });
}

}  // namespace taper
