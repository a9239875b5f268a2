#include "tests/compiler/programs/compare.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <regex>
#include <sstream>

#include "taper/core/base/scoped_value.h"
#include "tests/compiler/programs/shrink.h"
#include "tests/support/expect.h"

namespace taper::test {
namespace {

using Ending = History::Ending;

double element_of(const TensorState& state, size_t offset) {
  return detail::visit_dtype(state.dtype, [&]<class T>(T value) {
    std::memcpy(static_cast<void*>(&value), &state.bytes[offset], sizeof(T));
    if constexpr (std::is_arithmetic_v<T>) {
      return static_cast<double>(value);
    } else {
      return static_cast<double>(static_cast<float>(value));
    }
  });
}

/// Some of them, from around the byte at `offset`.
std::string elements_of(const TensorState& state, size_t offset) {
  constexpr size_t reach = 24;
  std::ostringstream text;
  text.precision(9);
  const size_t size = itemsize(state.dtype);
  const size_t end = std::min(state.bytes.size(), offset + (reach * size));
  const size_t first = offset - std::min(offset, reach * size);
  if (first > 0) text << "from element " << first / size << ": ";
  for (size_t at = first; at + size <= end; at += size) text << element_of(state, at) << ' ';
  return text.str();
}

/// Each device has its own code for these, which may differ in the last place.
bool calls_library_math(const Program& program) {
  const std::string text = to_string(program);
  return std::ranges::any_of(
      std::array{"cos(", "cos_(", "sin(", "sin_(", "sigmoid", "tanh"},
      [&](const char* name) { return text.find(name) != std::string::npos; });
}

/// The floating dtypes as which the program views other tensors.
std::vector<DType> floating_views_in(const Program& program) {
  const std::string text = to_string(program);
  std::vector<DType> dtypes;
  for (const auto& [dtype, name] :
       {std::pair(DType::Float16, "Float16"), std::pair(DType::BFloat16, "BFloat16"),
        std::pair(DType::Float32, "Float32"), std::pair(DType::Float64, "Float64")}) {
    if (std::regex_search(text, std::regex(R"(view\(v\d+, DType::)" + std::string(name))))
      dtypes.push_back(dtype);
  }
  return dtypes;
}

/// Whether the byte at `offset` is part of a NaN, to a view of that dtype. IEEE 754 leaves the sign
/// and the payload of a computed NaN open, so they change with the device and with fusion.
bool holds_nan(const TensorState& state, size_t offset, DType dtype) {
  const size_t size = itemsize(dtype);
  const size_t start = offset / size * size;
  return start + size <= state.bytes.size() && itemsize(state.dtype) <= itemsize(dtype) &&
         std::isnan(element_of({.dtype = dtype, .bytes = state.bytes.substr(start, size)}, 0));
}

/// How two floats may differ. A tolerance of zero allows only the sign of a zero.
struct Leeway {
  Leeway(const Program& program, const Snapshot& snapshot, std::optional<DType> rounded,
         bool is_other_device)
      : infinity_may_be_nan(snapshot.follows_create_graph), program(program) {
    // A gradient is summed over a marked dimension even where that has one element, and loses a -0.
    if (snapshot.follows_create_graph || (snapshot.follows_sum && !program.marks.empty()))
      tolerance = Tolerance();
    if (rounded && (snapshot.follows_sum || (is_other_device && calls_library_math(program))))
      tolerance = tolerance_of(*rounded);
  }

  bool allows(double actual, double expected) const {
    if (infinity_may_be_nan && std::isinf(expected) && std::isnan(actual)) return true;
    return tolerance && is_close(actual, expected, *tolerance);
  }

  std::optional<Tolerance> tolerance;
  bool infinity_may_be_nan;
  const Program& program;
};

/// The offset of the first element that differs by more than the leeway.
std::optional<size_t> find_mismatch(const TensorState& eager, const TensorState& compiled,
                                    const Leeway& leeway, Verdict& verdict) {
  const size_t size = itemsize(eager.dtype);
  if (eager.bytes == compiled.bytes) return std::nullopt;
  for (size_t at = 0; at < eager.bytes.size(); at += size) {
    if (eager.bytes.compare(at, size, compiled.bytes, at, size) == 0) continue;
    const auto are_nans = [&](DType dtype) {
      return holds_nan(eager, at, dtype) && holds_nan(compiled, at, dtype);
    };
    if (is_integer(eager.dtype) && std::ranges::any_of(floating_views_in(leeway.program), are_nans))
      continue;
    if (!is_floating(eager.dtype) || at + size > eager.bytes.size()) return at;
    const double expected = element_of(eager, at);
    const double actual = element_of(compiled, at);
    if (std::isnan(expected) && std::isnan(actual)) continue;
    if (!leeway.allows(actual, expected)) return at;
    verdict.used_tolerance = true;
  }
  return std::nullopt;
}

std::string both(const std::string& eager, const std::string& compiled) {
  return "\n  eager:    " + eager + "\n  compiled: " + compiled;
}

std::string first_difference(const Snapshot& eager, const Snapshot& compiled, const Leeway& leeway,
                             Verdict& verdict) {
  // Unequal counts show as an undefined tensor before either list ends.
  for (size_t i = 0; i < eager.tensors.size(); ++i) {
    const TensorState& a = eager.tensors[i];
    const TensorState& b = compiled.tensors.at(i);
    if (a.facts != b.facts) return "a tensor differs: " + a.name + both(a.facts, b.facts);
    if (const std::optional<size_t> at = find_mismatch(a, b, leeway, verdict))
      return "a storage differs: that of " + a.name +
             both(elements_of(a, *at), elements_of(b, *at));
  }
  return {};
}

std::string kind_of(const std::string& difference) {
  return difference.substr(0, difference.find(':'));
}

bool changes_layout(const Step& step) {
  return std::ranges::any_of(
      std::array{"t_(", "transpose_(", "squeeze_(", "unsqueeze_(", "as_strided_(", "resize_("},
      [&](const char* name) { return step.expression.starts_with(name); });
}

bool endings_agree(const Program& program, const History& eager, const History& compiled) {
  if (eager.ending == Ending::Fault || compiled.ending == Ending::Fault) return false;
  if (compiled.ending == Ending::Refusal)
    return compiled.snapshots.size() <= eager.snapshots.size();
  // The call is one node, so it may need a tensor that eager mode needs only for other gradients.
  if (compiled.ending == Ending::VersionCheck && compiled.snapshots.size() < eager.snapshots.size())
    return whole_backward_fails(program, compiled.snapshots.size());
  // Compiled code may have saved a copy, or recompute, and may know a -1 from the marked sizes.
  const bool has_open_size = eager.error.find("could be any size") != std::string::npos;
  // Inside the function, it may not see that an alias of a saved input has changed its layout.
  const bool met_layout_change = eager.error.find("has been modified") != std::string::npos &&
                                 std::ranges::any_of(program.body, changes_layout);
  if (eager.ending == Ending::VersionCheck || met_layout_change ||
      (has_open_size && !program.marks.empty()))
    return compiled.snapshots.size() >= eager.snapshots.size();
  return (eager.ending == Ending::Finished) == (compiled.ending == Ending::Finished) &&
         eager.snapshots.size() == compiled.snapshots.size();
}

std::string ending_of(const History& history) {
  return (history.error.empty() ? "no error" : history.error) + ", after " +
         (history.snapshots.empty() ? "nothing" : history.snapshots.back().statement);
}

/// A higher derivative may multiply a sum term by term, which no tolerance for the result covers:
/// the terms may cancel. So a difference is put down to that only if wider floats remove it.
bool agrees_in_float32(const Program& program, Way way, Device device, const History& eager) {
  if (!eager.rounded || itemsize(*eager.rounded) != 2 || widens_narrow_floats()) return false;
  const detail::ScopedValue wide(widens_narrow_floats(), true);
  return observe(program, Way::Eager).snapshots.size() == eager.snapshots.size() &&
         compare_with_eager(program, way, device).difference.empty();
}

}  // namespace

Verdict compare_with_eager(const Program& program, Way way, Device device) {
  const History eager = observe(program, Way::Eager);
  const History compiled = (DefaultDevice(device), observe(program, way));
  Verdict verdict{.ending = std::max(eager.ending, compiled.ending),
                  .resized_calls = compiled.resized_calls};
  for (size_t i = 0; i < std::min(eager.snapshots.size(), compiled.snapshots.size()); ++i) {
    const std::string difference = first_difference(
        eager.snapshots[i], compiled.snapshots[i],
        Leeway(program, eager.snapshots[i], eager.rounded, device != default_device()), verdict);
    if (difference.empty()) continue;
    // The offset of an empty tensor may be another, and resizing it makes that matter.
    if (i >= eager.before_resizing_empty && !program.marks.empty()) return verdict;
    if (difference.starts_with("a storage") && eager.snapshots[i].follows_create_graph &&
        (verdict.rounds_at_other_steps || agrees_in_float32(program, way, device, eager))) {
      verdict.rounds_at_other_steps = true;
      continue;
    }
    return {difference + "\n  after " + eager.snapshots[i].statement};
  }
  if (!endings_agree(program, eager, compiled))
    return {"the errors differ:" + both(ending_of(eager), ending_of(compiled))};
  return verdict;
}

std::string report(const Program& program, const std::string& difference, Way way, Device device) {
  const Program small = shrink(program, [&](const Program& candidate) {
    return kind_of(compare_with_eager(candidate, way, device).difference) == kind_of(difference);
  });
  return compare_with_eager(small, way, device).difference + "\n" + to_string(small);
}

}  // namespace taper::test
