// The tensor cores' instructions. A warp holds a matrix as fragments: lane `4 * group + place` has
// a part of row `group` in each tile of 8 rows.

#include <cstring>

#include "tests/backends/cuda/simulator/instructions/instruction.h"
#include "tests/backends/cuda/simulator/instructions/small_float.h"

namespace simulator {
namespace {

template <typename Run>
void append_for_whole_warp(Instruction& in, const Run& run) {
  in.require({"sync"});
  in.require({"aligned"});
  auto checked = [run](Warp& warp, const Step&, Mask lanes) {
    if (lanes != all_lanes) {
      warp.fault(first_lane(lanes), Result::IllegalInstruction,
                 "the warp must have all 32 threads");
    }
    run(warp);
  };
  in.builder.append(
      {.run = checked, .flow = Step::Flow::Gather, .sources = {in.constant(all_lanes)}});
}

// `ldmatrix` and `stmatrix` move tiles of 8 by 8 halves. Lane `8 * tile + row` gives a row's
// address.
void move_tiles(Instruction& in) {
  bool stores = in.opcode() == "stmatrix";
  in.require({"m8n8"});
  in.require({"b16"});
  int tiles = in.require({"x1", "x2", "x4"})[1] - '0';
  bool transposes = in.take("trans");
  Address address = in.address(stores ? 0 : 1, in.take_space(), 16);
  std::vector<Value> fragments = in.vector(
      stores ? 1 : 0, b32, tiles, stores ? Instruction::Role::Source : Instruction::Role::Target);
  append_for_whole_warp(in, [=](Warp& warp) {
    PerLane<std::byte*> rows =
        locate(warp, all_lanes >> (warp_size - 8 * tiles), address.evaluate(warp),
               {address.space, 16, stores ? Use::Write : Use::Read});
    for (int tile = 0; tile < tiles; ++tile) {
      for (int half = 0; half < 2 * warp_size; ++half) {
        int row = half / 8, column = half % 8;
        if (transposes) std::swap(row, column);
        std::byte* place = rows[8 * tile + row] + column * sizeof(uint16_t);
        if (stores) {
          std::memcpy(place, warp.read<uint16_t>(fragments[tile]) + half, sizeof(uint16_t));
        } else {
          std::memcpy(warp.write<uint16_t>(fragments[tile]) + half, place, sizeof(uint16_t));
        }
      }
    }
  });
}

// A tile's elements, row by row. A row has 4 of `tf32` or `f64`, and 8 of the other types.
using Tile = std::array<double, 64>;

Tile read_tile(const Warp& warp, Value fragment, Type type) {
  Tile tile;
  const auto* halves = warp.read<uint16_t>(fragment);
  if (type == f16) {
    for (int i = 0; i < 64; ++i) tile[i] = Half::widen(halves[i]);
  } else if (type == bf16) {
    for (int i = 0; i < 64; ++i) tile[i] = BrainFloat::widen(halves[i]);
  } else if (type == f64) {
    std::copy_n(warp.read<double>(fragment), warp_size, tile.begin());
  } else {
    const auto* words = warp.read<uint32_t>(fragment);
    for (int i = 0; i < warp_size; ++i) tile[i] = std::bit_cast<float>(words[i] & ~0x1fffU);
  }
  return tile;
}

struct Product {
  Type input, sum;
  int row_tiles, depth_tiles;
  std::vector<Value> d, a, b, c;

  // A lane's two sums of a tile share a register if they are halves.
  Tile read_sums(const Warp& warp, int row_tile) const {
    if (sum == f16) return read_tile(warp, c[row_tile], f16);
    Tile sums;
    for (int i = 0; i < 64; ++i) {
      Value from = c[2 * row_tile + i % 2];
      sums[i] = sum == f64 ? warp.read<double>(from)[i / 2] : warp.read<float>(from)[i / 2];
    }
    return sums;
  }

  void write_sums(Warp& warp, int row_tile, const Tile& sums) const {
    for (int i = 0; i < 64; ++i) {
      if (sum == f16) {
        warp.write<uint16_t>(d[row_tile])[i] = Half::narrow(sums[i]);
      } else if (sum == f64) {
        warp.write<double>(d[2 * row_tile + i % 2])[i / 2] = sums[i];
      } else {
        warp.write<float>(d[2 * row_tile + i % 2])[i / 2] = static_cast<float>(sums[i]);
      }
    }
  }

  // PTX leaves the order and the rounding of the sums open. Here they are rounded once.
  void operator()(Warp& warp) const {
    int depth = input.bits == 16 ? 8 : 4;
    std::array<Tile, 2> sums;
    for (int m = 0; m < row_tiles; ++m) sums[m] = read_sums(warp, m);
    for (int t = 0; t < depth_tiles; ++t) {
      Tile columns = read_tile(warp, b[t], input), right;
      for (int i = 0; i < 8 * depth; ++i) right[i] = columns[i % 8 * depth + i / 8];
      for (int m = 0; m < row_tiles; ++m) {
        Tile left = read_tile(warp, a[t * row_tiles + m], input);
        for (int row = 0; row < 8; ++row) {
          for (int k = 0; k < depth; ++k) {
            for (int n = 0; n < 8; ++n) {
              double& total = sums[m][8 * row + n];
              total = std::fma(left[row * depth + k], right[8 * k + n], total);
            }
          }
        }
      }
    }
    for (int m = 0; m < row_tiles; ++m) write_sums(warp, m, sums[m]);
  }
};

void multiply_accumulate(Instruction& in) {
  using Role = Instruction::Role;
  std::string_view shape = in.require({"m16n8k16", "m16n8k8", "m16n8k4", "m8n8k4"});
  in.require({"row"});
  in.require({"col"});
  Type sum = in.take_type(), input = in.take_type();
  int depth = shape.ends_with("16") ? 16 : shape.back() - '0';
  Product product{input, sum, shape == "m8n8k4" ? 1 : 2, depth / (input.bits == 16 ? 8 : 4)};
  bool is_known = input == f64 ? sum == f64
                               : (input == f16 || input == bf16 || input == tf32) &&
                                     (sum == f32 || (sum == f16 && input == f16)) &&
                                     product.row_tiles == 2 && product.depth_tiles % 4 != 0;
  if (!is_known || in.take_type() != input || in.take_type() != sum) {
    refuse("these types are not supported in this shape");
  }
  if (input == f64) in.take("rn");
  Type word = input == f64 ? b64 : b32;
  size_t sums = size_t{sum == f16 ? 1U : 2U} * product.row_tiles;
  product.d = in.vector(0, word, sums, Role::Target);
  product.a = in.vector(1, word, static_cast<size_t>(product.row_tiles) * product.depth_tiles,
                        Role::Source);
  product.b = in.vector(2, word, product.depth_tiles, Role::Source);
  product.c = in.vector(3, word, sums, Role::Source);
  append_for_whole_warp(in, product);
}

}  // namespace

Rules matrix_rules() {
  return {{"ldmatrix", move_tiles}, {"stmatrix", move_tiles}, {"mma", multiply_accumulate}};
}

}  // namespace simulator
