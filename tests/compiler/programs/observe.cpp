#include "tests/compiler/programs/observe.h"

#include <algorithm>
#include <cmath>

#include "taper/autograd/engine.h"
#include "taper/autograd/gradcheck.h"
#include "taper/autograd/history.h"
#include "taper/compiler/trace/functionalize.h"
#include "taper/core/tensor/generator.h"
#include "taper/core/tensor/subclass.h"
#include "taper/core/tensor/tensor_impl.h"
#include "taper/ops/creation/creation.h"

namespace taper::test {
namespace {

bool contains(const std::string& text, const char* part) {
  return text.find(part) != std::string::npos;
}

bool sums(const Step& step) {
  const std::string name = step.expression.substr(0, step.expression.find('('));
  return std::ranges::any_of(
      std::array{"sum", "matmul", "_add", "index_put", "backward", "gradient"},
      [&](const char* part) { return contains(name, part); });
}

/// Whether sums and products of a few such values are exact in their dtype.
template <class Float>
bool has_few_digits(const Tensor& x) {
  const auto* value = static_cast<const Float*>(x.data_ptr());
  for (int64_t count = span(x.impl().type).value(); count > 0; --count, ++value) {
    const bool is_short = -256 <= *value && *value <= 256 &&
                          static_cast<Float>(static_cast<int>(*value * 16)) == *value * 16;
    if (!is_short && std::isfinite(*value)) return false;
  }
  return true;
}

bool may_be_rounded(const Tensor& x) {
  if (wrapper_of(x) != nullptr) return std::ranges::any_of(inner_tensors(x), may_be_rounded);
  if (x.dtype() == DType::Float32) return !has_few_digits<float>(x);
  return x.dtype() != DType::Float64 || !has_few_digits<double>(x);
}

int coarseness(DType dtype) {
  return dtype == DType::BFloat16 ? 0 : static_cast<int>(itemsize(dtype));
}

/// The stride of a dimension with one element means nothing, and an empty tensor lies nowhere.
std::string layout_of(const Tensor& x) {
  std::string text = to_string(x.dtype()) + to_string(x.sizes());
  if (x.numel() == 0) return text;
  text += ", strides";
  for (int64_t d = 0; d < x.dim(); ++d)
    text += x.size(d) > 1 ? " " + std::to_string(x.stride(d).value()) : " _";
  return text + ", offset " + std::to_string(x.storage_offset().value());
}

class Observer {
 public:
  explicit Observer(const Program& program, size_t whole_backward_from = SIZE_MAX)
      : program_(program), whole_backward_from_(whole_backward_from) {}

  History run(Way way) {
    manual_seed(0);
    try {
      for (const Step& step : program_.captures) step.run(scope_);
      const Scope captured = scope_;
      const TensorFunction function = way == Way::Eager      ? watched(captured)
                                      : way == Way::Compiled ? compiled(captured)
                                                             : functionalized(captured);
      for (const Program::Call& call : program_.calls) {
        scope_ = captured;
        const ScopedThreads threads(way == Way::Eager ? Program::most_threads : call.threads,
                                    way == Way::Eager ? Granted::All : call.granted);
        run_call(call, function);
      }
    } catch (const Error& error) {
      history_.error = error.what();
      history_.ending = classify(error);
    }
    return std::move(history_);
  }

 private:
  /// The function, with a body that reports the values it computes.
  TensorFunction watched(const Scope& captured) {
    watched_ = {
        .parameters = program_.parameters, .body = program_.body, .results = program_.results};
    for (Step& step : watched_.body) {
      const Vars resized = step.expression.starts_with("resize_") ? step.operands : Vars();
      step.action = [this, resized, action = step.action](const Scope& scope) {
        for (const Tensor& x : evaluate(resized, scope)) note_resizing(x);
        Tensor value = action(scope);
        note_rounding(value);
        return value;
      };
    }
    return function_of(watched_, captured);
  }

  TensorFunction compiled(const Scope& captured) {
    // Sizes are marked per parameter, so each tensor needs its own.
    const auto function =
        compile([plain = function_of(program_, captured)](
                    const Tensor& a, const Tensor& b, const Tensor& c) { return plain({a, b, c}); },
                options_of(program_));
    return [this, function](Tensors arguments) {
      Shape sizes;
      for (const Tensor& argument : arguments) {
        for (const SymInt& size : argument.sizes()) sizes.push_back(size);
      }
      arguments.resize(Program::most_parameters);
      const int64_t programs = function.compile_count();
      Tensors results = function(arguments[0], arguments[1], arguments[2]);
      if (function.compile_count() > programs + 1)
        throw InternalError("a new program did not fit the call that it was compiled for");
      count_call(sizes, function.compile_count() == programs);
      return results;
    };
  }

  /// Captured tensors become arguments, since `functionalize` writes to no others.
  TensorFunction functionalized(const Scope& captured) {
    const TensorFunction function = functionalize([this, captured](const Tensors& arguments) {
      Scope passed = captured;
      size_t next = program_.parameters.size();
      for (auto& [var, tensor] : passed) tensor = arguments[next++];
      return function_of(program_, passed)(arguments);
    });
    return [function, captured](Tensors arguments) {
      for (const auto& [var, tensor] : captured) arguments.push_back(tensor);
      return function(arguments);
    };
  }

  void count_call(const Shape& sizes, bool reuses_program) {
    if (std::ranges::count(sizes_met_, sizes) != 0) return;
    sizes_met_.push_back(sizes);
    if (sizes_met_.size() == 1) return;
    ResizedCalls& calls = history_.resized_calls;
    ++calls.all;
    if (!reuses_program) return;
    ++calls.reusing;
    const auto has_not_vanished = [](const SymInt& now, const SymInt& first) {
      return now.value() > 1 || now.value() == first.value();
    };
    if (!std::ranges::equal(sizes, sizes_met_.front(), has_not_vanished)) ++calls.reusing_at_0_or_1;
  }

  void run_call(const Program::Call& call, const TensorFunction& function) {
    for (const Step& step : call.before) step.run(scope_);
    remember_versions();
    is_in_function_ = true;
    make_call(program_, call, function, scope_);
    is_in_function_ = false;
    has_summed_ = has_summed_ || std::ranges::any_of(program_.body, sums);
    take_snapshot("call " + std::to_string(&call - program_.calls.data()));
    // Only a captured tensor can have a history that leads through an earlier call.
    if (program_.captures.empty()) roots_.clear();
    for (const Step& step : call.after) {
      if (whole_backward_from_ != SIZE_MAX) try_whole_backward();
      step.run(scope_);
      has_summed_ = has_summed_ || sums(step);
      if (step.is_statement || sums(step) || &step == &call.after.back())
        take_snapshot(to_string(step));
      has_created_graph_ |=
          contains(step.expression, "gradient(") && step.expression.ends_with("true)");
    }
  }

  void try_whole_backward() {
    for (const auto& [var, x] : scope_) {
      if (x.defined() && x.requires_grad()) roots_.push_back(detail::history(x));
    }
    if (history_.snapshots.size() != whole_backward_from_) return;
    detail::BackwardPass pass{.roots = roots_, .retain_graph = true};
    for (const auto& [node, result] : roots_) {
      const detail::TensorType& type = node->results[result].type;
      pass.seeds.push_back(zeros(type.sizes, type.dtype));
    }
    run_backward(pass);
  }

  History::Ending classify(const Error& error) const {
    using enum History::Ending;
    const std::string text = error.what();
    if (dynamic_cast<const InternalError*>(&error) != nullptr) return Fault;
    if (dynamic_cast<const TraceError*>(&error) != nullptr)
      return is_documented_refusal(text) ? Refusal : Fault;
    if (contains(text, "is declared as") || contains(text, "as a tangent, but got Pair"))
      return Refusal;
    const bool met_change = contains(text, "modified by an in-place operation") ||
                            contains(text, "after its base was modified");
    return !is_in_function_ && met_change ? VersionCheck : Error;
  }

  bool is_documented_refusal(const std::string& text) const {
    const auto body_has = [&](const char* name) {
      return std::ranges::any_of(program_.body,
                                 [&](const Step& step) { return contains(step.expression, name); });
    };
    // The only tensors that are not passed to `functionalize` are the leaves' gradients.
    if (contains(text, "cannot mutate a plain tensor")) return body_has("run_backward");
    if (contains(text, "is a wrapper subclass"))
      return body_has("product_or_masked_product") || body_has("add_repeatedly");
    if (contains(text, "data-dependent")) return body_has("select_at");
    return contains(text, "history was made outside") || contains(text, "history made outside");
  }

  void note_resizing(const Tensor& x) {
    if (x.numel() != 0 || x.storage_offset() == 0) return;
    size_t& before = history_.before_resizing_empty;
    before = std::min(before, history_.snapshots.size());
  }

  void note_rounding(const Tensor& x) {
    if (!x.defined() || !is_floating(x.dtype())) return;
    std::optional<DType>& rounded = history_.rounded;
    if ((!rounded || coarseness(x.dtype()) < coarseness(*rounded)) && may_be_rounded(x))
      rounded = x.dtype();
  }

  void remember_versions() {
    versions_.clear();
    for (const auto& [var, x] : scope_) versions_[var] = x.impl().storage->version;
  }

  void take_snapshot(std::string statement) {
    Snapshot snapshot{.statement = std::move(statement),
                      .follows_sum = has_summed_,
                      .follows_create_graph = has_created_graph_};
    snapshot.tensors.push_back({"the generator", std::to_string(rng_state().draws) + " draws"});
    seen_.clear();
    for (const auto& [var, x] : scope_) {
      const std::string name = Speller()(var);
      snapshot.tensors.push_back(state_of(name, x));
      // Others rely on the version to notice that a tensor which they saved has changed.
      if (const auto found = versions_.find(var); found != versions_.end())
        snapshot.tensors.back().facts +=
            x.impl().storage->version != found->second ? ", written" : "";
      if (!x.defined()) continue;
      add_inner_states(name, x, snapshot);
      snapshot.tensors.push_back(state_of(name + ".grad()", x.grad()));
      if (x.grad().defined()) add_inner_states(name + ".grad()", x.grad(), snapshot);
    }
    history_.snapshots.push_back(std::move(snapshot));
  }

  void add_inner_states(const std::string& name, const Tensor& x, Snapshot& snapshot) {
    if (wrapper_of(x) == nullptr) return;
    // Which handles are one tensor is the wrapper's own affair.
    const Tensors inner = inner_tensors(x);
    snapshot.tensors.push_back(state_of(name + ".a", inner[0].detach()));
    snapshot.tensors.push_back(state_of(name + ".b", inner[1].detach()));
  }

  TensorState state_of(const std::string& name, const Tensor& x) {
    if (!x.defined()) return {name, "undefined"};
    for (const auto& [other_name, other] : seen_) {
      if (x.is_same(other)) return {name, "the same as " + other_name};
    }
    note_rounding(x);
    TensorState state{name, layout_of(x), x.dtype()};
    if (x.requires_grad()) state.facts += x.is_leaf() ? ", a leaf" : ", with history";
    const auto alias =
        std::ranges::find_if(seen_, [&](const auto& other) { return x.is_alias_of(other.second); });
    const bool is_pair = wrapper_of(x) != nullptr;
    if (is_pair) state.facts += ", a Pair";
    if (alias != seen_.end()) {
      state.facts += ", an alias of " + alias->first;
    } else if (!is_pair) {
      const detail::Storage& storage = *x.impl().storage;
      state.bytes.assign(reinterpret_cast<const char*>(storage.data), storage.bytes.value());
      state.facts += ", in " + std::to_string(state.bytes.size()) + " bytes";
    }
    seen_.emplace_back(name, x);
    return state;
  }

  const Program& program_;
  size_t whole_backward_from_;
  Program watched_;
  Scope scope_;
  History history_;
  detail::Edges roots_;  // Every history that the caller's tensors have had.
  std::map<Var, uint64_t> versions_;
  std::vector<std::pair<std::string, Tensor>> seen_;
  std::vector<Shape> sizes_met_;
  bool is_in_function_ = false;
  bool has_summed_ = false;
  bool has_created_graph_ = false;
};

}  // namespace

History observe(const Program& program, Way way) { return Observer(program).run(way); }

bool whole_backward_fails(const Program& program, size_t snapshots) {
  const History history = Observer(program, snapshots).run(Way::Eager);
  return history.ending == History::Ending::VersionCheck && history.snapshots.size() == snapshots;
}

}  // namespace taper::test
