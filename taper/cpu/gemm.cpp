#include "taper/cpu/gemm.h"

#include <array>
#include <string_view>
#include <vector>

#include "taper/base/mutex.h"
#include "taper/base/shared_cache.h"
#include "taper/cpu/onednn.h"

namespace taper::detail::cpu {
namespace {

constexpr size_t max_cached_primitives = 1024;

// Empty if oneDNN has no implementation.
dnnl::matmul::primitive_desc describe(const GemmShape& shape) {
  using dnnl::memory;
  const auto type =
      shape.dtype == DType::Float32 ? memory::data_type::f32 : memory::data_type::bf16;
  const memory::desc a({shape.m, shape.k}, type, memory::dims{shape.a.row, shape.a.column});
  const memory::desc b({shape.k, shape.n}, type, memory::dims{shape.b.row, shape.b.column});
  const memory::desc c({shape.m, shape.n}, type, memory::dims{shape.c_row_stride, 1});
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  return {engine(), a, b, c, attributes, /*allow_empty=*/true};
}

bool has_fast_bfloat16() {
  constexpr int64_t size = 64;
  const auto found = describe({DType::BFloat16, size, size, size, {size, 1}, {size, 1}, size});
  return found && !std::string_view(found.impl_info_str()).starts_with("ref");
}

}  // namespace

/// What oneDNN needs for one run. Making it takes longer than a small product.
class GemmBindings {
 public:
  explicit GemmBindings(const dnnl::matmul::primitive_desc& description) : stream_(engine()) {
    bind(DNNL_ARG_SRC, description.src_desc());
    bind(DNNL_ARG_WEIGHTS, description.weights_desc());
    bind(DNNL_ARG_DST, description.dst_desc());
    if (description.scratchpad_desc().get_size() > 0) {
      bind(DNNL_ARG_SCRATCHPAD, description.scratchpad_desc());
    }
  }

  /// With OpenMP, the product is done when this returns.
  void run(const dnnl::matmul& matmul, const std::array<const std::byte*, 4>& addresses) const {
    for (size_t i = 0; i < memories_.size(); ++i) {
      // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): oneDNN has no read-only memory.
      memories_[i].set_data_handle(const_cast<std::byte*>(addresses[i]));
    }
    const dnnl_status_t status = dnnl_primitive_execute(
        matmul.get(), stream_.get(), static_cast<int>(arguments_.size()), arguments_.data());
    if (status != dnnl_success) fail_with(status);
  }

 private:
  void bind(int role, const dnnl::memory::desc& layout) {
    arguments_.push_back({role, memories_.emplace_back(layout, engine(), nullptr).get()});
  }

  dnnl::stream stream_;
  std::vector<dnnl::memory> memories_;
  std::vector<dnnl_exec_arg_t> arguments_;
};

struct Gemm::Primitive {
  explicit Primitive(const GemmShape& shape)
      : description(describe(shape)),
        matmul(description),
        scratch_bytes(description.scratchpad_desc().get_size()) {}

  GemmBindings take_bindings() const {
    const std::lock_guard lock(mutex);
    if (idle.empty()) return GemmBindings(description);
    GemmBindings bindings = std::move(idle.back());
    idle.pop_back();
    return bindings;
  }

  void give_back(GemmBindings bindings) const {
    const std::lock_guard lock(mutex);
    idle.push_back(std::move(bindings));
  }

  dnnl::matmul::primitive_desc description;
  dnnl::matmul matmul;
  size_t scratch_bytes;
  mutable Mutex mutex;
  mutable std::vector<GemmBindings> idle;
};

bool has_fast_gemm(DType dtype) {
  if (dtype != DType::BFloat16) return dtype == DType::Float32;
  static const bool is_fast = has_fast_bfloat16();
  return is_fast;
}

Gemm::Gemm(const GemmShape& shape, int threads) : threads_(threads) {
  static auto* const cache = new SharedCache<Primitive>(max_cached_primitives);
  const CacheKey key = {static_cast<int64_t>(shape.dtype),
                        shape.m,
                        shape.n,
                        shape.k,
                        shape.a.row,
                        shape.a.column,
                        shape.b.row,
                        shape.b.column,
                        shape.c_row_stride,
                        threads};
  primitive_ = cache->find_or_make(key, [&] {
    const ThreadLimit limit(threads);
    return translating_errors([&] { return std::make_shared<const Primitive>(shape); });
  });
}

size_t Gemm::scratch_bytes() const { return primitive_->scratch_bytes; }

void Gemm::run(const std::byte* a, const std::byte* b, std::byte* c, std::byte* scratch) const {
  const ThreadLimit limit(threads_);
  translating_errors([&] {
    GemmBindings bindings = primitive_->take_bindings();
    bindings.run(primitive_->matmul, {a, b, c, scratch});
    primitive_->give_back(std::move(bindings));
  });
}

}  // namespace taper::detail::cpu
