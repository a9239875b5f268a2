#include "taper/formats/io/npy.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>
#include <limits>

#include "taper/core/base/fail.h"
#include "taper/core/base/scanner.h"
#include "taper/core/tensor/tensor_impl.h"
#include "taper/formats/io/file.h"
#include "taper/formats/io/limits.h"

namespace taper::detail {
namespace {

/// In the order of DType. NumPy has no bfloat16 and no 8-bit floats.
constexpr auto npy_codes =
    text_for_each_dtype("b1", "u1", "i1", "i2", "i4", "i8", "f2", "", "f4", "f8", "c8", "c16", "u2",
                        "u4", "u8", "", "", "", "", "");

struct NpyHeader {
  /// The kind of element and its size, as in "f4".
  std::string code;
  bool is_big_endian = false;
  bool is_column_major = false;
  Shape sizes;
};

[[noreturn]] void bad_npy(std::string_view how) {
  fail<IoError>("it is damaged: {}. Copy it again, or save it again from NumPy.", how);
}

Shape scan_npy_sizes(Scanner& scanner) {
  Shape sizes;
  scanner.expect("(");
  while (!scanner.accept(")")) {
    std::string_view digits = Scanner(scanner).word();
    if (digits.ends_with('L')) digits.remove_suffix(1);  // From Python 2.
    int64_t size = 0;
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), size);
    if (error != std::errc() || end != digits.data() + digits.size())
      scanner.fail_expected("a size");
    scanner.word();
    sizes.emplace_back(size);
    limits::rank.check(sizes.size());
    if (!scanner.sees(")")) scanner.expect(",");
  }
  return sizes;
}

/// The text is a dict as Python prints it.
NpyHeader parse_npy_header(std::string text) try {
  std::ranges::replace(text, '\'', '"');
  Scanner scanner(text);
  std::optional<std::string> type;
  std::optional<bool> is_column_major;
  std::optional<Shape> sizes;
  scanner.expect("{");
  while (!scanner.accept("}")) {
    const std::string key = scanner.quoted();
    scanner.expect(":");
    if (key == "descr") {
      if (scanner.sees("["))
        fail<IoError>("it is a structured array. Save each field as an array of its own.");
      type = scanner.quoted();
    } else if (key == "fortran_order") {
      is_column_major = scanner.accept("True");
      if (!*is_column_major) scanner.expect("False");
    } else if (key == "shape") {
      sizes = scan_npy_sizes(scanner);
    } else {
      bad_npy(fmt::format("its header has the key {:.40?}", key));
    }
    if (!scanner.sees("}")) scanner.expect(",");
  }
  if (!type || !is_column_major || !sizes) bad_npy("its header lacks a key");
  const bool has_byte_order = type->find_first_of("<>|=") == 0;
  return {type->substr(has_byte_order ? 1 : 0), type->starts_with('>'), *is_column_major, *sizes};
} catch (const ValueError& error) {
  bad_npy(fmt::format("in its header, {}", error.what()));
}

/// Takes all that comes before the elements from the front of `rest`.
NpyHeader take_npy_header(std::string_view& rest) {
  const auto take = [&](size_t bytes) {
    if (bytes > rest.size()) bad_npy("it is truncated");
    const std::string_view taken = rest.substr(0, bytes);
    rest.remove_prefix(bytes);
    return taken;
  };
  if (take(npy_magic.size()) != npy_magic) fail<IoError>("it is not an array from numpy.save.");
  const auto version = static_cast<uint8_t>(take(2).front());
  if (version < 1 || version > 3)
    fail<IoError>("it has format version {}, and Taper reads versions 1 to 3.", version);
  uint32_t length = 0;
  take(version == 1 ? 2 : 4).copy(reinterpret_cast<char*>(&length), sizeof length);
  limits::description_bytes.check(length);
  return parse_npy_header(std::string(take(length)));
}

bool is_wide_unsigned(std::string_view code) {
  return code == "u2" || code == "u4" || code == "u8";
}

/// For a wide unsigned integer, the signed one of its size.
DType npy_dtype(std::string code) {
  if (code.starts_with('O')) {
    fail<IoError>(
        "it holds Python objects, as an array with rows of unequal lengths does. Save an array of "
        "numbers.");
  }
  if (is_wide_unsigned(code)) code.front() = 'i';
  const auto* found = std::ranges::find(npy_codes, code);
  if (code.empty() || found == npy_codes.end())
    fail<IoError>("it has the unsupported dtype {:.20?}. Convert it with astype.", code);
  return all_dtypes[found - npy_codes.begin()];
}

void expect_npy_bytes(const Shape& sizes, DType dtype, uint64_t present) {
  // An empty tensor still needs strides, so its other sizes must not overflow either.
  int64_t extent = std::max(itemsize(dtype), itemsize(DType::Int64));
  for (const SymInt& size : sizes) {
    if (__builtin_mul_overflow(extent, std::max<int64_t>(size.value(), 1), &extent))
      bad_npy("its sizes overflow 64 bits");
  }
  const auto needed = static_cast<uint64_t>(numel(sizes).value() * itemsize(dtype));
  if (present < needed) bad_npy("it is truncated");
  if (present > needed) {
    fail<IoError>(
        "{} bytes follow its array, as when several are saved to one file. Save them with "
        "numpy.savez, or join them.",
        present - needed);
  }
}

Tensor widen_unsigned(const std::byte* data, size_t width, const TensorType& type) {
  Tensor wide = allocate_tensor({DType::Int64, type.sizes, type.strides, 0});
  auto* const out = reinterpret_cast<int64_t*>(address_of(wide.impl()));
  const int64_t count = numel(type.sizes).value();
  for (int64_t i = 0; i < count; ++i) {
    out[i] = 0;
    std::memcpy(&out[i], data + (i * width), width);
    if (out[i] < 0) fail<IoError>("it holds an integer of 2^63 or more, which int64 cannot hold.");
  }
  return wide;
}

}  // namespace

std::optional<Tensor> parse_npy(const Tensor& bytes) {
  std::byte* const data = address_of(bytes.impl());
  std::string_view rest(reinterpret_cast<const char*>(data), bytes.numel().value());
  const NpyHeader header = take_npy_header(rest);
  if (header.code.starts_with('U') || header.code.starts_with('S')) return std::nullopt;
  const DType dtype = npy_dtype(header.code);
  expect_npy_bytes(header.sizes, dtype, rest.size());

  std::memmove(data, rest.data(), rest.size());  // The elements need not have been aligned.
  const size_t width = itemsize(real_dtype(dtype));
  for (size_t at = 0; header.is_big_endian && at < rest.size(); at += width)
    std::reverse(data + at, data + at + width);
  if (dtype == DType::Bool && !holds_only_bools(data, rest.size()))
    bad_npy("its bools are not all 0 or 1");

  Dims order;
  const auto rank = static_cast<int64_t>(header.sizes.size());
  for (int64_t d = 0; d < rank; ++d) order.push_back(header.is_column_major ? rank - 1 - d : d);
  const TensorType type = dense_type(dtype, header.sizes, order);
  return (is_wide_unsigned(header.code) ? widen_unsigned(data, width, type)
                                        : make_tensor(type, bytes.impl().storage))
      .contiguous();
}

}  // namespace taper::detail
