#include "taper/backends/cuda/tiles/tile_kernel.h"

#include "taper/backends/cuda/codegen/ptx_compiler.h"
#include "taper/backends/cuda/tiles/tile_builder.h"
#include "taper/core/base/fail.h"

namespace taper::detail::cuda {
namespace {

FunctionHandle compile_tile_kernel(const TileKernel& kernel, const CacheKey& key, size_t words) {
  const auto emit = [&](llvm::Module& module) {
    llvm::Type* parameter =
        llvm::ArrayType::get(llvm::Type::getInt64Ty(module.getContext()), words);
    const int threads = kernel.warps * warp_size;
    llvm::Function& function = declare_kernel(module, kernel.name, parameter, threads);
    if (kernel.is_latency_bound) {
      // The driver then spends registers on loading early, and not on fitting more blocks.
      function.addFnAttr("nvvm.maxntid", std::to_string(threads));
      function.addFnAttr("nvvm.minctasm", "1");
    }
    TileBuilder ir(function, kernel.dtype, kernel.warps, kernel.shared_bytes);
    kernel.emit(ir);
    ir.CreateRetVoid();
  };
  PtxSource source{kernel.name, emit};
  for (const int64_t word : key) source.text += fmt::format(" {}", word);
  return load_kernel(compile_to_ptx(std::span(&source, 1)).front(), kernel.name,
                     kernel.shared_bytes);
}

}  // namespace

void TileKernel::launch_with(int64_t blocks, std::span<const std::byte> arguments) const {
  if (blocks == 0) return;
  check_extents("the number of tiles", {blocks});
  constexpr size_t capacity = 1024;
  static SharedCache<FunctionHandle> cache(capacity);
  CacheKey key = variant;
  key.push_back(static_cast<int64_t>(dtype));
  key.push_back(warps);
  key.push_back(static_cast<int64_t>(std::hash<std::string_view>()(name)));
  const auto function = cache.find_or_make(key, [&] {
    return std::make_shared<const FunctionHandle>(
        compile_tile_kernel(*this, key, arguments.size() / sizeof(int64_t)));
  });
  cuda::launch(*function,
               {.blocks = {static_cast<uint32_t>(blocks), 1, 1},
                .threads = static_cast<uint32_t>(warps * warp_size),
                .shared_bytes = static_cast<uint32_t>(shared_bytes)},
               arguments);
}

}  // namespace taper::detail::cuda
