// Taper declares what it uses of cuBLASLt and cuDNN. This does not compile if NVIDIA's headers
// differ.

#include <type_traits>

#include "taper/backends/cuda/convolution/cudnn_api.h"
#include "taper/backends/cuda/matmul/cublas_api.h"

#if __has_include(<cublasLt.h>)
#include <cublasLt.h>
#if __has_include(<cudnn.h>)
#include <cudnn.h>
#endif

namespace taper::detail::cuda {
namespace {

template <class A, class B>
consteval bool is_passed_alike() {
  if constexpr (std::is_pointer_v<A> && std::is_pointer_v<B>) {
    using Ours = std::remove_pointer_t<A>;
    using Theirs = std::remove_pointer_t<B>;
    if constexpr (std::is_scalar_v<Ours>) return is_passed_alike<Ours, Theirs>();
    return std::is_const_v<Ours> == std::is_const_v<Theirs>;
  } else {
    return std::is_enum_v<A> <= std::is_enum_v<B> && std::is_pointer_v<A> == std::is_pointer_v<B> &&
           sizeof(A) == sizeof(B);
  }
}

template <class R, class... Ours, class S, class... Theirs>
consteval bool agrees(R (* /*ours*/)(Ours...), S (* /*theirs*/)(Theirs...)) {
  return is_passed_alike<R, S>() && (is_passed_alike<Ours, Theirs>() && ...);
}

template <class Ours, class Theirs>
consteval bool equals(Ours ours, Theirs theirs) {
  return sizeof(Ours) == sizeof(Theirs) && static_cast<int>(ours) == static_cast<int>(theirs);
}

}  // namespace

namespace cublas {

constexpr Api api{};
static_assert(agrees(api.create, cublasLtCreate));
static_assert(agrees(api.status_name, cublasLtGetStatusName));
static_assert(agrees(api.create_matmul, cublasLtMatmulDescCreate));
static_assert(agrees(api.set_matmul, cublasLtMatmulDescSetAttribute));
static_assert(agrees(api.destroy_matmul, cublasLtMatmulDescDestroy));
static_assert(agrees(api.create_layout, cublasLtMatrixLayoutCreate));
static_assert(agrees(api.set_layout, cublasLtMatrixLayoutSetAttribute));
static_assert(agrees(api.destroy_layout, cublasLtMatrixLayoutDestroy));
static_assert(agrees(api.create_preference, cublasLtMatmulPreferenceCreate));
static_assert(agrees(api.set_preference, cublasLtMatmulPreferenceSetAttribute));
static_assert(agrees(api.destroy_preference, cublasLtMatmulPreferenceDestroy));
static_assert(agrees(api.get_heuristic, cublasLtMatmulAlgoGetHeuristic));
static_assert(agrees(api.matmul, cublasLtMatmul));

using TheirHeuristic = cublasLtMatmulHeuristicResult_t;
static_assert(sizeof(Algorithm) == sizeof(cublasLtMatmulAlgo_t));
static_assert(sizeof(Heuristic) == sizeof(TheirHeuristic));
static_assert(offsetof(Heuristic, workspace_bytes) == offsetof(TheirHeuristic, workspaceSize));
static_assert(offsetof(Heuristic, status) == offsetof(TheirHeuristic, state));

static_assert(equals(0, CUBLAS_STATUS_SUCCESS));
static_assert(equals(DataType::Float16, CUDA_R_16F));
static_assert(equals(DataType::BFloat16, CUDA_R_16BF));
static_assert(equals(DataType::Float32, CUDA_R_32F));
static_assert(equals(DataType::Float64, CUDA_R_64F));
static_assert(equals(ComputeType::Float32, CUBLAS_COMPUTE_32F));
static_assert(equals(ComputeType::Float64, CUBLAS_COMPUTE_64F));
static_assert(equals(ComputeType::TensorFloat32, CUBLAS_COMPUTE_32F_FAST_TF32));
static_assert(equals(Operation::None, CUBLAS_OP_N));
static_assert(equals(Operation::Transpose, CUBLAS_OP_T));
static_assert(equals(ReductionScheme::InComputeType, CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE));
static_assert(equals(MatmulAttribute::TransposeA, CUBLASLT_MATMUL_DESC_TRANSA));
static_assert(equals(MatmulAttribute::TransposeB, CUBLASLT_MATMUL_DESC_TRANSB));
static_assert(equals(LayoutAttribute::BatchCount, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT));
static_assert(equals(LayoutAttribute::BatchStride, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET));
static_assert(equals(PreferenceAttribute::MaxWorkspaceBytes,
                     CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES));
static_assert(equals(PreferenceAttribute::ReductionSchemes,
                     CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK));
static_assert(equals(PreferenceAttribute::AlignmentA, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES));
static_assert(equals(PreferenceAttribute::AlignmentB, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES));
static_assert(equals(PreferenceAttribute::AlignmentC, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES));
static_assert(equals(PreferenceAttribute::AlignmentD, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES));

}  // namespace cublas

#if CUDNN_MAJOR == 9
namespace cudnn {

constexpr Api api{};
static_assert(agrees(api.create, cudnnCreate));
static_assert(agrees(api.set_stream, cudnnSetStream));
static_assert(agrees(api.error_string, cudnnGetErrorString));
static_assert(agrees(api.cuda_version, cudnnGetCudartVersion));
static_assert(agrees(api.create_tensor, cudnnCreateTensorDescriptor));
static_assert(agrees(api.set_tensor, cudnnSetTensorNdDescriptor));
static_assert(agrees(api.destroy_tensor, cudnnDestroyTensorDescriptor));
static_assert(agrees(api.create_filter, cudnnCreateFilterDescriptor));
static_assert(agrees(api.set_filter, cudnnSetFilterNdDescriptor));
static_assert(agrees(api.destroy_filter, cudnnDestroyFilterDescriptor));
static_assert(agrees(api.create_convolution, cudnnCreateConvolutionDescriptor));
static_assert(agrees(api.set_convolution, cudnnSetConvolutionNdDescriptor));
static_assert(agrees(api.set_groups, cudnnSetConvolutionGroupCount));
static_assert(agrees(api.set_math, cudnnSetConvolutionMathType));
static_assert(agrees(api.destroy_convolution, cudnnDestroyConvolutionDescriptor));
static_assert(agrees(api.input.workspace_bytes, cudnnGetConvolutionBackwardDataWorkspaceSize));
static_assert(agrees(api.input.run, cudnnConvolutionBackwardData));
static_assert(agrees(api.weight.workspace_bytes, cudnnGetConvolutionBackwardFilterWorkspaceSize));
static_assert(agrees(api.weight.run, cudnnConvolutionBackwardFilter));
static_assert(agrees(api.output.workspace_bytes, cudnnGetConvolutionForwardWorkspaceSize));
static_assert(agrees(api.output.run, cudnnConvolutionForward));

static_assert(equals(0, CUDNN_STATUS_SUCCESS));
static_assert(equals(DataType::Float16, CUDNN_DATA_HALF));
static_assert(equals(DataType::BFloat16, CUDNN_DATA_BFLOAT16));
static_assert(equals(DataType::Float32, CUDNN_DATA_FLOAT));
static_assert(equals(DataType::Float64, CUDNN_DATA_DOUBLE));
static_assert(equals(Format::ChannelsFirst, CUDNN_TENSOR_NCHW));
static_assert(equals(Format::ChannelsLast, CUDNN_TENSOR_NHWC));
static_assert(equals(Mode::CrossCorrelation, CUDNN_CROSS_CORRELATION));
static_assert(equals(Math::Default, CUDNN_DEFAULT_MATH));
static_assert(equals(Math::TensorCores, CUDNN_TENSOR_OP_MATH));
static_assert(equals(Math::MultiplyAdd, CUDNN_FMA_MATH));
static_assert(equals(Algorithm::Plain, CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM));
static_assert(equals(Algorithm::Plain, CUDNN_CONVOLUTION_BWD_DATA_ALGO_0));
static_assert(equals(Algorithm::Plain, CUDNN_CONVOLUTION_BWD_FILTER_ALGO_0));
static_assert(equals(Algorithm::Repeatable, CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM));
static_assert(equals(Algorithm::Repeatable, CUDNN_CONVOLUTION_BWD_DATA_ALGO_1));
static_assert(equals(Algorithm::Repeatable, CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1));

}  // namespace cudnn
#endif

}  // namespace taper::detail::cuda
#endif
