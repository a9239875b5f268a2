#include "taper/cpu/gemm.h"

#include <omp.h>

#include <array>
#include <oneapi/dnnl/dnnl.hpp>
#include <string_view>

#include "taper/base/fail.h"
#include "taper/cpu/shared_cache.h"

namespace taper::detail::cpu {
namespace {

constexpr size_t max_cached_primitives = 1024;

/// oneDNN takes its thread count from the calling thread's OpenMP setting.
class ThreadLimit {
 public:
  explicit ThreadLimit(int threads) : previous_(omp_get_max_threads()) {
    omp_set_num_threads(threads);
  }
  ThreadLimit(const ThreadLimit&) = delete;
  ThreadLimit& operator=(const ThreadLimit&) = delete;
  ~ThreadLimit() { omp_set_num_threads(previous_); }

 private:
  int previous_;
};

// Never destroyed, since other static objects may multiply while the process ends.
const dnnl::engine& engine() {
  static const auto* const engine = new dnnl::engine(dnnl::engine::kind::cpu, 0);
  return *engine;
}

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

void check_status(dnnl_status_t status) {
  if (status == dnnl_out_of_memory) fail<OutOfMemoryError>("oneDNN ran out of memory");
  if (status != dnnl_success) {
    fail<InternalError>("oneDNN failed with status {}", static_cast<int>(status));
  }
}

}  // namespace

struct Gemm::Primitive {
  explicit Primitive(const dnnl::matmul::primitive_desc& description)
      : matmul(description),
        layouts{description.src_desc(), description.weights_desc(), description.dst_desc(),
                description.scratchpad_desc()},
        scratch_bytes(layouts.back().get_size()) {}

  static constexpr std::array roles = {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DST,
                                       DNNL_ARG_SCRATCHPAD};
  dnnl::matmul matmul;
  std::array<dnnl::memory::desc, roles.size()> layouts;
  size_t scratch_bytes;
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
    try {
      const dnnl::matmul::primitive_desc description = describe(shape);
      ensure(static_cast<bool>(description), "oneDNN can multiply these matrices");
      return std::make_shared<const Primitive>(description);
    } catch (const dnnl::error& error) {
      check_status(error.status);
      throw;
    }
  });
}

size_t Gemm::scratch_bytes() const { return primitive_->scratch_bytes; }

void Gemm::run(const std::byte* a, const std::byte* b, std::byte* c, std::byte* scratch) const {
  const std::array<const std::byte*, Primitive::roles.size()> addresses = {a, b, c, scratch};
  std::array<dnnl::memory, addresses.size()> memories;
  std::array<dnnl_exec_arg_t, addresses.size()> arguments = {};
  const size_t count = addresses.size() - (scratch_bytes() == 0 ? 1 : 0);
  for (size_t i = 0; i < count; ++i) {
    // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): oneDNN has no read-only memory.
    memories[i] =
        dnnl::memory(primitive_->layouts[i], engine(), const_cast<std::byte*>(addresses[i]));
    arguments[i] = {Primitive::roles[i], memories[i].get()};
  }
  // With OpenMP, a stream runs each primitive before returning.
  const dnnl::stream stream(engine());
  const ThreadLimit limit(threads_);
  check_status(dnnl_primitive_execute(primitive_->matmul.get(), stream.get(),
                                      static_cast<int>(count), arguments.data()));
}

}  // namespace taper::detail::cpu
