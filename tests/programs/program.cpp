#include "tests/programs/program.h"

#include "taper/tensor/grad_mode.h"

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

}  // namespace

std::function<Tensors(const Tensors&)> function_of(const Program& program, Scope captured) {
  return [&program, captured = std::move(captured)](const Tensors& arguments) {
    Scope scope = captured;
    for (size_t i = 0; i < arguments.size(); ++i) scope[program.parameters[i]] = arguments[i];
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
  std::string text = lines(program.captures, "") + "auto f = compile([&](const Tensors& in) {\n";
  for (size_t i = 0; i < program.parameters.size(); ++i)
    text += element(program.parameters[i], "in", i);
  Vars returned;
  for (const Program::Result& result : program.results) returned.push_back(result.inside);
  text += lines(program.body, "  ") + "  return Tensors" + spell(returned) + ";\n});\n";
  for (const Program::Call& call : program.calls) {
    const std::string plain = "f(" + spell(program.parameters) + ")";
    text += "{\n" + lines(call.before, "  ");
    text += "  Tensors out = " + (call.no_grad ? "(NoGrad(), " + plain + ")" : plain) + ";\n";
    for (size_t i = 0; i < program.results.size(); ++i)
      text += element(program.results[i].outside, "out", i);
    text += lines(call.after, "  ") + "}\n";
  }
  return text;
}

}  // namespace taper::test
