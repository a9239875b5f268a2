#include "tests/backends/cuda/simulator/tests/opcode_table.h"

#include <bit>
#include <cmath>
#include <map>
#include <random>

#include "tests/backends/cuda/simulator/tests/gpu.h"

namespace simulator {
namespace {

constexpr int rows = 1024, row_words = 4;
constexpr std::array operand_names{"d", "a", "b", "c", "e"};

// What the rows need to know of a type's name.
struct Format {
  explicit Format(const std::string& type)
      : halves(type.ends_with("x2") ? 2 : 1),
        name(type.substr(0, type.size() - (halves == 2 ? 2 : 0))),
        bits(width_of(name)),
        is_real(name.find('f') != std::string::npos),
        is_signed(name[0] == 's') {}

  int halves;
  std::string name;
  int bits;
  bool is_real, is_signed;

  uint64_t cut(uint64_t word) const { return word << (64 - bits) >> (64 - bits); }
  uint64_t element(uint64_t word, int half) const {
    return cut(halves == 2 ? word >> 16 * half : word);
  }
  Integer integer(uint64_t word) const {
    return is_signed && word >> (bits - 1) != 0 ? word - (Integer{1} << bits) : word;
  }
  Real real(uint64_t word) const {
    return is_real ? decode_real(name, word) : static_cast<Real>(integer(word));
  }
};

// The positive values of `f16` or `bf16`, by their bits. The last is where infinity begins.
const std::vector<Real>& small_values(bool is_half) {
  static const auto tables = [] {
    std::array<std::vector<Real>, 2> made;
    for (int half : {0, 1}) {
      int fractions = half ? 1024 : 128, least_exponent = half ? -24 : -133;
      for (int bits = 0; bits <= (half ? 0x7c00 : 0x7f80); ++bits) {
        int exponent = bits / fractions, units = bits % fractions + (exponent > 0 ? fractions : 0);
        made[half].push_back(
            std::ldexp(static_cast<Real>(units), least_exponent + std::max(exponent - 1, 0)));
      }
    }
    return made;
  }();
  return tables[is_half];
}

uint64_t encode_small(bool is_half, Real value) {
  if (std::isnan(value)) return 0x7fff;
  const std::vector<Real>& values = small_values(is_half);
  uint64_t sign = std::signbit(value) ? 0x8000 : 0, infinity = values.size() - 1;
  Real size = std::abs(value);
  if (std::isinf(value)) return sign | infinity;
  uint64_t below = std::upper_bound(values.data(), &values[infinity], size) - values.data() - 1;
  Real middle = (values[below] + values[below + 1]) / 2;
  bool grows = std::fegetround() == FE_TONEAREST
                   ? size > middle || (size == middle && below % 2 == 1)
                   : size > values[below] && std::fegetround() == (sign ? FE_DOWNWARD : FE_UPWARD);
  return sign | (below + grows);
}

std::vector<uint64_t> special_values(const Format& format) {
  if (format.name == "count") return {0, 1, 2, 7, 8, 15, 16, 17, 24, 31, 32, 33, 63, 64, 65, 255};
  uint64_t top = uint64_t{1} << (format.bits - 1);
  if (!format.is_real) {
    return {0,
            1,
            2,
            3,
            0x7f,
            0x80,
            0xff,
            0x101,
            0x801,
            0x8000,
            0xffff,
            0x100'0001,
            0x1'0000'0000,
            top,
            top - 1,
            top + 1,
            ~0UL,
            ~1UL,
            ~6UL,
            0x4040'0000'0000'0001};
  }
  uint64_t infinity = encode_real(format.name, INFINITY), least_normal = infinity & -infinity;
  std::vector<uint64_t> values{1, top + 1, least_normal, least_normal - 1, infinity - 1, top - 1};
  for (Real value :
       {0.L, -0.L, 1.L, -1.L, .5L, 1.5L, -2.5L, 3.L, .1L, 255.5L, 65520.L, 0x1.002p0L, 0x1.01p0L,
        0x1p31L, -0x1p63L, 0x1p64L, static_cast<Real>(INFINITY), -static_cast<Real>(INFINITY)}) {
    values.push_back(encode_real(format.name, value));
  }
  return values;
}

// Every pair of special values in the first two operands, and then random ones.
std::vector<uint64_t> operand_column(const Format& format, int position) {
  std::mt19937_64 random(position);
  std::vector<uint64_t> special = special_values(format), column(rows);
  int count = static_cast<int>(special.size());
  for (int row = 0; row < rows; ++row) {
    for (int half = 0; half < format.halves; ++half) {
      uint64_t value = random() >> random() % 64;
      if (row < count * count || format.name == "count") {
        bool is_paired = position < 2 && half == 0 && row < count * count;
        value = special[(is_paired ? (position == 0 ? row : row / count) : random()) % count];
      } else if (format.is_real && row % 4 != 0) {
        value =
            encode_real(format.name, std::ldexp(static_cast<Real>(static_cast<int64_t>(random())),
                                                static_cast<int>(random() % 12) - 68));
      } else if (row % 2 == 0) {
        value = random();
      }
      column[row] |= format.cut(value) << 16 * half;
    }
  }
  return column;
}

std::vector<uint64_t> operand_rows(const std::vector<std::string>& types) {
  static std::map<std::pair<std::string, int>, std::vector<uint64_t>> columns;
  std::vector<uint64_t> table(size_t{rows} * row_words);
  for (int i = 0; i + 1 < std::ssize(types); ++i) {
    std::vector<uint64_t>& column = columns[{types[i + 1], i}];
    if (column.empty()) column = operand_column(Format(types[i + 1]), i);
    for (int row = 0; row < rows; ++row) table[row * row_words + i] = column[row];
  }
  return table;
}

std::string body_of(const OpcodeCase& test) {
  std::string body =
      concat("mad.wide.u32 in_t, t, ", 8 * row_words, ", in;\nmad.wide.u32 out_t, t, 8, out;\n");
  std::string operands, ending;
  for (size_t i = 0; i < test.types.size(); ++i) {
    std::string name = operand_names[i], place = concat("[in_t+", 8 * (i - 1), "];\n");
    int bits = std::max(width_of(test.types[i]), 16);
    bool is_predicate = test.types[i] == "pred";
    body += concat(".reg ", is_predicate ? ".pred" : concat(".b", bits), " ", name, ";\n");
    operands += concat(i == 0 ? " " : ", ", name);
    if (i == 0) {
      ending = is_predicate ? "selp.b32 r0, 1, 0, d;\nst.b32 [out_t], r0;"
                            : concat("st.b", bits, " [out_t], d;");
    } else {
      body += is_predicate ? concat("ld.b32 r0, ", place, "setp.ne.b32 ", name, ", r0, 0;\n")
                           : concat("ld.b", bits, " ", name, ", ", place);
    }
  }
  return concat(body, test.code, test.code.ends_with(';') ? "" : operands + ";", "\n", ending);
}

std::optional<uint64_t> expected_bits(const OpcodeCase& test, const std::vector<Format>& formats,
                                      const uint64_t* row, int half) {
  std::array<Integer, row_words> integers{};
  std::array<Real, row_words> reals{};
  for (size_t i = 1; i < formats.size(); ++i) {
    uint64_t bits = formats[i].element(row[i - 1], half);
    integers[i - 1] = formats[i].integer(bits);
    if (test.on_reals) reals[i - 1] = formats[i].real(bits);
  }
  std::optional<Integer> result;
  if (test.on_integers) {
    result = test.on_integers(integers[0], integers[1], integers[2], integers[3]);
  } else {
    std::fesetround(test.rounding);
    if (std::optional<Real> real = test.on_reals(reals[0], reals[1], reals[2])) {
      result =
          formats[0].is_real ? encode_real(formats[0].name, *real) : static_cast<Integer>(*real);
    }
    std::fesetround(FE_TONEAREST);
  }
  return result ? std::optional(formats[0].cut(*result)) : std::nullopt;
}

bool agrees(const OpcodeCase& test, const Format& format, uint64_t actual, uint64_t expected) {
  if (actual == expected || !format.is_real) return actual == expected;
  Real got = format.real(actual), wanted = format.real(expected);
  if (std::isnan(wanted)) return std::isnan(got);
  return std::isfinite(wanted) &&
         std::abs(got - wanted) < test.relative_error * std::abs(wanted) + test.absolute_error;
}

void compare_rows(const OpcodeCase& test, const std::vector<uint64_t>& inputs,
                  const std::vector<uint64_t>& outputs) {
  std::vector<Format> formats(test.types.begin(), test.types.end());
  std::ostringstream examples;
  int compared = 0, wrong = 0;
  for (int row = 0; row < rows; ++row) {
    const uint64_t* operands = &inputs[static_cast<size_t>(row) * row_words];
    for (int half = 0; half < formats[0].halves; ++half) {
      std::optional<uint64_t> expected = expected_bits(test, formats, operands, half);
      uint64_t actual = formats[0].element(outputs[row], half);
      compared += expected.has_value();
      if (!expected || agrees(test, formats[0], actual, *expected) || ++wrong > 6) continue;
      examples << std::hex << "\n ";
      for (size_t i = 1; i < formats.size(); ++i) examples << " " << operands[i - 1];
      examples << " gives " << actual << ", not " << *expected << (half ? " above" : "");
    }
  }
  EXPECT_GT(compared, rows / 8) << test.code;
  EXPECT_EQ(wrong, 0) << test.code << examples.str();
}

}  // namespace

int width_of(const std::string& type) {
  if (type == "pred") return 1;
  if (type == "count" || type.ends_with("x2")) return 32;
  return std::stoi(type.substr(type.find_first_of("1368")));
}

uint64_t encode_real(const std::string& type, Real value) {
  if (type == "f64") return std::bit_cast<uint64_t>(static_cast<double>(value));
  if (type == "f32") return std::bit_cast<uint32_t>(static_cast<float>(value));
  return encode_small(type == "f16", value);
}

Real decode_real(const std::string& type, uint64_t bits) {
  if (type == "f64") return std::bit_cast<double>(bits);
  if (type == "f32") return std::bit_cast<float>(static_cast<uint32_t>(bits));
  const std::vector<Real>& values = small_values(type == "f16");
  uint64_t size = bits & 0x7fff, infinity = values.size() - 1;
  Real value = size > infinity ? NAN : size == infinity ? INFINITY : values[size];
  return bits & 0x8000 ? -value : value;
}

void OpcodeTable::add(std::string code, std::vector<std::string> types, IntegerOracle oracle) {
  cases_.push_back({std::move(code), std::move(types), std::move(oracle)});
}

OpcodeCase& OpcodeTable::add(std::string code, std::vector<std::string> types, RealOracle oracle) {
  return cases_.emplace_back(std::move(code), std::move(types), nullptr, std::move(oracle));
}

void OpcodeTable::check() const {
  std::string ptx;
  for (size_t i = 0; i < cases_.size(); ++i)
    ptx += kernel_text(body_of(cases_[i]), concat("case", i));
  void* module = load(ptx);
  void* in = to_device(std::vector<uint64_t>(size_t{rows} * row_words));
  void* out = to_device(std::vector<uint64_t>(rows));
  for (size_t i = 0; i < cases_.size(); ++i) {
    std::vector<uint64_t> inputs = operand_rows(cases_[i].types);
    call("cuMemcpyHtoD_v2", in, inputs.data(), inputs.size() * sizeof(uint64_t));
    launch(function_of(module, concat("case", i)), {.threads = rows}, in, out);
    compare_rows(cases_[i], inputs, to_host<uint64_t>(out, rows));
  }
}

}  // namespace simulator
