#include "tests/programs/observe.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "taper/compile/compile.h"
#include "taper/tensor/generator.h"
#include "taper/tensor/tensor_impl.h"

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
  if (x.dtype() == DType::Float32) return !has_few_digits<float>(x);
  return x.dtype() != DType::Float64 || !has_few_digits<double>(x);
}

int coarseness(DType dtype) {
  return dtype == DType::BFloat16 ? 0 : static_cast<int>(itemsize(dtype));
}

/// The stride of a dimension with one element means nothing, nor does any in an empty tensor.
std::string layout_of(const Tensor& x) {
  std::string text = to_string(x.dtype()) + to_string(x.sizes()) + ", strides";
  for (int64_t d = 0; d < x.dim(); ++d)
    text += x.size(d) > 1 && x.numel() != 0 ? " " + std::to_string(x.stride(d).value()) : " _";
  return text + ", offset " + std::to_string(x.storage_offset().value());
}

class Observer {
 public:
  explicit Observer(const Program& program) : program_(program) {}

  History run(bool compiles) {
    manual_seed(0);
    try {
      for (const Step& step : program_.captures) step.run(scope_);
      const Scope captured = scope_;
      watched_ = watch_body();
      std::function<Tensors(const Tensors&)> function =
          function_of(compiles ? program_ : watched_, captured);
      if (compiles) function = counting_reuse(compile(function));
      for (const Program::Call& call : program_.calls) {
        scope_ = captured;
        run_call(call, function);
      }
    } catch (const Error& error) {
      history_.error = error.what();
      history_.ending = classify(error);
    }
    return std::move(history_);
  }

 private:
  /// The program, with a body that reports the values it computes.
  Program watch_body() {
    Program watched{
        .parameters = program_.parameters, .body = program_.body, .results = program_.results};
    for (Step& step : watched.body) {
      step.action = [this, action = step.action](const Scope& scope) {
        Tensor value = action(scope);
        note_rounding(value);
        return value;
      };
    }
    return watched;
  }

  std::function<Tensors(const Tensors&)> counting_reuse(
      const Compiled<Tensors(const Tensors&)>& function) {
    return [this, function](const Tensors& arguments) {
      std::string sizes;
      for (const Tensor& argument : arguments) sizes += to_string(argument.sizes());
      const int64_t programs = function.compile_count();
      Tensors results = function(arguments);
      if (function.compile_count() > programs + 1)
        throw InternalError("a new program did not fit the call that it was compiled for");
      if (sizes_met_.insert(sizes).second && programs > 0) {
        ++history_.resized_calls;
        if (function.compile_count() == programs) ++history_.reusing_calls;
      }
      return results;
    };
  }

  void run_call(const Program::Call& call, const std::function<Tensors(const Tensors&)>& function) {
    for (const Step& step : call.before) step.run(scope_);
    remember_versions();
    is_in_function_ = true;
    make_call(program_, call, function, scope_);
    is_in_function_ = false;
    has_summed_ = has_summed_ || std::ranges::any_of(program_.body, sums);
    take_snapshot("call " + std::to_string(&call - program_.calls.data()));
    for (const Step& step : call.after) {
      step.run(scope_);
      has_summed_ = has_summed_ || sums(step);
      if (step.is_statement || sums(step) || &step == &call.after.back())
        take_snapshot(to_string(step));
    }
  }

  History::Ending classify(const Error& error) const {
    using enum History::Ending;
    const std::string text = error.what();
    if (dynamic_cast<const InternalError*>(&error) != nullptr) return Fault;
    if (dynamic_cast<const TraceError*>(&error) != nullptr)
      return contains(text, "made outside") ? Refusal : Fault;
    return !is_in_function_ && contains(text, "it is at version") ? VersionCheck : Error;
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
    Snapshot snapshot{.statement = std::move(statement), .follows_sum = has_summed_};
    snapshot.tensors.push_back({"the generator", std::to_string(rng_state().draws) + " draws"});
    seen_.clear();
    for (const auto& [var, x] : scope_) {
      const std::string name = Speller()(var);
      snapshot.tensors.push_back(state_of(name, x));
      // Others rely on the version to notice that a tensor which they saved has changed.
      if (const auto found = versions_.find(var); found != versions_.end())
        snapshot.tensors.back().facts +=
            x.impl().storage->version != found->second ? ", written" : "";
      if (x.defined()) snapshot.tensors.push_back(state_of(name + ".grad()", x.grad()));
    }
    history_.snapshots.push_back(std::move(snapshot));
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
    if (alias != seen_.end()) {
      state.facts += ", an alias of " + alias->first;
    } else {
      const detail::Storage& storage = *x.impl().storage;
      state.bytes.assign(reinterpret_cast<const char*>(storage.data), storage.bytes.value());
      state.facts += ", in " + std::to_string(state.bytes.size()) + " bytes";
    }
    seen_.emplace_back(name, x);
    return state;
  }

  const Program& program_;
  Program watched_;
  Scope scope_;
  History history_;
  std::map<Var, uint64_t> versions_;
  std::vector<std::pair<std::string, Tensor>> seen_;
  std::set<std::string> sizes_met_;
  bool is_in_function_ = false;
  bool has_summed_ = false;
};

}  // namespace

History run_eagerly(const Program& program) { return Observer(program).run(false); }
History run_compiled(const Program& program) { return Observer(program).run(true); }

}  // namespace taper::test
