#include "tests/compiler/programs/compare.h"

#include <cmath>
#include <cstring>
#include <sstream>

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

std::string elements_of(const TensorState& state) {
  std::ostringstream text;
  text.precision(9);
  const size_t size = itemsize(state.dtype);
  for (size_t at = 0; at + size <= state.bytes.size(); at += size)
    text << element_of(state, at) << ' ';
  return text.str();
}

/// How two floats may differ. A tolerance of zero allows only the sign of a zero.
struct Leeway {
  Leeway(const Program& program, const Snapshot& snapshot, std::optional<DType> rounded)
      : infinity_may_be_nan(snapshot.follows_create_graph) {
    // A gradient is summed over a marked dimension even where that has one element, and loses a -0.
    if (snapshot.follows_create_graph || (snapshot.follows_sum && !program.marks.empty()))
      tolerance = Tolerance();
    if (rounded && snapshot.follows_sum) tolerance = tolerance_of(*rounded);
  }

  bool allows(double actual, double expected) const {
    if (infinity_may_be_nan && std::isinf(expected) && std::isnan(actual)) return true;
    return tolerance && is_close(actual, expected, *tolerance);
  }

  std::optional<Tolerance> tolerance;
  bool infinity_may_be_nan;
};

bool values_agree(const TensorState& eager, const TensorState& compiled, const Leeway& leeway,
                  Verdict& verdict) {
  const size_t size = itemsize(eager.dtype);
  for (size_t at = 0; at < eager.bytes.size() && eager.bytes != compiled.bytes; at += size) {
    if (eager.bytes.compare(at, size, compiled.bytes, at, size) == 0) continue;
    if (!is_floating(eager.dtype) || at + size > eager.bytes.size()) return false;
    const double expected = element_of(eager, at);
    const double actual = element_of(compiled, at);
    if (std::isnan(expected) && std::isnan(actual)) continue;
    if (!leeway.allows(actual, expected)) return false;
    verdict.used_tolerance = true;
  }
  return true;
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
    if (!values_agree(a, b, leeway, verdict))
      return "a storage differs: that of " + a.name + both(elements_of(a), elements_of(b));
  }
  return {};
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
  if (eager.ending == Ending::VersionCheck || (has_open_size && !program.marks.empty()))
    return compiled.snapshots.size() >= eager.snapshots.size();
  return (eager.ending == Ending::Finished) == (compiled.ending == Ending::Finished) &&
         eager.snapshots.size() == compiled.snapshots.size();
}

std::string ending_of(const History& history) {
  return (history.error.empty() ? "no error" : history.error) + ", after " +
         (history.snapshots.empty() ? "nothing" : history.snapshots.back().statement);
}

}  // namespace

Verdict compare_with_eager(const Program& program, Way way) {
  const History eager = observe(program, Way::Eager);
  const History compiled = observe(program, way);
  Verdict verdict{.ending = std::max(eager.ending, compiled.ending),
                  .resized_calls = compiled.resized_calls};
  for (size_t i = 0; i < std::min(eager.snapshots.size(), compiled.snapshots.size()); ++i) {
    const std::string difference =
        first_difference(eager.snapshots[i], compiled.snapshots[i],
                         Leeway(program, eager.snapshots[i], eager.rounded), verdict);
    if (!difference.empty()) return {difference + "\n  after " + eager.snapshots[i].statement};
  }
  if (!endings_agree(program, eager, compiled))
    return {"the errors differ:" + both(ending_of(eager), ending_of(compiled))};
  return verdict;
}

}  // namespace taper::test
