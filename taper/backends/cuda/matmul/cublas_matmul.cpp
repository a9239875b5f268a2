#include "taper/backends/cuda/matmul/cublas_matmul.h"

#include <limits>

#include "taper/backends/cuda/launch.h"
#include "taper/backends/cuda/matmul/cublas_api.h"
#include "taper/backends/cuda/vendor_library.h"
#include "taper/core/base/fail.h"
#include "taper/core/base/shared_cache.h"

namespace taper::detail::cuda {
namespace cublas {
namespace {

// What NVIDIA recommends for an H100.
constexpr uint64_t max_workspace_bytes = 32 << 20;
// Some of its kernels spend a dimension of the grid on the batch.
constexpr int64_t max_batch = 65535;

struct Session : Api {
  void* handle = nullptr;

  void check(int status, std::string_view action) const {
    if (status == 0) return;
    fail<DeviceError>(
        "cuBLASLt could not {}: {}. With TAPER_CUDA_VENDOR_LIBRARIES=0, Taper does without it.",
        action, status_name(status));
  }
};

std::optional<Session> open_session() {
  // A library needs a driver of at least its own major version.
  std::optional<VendorLibrary> library;
  for (int major = std::min(gpu().driver_version / 1000, 13); major >= 12 && !library; --major)
    library = VendorLibrary::open(fmt::format("libcublasLt.so.{}", major));
  if (!library) return std::nullopt;
  Session api{};
  library->bind(api.create, "cublasLtCreate");
  library->bind(api.status_name, "cublasLtGetStatusName");
  library->bind(api.create_matmul, "cublasLtMatmulDescCreate");
  library->bind(api.set_matmul, "cublasLtMatmulDescSetAttribute");
  library->bind(api.destroy_matmul, "cublasLtMatmulDescDestroy");
  library->bind(api.create_layout, "cublasLtMatrixLayoutCreate");
  library->bind(api.set_layout, "cublasLtMatrixLayoutSetAttribute");
  library->bind(api.destroy_layout, "cublasLtMatrixLayoutDestroy");
  library->bind(api.create_preference, "cublasLtMatmulPreferenceCreate");
  library->bind(api.set_preference, "cublasLtMatmulPreferenceSetAttribute");
  library->bind(api.destroy_preference, "cublasLtMatmulPreferenceDestroy");
  library->bind(api.get_heuristic, "cublasLtMatmulAlgoGetHeuristic");
  library->bind(api.matmul, "cublasLtMatmul");
  if (!library->is_complete()) return std::nullopt;
  api.check(api.create(&api.handle), "start");
  return api;
}

const std::optional<Session>& session(const StreamLock& /*lock*/) {
  static const std::optional<Session> opened = open_session();
  return opened;
}

ComputeType compute_type(DType dtype) {
  if (dtype == DType::Float64) return ComputeType::Float64;
  return dtype == DType::Float32 && allows_tf32() ? ComputeType::TensorFloat32
                                                  : ComputeType::Float32;
}

/// A row-major matrix as cuBLASLt sees it, which is transposed.
struct Layout {
  int64_t rows;
  int64_t columns;
  int64_t column_stride;
  int64_t batch_stride;
  /// No kernel asks for more than a vector's, and so the choice of one seldom depends on addresses.
  int64_t alignment;

  Layout(const BatchedMatrix& matrix, int64_t item)
      : rows(matrix.columns),
        columns(matrix.rows),
        column_stride(matrix.rows > 1 ? matrix.row_stride / item : matrix.columns),
        batch_stride(matrix.batch_strides[0] / item),
        alignment(matrix.row_alignment(vector_bytes)) {}
};

/// Computes `c^T = b^T @ a^T`, so the layouts are those of `b`, `a` and `c`.
class Plan {
 public:
  Plan(const Session& api, const Product& product, const std::array<Layout, 3>& layouts)
      : api_(api),
        matmul_(describe(product)),
        first_(describe(product, layouts[0])),
        second_(describe(product, layouts[1])),
        result_(describe(product, layouts[2])) {
    using enum PreferenceAttribute;
    const Descriptor preference = create(api.create_preference, api.destroy_preference);
    set(api.set_preference, preference, MaxWorkspaceBytes, max_workspace_bytes);
    set(api.set_preference, preference, AlignmentA, static_cast<uint32_t>(layouts[0].alignment));
    set(api.set_preference, preference, AlignmentB, static_cast<uint32_t>(layouts[1].alignment));
    set(api.set_preference, preference, AlignmentC, static_cast<uint32_t>(layouts[2].alignment));
    set(api.set_preference, preference, AlignmentD, static_cast<uint32_t>(layouts[2].alignment));
    // The other schemes round each part of a split sum to the result's dtype.
    if (compute_dtype(product.dtype) != product.dtype)
      set(api.set_preference, preference, ReductionSchemes, ReductionScheme::InComputeType);
    int found = 0;
    has_kernel_ =
        api.get_heuristic(api.handle, matmul_.get(), first_.get(), second_.get(), result_.get(),
                          result_.get(), preference.get(), 1, &choice_, &found) == 0 &&
        found > 0 && choice_.status == 0;
  }

  bool has_kernel() const { return has_kernel_; }

  void run(const Product& product) const {
    const auto [one, zero] = unit_scales(product.dtype);
    const Scratch workspace(choice_.workspace_bytes);
    with_stream([&](StreamHandle stream) {
      api_.check(api_.matmul(api_.handle, matmul_.get(), one, product.b.stored.data, first_.get(),
                             product.a.stored.data, second_.get(), zero, product.c.data,
                             result_.get(), product.c.data, result_.get(), &choice_.algorithm,
                             workspace.data(), choice_.workspace_bytes, stream),
                 "multiply");
    });
  }

 private:
  template <class Create, class... Settings>
  Descriptor create(Create make, int (*destroy)(void*), Settings... settings) const {
    void* descriptor = nullptr;
    api_.check(make(&descriptor, settings...), "describe a product");
    return {descriptor, destroy};
  }

  template <class Set, class Attribute, class T>
  void set(Set setter, const Descriptor& descriptor, Attribute attribute, T value) const {
    api_.check(setter(descriptor.get(), attribute, &value, sizeof(value)), "describe a product");
  }

  Descriptor describe(const Product& product) const {
    const auto operation = [](const Factor& factor) {
      return factor.is_transposed ? Operation::Transpose : Operation::None;
    };
    Descriptor matmul = create(api_.create_matmul, api_.destroy_matmul, compute_type(product.dtype),
                               data_type<DataType>(compute_dtype(product.dtype)));
    set(api_.set_matmul, matmul, MatmulAttribute::TransposeA, operation(product.b));
    set(api_.set_matmul, matmul, MatmulAttribute::TransposeB, operation(product.a));
    return matmul;
  }

  Descriptor describe(const Product& product, const Layout& matrix) const {
    Descriptor layout =
        create(api_.create_layout, api_.destroy_layout, data_type<DataType>(product.dtype),
               matrix.rows, matrix.columns, matrix.column_stride);
    if (product.count == 1) return layout;
    set(api_.set_layout, layout, LayoutAttribute::BatchCount, static_cast<int32_t>(product.count));
    set(api_.set_layout, layout, LayoutAttribute::BatchStride, matrix.batch_stride);
    return layout;
  }

  const Session& api_;
  Descriptor matmul_;
  Descriptor first_;
  Descriptor second_;
  Descriptor result_;
  Heuristic choice_;
  bool has_kernel_ = false;
};

bool try_product(const Product& product) {
  const StreamLock lock;
  const std::optional<Session>& api = session(lock);
  if (!api || product.depth == 0 || product.count > max_batch) return false;
  const int64_t item = itemsize(product.dtype);
  const std::array layouts = {Layout(product.b.stored, item), Layout(product.a.stored, item),
                              Layout(product.c, item)};
  CacheKey key = {static_cast<int64_t>(product.dtype), product.count, product.a.is_transposed,
                  product.b.is_transposed};
  for (const auto& [rows, columns, column_stride, batch_stride, alignment] : layouts) {
    if (std::max(columns, column_stride) > std::numeric_limits<int32_t>::max()) return false;
    for (const int64_t word : {rows, columns, column_stride, batch_stride, alignment})
      key.push_back(word);
  }
  constexpr size_t capacity = 4096;
  static SharedCache<Plan> plans(capacity);
  const auto plan =
      plans.find_or_make(key, [&] { return std::make_shared<const Plan>(*api, product, layouts); });
  if (plan->has_kernel()) plan->run(product);
  return plan->has_kernel();
}

}  // namespace
}  // namespace cublas

bool has_cublas() { return cublas::session(StreamLock()).has_value(); }

bool try_cublas(const Product& product) { return cublas::try_product(product); }

}  // namespace taper::detail::cuda
