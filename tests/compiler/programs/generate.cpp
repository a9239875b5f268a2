#include "tests/compiler/programs/generate.h"

#include <algorithm>
#include <set>

#include "taper/core/base/scoped_value.h"
#include "taper/core/tensor/generator.h"
#include "tests/compiler/programs/inputs.h"
#include "tests/compiler/programs/vocabulary.h"

namespace taper::test {
namespace {

Theme draw_theme(Dice& dice) {
  Theme theme;
  theme.dtypes.assign(3, dice.percent(75) ? DType::Float32 : DType::Float64);
  for (int64_t others = dice.among({0, 0, 1, 1, 2, 4}); others > 0; --others)
    theme.dtypes.push_back(
        taper::detail::native_dtypes.at(dice.below(taper::detail::native_dtypes.size())));
  theme.has_gradients = dice.percent(60);
  theme.has_inner_backward = theme.has_gradients && dice.percent(25);
  theme.has_dtype_views = dice.percent(15);
  theme.has_special_values = !theme.has_dtype_views && dice.percent(30);
  theme.has_rounding = dice.percent(20);
  theme.has_control_flow = dice.percent(20);
  return theme;
}

class Generator {
 public:
  Generator(uint64_t seed, Axes axes) : d_(seed), axes_(axes) {}

  Program generate() {
    manual_seed(0);
    d_.theme = draw_theme(d_.dice);
    d_.theme.has_long_axes = axes_ == Axes::Long;
    palette_ = first_palette_ = (axes_ == Axes::Long ? draw_long_palette : draw_palette)(d_.dice);
    placement_seed_ = d_.dice.below(INT64_MAX);
    add_captures();
    add_parameters();
    choose_symbolic_sizes();
    const Program::Call first = prepare_call();
    const Scope outside = d_.scope;
    const bool succeeds = add_body();
    d_.scope = outside;
    if (!succeeds) {
      program_.calls.push_back(first);
      return std::move(program_);
    }
    for (const auto& [inside, result] : program_.results) d_.scope[result] = returned_.at(inside);
    finish_call(first);
    for (int64_t more = d_.dice.among({2, 2, 2, 3}); more > 0; --more) add_later_call();
    return std::move(program_);
  }

 private:
  void add_captures() {
    for (int64_t count = d_.dice.among({0, 0, 0, 1, 1, 2}); count > 0; --count)
      captured_inputs_.push_back(add_input(d_, draw_input_kind(d_), palette_));
    program_.captures = d_.take_steps();
    captured_ = d_.scope;
  }

  void add_parameters() {
    for (int64_t count = d_.dice.among({1, 2, 2, 2, 3, 3}); count > 0; --count) {
      // Only inputs of one kind can be the same tensor.
      const bool repeats = !kinds_.empty() && d_.dice.percent(30);
      kinds_.push_back(repeats ? kinds_.back() : draw_input_kind(d_));
      program_.parameters.push_back(d_.new_var());
    }
  }

  void choose_symbolic_sizes() {
    if (d_.dice.percent(15)) program_.dynamic = Dynamic::Always;
    if (!d_.dice.percent(45)) return;
    // A name for each size of the palette, or one for each dimension that hides their equality.
    const bool shares_names = d_.dice.percent(75);
    for (size_t i = 0; i < kinds_.size(); ++i) {
      std::vector<Dim>& dims = program_.marks[program_.parameters[i]];
      for (const InputKind::Dimension& dimension : kinds_[i].dimensions) {
        const size_t id = shares_names ? dimension.size : (10 * i) + dims.size();
        dims.push_back(d_.dice.percent(85) ? Dim("n" + std::to_string(id)) : Dim());
      }
    }
  }

  Program::Call prepare_call() {
    const detail::ScopedValue dice(d_.dice, Dice(placement_seed_));
    d_.scope = captured_;
    for (const int64_t i : d_.dice.permutation(std::ssize(kinds_))) {
      Step binding = STEP(same, add_input(d_, kinds_[i], palette_));
      binding.result = program_.parameters[i];
      d_.add(std::move(binding));
    }
    return {.before = d_.take_steps()};
  }

  /// Returns the step that failed, if one did.
  std::optional<Step> attempt(const std::function<void()>& move, int no_grad_chance) {
    std::optional<Step> failed;
    d_.no_grad = d_.theme.has_gradients && d_.dice.percent(no_grad_chance);
    try {
      move();
    } catch (Rejected& rejected) {
      failed = std::move(rejected.failed_step);
    }
    d_.no_grad = false;
    return failed;
  }

  std::optional<Step> attempt_any_move() {
    if (d_.theme.has_control_flow && d_.dice.percent(20))
      return attempt([&] { add_control_flow(d_); }, 4);
    const int64_t roll = d_.dice.below(d_.theme.has_inner_backward ? 135 : 100);
    if (roll < 30) return attempt([&] { add_view(d_); }, 4);
    if (roll < 35) return attempt([&] { add_layout_change(d_); }, 25);
    if (roll < 68) return attempt([&] { add_write(d_); }, 20);
    if (roll < 96) return attempt([&] { add_computation(d_); }, 4);
    if (roll < 100) return attempt([&] { add_custom_gradient(d_); }, 4);
    return attempt([&] { add_inner_backward(d_); }, 0);
  }

  /// Returns whether the body runs to its end.
  bool add_body() {
    std::erase_if(d_.scope, [&](const auto& entry) {
      return std::ranges::count(program_.parameters, entry.first) == 0 &&
             std::ranges::count(captured_inputs_, entry.first) == 0;
    });
    const auto length = static_cast<size_t>(d_.dice.between(2, 18));
    const bool may_fail = d_.dice.percent(5);
    std::optional<Step> failed;
    for (int tries = 0; tries < 60 && d_.step_count() < length && !failed; ++tries) {
      failed = attempt_any_move();
      if (!may_fail) failed.reset();
    }
    program_.body = d_.take_steps();
    if (failed) program_.body.push_back(*failed);
    for (int64_t count = d_.dice.between(1, 4); count > 0; --count) {
      const bool wants_history = d_.dice.percent(50);
      std::optional<Var> var = d_.find([&](const Tensor& x) { return !x.is_leaf(); });
      if (!var || !wants_history) var = d_.find([](const Tensor&) { return true; });
      if (var) program_.results.push_back({*var, d_.new_var()});
    }
    for (const auto& [var, tensor] : d_.sealed) program_.results.push_back({var, d_.new_var()});
    returned_ = d_.scope;
    returned_.merge(d_.sealed);
    return !failed;
  }

  /// The leaves among the caller's own tensors. A result is not one of them, since one result need
  /// not be differentiable with respect to another.
  Vars leaves() const {
    Vars vars;
    for (const auto& [var, tensor] : d_.scope) {
      const bool is_result =
          std::ranges::count(program_.results, var, &Program::Result::outside) > 0;
      if (!is_result && tensor.defined() && tensor.is_leaf()) vars.push_back(var);
    }
    return vars;
  }

  void finish_call(Program::Call call) {
    const Vars targets = leaves();
    Vars outputs = program_.parameters;
    for (const Program::Result& result : program_.results) outputs.push_back(result.outside);
    for (int64_t rounds = d_.dice.among({1, 1, 2}); rounds > 0; --rounds) {
      if (d_.dice.percent(10)) attempt([&] { add_view(d_); }, 0);
      for (int64_t writes = d_.dice.among({0, 0, 1, 2}); writes > 0; --writes)
        attempt([&] { add_write(d_); }, 15);
      attempt([&] { add_outer_backward(d_, outputs, targets); }, 0);
    }
    call.after = d_.take_steps();
    if (axes_ == Axes::Long) {
      call.threads = static_cast<int>(d_.dice.between(1, Program::most_threads));
      call.granted = d_.dice.among({Granted::All, Granted::All, Granted::One});
    }
    program_.calls.push_back(std::move(call));
  }

  /// Mostly at other sizes, until some suit the function.
  void add_later_call() {
    const Palette last_palette = palette_;
    for (int tries_left = 5; tries_left >= 0; --tries_left) {
      palette_ = last_palette;
      if (tries_left > 0 && d_.dice.percent(90)) change_sizes();
      // Inputs that alias as before let a program with symbolic sizes serve again.
      if (d_.dice.percent(35)) placement_seed_ = d_.dice.below(INT64_MAX);
      Program::Call call = prepare_call();
      call.no_grad = d_.dice.percent(3);
      try {
        make_call(program_, call, function_of(program_, captured_), d_.scope);
      } catch (const Error&) {
        // An error ends the comparison.
        if (d_.dice.percent(96)) continue;
        program_.calls.push_back(std::move(call));
        return;
      }
      finish_call(std::move(call));
      return;
    }
    palette_ = last_palette;
  }

  /// Those that have changed before are the likeliest to change again.
  void change_sizes() {
    std::vector<size_t> used;
    for (const InputKind& kind : kinds_) {
      for (const InputKind::Dimension& dimension : kind.dimensions) used.push_back(dimension.size);
    }
    if (used.empty()) return;
    std::set<size_t> changing;
    for (size_t i = 0; i < palette_.size(); ++i) {
      if (palette_[i] != first_palette_[i] && d_.dice.percent(85)) changing.insert(i);
    }
    while (changing.empty() || d_.dice.percent(20)) changing.insert(d_.dice.among(used));
    for (const size_t i : changing) palette_[i] = draw_other_size(d_.dice, palette_[i]);
  }

  Draft d_;
  Axes axes_;
  Program program_;
  Palette first_palette_{};
  Palette palette_{};
  int64_t placement_seed_ = 0;
  std::vector<InputKind> kinds_;
  Scope captured_;
  Vars captured_inputs_;
  Scope returned_;
};

}  // namespace

Program generate_program(uint64_t seed, Axes axes) { return Generator(seed, axes).generate(); }

}  // namespace taper::test
