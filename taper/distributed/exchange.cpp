// Moves the elements of each collective.
//
// A reduction is an all-to-all, after which each rank combines its own part in the order of the
// ranks. That sends as few bytes as a ring does, and the result depends on no algorithm that MPI
// chooses, is the same on every rank, rounds 16-bit floats once and keeps NaN.

#include <algorithm>
#include <cmath>
#include <cstring>

#include "taper/core/base/fail.h"
#include "taper/core/tensor/tensor_impl.h"
#include "taper/distributed/collective.h"
#include "taper/distributed/runtime.h"

namespace taper::detail {
namespace {

using distributed::ReduceOp;
using mpi::Runtime;

template <class T>
constexpr bool is_narrow_float = std::is_same_v<T, Float16> || std::is_same_v<T, BFloat16>;

/// The greatest float that rounds to zero as a T.
template <class T>
constexpr float vanishing = std::is_same_v<T, Float16>    ? 0x1p-25F
                            : std::is_same_v<T, BFloat16> ? 0x1p-134F
                                                          : 0;

template <class T, class Combine>
void fold(std::span<const std::byte* const> parts, T* result, size_t count, int divisor,
          Combine combine) {
  using Wide = std::conditional_t<is_narrow_float<T>, float, T>;
  constexpr size_t block = 1024;
  std::array<Wide, block> totals{};
  for (size_t first = 0; first < count; first += block) {
    const size_t length = std::min(block, count - first);
    std::copy_n(reinterpret_cast<const T*>(parts.front()) + first, length, totals.begin());
    for (const std::byte* part : parts.subspan(1)) {
      const T* values = reinterpret_cast<const T*>(part) + first;
      for (size_t i = 0; i < length; ++i) totals[i] = combine(totals[i], Wide(values[i]));
    }
    if constexpr (std::is_floating_point_v<Wide>) {
      for (size_t i = 0; i < length; ++i) {
        const Wide mean = totals[i] / static_cast<Wide>(divisor);
        // A mean is a negative zero only if all its terms are, which presence.h relies on.
        const Wide if_vanishing = totals[i] == 0 ? mean : 0;
        totals[i] = std::abs(mean) <= vanishing<T> ? if_vanishing : mean;
      }
    }
    for (size_t i = 0; i < length; ++i) result[first + i] = T(totals[i]);
  }
}

template <class T>
T wrapping_sum(T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<T>(static_cast<uint64_t>(a) + static_cast<uint64_t>(b));
  } else {
    return a + b;
  }
}

void combine_parts(std::span<const std::byte* const> parts, std::byte* result, size_t count,
                   DType dtype, ReduceOp op) {
  visit_dtype(dtype, [&]<class T>(T /*zero*/) {
    T* const out = reinterpret_cast<T*>(result);
    // NOLINTBEGIN(misc-redundant-expression): only NaN differs from itself.
    if (op == ReduceOp::Max) {
      fold(parts, out, count, 1, [](auto a, auto b) { return b > a || b != b ? b : a; });
    } else if (op == ReduceOp::Min) {
      fold(parts, out, count, 1, [](auto a, auto b) { return b < a || b != b ? b : a; });
    } else {
      const int divisor = op == ReduceOp::Mean ? static_cast<int>(parts.size()) : 1;
      fold(parts, out, count, divisor, [](auto a, auto b) { return wrapping_sum(a, b); });
    }
    // NOLINTEND(misc-redundant-expression)
  });
}

/// A run of elements for each rank.
struct Parts {
  /// Equal ones, but for the last few if `total` does not divide.
  Parts(int total, int ranks) : longest(total / ranks + (total % ranks != 0 ? 1 : 0)) {
    for (int start = 0; std::ssize(counts) < ranks; start += counts.back()) {
      starts.push_back(start);
      counts.push_back(std::min(longest, total - start));
    }
  }

  int longest;
  std::vector<int> starts;
  std::vector<int> counts;
};

class Exchange {
 public:
  Exchange(const Collective& collective, const Tensor& input, const Tensor& result)
      : collective_(collective),
        group_(Runtime::instance().communicator(collective.group.id())),
        storages_{input.impl().storage, result.impl().storage},
        dtype_(input.dtype()),
        input_(address_of(input.impl())),
        result_(address_of(result.impl())),
        count_(static_cast<int>(std::max(input.numel().value(), result.numel().value()))),
        parts_(count_, group_.size()) {
    // Allocating may fail, which must happen before the other ranks count on this one.
    if (collective.reduces())
      received_ = std::make_shared<Allocation>(bytes(own_count()) * group_.size());
  }

  void operator()(const Runtime::Complete& complete) const {
    if (count_ == 0) return;
    using enum Collective::Kind;
    std::byte* const own_place = result_ + bytes(parts_.starts[group_.rank]);
    switch (collective_.kind) {
      case AllReduce: reduce_own_part(own_place, complete); return share_parts(complete);
      case AllGather:
        std::memcpy(own_place, input_, bytes(own_count()));
        return share_parts(complete);
      case ReduceScatter: return reduce_own_part(result_, complete);
      case Broadcast: return broadcast(complete);
      case AllToAll: return trade_parts(complete);
    }
  }

 private:
  size_t bytes(int elements) const { return static_cast<size_t>(elements) * itemsize(dtype_); }
  int own_count() const { return parts_.counts[group_.rank]; }

  MPI_Datatype element() const {
    const auto size = itemsize(dtype_);
    if (size <= 2) return size == 1 ? MPI_UINT8_T : MPI_UINT16_T;
    return size == 4 ? MPI_UINT32_T : MPI_UINT64_T;
  }

  void count_sent(int elements, int times = 1) const {
    Runtime::instance().counters.bytes_sent += static_cast<int64_t>(bytes(elements)) * times;
  }

  void reduce_own_part(std::byte* total, const Runtime::Complete& complete) const {
    std::vector<int> sent = parts_.counts;
    std::vector<int> expected(sent.size(), own_count());
    std::vector<int> places;
    std::vector<const std::byte*> parts;
    for (int rank = 0; rank < group_.size(); ++rank) {
      places.push_back(rank * own_count());
      parts.push_back(received_->data() + bytes(places.back()));
    }
    sent[group_.rank] = expected[group_.rank] = 0;
    parts[group_.rank] = input_ + bytes(parts_.starts[group_.rank]);
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Ialltoallv(input_, sent.data(), parts_.starts.data(), element(), received_->data(),
                   expected.data(), places.data(), element(), group_.handle, &request);
    complete(request);
    count_sent(count_ - own_count());
    combine_parts(parts, total, own_count(), dtype_, collective_.op);
  }

  void share_parts(const Runtime::Complete& complete) const {
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Iallgatherv(MPI_IN_PLACE, 0, element(), result_, parts_.counts.data(), parts_.starts.data(),
                    element(), group_.handle, &request);
    complete(request);
    count_sent(own_count(), group_.size() - 1);
  }

  void broadcast(const Runtime::Complete& complete) const {
    const auto root = static_cast<int>(collective_.root);
    if (group_.rank == root) std::memcpy(result_, input_, bytes(count_));
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Ibcast(result_, count_, element(), root, group_.handle, &request);
    complete(request);
    if (group_.rank == root) count_sent(count_, group_.size() - 1);
  }

  void trade_parts(const Runtime::Complete& complete) const {
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Ialltoall(input_, parts_.longest, element(), result_, parts_.longest, element(),
                  group_.handle, &request);
    complete(request);
    count_sent(count_ - own_count());
  }

  Collective collective_;
  const mpi::Communicator& group_;
  std::array<std::shared_ptr<Storage>, 2> storages_;
  DType dtype_;
  const std::byte* input_;
  std::byte* result_;
  int count_;  // Of the larger of the two tensors.
  Parts parts_;
  std::shared_ptr<Allocation> received_;
};

std::string describe_call(const Collective& collective, const Tensor& input) {
  std::string detail;
  if (collective.reduces()) detail = ", " + to_string(collective.op);
  if (collective.kind == Collective::Kind::Broadcast)
    detail = fmt::format(", root {}", collective.root);
  if (!collective.subject.empty()) detail += ", for " + collective.subject;
  return fmt::format("{}({}{}{})", collective.name(), input.dtype(), input.sizes(), detail);
}

}  // namespace

std::unique_ptr<Work> start_exchange(const Collective& collective, const Tensor& input,
                                     const Tensor& result) {
  // MPI counts in ints, and an uneven reduction's parts are rounded up.
  constexpr int64_t most_elements = 2'000'000'000;
  if (input.numel() > most_elements || result.numel() > most_elements) {
    fail<ShapeError>("a collective takes and gives at most {} elements, not {} and {}. Split it.",
                     most_elements, input.numel(), result.numel());
  }
  Runtime& runtime = Runtime::instance();
  return runtime.submit(runtime.communicator(collective.group.id()),
                        describe_call(collective, input), Exchange(collective, input, result));
}

}  // namespace taper::detail
