#pragma once

#include <algorithm>
#include <cstddef>
#include <initializer_list>
#include <iterator>
#include <memory>
#include <utility>

#include "taper/core/base/export.h"

TAPER_API_BEGIN

namespace taper::detail {

/// A vector that holds up to `N` elements without allocating. Shapes and argument lists are short
/// and are built on every operator call.
template <class T, size_t N>
class SmallVector {
 public:
  using value_type = T;
  using iterator = T*;
  using const_iterator = const T*;

  SmallVector() noexcept {}  // NOLINT(modernize-use-equals-default): the union forbids it.
  explicit SmallVector(size_t count, const T& value = T()) : SmallVector() { resize(count, value); }
  SmallVector(std::initializer_list<T> values) : SmallVector(values.begin(), values.end()) {}
  template <std::input_iterator Iterator>
  SmallVector(Iterator first, Iterator last) : SmallVector() {
    for (; first != last; ++first) emplace_back(*first);
  }
  SmallVector(const SmallVector& other) : SmallVector(other.begin(), other.end()) {}
  SmallVector(SmallVector&& other) noexcept { take(other); }
  ~SmallVector() { release(); }

  SmallVector& operator=(SmallVector other) noexcept {
    release();
    take(other);
    return *this;
  }

  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  T* data() { return data_; }
  const T* data() const { return data_; }
  T* begin() { return data_; }
  const T* begin() const { return data_; }
  T* end() { return data_ + size_; }
  const T* end() const { return data_ + size_; }
  T& operator[](size_t i) { return at(i); }
  const T& operator[](size_t i) const { return at(i); }
  T& front() { return at(0); }
  const T& front() const { return at(0); }
  T& back() { return at(size_ - 1); }
  const T& back() const { return at(size_ - 1); }

  template <class... Args>
  T& emplace_back(Args&&... args) {
    if (size_ == capacity_) [[unlikely]] {
      T value(std::forward<Args>(args)...);  // The arguments may live in the old buffer.
      reserve(2 * capacity_);
      std::construct_at(end(), std::move(value));
    } else {
      std::construct_at(end(), std::forward<Args>(args)...);
    }
    return data_[size_++];
  }
  void push_back(const T& value) { emplace_back(value); }
  void push_back(T&& value) { emplace_back(std::move(value)); }
  void pop_back() { std::destroy_at(data_ + --size_); }
  void clear() {
    while (!empty()) pop_back();
  }

  // `value` is a copy because it may be an element, which growing would move.
  void resize(size_t count, T value = T()) {  // NOLINT(performance-unnecessary-value-param)
    while (size_ > count) pop_back();
    while (size_ < count) emplace_back(value);
  }

  T* insert(const T* position, T value) {
    const ptrdiff_t index = position - data_;
    emplace_back(std::move(value));
    std::rotate(begin() + index, end() - 1, end());
    return begin() + index;
  }

  T* erase(const T* position) {
    T* gap = begin() + (position - data_);
    std::move(gap + 1, end(), gap);
    pop_back();
    return gap;
  }

  [[gnu::noinline]] void reserve(size_t capacity) {
    if (capacity <= capacity_) return;
    T* grown = std::allocator<T>().allocate(capacity);
    const size_t size = size_;
    std::uninitialized_move_n(data_, size, grown);
    release();
    data_ = grown;
    size_ = size;
    capacity_ = capacity;
  }

  friend bool operator==(const SmallVector& a, const SmallVector& b) {
    if (a.size() != b.size()) return false;
    for (size_t i = 0; i < a.size(); ++i) {
      if (!static_cast<bool>(a[i] == b[i])) return false;
    }
    return true;
  }

 private:
  // Checked wherever std::vector is: ASan cannot see a read of the unused inline elements.
  [[gnu::always_inline]] T& at(size_t i) const {
#ifdef _GLIBCXX_ASSERTIONS
    if (i >= size_) __builtin_trap();
#endif
    return data_[i];
  }

  void release() noexcept {
    std::destroy_n(data_, size_);
    if (data_ != inline_) std::allocator<T>().deallocate(data_, capacity_);
    forget();
  }

  void forget() noexcept {
    data_ = inline_;
    size_ = 0;
    capacity_ = N;
  }

  // Requires that this vector is empty and inline.
  void take(SmallVector& other) noexcept {
    size_ = other.size_;
    if (other.data_ == other.inline_) {
      std::uninitialized_move_n(other.data_, size_, data_);
      other.clear();
    } else {
      data_ = other.data_;
      capacity_ = other.capacity_;
      other.forget();
    }
  }

  T* data_ = inline_;
  size_t size_ = 0;
  size_t capacity_ = N;
  union {
    T inline_[N];  // NOLINT(modernize-avoid-c-arrays): its elements are constructed one by one.
  };
};

}  // namespace taper::detail

TAPER_API_END
