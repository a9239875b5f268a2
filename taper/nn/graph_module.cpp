#include "taper/nn/graph_module.h"

#include "taper/compiler/fx/calls.h"
#include "taper/compiler/fx/interpreter.h"

namespace taper::nn {
namespace {

class ModuleInterpreter final : public fx::Interpreter {
 public:
  ModuleInterpreter(const fx::Graph& graph, const std::map<fx::Value, Attribute>& tensors)
      : Interpreter(graph), tensors_(tensors) {}

 private:
  fx::Argument read_attribute(const fx::Value& attribute) override {
    const auto found = tensors_.find(attribute);
    return found != tensors_.end() ? *found->second : Interpreter::read_attribute(attribute);
  }

  const std::map<fx::Value, Attribute>& tensors_;
};

}  // namespace

GraphModule::GraphModule(const fx::Graph& graph) : graph_(graph.clone()) {
  std::map<std::string, Module*> owners;
  for (const fx::Value& value : graph_.attributes()) {
    const std::string path = value.name();
    const fx::Argument content = graph_.attribute(path);
    if (content.kind() != fx::Argument::Kind::Tensor) continue;
    Module* owner = this;
    size_t start = 0;
    for (size_t dot = 0; (dot = path.find('.', start)) != std::string::npos; start = dot + 1) {
      Module*& child = owners[path.substr(0, dot)];
      if (child == nullptr)
        child = &*owner->register_module(path.substr(start, dot - start), Module());
      owner = child;
    }
    const Tensor tensor = content.tensor();
    const std::string name = path.substr(start);
    const bool is_parameter = tensor.requires_grad() && tensor.is_leaf();
    tensors_.emplace(value, is_parameter ? owner->register_parameter(name, tensor)
                                         : owner->register_buffer(name, tensor));
  }
}

Tensors GraphModule::operator()(const Tensors& inputs) const {
  return detail::as_tensors(ModuleInterpreter(graph_, tensors_).run(detail::as_arguments(inputs)));
}

}  // namespace taper::nn
