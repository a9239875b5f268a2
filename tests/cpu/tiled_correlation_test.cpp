#include "taper/cpu/tiled_correlation.h"

#include <limits>

#include "taper/ops/ops.h"
#include "tests/cpu/kernel_trial.h"

namespace taper::detail::cpu {
namespace {

TAPER_TEST_EACH_ISA(TiledCorrelations);

struct Geometry {
  Shape input;
  Shape weight;
  Correlation correlation;
};

/// The input, the weight and the output, or their gradients.
using Triple = std::array<Tensor, 3>;

Triple whole_numbers(const Geometry& geometry) {
  const auto& [input, weight, correlation] = geometry;
  Shape output = {input[0], weight[0]};
  for (const SymInt& size : correlation.sliding.places({input.begin() + 2, input.end()},
                                                       {weight.begin() + 2, weight.end()})) {
    output.push_back(size);
  }
  return {randint(-3, 4, input), randint(-3, 4, weight), randint(-3, 4, output)};
}

// Integers go through the operators' own definitions, and through no library.
Triple each_from_the_others(const Correlation& correlation, const Triple& parts) {
  const auto& [input, weight, output] = parts;
  return {correlation.input(output, weight, input.sizes()),
          correlation.weight(input, output, weight.sizes()),
          correlation.output(input, weight, output.sizes())};
}

void check_geometry(const Geometry& geometry, DType dtype) {
  SCOPED_TRACE(testing::Message() << dtype << geometry.input << geometry.weight);
  const Triple parts = whole_numbers(geometry);
  const Triple expected = each_from_the_others(geometry.correlation, parts);
  const Tiles tiles(dtype);
  for (const size_t result : {0, 1, 2}) {
    const auto part = static_cast<CorrelationPart>(result);
    const ListedTiles products(dtype, listed_for(part));
    for (const int threads : {1, 3}) {
      const MemoryFormat format =
          threads == 1 ? MemoryFormat::Contiguous : channels_last_format(parts[0].dim());
      Triple given;
      std::array<RawTensor, 3> raw;
      for (size_t i = 0; i < given.size(); ++i) {
        given[i] = clone(to(parts[i], dtype), format);
        raw[i] = {static_cast<std::byte*>(given[i].data_ptr()), type_of(given[i])};
      }
      fill_(given[result], std::numeric_limits<double>::quiet_NaN());
      correlate_on_tiles(tiles, products, part, geometry.correlation, raw[0], raw[1], raw[2],
                         threads);
      EXPECT_EQ(given[result].to_vector<double>(), expected[result].to_vector<double>())
          << "part " << result << " on " << threads << " threads";
    }
  }
}

TEST_P(TiledCorrelations, match_integer_convolutions_at_each_edge_of_a_panel_and_a_block) {
  const std::vector<Geometry> geometries = {
      {{3, 17, 13, 12}, {19, 17, 3, 3}, {{{1, 1}, {1, 1}, {1, 1}, {1, 1}}}},
      {{2, 34, 7, 8}, {134, 17, 3, 2}, {{{2, 3}, {0, 4}, {2, 1}, {2, 1}}, 2}},
      {{2, 261, 1, 3}, {17, 261, 1, 1}, {{{1, 2}, {0, 0}, {0, 0}, {1, 1}}}},
      {{1, 139, 2, 3}, {16, 139, 3, 3}, {{{1, 1}, {1, 1}, {1, 1}, {1, 1}}}},
      {{1, 16, 1, 1}, {16, 16, 5, 4}, {{{1, 1}, {2, 2}, {2, 2}, {1, 1}}}},
      {{2, 16, 211}, {17, 16, 2}, {{{1}, {3}, {0}, {2}}}},
      {{2, 16, 3, 4, 2}, {16, 16, 2, 3, 2}, {{{1, 2, 1}, {1, 1, 0}, {0, 1, 1}, {1, 1, 2}}}},
  };
  for (const Geometry& geometry : geometries) check_geometry(geometry, DType::Float32);
  check_geometry(geometries[1], DType::Float64);
  check_geometry(geometries[0], DType::Float64);
}

}  // namespace
}  // namespace taper::detail::cpu
