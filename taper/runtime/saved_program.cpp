#include "taper/runtime/saved_program.h"

#include <algorithm>
#include <unordered_map>

#include "taper/core/base/fail.h"
#include "taper/core/base/printable.h"
#include "taper/runtime/explanation.h"
#include "taper/runtime/serialization.h"

namespace taper::detail::runtime {
namespace {

template <class Visit>
void for_each_source(Guards& guards, SourceKind kind, const Visit& visit) {
  for (InputGuard& input : guards.inputs) {
    if (input.source.kind == kind) visit(input.source);
  }
  for (auto& [source, input] : guards.duplicates) {
    if (source.kind == kind) visit(source);
  }
}

void check_environment_is_data(const Program& program, const Environment& environment) {
  if (environment.backward != nullptr) {
    refuse_to_save(
        "a result that requires a gradient, whose backward pass is traced on demand. Call "
        "backward() inside the function, and detach() its results");
  }
  if (!environment.wrappers.empty())
    refuse_to_save("the tensor subclass " + environment.wrappers.front()->name());
  if (!environment.overrides.empty())
    refuse_to_save("the function override " + environment.overrides.front()->subclass->name());
  for (const InputGuard& input : program.guards.inputs) {
    if (input.hooks && !input.hooks->empty())
      refuse_to_save("a gradient hook on " + input.source.name);
  }
}

/// Gives one name to one tensor, and different names to different ones.
class CapturedNames {
 public:
  explicit CapturedNames(const NamedTensors& given) {
    for (const auto& entry : given) {
      if (entry.second.defined()) given_.emplace(entry.second.handle()->storage.get(), &entry);
    }
  }

  std::string name_of(const Tensor& tensor, const std::string& path, size_t position) {
    std::string name = given_name(tensor).value_or(path);
    if (name.empty()) name = fmt::format("captured.{}", position);
    const TensorImpl* identity = tensor.handle().get();
    while (owners_.emplace(name, identity).first->second != identity)
      name += fmt::format(".{}", position);
    return name;
  }

 private:
  std::optional<std::string> given_name(const Tensor& tensor) const {
    std::optional<std::string> alias;
    for (auto [next, end] = given_.equal_range(tensor.handle()->storage.get()); next != end;
         ++next) {
      const auto& [name, other] = *next->second;
      if (other.handle() == tensor.handle()) return name;
      if (!alias && identical(other.handle()->type, tensor.handle()->type)) alias = name;
    }
    return alias;
  }

  std::multimap<const Storage*, const NamedTensors::value_type*> given_;
  std::unordered_map<std::string, const TensorImpl*> owners_;
};

}  // namespace

SavedProgram save_program(const Program& program, const Environment& environment,
                          const NamedTensors& names) {
  check_environment_is_data(program, environment);
  SavedProgram saved;
  CapturedNames chooser(names);
  std::vector<std::string> chosen;
  for (const CapturedTensor& captured : environment.captured) {
    const Tensor& tensor = saved.captured.emplace_back(captured.now());
    if (!tensor.defined()) refuse_to_save("a captured tensor that is gone");
    chosen.push_back(chooser.name_of(tensor, captured.path, chosen.size()));
  }
  saved.bytes = write_program(program, chosen);
  return saved;
}

LoadedProgram::LoadedProgram(std::string_view bytes) {
  read_program(bytes, program_, captured_names_);
  for_each_source(program_.guards, SourceKind::Captured,
                  [&](InputSource& source) { source.name = captured_names_.at(source.index); });
  for_each_source(program_.guards, SourceKind::Argument,
                  [&](const InputSource& /*source*/) { ++tensor_argument_count_; });
}

void LoadedProgram::bind(const Tensors& captured) {
  if (captured.size() != captured_names_.size()) {
    fail<ValueError>("the saved program captures {} tensors, but was given {}",
                     captured_names_.size(), captured.size());
  }
  environment_.captured.clear();
  for (const Tensor& tensor : captured) environment_.captured.push_back({tensor});
}

void LoadedProgram::bind(const NamedTensors& captured) {
  Tensors tensors;
  for (const std::string& name : captured_names_) {
    const auto found = captured.find(name);
    if (found == captured.end())
      fail<ValueError>("the saved program captures {}, which was not given", printable(name));
    tensors.push_back(found->second);
  }
  bind(tensors);
}

// In the process that compiled a function, its C++ type ensures this.
void LoadedProgram::check_counts(const FlatValues& arguments) const {
  const Guards& guards = program_.guards;
  const auto [tensors, scalars, constants] = arguments.counts();
  if (tensors == tensor_argument_count_ && scalars == guards.scalars.size() &&
      constants == guards.constants.size())
    return;
  fail<ValueError>(
      "the saved program takes {} tensors, {} scalars and {} constants, but was given {}, {} and "
      "{}",
      tensor_argument_count_, guards.scalars.size(), guards.constants.size(), tensors, scalars,
      constants);
}

FlatValues LoadedProgram::call(const FlatValues& arguments) const {
  if (dispatch_state().has_modes())
    fail<TraceError>("a saved program has no operators to show to a trace or a mode");
  if (environment_.captured.size() != captured_names_.size())
    fail<ValueError>("the saved program's captured tensors are not bound");
  check_counts(arguments);
  FlatValues results;
  if (program_.try_call(environment_, arguments, results)) return results;
  const std::optional<Explanation> miss = explain_miss(program_.guards, environment_, arguments);
  fail<ValueError>("the call does not fit the saved program: {}",
                   miss ? to_string(*miss) : "its tensors changed meanwhile");
}

}  // namespace taper::detail::runtime
