#include "taper/backends/cpu/convolution/tiled_convolution.h"

#include "tests/backends/cpu/convolution_trial.h"
#include "tests/backends/cpu/kernel_trial.h"

namespace taper::detail::cpu {
namespace {

TAPER_TEST_EACH_ISA(TiledConvolutions);

void check_geometry(const Geometry& geometry, DType dtype) {
  const Tiles tiles(dtype);
  for (const ConvolutionPart result : all_parts) {
    const IndirectGemm gemm(dtype, listed_for(result));
    expect_exact(geometry, dtype, result, [&](const auto& parts, int threads) {
      convolve_on_tiles(tiles, gemm, result, geometry.convolution, parts[0], parts[1], parts[2],
                        threads);
    });
  }
}

TEST_P(TiledConvolutions, match_integer_convolutions_at_each_edge_of_a_panel_and_a_block) {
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
