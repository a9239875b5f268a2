#pragma once

// Lines of an array, moved to and from vectors that have one line in each lane. The library does
// that a number at a time, which takes longer than a short transform's arithmetic.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstring>
#include <utility>

namespace taper::detail::cpu {

/// An element has `parts` numbers, and becomes as many consecutive vectors.
template <class T, size_t lanes, size_t parts>
struct LineGroup {
  using Vector [[gnu::vector_size(lanes * sizeof(T)), gnu::may_alias]] = T;

  std::array<T*, lanes> starts = {};
  size_t length = 0;
  /// In numbers, from one element of a line to the next.
  ptrdiff_t step = 0;

  void load(void* memory) const {
    auto* vectors = static_cast<Vector*>(memory);
    if (has_blocks()) {
      return for_each_block([&](size_t at) {
        Block block;
#pragma GCC unroll 16
        for (size_t i = 0; i < lanes; ++i) std::memcpy(&block[i], starts[i] + at, sizeof(Vector));
        transpose(block, vectors + at);
      });
    }
    for_each_run(vectors, [](T* own, T* line, size_t bytes) { std::memcpy(own, line, bytes); });
    for (size_t k = 0; parts == 2 && k < 2 * length; k += 2) unzip(vectors[k], vectors[k + 1]);
  }

  /// It may overwrite `memory`.
  void store(void* memory) const {
    auto* vectors = static_cast<Vector*>(memory);
    if (has_blocks()) {
      return for_each_block([&](size_t at) {
        Block block;
        transpose(vectors + at, block);
#pragma GCC unroll 16
        for (size_t i = 0; i < lanes; ++i) std::memcpy(starts[i] + at, &block[i], sizeof(Vector));
      });
    }
    for (size_t k = 0; parts == 2 && k < 2 * length; k += 2) zip(vectors[k], vectors[k + 1]);
    for_each_run(vectors, [](T* own, T* line, size_t bytes) { std::memcpy(line, own, bytes); });
  }

 private:
  // NOLINTNEXTLINE(modernize-avoid-c-arrays): a template's argument would lose the attributes.
  using Block = Vector[lanes];

  bool has_blocks() const { return step == parts && length * parts >= lanes; }

  /// The last block may overlap the one before.
  template <class Visit>
  void for_each_block(const Visit& visit) const {
    const size_t numbers = length * parts;
    for (size_t at = 0; at < numbers; at += lanes) visit(std::min(at, numbers - lanes));
  }

  /// Pairs the lines' memory with that of vectors which hold whole elements side by side.
  template <class Copy>
  void for_each_run(Vector* vectors, const Copy& copy) const {
    bool are_adjacent = true;
    for (size_t i = 0; i < lanes; ++i) are_adjacent &= starts[i] == starts[0] + (i * parts);
    const std::array<T*, lanes> lines = starts;
    for (ptrdiff_t k = 0, end = length, stride = step; k < end; ++k) {
      T* own = reinterpret_cast<T*>(vectors + (k * parts));
      if (are_adjacent) {
        for (size_t i = 0; i < parts * lanes; i += lanes)
          copy(own + i, lines[0] + (k * stride) + i, sizeof(Vector));
        continue;
      }
#pragma GCC unroll 16
      for (size_t i = 0; i < lanes; ++i)
        copy(own + (i * parts), lines[i] + (k * stride), parts * sizeof(T));
    }
  }

  /// Alternates the numbers of `a` and `b`.
  [[gnu::always_inline]] static void zip(Vector& a, Vector& b) {
    [&]<size_t... i>(std::index_sequence<i...>) {
      const Vector low = __builtin_shufflevector(a, b, ((i / 2) + (i % 2 * lanes))...);
      b = __builtin_shufflevector(a, b, (((lanes + i) / 2) + (i % 2 * lanes))...);
      a = low;
    }(std::make_index_sequence<lanes>());
  }

  [[gnu::always_inline]] static void unzip(Vector& a, Vector& b) {
    [&]<size_t... i>(std::index_sequence<i...>) {
      const Vector even = __builtin_shufflevector(a, b, (2 * i)...);
      b = __builtin_shufflevector(a, b, ((2 * i) + 1)...);
      a = even;
    }(std::make_index_sequence<lanes>());
  }

  /// Each round moves one bit of a row's number into that of the column.
  [[gnu::always_inline]] static void transpose(const Vector* source, Vector* target) {
    Block rows;
#pragma GCC unroll 16
    for (size_t i = 0; i < lanes; ++i) rows[i] = source[i];
#pragma GCC unroll 4
    for (size_t distance = lanes / 2; distance > 0; distance /= 2) {
#pragma GCC unroll 16
      for (size_t i = 0; i < lanes; ++i) {
        if ((i & distance) == 0) zip(rows[i], rows[i + distance]);
      }
    }
#pragma GCC unroll 16
    for (size_t i = 0; i < lanes; ++i) target[i] = rows[i];
  }
};

}  // namespace taper::detail::cpu
