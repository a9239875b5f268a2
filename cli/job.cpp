#include "cli/job.h"

#include <fmt/format.h>

#include <algorithm>

namespace cli {
namespace {

taper::StateDict read_inputs(const Options& options, const taper::ExportedModule& model) {
  if (options.inputs) return load_tensors(*options.inputs);
  try {
    return model.sample_inputs();
  } catch (const taper::IoError& error) {
    throw taper::IoError(fmt::format("{}\nPass the inputs with --inputs.", error.what()));
  }
}

/// A tied parameter is listed under each of its names.
std::map<std::string, Tensor> parameters_by_name(const taper::nn::Module& model) {
  const Tensors parameters = model.parameters();
  std::map<std::string, Tensor> named;
  for (const auto& [name, detached] : model.state_dict()) {
    const Tensor tensor = model.attribute(name);
    if (std::ranges::any_of(parameters, [&](const Tensor& p) { return p.is_same(tensor); })) {
      named.emplace(name, tensor);
    }
  }
  return named;
}

/// Whether any parameter gets a gradient.
bool trains(const Options& options, const taper::nn::Module& model) {
  return std::ranges::any_of(parameters_by_name(model), [&](const auto& named) {
    return (options.grads && named.second.requires_grad()) ||
           std::ranges::count(options.wrt, named.first) > 0;
  });
}

}  // namespace

taper::ExportedModule load_model(const Options& options, const Status& status) {
  status.show("loading");
  taper::ExportedModule model = taper::load_exported(options.model);
  if (options.weights) taper::load_weights(*options.weights, model, {options.weights_prefix});
  return model;
}

Tensors moved_to(taper::Device device, Tensors tensors) {
  for (Tensor& tensor : tensors) {
    if (tensor.defined() && tensor.device() != device) tensor = tensor.detach().to(device);
  }
  return tensors;
}

const Tensor& objective_of(const Tensors& outputs) {
  if (outputs.empty() || !outputs[0].defined() || !outputs[0].requires_grad()) {
    throw taper::AutogradError(
        "the model's first output has no gradient: it is not floating, or does not depend on what "
        "is differentiated. Export a model that returns its loss first.");
  }
  return outputs[0];
}

Job::Job(const Options& options, const Status& status)
    : status_(status),
      model_(load_model(options, status)),
      inputs_(moved_to(options.device, model_.order_inputs(read_inputs(options, model_)))),
      compiled_(taper::compile([this](const Tensors& inputs) { return compute(inputs); },
                               {.names = {"inputs"},
                                .label = options.model.filename(),
                                .freeze = !trains(options, model_)})) {
  for (size_t i = 0; i < model_.output_names().size(); ++i) {
    result_names_.push_back(fmt::format("output.{}", i));
  }
  model_.to(options.device);
  choose_sources(options);
  status.show("compiling");
}

void Job::choose_sources(const Options& options) {
  const std::vector<std::string>& input_names = model_.input_names();
  const std::map<std::string, Tensor> parameters = parameters_by_name(model_);
  std::vector<std::string> names = options.wrt;
  for (size_t i = 0; options.grads && i < inputs_.size(); ++i) {
    if (taper::detail::is_differentiable(inputs_[i].dtype())) names.push_back(input_names[i]);
  }
  for (const auto& [name, parameter] : parameters) {
    if (options.grads && parameter.requires_grad()) names.push_back(name);
  }
  if (options.grads && names.empty()) {
    throw taper::ValueError("the model has no trainable parameter and no floating input.");
  }

  for (const auto& [name, parameter] : parameters) parameter.requires_grad_(false);
  for (const std::string& name : names) {
    const size_t position = std::ranges::find(input_names, name) - input_names.begin();
    const bool is_input = position < input_names.size();
    if (is_input == parameters.contains(name)) {
      throw taper::ValueError(
          fmt::format(is_input ? fmt::runtime("{:?} is both an input and a parameter. Rename one, "
                                              "or leave it out with --wrt.")
                               : fmt::runtime("{:?} is neither an input nor a parameter. `taper "
                                              "run --grads` lists the names."),
                      name));
    }
    const Tensor& source = is_input ? inputs_[position] : parameters.at(name);
    if (!taper::detail::is_differentiable(source.dtype())) {
      throw taper::DTypeError(
          fmt::format("{:?} is {}, and so has no gradient.", name, to_string(source.dtype())));
    }
    source.requires_grad_();
    sources_.push_back(is_input ? decltype(sources_)::value_type(position) : source);
    result_names_.push_back("grad." + name);
  }
}

Tensors Job::compute(const Tensors& inputs) const {
  const taper::GradMode mode(!sources_.empty());
  Tensors results = model_(inputs);
  if (sources_.empty()) return results;

  Tensors sources;
  for (const auto& source : sources_) {
    const size_t* position = std::get_if<size_t>(&source);
    sources.push_back(position != nullptr ? inputs[*position] : std::get<Tensor>(source));
  }
  const Tensors gradients =
      taper::grad({objective_of(results).sum()}, sources, {.allow_unused = true});
  for (Tensor& output : results) {
    if (output.defined()) output = output.detach();
  }
  for (size_t i = 0; i < sources.size(); ++i) {
    results.push_back(gradients[i].defined() ? gradients[i] : taper::zeros_like(sources[i]));
  }
  return results;
}

Tensors Job::step() {
  if (runs_eagerly_) return compute(inputs_);
  try {
    return compiled_(inputs_);
  } catch (const taper::TraceError& error) {
    // A trace that fails has changed nothing.
    status_.clear();
    fmt::print(stderr, "note: running the model without compiling it: {}\n", error.what());
    runs_eagerly_ = true;
    return compute(inputs_);
  }
}

}  // namespace cli
