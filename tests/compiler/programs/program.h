#pragma once

#include "taper/compiler/aot/compile.h"
#include "tests/compiler/programs/step.h"
#include "tests/support/threads.h"

namespace taper::test {

/// A function, and everything that its caller does around it.
struct Program {
  static constexpr int most_threads = 3;

  struct Call {
    /// Defines every parameter.
    Steps before;
    /// Sees what `before` defined, the captured tensors and the results.
    Steps after;
    bool no_grad = false;
    /// Eager mode always has `most_threads`.
    int threads = most_threads;
    Granted granted = Granted::All;
  };

  struct Result {
    Var inside;
    Var outside;
  };

  static constexpr size_t most_parameters = 3;

  /// Runs once, and makes the tensors that the function may capture.
  Steps captures;
  Vars parameters;
  Steps body;
  std::vector<Result> results;
  std::vector<Call> calls;
  /// What `compile` is told about the parameters' sizes.
  std::map<Var, std::vector<Dim>> marks;
  Dynamic dynamic = Dynamic::OnceChanged;
};

CompileOptions options_of(const Program& program);

/// The program's function, with the tensors in `captured`.
std::function<Tensors(const Tensors&)> function_of(const Program& program, Scope captured);

/// Calls `function` on the parameters in `scope`, and adds the results to that.
void make_call(const Program& program, const Program::Call& call,
               const std::function<Tensors(const Tensors&)>& function, Scope& scope);

/// As C++.
std::string to_string(const Program& program);

}  // namespace taper::test
