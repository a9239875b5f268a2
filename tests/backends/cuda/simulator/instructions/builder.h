// Lays out a kernel's registers and constants, and appends its steps.
#pragma once

#include <map>
#include <type_traits>
#include <utility>

#include "tests/backends/cuda/simulator/machine/warp.h"

namespace simulator {

namespace lanewise {

template <typename T>
using Stored = std::conditional_t<std::is_same_v<T, bool>, uint32_t, T>;

template <typename Function, typename Signature = decltype(&Function::operator())>
struct Map;

template <typename Function, typename R, typename... Arguments>
struct Map<Function, R (Function::*)(Arguments...) const> {
  static constexpr bool is_wide = sizeof(R) == 8;
  static constexpr std::array<bool, sizeof...(Arguments)> takes_wide{(sizeof(Arguments) == 8)...};

  static void run(Warp& warp, const Step& step, Mask lanes) {
    [&]<size_t... I>(std::index_sequence<I...>) {
      apply(lanes, warp.write<Stored<R>>(step.result),
            warp.read<Stored<Arguments>>(step.sources[I])...);
    }(std::index_sequence_for<Arguments...>());
  }

  static void apply(Mask lanes, Stored<R>* result, const Stored<Arguments>*... sources) {
    if (lanes != all_lanes) {
      return for_each_lane(lanes, [&](int lane) { result[lane] = Function()(sources[lane]...); });
    }
    // Two registers are the same or do not overlap at all.
#if !defined(__clang__)
#pragma GCC ivdep
#endif
    for (int lane = 0; lane < warp_size; ++lane) result[lane] = Function()(sources[lane]...);
  }
};

}  // namespace lanewise

class Builder {
 public:
  explicit Builder(Kernel& kernel) : kernel_(kernel) {}

  Kernel& kernel() { return kernel_; }

  Value new_register(bool wide);
  /// A register that lasts until the next instruction begins.
  Value temporary(bool wide);
  Value constant(uint64_t bits, bool wide = false);

  void begin_instruction(int line);
  Step& append(Step step);

  /// Appends a step that computes `function` in each lane. It is a lambda that captures nothing,
  /// and whose parameters say how to read `sources`.
  template <typename Function, typename... Values>
  Value map(Function /*function*/, Values... sources) {
    using Map = lanewise::Map<Function>;
    static_assert(Map::takes_wide.size() == sizeof...(Values));
    return append_map(Map::run, Map::is_wide, {sources...}, Map::takes_wide);
  }

  /// Gives the register `target` the value `source`, which is not used again if it is temporary.
  void assign(Value target, Value source);

 private:
  Value append_map(void (*run)(Warp&, const Step&, Mask), bool wide, std::array<Value, 4> sources,
                   std::span<const bool> takes_wide);

  Kernel& kernel_;
  std::map<std::pair<uint64_t, bool>, Value> constants_;
  // By width, because lanes at different instructions must not write over each other's.
  std::array<std::vector<Value>, 2> temporaries_;
  std::array<size_t, 2> temporaries_in_use_{};
  std::optional<Value> last_mapped_;
  int line_ = 0;
  bool is_first_ = false;
};

}  // namespace simulator
