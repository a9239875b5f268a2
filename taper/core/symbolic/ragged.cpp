#include "taper/core/symbolic/ragged.h"

#include <atomic>

#include "taper/core/base/fail.h"
#include "taper/core/symbolic/algebra.h"
#include "taper/core/symbolic/node.h"

namespace taper::detail {
namespace {

constexpr int64_t nominal_length = 1'000'003;

}  // namespace

SymInt make_ragged_size() {
  static std::atomic<uint64_t> count = 0;
  // Above 1, so that it never broadcasts and every stride counts.
  return SymInt(sym::make_ragged_symbol(fmt::format("j{}", ++count), nominal_length, {.lower = 2}));
}

bool has_ragged_size(const Scalar& value) {
  return !value.is_constant() && sym::node_of(value).is_ragged;
}

std::optional<SymInt> ragged_size_in(const Shape& sizes) {
  for (const SymInt& size : sizes) {
    if (!has_ragged_size(size)) continue;
    for (const Scalar& symbol : symbols_of(size)) {
      if (has_ragged_size(symbol)) return symbol.to_int();
    }
  }
  return std::nullopt;
}

SymInt at_nominal_length(const SymInt& value) {
  if (!has_ragged_size(value)) return value;
  return substitute(value, [](const Scalar& symbol) {
    return has_ragged_size(symbol) ? std::optional<Scalar>(nominal_length) : std::nullopt;
  });
}

void refuse_ragged_size(const Scalar& value) {
  if (!has_ragged_size(value)) return;
  fail<ValueError>(
      "{} has a ragged size, which stands for a different length in each row, so it is not a "
      "number. Use the lengths or the offsets instead.",
      value);
}

}  // namespace taper::detail
