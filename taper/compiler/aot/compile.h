#pragma once

#include <functional>
#include <memory>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "taper/compiler/fx/graph.h"
#include "taper/compiler/trace/dim.h"
#include "taper/core/base/export.h"
#include "taper/runtime/flat_values.h"

TAPER_API_BEGIN

namespace taper {

namespace fx {

/// Returns a graph with the same inputs and outputs. It may edit and return its argument.
using Pass = std::function<Graph(Graph)>;
/// Returns what runs the graph: the graph itself, `compile(graph)`, or a function of your own,
/// which leaves its arguments as they are. Threads may call that function at the same time.
using Compiler = std::function<TensorFunction(Graph)>;

}  // namespace fx

/// The stages of `compile`, in order. To find which one is at fault, stop after each.
enum class CompileStage : uint8_t {
  Tracing,   // The traced graphs run node by node, and backward passes recompute nothing.
  Autograd,  // The same, with the partition's choice of what to save and what to recompute.
  Fusion,    // After the user's passes, an interpreter runs the fused loops. It is very slow.
  Codegen,
};

/// When an unmarked size of an argument becomes symbolic. Sizes of 0 and 1 never do.
enum class Dynamic : uint8_t { OnceChanged, Always, Never };

struct CompileOptions {
  /// For each parameter, the leading dimensions of its tensors, or the value of a SymInt. A call
  /// whose sizes do not fit throws ShapeError.
  std::vector<std::vector<Dim>> shapes;
  Dynamic dynamic = Dynamic::OnceChanged;
  /// What messages call the parameters, instead of "argument0" and so on.
  std::vector<std::string> names;
  /// After this many programs, a call that none of them fits warns once and runs eagerly.
  int64_t recompile_limit = 32;
  /// What logs and `explain` call the function.
  std::string label;
  /// Applied in order to each forward and backward graph. See docs/extending.md.
  std::vector<fx::Pass> passes;
  /// Takes each graph after the passes, in place of Taper's fusion and code generation.
  fx::Compiler backend;
  CompileStage stop_after = CompileStage::Codegen;
  /// For inference: keeps copies of captured weights in the forms that run fastest. See
  /// docs/compile.md for the memory that this takes, and what it may change.
  bool freeze = false;
  /// For each tensor among the arguments, in order: dimensions that count as having changed, so
  /// that they are symbolic from the first call. Unlike `shapes`, these declare nothing.
  std::vector<Dims> varying_dims;
};

namespace detail {

struct Journal;
class Specialization;

using FlatFunction = std::function<FlatValues(const FlatValues&)>;

/// The programs compiled for one function.
class ProgramCache {
 public:
  ProgramCache(const CompileOptions& options, size_t parameter_count,
               fx::Compiler backward_backend = {});
  ProgramCache(const ProgramCache&) = delete;
  ProgramCache& operator=(const ProgramCache&) = delete;
  ~ProgramCache();

  /// Runs a program whose guards hold, tracing `function` for one if there is none.
  FlatValues call(const FlatValues& arguments, const FlatFunction& function);

  /// Passes `use` the program that `call` would run.
  void with_program(const FlatValues& arguments, const FlatFunction& function,
                    const std::function<void(const Specialization&)>& use);

  /// Compiles the program for a call once more and runs it on copies, so that nothing changes.
  void profile_run(const FlatValues& arguments, const FlatFunction& function,
                   Journal& journal) const;

  /// Freezes these among the arguments' tensors too, in the programs that are yet to be compiled.
  void take_as_weights(std::vector<size_t> positions);

  int64_t size() const;
  std::vector<std::string> recompile_reasons() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

struct CompiledAccess;

}  // namespace detail

template <class Signature>
class Compiled;

/// A compiled function. Copies share their programs, and threads may call it at the same time.
template <class Result, class... Parameters>
class Compiled<Result(Parameters...)> {
 public:
  Compiled(std::function<Result(Parameters...)> function, const CompileOptions& options)
      : Compiled(std::move(function), options, {}) {}

  std::decay_t<Result> operator()(const std::decay_t<Parameters>&... arguments) const {
    [[maybe_unused]] const detail::FlatValues results =
        programs_->call(flatten_arguments(arguments...), *function_);
    if constexpr (!std::is_void_v<Result>) {
      detail::FlatReader reader{results};
      return detail::Flat<std::decay_t<Result>>::read(reader);
    }
  }

  /// How many programs have been compiled for this function.
  int64_t compile_count() const { return programs_->size(); }

  /// For each program but the first, what the call that compiled it did not meet in the nearest
  /// earlier one. Source lines need debug information (-g1).
  std::vector<std::string> recompile_reasons() const { return programs_->recompile_reasons(); }

 private:
  static_assert(((!std::is_lvalue_reference_v<Parameters> ||
                  std::is_const_v<std::remove_reference_t<Parameters>>) &&
                 ...),
                "a compiled function cannot rebind its caller's variables: take parameters by "
                "value or const reference, and change tensors with in-place operators");

  friend struct detail::CompiledAccess;

  Compiled(std::function<Result(Parameters...)> function, const CompileOptions& options,
           fx::Compiler backward_backend)
      : function_(std::make_shared<detail::FlatFunction>(flatten(std::move(function)))),
        programs_(std::make_shared<detail::ProgramCache>(options, sizeof...(Parameters),
                                                         std::move(backward_backend))) {}

  static detail::FlatValues flatten_arguments(const std::decay_t<Parameters>&... arguments) {
    detail::FlatValues flat;
    ((detail::Flat<std::decay_t<Parameters>>::add(flat, arguments),
      flat.parameter_ends.push_back(flat.counts())),
     ...);
    return flat;
  }

  static detail::FlatFunction flatten(std::function<Result(Parameters...)> function) {
    return [function = std::move(function)](const detail::FlatValues& flat) {
      detail::FlatReader reader{flat};
      auto arguments = detail::Flat<std::tuple<std::decay_t<Parameters>...>>::read(reader);
      detail::FlatValues results;
      if constexpr (std::is_void_v<Result>) {
        std::apply(function, std::move(arguments));
      } else {
        detail::Flat<std::decay_t<Result>>::add(results,
                                                std::apply(function, std::move(arguments)));
      }
      return results;
    };
  }

  /// Shared like the programs, which follow the tensors that it holds.
  std::shared_ptr<const detail::FlatFunction> function_;
  std::shared_ptr<detail::ProgramCache> programs_;
};

struct detail::CompiledAccess {
  template <class Signature>
  static Compiled<Signature> make(std::function<Signature> function, const CompileOptions& options,
                                  fx::Compiler backward_backend) {
    return {std::move(function), options, std::move(backward_backend)};
  }

  template <class Signature, class... Arguments>
  static void with_program(const std::function<void(const Specialization&)>& use,
                           const Compiled<Signature>& compiled, const Arguments&... arguments) {
    compiled.programs_->with_program(compiled.flatten_arguments(arguments...), *compiled.function_,
                                     use);
  }

  template <class Signature, class... Arguments>
  static void profile_run(Journal& journal, const Compiled<Signature>& compiled,
                          const Arguments&... arguments) {
    compiled.programs_->profile_run(compiled.flatten_arguments(arguments...), *compiled.function_,
                                    journal);
  }
};

/// Compiles a function of tensors. The first call traces it; later calls run the program while
/// what it assumed (dtypes, sizes, strides, grad mode, aliasing, module state) still holds. A size
/// that has changed once, or that `options` marks, no longer counts among those.
///
/// Parameters and results may be tensors, numbers, and vectors, optionals, tuples, pairs and arrays
/// of those. A plain number is compiled in, while a Scalar, SymInt or SymFloat may change freely.
///
/// Captured tensors are inputs: each call reads their current values, and in-place operators and
/// `backward()` change them. Calls follow a captured variable that is given another tensor, and
/// trace again once a tensor, module or optimizer that they read is destroyed. Any other captured
/// C++ state, such as a number or a pointer, is read once, at the trace.
template <class Function>
auto compile(Function function, const CompileOptions& options = {}) {  // NOLINT(*-value-param)
  return detail::CompiledAccess::make(std::function(std::move(function)), options, {});
}

/// Ahead-of-time autograd: `compile`, with one back end for forward graphs and one for backward
/// graphs. A backward graph is made when a backward pass first needs it. An empty `forward` is the
/// back end of `options`, and an empty `backward` is `forward`.
template <class Function>
auto aot_function(Function function, fx::Compiler forward, fx::Compiler backward,
                  CompileOptions options = {}) {
  if (forward) options.backend = std::move(forward);
  return detail::CompiledAccess::make(std::function(std::move(function)), options,
                                      std::move(backward));
}

}  // namespace taper

TAPER_API_END
