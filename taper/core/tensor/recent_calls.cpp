#include "taper/core/tensor/recent_calls.h"

#include <algorithm>
#include <array>
#include <bit>
#include <vector>

#include "taper/core/base/hash.h"
#include "taper/core/tensor/tensor_impl.h"

namespace taper::detail {
namespace {

/// All that the shape rule of a Map or a Reduce primitive may read.
class ExactCall {
 public:
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-member-init): clearing the arrays would cost more.
  ExactCall(const Operator& op, Arguments arguments, Device device) {
    words_[word_count_++] = std::bit_cast<intptr_t>(&op);
    words_[word_count_++] = static_cast<int64_t>(device);
    is_valid_ = (op.form == Form::Map || op.form == Form::Reduce) &&
                std::ranges::all_of(arguments, [&](const Argument& one) { return read(one); });
  }

  /// False for a call that is too long, or has an argument of a rare kind.
  bool is_valid() const { return is_valid_; }
  std::span<const int64_t> key() const { return {words_.data(), word_count_}; }

  std::span<std::byte* const> addresses_with(std::byte* result) {
    addresses_[address_count_] = result;
    return {addresses_.data(), address_count_ + 1};
  }

  size_t hash() const {
    uint64_t sum = 0;
    for (const int64_t word : key()) sum = (sum * 33) + static_cast<uint64_t>(word);
    return hash_combine(0, sum);
  }

 private:
  enum Tag : uint8_t { OfNone, OfTensor, OfScalar, OfList, OfDType };

  /// Begins an argument that `count` more words follow, if there is room for them.
  bool begin(Tag tag, DType dtype, size_t count) {
    if (word_count_ + 1 + count > words_.size()) return false;
    words_[word_count_++] =
        static_cast<int64_t>(tag | (size_t{static_cast<uint8_t>(dtype)} << 8) | (count << 16));
    return true;
  }

  template <class Number>
  bool add(const Number& number) {
    words_[word_count_++] = number.repr().bits();
    return number.is_constant();
  }

  bool add_all(const Shape& list) {
    return std::ranges::all_of(list, [&](const SymInt& item) { return add(item); });
  }

  bool read(const Argument& argument) {
    if (const auto* tensor = argument.get_if<Tensor>()) {
      const TensorImpl& impl = *tensor->handle();
      if (address_count_ + 1 == addresses_.size()) return false;
      addresses_[address_count_++] = address_of(impl);
      return begin(OfTensor, impl.type.dtype, 2 * impl.type.sizes.size()) &&
             add_all(impl.type.sizes) && add_all(impl.type.strides);
    }
    if (const auto* scalar = argument.get_if<Scalar>()) {
      return begin(OfScalar, scalar->dtype(), 1) && add(*scalar);
    }
    if (const auto* list = argument.get_if<Shape>()) {
      return begin(OfList, DType::Int64, list->size()) && add_all(*list);
    }
    if (const auto* dtype = argument.get_if<DType>()) return begin(OfDType, *dtype, 0);
    return argument.is_none() && begin(OfNone, DType::Bool, 0);
  }

  std::array<int64_t, 48> words_;
  std::array<std::byte*, 8> addresses_;
  size_t word_count_ = 0;
  size_t address_count_ = 0;
  bool is_valid_ = false;
};

struct RecentCall {
  std::vector<int64_t> key;
  TensorType result;
  size_t result_bytes = 0;
  Repetition repetition;
};

/// A call has one place, which it takes from whichever call had it.
using RecentCalls = std::array<std::unique_ptr<RecentCall>, 1024>;

// Plain values, since destructors may still compute after the thread has freed its table.
thread_local RecentCalls* recent_calls = nullptr;
thread_local bool has_made_recent_calls = false;

RecentCalls* make_recent_calls() {
  if (!std::exchange(has_made_recent_calls, true)) {
    const auto forget = [](RecentCalls* calls) {
      recent_calls = nullptr;
      delete calls;
    };
    thread_local const std::unique_ptr<RecentCalls, decltype(forget)> owner(new RecentCalls);
    recent_calls = owner.get();
  }
  return recent_calls;
}

}  // namespace

void remember_call(const Operator& op, Arguments arguments, const TensorType& result,
                   const std::function<Repetition()>& make_repetition) {
  const ExactCall call(op, arguments, result.device);
  RecentCalls* calls = call.is_valid() && result.offset == 0 ? make_recent_calls() : nullptr;
  if (calls == nullptr) return;
  std::unique_ptr<RecentCall>& place = (*calls)[call.hash() % calls->size()];
  // The place stays empty if anything throws.
  auto recent = place != nullptr ? std::move(place) : std::make_unique<RecentCall>();
  recent->key.assign(call.key().begin(), call.key().end());
  recent->result = result;
  recent->result_bytes = (span(result) * itemsize(result.dtype)).value();
  recent->repetition = make_repetition();
  place = std::move(recent);
}

Tensor repeat_call(const Operator& op, Arguments arguments, Device device) {
  const RecentCalls* calls = recent_calls;
  if (calls == nullptr) return {};
  ExactCall call(op, arguments, device);
  const RecentCall* recent =
      call.is_valid() ? (*calls)[call.hash() % calls->size()].get() : nullptr;
  if (recent == nullptr || !std::ranges::equal(recent->key, call.key())) return {};

  auto storage = std::make_shared<Storage>();
  storage->bytes = static_cast<int64_t>(recent->result_bytes);
  storage->allocation = Allocation(recent->result_bytes, device);
  storage->device = device;
  storage->data = storage->allocation.data();
  if (!recent->repetition(call.addresses_with(storage->data))) return {};
  return Tensor(std::make_shared<TensorImpl>(recent->result, std::move(storage)));
}

}  // namespace taper::detail
