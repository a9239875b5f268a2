#include "tests/compiler/programs/program.h"

#include "taper/core/tensor/grad_mode.h"

namespace taper::test {
namespace {

std::string lines(const Steps& steps, const std::string& indent) {
  std::string text;
  for (const Step& step : steps) text += indent + to_string(step) + "\n";
  return text;
}

std::string element(Var var, const std::string& list, size_t index) {
  return "  Tensor " + Speller()(var) + " = " + list + "[" + std::to_string(index) + "];\n";
}

std::string options_text(const CompileOptions& options) {
  std::string text = "{.shapes = {";
  for (const std::vector<Dim>& dims : options.shapes) {
    text += "{";
    for (const Dim& dim : dims) text += dim.is_marked() ? "Dim(\"" + dim.name() + "\"), " : "{}, ";
    text += "}, ";
  }
  constexpr std::array policies = {"OnceChanged", "Always", "Never"};
  return text + "}, .dynamic = Dynamic::" + policies.at(static_cast<size_t>(options.dynamic)) + "}";
}

}  // namespace

CompileOptions options_of(const Program& program) {
  CompileOptions options{.dynamic = program.dynamic};
  for (const Var parameter : program.parameters) {
    const auto found = program.marks.find(parameter);
    options.shapes.push_back(found != program.marks.end() ? found->second : std::vector<Dim>());
  }
  return options;
}

std::function<Tensors(const Tensors&)> function_of(const Program& program, Scope captured) {
  return [&program, captured = std::move(captured)](const Tensors& arguments) {
    Scope scope = captured;
    for (size_t i = 0; i < program.parameters.size(); ++i)
      scope[program.parameters[i]] = arguments[i];
    for (const Step& step : program.body) step.run(scope);
    Tensors results;
    for (const Program::Result& result : program.results) {
      if (const Tensor& tensor = scope.at(result.inside); tensor.defined())
        results.push_back(tensor);
    }
    return results;
  };
}

void make_call(const Program& program, const Program::Call& call,
               const std::function<Tensors(const Tensors&)>& function, Scope& scope) {
  const GradMode mode(!call.no_grad);
  Tensors results = function(evaluate(program.parameters, scope));
  results.resize(program.results.size());
  for (size_t i = 0; i < results.size(); ++i) scope[program.results[i].outside] = results[i];
}

std::string to_string(const Program& program) {
  Speller spell;
  std::string parameters;
  std::string arguments;
  for (const Var parameter : program.parameters) {
    parameters += (parameters.empty() ? "Tensor " : ", Tensor ") + spell(parameter);
    arguments += (arguments.empty() ? "" : ", ") + spell(parameter);
  }
  std::string text = lines(program.captures, "") + "auto f = compile([&](" + parameters + ") {\n";
  Vars returned;
  for (const Program::Result& result : program.results) returned.push_back(result.inside);
  text += lines(program.body, "  ") + "  return Tensors" + spell(returned) + ";\n}, " +
          options_text(options_of(program)) + ");\n";
  for (const Program::Call& call : program.calls) {
    const std::string plain = "f(" + arguments + ")";
    text += "{\n  const ScopedThreads threads(" + std::to_string(call.threads) +
            (call.granted == Granted::One ? ", Granted::One);\n" : ");\n");
    text += lines(call.before, "  ");
    text += "  Tensors out = " + (call.no_grad ? "(NoGrad(), " + plain + ")" : plain) + ";\n";
    for (size_t i = 0; i < program.results.size(); ++i)
      text += element(program.results[i].outside, "out", i);
    text += lines(call.after, "  ") + "}\n";
  }
  return text;
}

}  // namespace taper::test
