// Holds opcodes to the host's arithmetic, on special and random values of their types.
#pragma once

#include <array>
#include <cfenv>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace simulator {

/// Each holds every value of PTX's types exactly. An oracle gets the operands `a`, `b`, `c` and
/// `e`, and returns nothing where PTX leaves the result open. It gets each half of a packed type in
/// turn.
using Integer = __int128_t;
using Real = long double;
using IntegerOracle = std::function<std::optional<Integer>(Integer, Integer, Integer, Integer)>;
using RealOracle = std::function<std::optional<Real>(Real, Real, Real)>;

struct OpcodeCase {
  /// An opcode, which gets the operands `d, a, b...`, or whole instructions that compute `d`.
  std::string code;
  /// The type of `d`, and then those of the operands. A `count` is a small `u32`.
  std::vector<std::string> types;
  IntegerOracle on_integers;  ///< Its result is cut to the type.
  RealOracle on_reals;        ///< It runs in the mode `rounding`, which also rounds its result.
  int rounding = FE_TONEAREST;
  Real relative_error = 0, absolute_error = 0;
};

class OpcodeTable {
 public:
  void add(std::string code, std::vector<std::string> types, IntegerOracle oracle);
  OpcodeCase& add(std::string code, std::vector<std::string> types, RealOracle oracle);

  /// Runs every case, and fails the test for each that differs.
  void check() const;

 private:
  std::vector<OpcodeCase> cases_;
};

int width_of(const std::string& type);

/// The bits of `value` in a floating-point `type`, rounded in the current mode, and the reverse.
uint64_t encode_real(const std::string& type, Real value);
Real decode_real(const std::string& type, uint64_t bits);

}  // namespace simulator
