#pragma once

// How a C++ process answers bench/turns.py, in lines of JSON: first with the time of its first
// call, and then with the time of a step for each line that it reads.

#include <chrono>
#include <functional>
#include <string_view>

namespace bench {

using Clock = std::chrono::steady_clock;
using Step = std::function<void()>;

inline constexpr int warmup_steps = 3;

/// A field of /proc/self/status. `getrusage` would include the parent's peak.
double status_mb(std::string_view field);

/// The first call counts from `start`.
void serve(const Step& step, Clock::time_point start = Clock::now());

}  // namespace bench
