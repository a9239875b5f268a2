#include "taper/backends/cuda/attention/attention.h"

#include <bit>

#include "taper/backends/cuda/library.h"
#include "taper/core/symbolic/algebra.h"
#include "taper/ops/nn/attention_operators.h"

namespace taper::detail::cuda {
namespace {

/// A warp keeps whole rows of a result in its registers.
int64_t most_features(DType dtype) { return dtype == DType::Float64 ? 128 : 256; }

int padded(int64_t features) {
  return static_cast<int>(round_up(std::max<int64_t>(features, 1), feature_unit));
}

/// `positions` is the length of the kept side.
AttentionTiling choose_tiling(AttentionVariant variant, int64_t heads, int64_t positions) {
  const bool on_tensor_cores = uses_tensor_cores(variant.dtype);
  const int64_t row_bytes =
      std::max(variant.features, variant.value_features) * itemsize(variant.dtype);
  const auto fills_gpu = [&](int rows) {
    return positions > rows / 2 && heads * ceil_div(positions, rows) >= gpu().multiprocessors;
  };
  AttentionTiling& tiling = variant.tiling;
  if (on_tensor_cores) {
    // The step is as long as the registers allow.
    const int64_t most_long_step_bytes = variant.stage == AttentionStage::Gradients ? 128 : 256;
    tiling = {.warps = fills_gpu(64) ? 4 : 2, .warp_rows = 16, .step = 64};
    if (row_bytes > most_long_step_bytes) tiling.step = 32;
    if (row_bytes > most_long_step_bytes + 128) tiling.step = 16;
  } else {
    // Taller tiles are slower on an H200, even where they fill it.
    tiling = {.warps = 4, .warp_rows = 8, .step = 32};
  }
  tiling.separates_values =
      variant.stage == AttentionStage::Gradients && row_bytes > (on_tensor_cores ? 192 : 512);
  while (attention_kernel(variant).shared_bytes > gpu().max_shared_bytes && tiling.warps > 1) {
    if (tiling.step > feature_unit) {
      tiling.step /= 2;
    } else {
      tiling.warps /= 2;
    }
  }
  return tiling;
}

/// The launches for one batch of heads.
class AttentionBatch {
 public:
  /// The batch holds the call's operands, the output or its gradient, and then any gradients.
  AttentionBatch(const AttentionCall& call, const Batch& batch)
      : call_(call), heads_(batch.count()) {
    const BatchedMatrix& query = batch.matrices[0];
    const BatchedMatrix& value = batch.matrices[2];
    check_extents("the number of queries or keys", {query.rows, value.rows});
    arguments_ = {.batch_sizes = batch.sizes,
                  .queries = query.rows,
                  .keys = value.rows,
                  .features = query.columns,
                  .value_features = value.columns,
                  .scale = std::bit_cast<int64_t>(call.scale),
                  .is_causal = call.is_causal ? 1 : 0};
    variant_ = {.dtype = call.operands[0].type.dtype,
                .features = padded(query.columns),
                .value_features = padded(value.columns),
                .has_bias = call.operands.size() > 3,
                .is_aligned = true};

    const BatchedMatrix* next = batch.matrices.begin();
    for (MatricesArgument<int64_t>* argument :
         {&arguments_.query, &arguments_.key, &arguments_.value, &arguments_.bias,
          &arguments_.output, &arguments_.query_grad, &arguments_.key_grad,
          &arguments_.value_grad}) {
      const bool is_bias = argument == &arguments_.bias;
      if (next == batch.matrices.end() || (is_bias && !variant_.has_bias)) continue;
      const BatchedMatrix& matrix = *next++;
      *argument = matrix.argument();
      variant_.is_aligned &=
          is_bias || (matrix.has_aligned_rows() &&
                      matrix.columns * itemsize(variant_.dtype) % vector_bytes == 0);
    }
  }

  void forward() { run(AttentionStage::Output, arguments_.queries); }

  void backward() {
    const Scratch statistics(heads_ * arguments_.queries * statistics_width *
                             itemsize(compute_dtype(variant_.dtype)));
    arguments_.statistics = reinterpret_cast<intptr_t>(statistics.data());
    run(AttentionStage::Statistics, arguments_.queries);
    run(AttentionStage::Gradients, std::max(arguments_.queries, arguments_.keys));
  }

 private:
  void run(AttentionStage stage, int64_t positions) {
    variant_.stage = stage;
    variant_.tiling = call_.tiling ? *call_.tiling : choose_tiling(variant_, heads_, positions);
    arguments_.tiles = ceil_div(positions, variant_.tiling.rows());
    const int each = stage == AttentionStage::Gradients ? variant_.tiling.gradient_blocks() : 1;
    attention_kernel(variant_).launch(heads_ * arguments_.tiles * each, arguments_);
  }

  const AttentionCall& call_;
  int64_t heads_;
  AttentionVariant variant_{};
  AttentionArguments<int64_t> arguments_{};
};

void run_batches(const AttentionCall& call, const RawTensor& output, const RawTensors& gradients,
                 void (AttentionBatch::*pass)()) {
  SmallVector<RawTensor, 8> tensors(call.operands.begin(), call.operands.end());
  tensors.push_back(output);
  for (const RawTensor& gradient : gradients) tensors.push_back(gradient);
  for_each_batch(tensors, max_batch_rank,
                 [&](const Batch& batch) { (AttentionBatch(call, batch).*pass)(); });
}

/// `arguments` end in the scale and whether the mask is causal.
AttentionCall call_of(std::span<const RawTensor> operands, Arguments arguments) {
  return {.operands = operands,
          .scale = unbox<double>(arguments[arguments.size() - 2]),
          .is_causal = unbox<bool>(arguments.back())};
}

/// This is asked before the shape rule has checked the arguments.
template <size_t query>
bool takes_heads(Arguments arguments) {
  const auto fits = [](const Tensor& x) {
    return x.dim() >= 2 && always(x.size(-1) <= most_features(x.dtype()));
  };
  return fits(arguments[query].tensor()) && fits(arguments[query + 2].tensor());
}

}  // namespace

void AttentionCall::forward(const RawTensor& output) const {
  run_batches(*this, output, {}, &AttentionBatch::forward);
}

void AttentionCall::backward(const RawTensor& grad, const RawTensors& gradients) const {
  run_batches(*this, grad, gradients, &AttentionBatch::backward);
}

constexpr Library attention_library = {
    .op = &attention_operator,
    .takes = &takes_heads<0>,
    .can_read = &cpu::has_contiguous_rows,
    .run = [](const RawTensors& operands, const RawTensors& results,
              Arguments arguments) { call_of(operands, arguments).forward(results[0]); },
};

constexpr Library attention_backward_library = {
    .op = &attention_backward_operator,
    .takes = &takes_heads<1>,
    .can_read = &cpu::has_contiguous_rows,
    .run =
        [](const RawTensors& operands, const RawTensors& results, Arguments arguments) {
          call_of(std::span(operands).subspan(1), arguments).backward(operands[0], results);
        },
};

}  // namespace taper::detail::cuda
