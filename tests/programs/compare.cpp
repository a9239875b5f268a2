#include "tests/programs/compare.h"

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

bool values_agree(const TensorState& eager, const TensorState& compiled,
                  std::optional<Tolerance> tolerance, Verdict& verdict) {
  const size_t size = itemsize(eager.dtype);
  for (size_t at = 0; at < eager.bytes.size() && eager.bytes != compiled.bytes; at += size) {
    if (eager.bytes.compare(at, size, compiled.bytes, at, size) == 0) continue;
    if (!is_floating(eager.dtype) || at + size > eager.bytes.size()) return false;
    const double expected = element_of(eager, at);
    const double actual = element_of(compiled, at);
    if (std::isnan(expected) && std::isnan(actual)) continue;
    if (!tolerance || !is_close(actual, expected, *tolerance)) return false;
    verdict.used_tolerance = true;
  }
  return true;
}

std::string both(const std::string& eager, const std::string& compiled) {
  return "\n  eager:    " + eager + "\n  compiled: " + compiled;
}

std::string first_difference(const Snapshot& eager, const Snapshot& compiled,
                             std::optional<DType> rounded, Verdict& verdict) {
  std::optional<Tolerance> tolerance;
  if (rounded && eager.follows_sum) tolerance = tolerance_of(*rounded);
  // Unequal counts show as an undefined tensor before either list ends.
  for (size_t i = 0; i < eager.tensors.size(); ++i) {
    const TensorState& a = eager.tensors[i];
    const TensorState& b = compiled.tensors.at(i);
    if (a.facts != b.facts) return "a tensor differs: " + a.name + both(a.facts, b.facts);
    if (!values_agree(a, b, tolerance, verdict))
      return "a storage differs: that of " + a.name + both(elements_of(a), elements_of(b));
  }
  return {};
}

bool endings_agree(const History& eager, const History& compiled) {
  if (eager.ending == Ending::Fault || compiled.ending == Ending::Fault) return false;
  if (compiled.ending == Ending::Refusal)
    return compiled.snapshots.size() <= eager.snapshots.size();
  // Compiled code may have saved a copy, or recompute.
  if (eager.ending == Ending::VersionCheck)
    return compiled.snapshots.size() >= eager.snapshots.size();
  return (eager.ending == Ending::Finished) == (compiled.ending == Ending::Finished) &&
         eager.snapshots.size() == compiled.snapshots.size();
}

std::string ending_of(const History& history) {
  return (history.error.empty() ? "no error" : history.error) + ", after " +
         (history.snapshots.empty() ? "nothing" : history.snapshots.back().statement);
}

}  // namespace

Verdict compare_with_eager(const Program& program) {
  const History eager = run_eagerly(program);
  const History compiled = run_compiled(program);
  Verdict verdict{.ending = compiled.ending == Ending::Refusal ? Ending::Refusal : eager.ending,
                  .resized_calls = compiled.resized_calls,
                  .reusing_calls = compiled.reusing_calls};
  for (size_t i = 0; i < std::min(eager.snapshots.size(), compiled.snapshots.size()); ++i) {
    const std::string difference =
        first_difference(eager.snapshots[i], compiled.snapshots[i], eager.rounded, verdict);
    if (!difference.empty()) return {difference + "\n  after " + eager.snapshots[i].statement};
  }
  if (!endings_agree(eager, compiled))
    return {"the errors differ:" + both(ending_of(eager), ending_of(compiled))};
  return verdict;
}

}  // namespace taper::test
