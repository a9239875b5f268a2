#pragma once

#include <cstdint>
#include <initializer_list>
#include <numeric>
#include <utility>
#include <vector>

namespace taper::test {

/// Random choices that are the same with every standard library. A copy repeats them.
class Dice {
 public:
  explicit Dice(uint64_t seed) : state_(seed) {}

  /// In [0, bound), or zero if that is empty.
  int64_t below(int64_t bound) {
    return static_cast<int64_t>(next() % static_cast<uint64_t>(bound > 0 ? bound : 1));
  }
  int64_t between(int64_t first, int64_t last) { return first + below(last - first + 1); }
  bool percent(int chance) { return below(100) < chance; }

  template <class T>
  T among(std::initializer_list<T> choices) {
    return choices.begin()[below(std::ssize(choices))];
  }
  template <class T>
  T among(const std::vector<T>& choices) {
    return choices[below(std::ssize(choices))];
  }

  std::vector<int64_t> permutation(int64_t count) {
    std::vector<int64_t> order(count);
    std::iota(order.begin(), order.end(), 0);
    for (int64_t i = 1; i < count; ++i) std::swap(order[i], order[below(i + 1)]);
    return order;
  }

 private:
  // SplitMix64.
  uint64_t next() {
    uint64_t bits = state_ += 0x9e3779b97f4a7c15;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
    return bits ^ (bits >> 31);
  }

  uint64_t state_;
};

}  // namespace taper::test
