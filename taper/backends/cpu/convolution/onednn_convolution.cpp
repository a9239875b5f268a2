#include "taper/backends/cpu/convolution/onednn_convolution.h"

#include <algorithm>
#include <cmath>

#include "taper/backends/cpu/convolution/convolution_pieces.h"
#include "taper/backends/cpu/filter_sums.h"
#include "taper/backends/cpu/onednn.h"
#include "taper/backends/cpu/parallel.h"
#include "taper/core/base/shared_cache.h"

namespace taper::detail::cpu {
namespace onednn_convolution {
namespace {

using dnnl::memory;
using Part = ConvolutionPart;

constexpr size_t max_cached_plans = 512;

/// Something for each of input, weight and output.
template <class T>
struct Parts {
  std::array<T, 3> values;

  const T& operator[](Part part) const { return values[static_cast<size_t>(part)]; }
};

memory::dims values_of(const Shape& list) {
  memory::dims values;
  for (const SymInt& item : list) values.push_back(item.value());
  return values;
}

/// How a tensor lies in memory. With several groups, they are a first dimension of their own.
memory::desc layout_of(const TensorType& type, int64_t groups) {
  // The stride of a dimension of size 1 is arbitrary, so the strides are made anew.
  const MemoryFormat format = has_format(type, MemoryFormat::Contiguous)
                                  ? MemoryFormat::Contiguous
                                  : channels_last_format(type.dim());
  memory::dims sizes = values_of(type.sizes);
  memory::dims strides = values_of(type_like(type, type.dtype, format).strides);
  if (groups > 1) {
    sizes.front() /= groups;
    strides.insert(strides.begin(), sizes.front() * strides.front());
    sizes.insert(sizes.begin(), groups);
  }
  return {sizes, memory::data_type::f32, strides};
}

/// Leaves the layouts to oneDNN, whose fast kernels each want their own.
dnnl::primitive_desc describe(Part result, const Sliding& sliding,
                              const Parts<memory::desc>& layouts) {
  const auto any = [&](Part part) {
    return memory::desc(layouts[part].get_dims(), memory::data_type::f32, memory::format_tag::any);
  };
  const memory::desc input = any(Part::Input);
  const memory::desc weight = any(Part::Weight);
  const memory::desc output = any(Part::Output);
  const memory::dims stride(sliding.stride.begin(), sliding.stride.end());
  const memory::dims before(sliding.before.begin(), sliding.before.end());
  const memory::dims after(sliding.after.begin(), sliding.after.end());
  memory::dims gaps;
  for (const int64_t dilation : sliding.dilation) gaps.push_back(dilation - 1);

  constexpr auto direct = dnnl::algorithm::convolution_direct;
  dnnl::convolution_forward::primitive_desc forward(engine(), dnnl::prop_kind::forward_training,
                                                    direct, input, weight, output, stride, gaps,
                                                    before, after, shareable());
  if (result == Part::Output) return forward;
  if (result == Part::Input) {
    return dnnl::convolution_backward_data::primitive_desc(
        engine(), direct, input, weight, output, stride, gaps, before, after, forward, shareable());
  }
  return dnnl::convolution_backward_weights::primitive_desc(
      engine(), direct, input, weight, output, stride, gaps, before, after, forward, shareable());
}

/// What oneDNN calls `part` in the primitive that computes `result`.
int role_of(Part part, Part result) {
  const bool is_result = part == result;
  if (part == Part::Input) return is_result ? DNNL_ARG_DIFF_SRC : DNNL_ARG_SRC;
  if (part == Part::Weight) return is_result ? DNNL_ARG_DIFF_WEIGHTS : DNNL_ARG_WEIGHTS;
  return is_result ? DNNL_ARG_DST : DNNL_ARG_DIFF_DST;
}

/// A convolution for one set of sizes and layouts, with the copies into and out of its own.
class Plan {
 public:
  Plan(Part result, const Sliding& sliding, const Parts<memory::desc>& layouts)
      : Plan(result, describe(result, sliding, layouts), layouts) {}

  void run(const Parts<std::byte*>& tensors) const {
    dnnl::stream stream(engine());
    SharedPrimitive::Bindings bindings;
    std::vector<Allocation> copies;
    for (const Port& port : ports_) {
      const memory given(port.given, engine(), tensors[port.part]);
      if (!port.reorder) {
        bindings.emplace(port.role, given);
        continue;
      }
      const memory copy(port.wanted, engine(), copies.emplace_back(port.wanted.get_size()).data());
      bindings.emplace(port.role, copy);
      if (port.part == result_) continue;
      port.reorder->run(stream, {{DNNL_ARG_FROM, given}, {DNNL_ARG_TO, copy}});
    }
    convolution_.run(stream, bindings);
    if (const Port& port = ports_[static_cast<size_t>(result_)]; port.reorder) {
      const memory given(port.given, engine(), tensors[result_]);
      port.reorder->run(stream, {{DNNL_ARG_FROM, bindings.at(port.role)}, {DNNL_ARG_TO, given}});
    }
  }

 private:
  struct Port {
    Part part;
    int role;
    memory::desc given;
    memory::desc wanted;
    std::optional<SharedPrimitive> reorder;  // Where the two layouts differ.
  };

  Plan(Part result, const dnnl::primitive_desc& description, const Parts<memory::desc>& layouts)
      : result_(result), convolution_(description) {
    for (const Part part : {Part::Input, Part::Weight, Part::Output}) {
      const int role = role_of(part, result);
      Port& port = ports_.emplace_back(part, role, layouts[part],
                                       description.query_md(dnnl::query::exec_arg_md, role));
      if (port.given == port.wanted) continue;
      const memory::desc& from = part == result ? port.wanted : port.given;
      const memory::desc& to = part == result ? port.given : port.wanted;
      port.reorder.emplace(
          dnnl::reorder::primitive_desc(engine(), from, engine(), to, shareable()));
    }
  }

  Part result_;
  SharedPrimitive convolution_;
  std::vector<Port> ports_;
};

std::shared_ptr<const Plan> plan_for(Part result, const ConvolutionSpec& convolution,
                                     const Parts<TensorType>& types) {
  CacheKey key = {static_cast<int64_t>(result), convolution.groups};
  const auto& [stride, before, after, dilation] = convolution.sliding;
  for (const Dims* list : {&stride, &before, &after, &dilation}) {
    for (const int64_t value : *list) key.push_back(value);
  }
  for (const TensorType& type : types.values) {
    key.push_back(has_format(type, MemoryFormat::Contiguous) ? 1 : 0);
    for (const SymInt& size : type.sizes) key.push_back(size.value());
  }
  static SharedCache<Plan> cache(max_cached_plans);
  return cache.find_or_make(key, [&] {
    return call_onednn([&] {
      const Parts<memory::desc> layouts = {{layout_of(types[Part::Input], 1),
                                            layout_of(types[Part::Weight], convolution.groups),
                                            layout_of(types[Part::Output], 1)}};
      return std::make_shared<const Plan>(result, convolution.sliding, layouts);
    });
  });
}

TensorType share_of_filters(TensorType weight, int64_t shares) {
  weight.sizes[0] = weight.sizes[0] / shares;
  return weight;
}

/// One plan serves all the pieces, and each task runs it on one thread.
class PiecewiseCall {
 public:
  PiecewiseCall(Part result, const ConvolutionPieces& pieces, const RawTensor& input,
                const RawTensor& weight, const RawTensor& output, int threads)
      : result_(result),
        pieces_(pieces),
        threads_(static_cast<int>(std::min<int64_t>(threads, pieces.count()))),
        inputs_(input, pieces.input),
        outputs_(output, pieces.output),
        weight_(weight.data),
        weight_bytes_(numel(weight.type.sizes).value() * int64_t{sizeof(float)}),
        run_bytes_(weight_bytes_ / pieces.group_runs()),
        plan_(plan_for(result, pieces.convolution,
                       {{inputs_.type(), share_of_filters(weight.type, pieces.group_runs()),
                         outputs_.type()}})),
        input_scratch_(inputs_.scratch_bytes(), threads_),
        output_scratch_(outputs_.scratch_bytes(), threads_) {}

  void run() const {
    if (result_ == Part::Weight) return weigh();
    for_each_task(threads_, pieces_.count(), [&](int64_t piece, int thread) {
      run_piece(piece, weight_ + (pieces_.group_run_of(piece) * run_bytes_), thread);
    });
  }

 private:
  void run_piece(int64_t piece, std::byte* weight, int thread) const {
    const auto place = [&](Part part, const Boxes& boxes, const ThreadScratch& scratch) {
      return part == result_ ? boxes.place_for(piece, scratch.of(thread))
                             : boxes.read(piece, scratch.of(thread));
    };
    const Parts<std::byte*> places = {{place(Part::Input, inputs_, input_scratch_), weight,
                                       place(Part::Output, outputs_, output_scratch_)}};
    call_onednn([&] { plan_->run(places); });
    if (result_ == Part::Weight) return;
    (result_ == Part::Input ? inputs_ : outputs_).write(piece, places[result_]);
  }

  /// A task sums a fixed share of the pieces, for one run of groups.
  void weigh() const {
    const int64_t runs = pieces_.group_runs();
    const int64_t terms = pieces_.count() / runs;
    const auto shares = static_cast<int>(std::min<int64_t>(threads_, terms));
    const ThreadScratch partial(weight_bytes_, shares);
    const ThreadScratch term(run_bytes_, threads_);
    for_each_task(threads_, shares * runs, [&](int64_t task, int thread) {
      const auto share = static_cast<int>(task / runs);
      const int64_t run = task % runs;
      std::byte* const sums = (share == 0 ? weight_ : partial.of(share)) + (run * run_bytes_);
      const int64_t first = terms * share / shares;
      for (int64_t i = first; i < terms * (share + 1) / shares; ++i) {
        run_piece(pieces_.piece_of(run, i), i == first ? sums : term.of(thread), thread);
        if (i > first) add_to(DType::Float32, sums, term.of(thread), run_bytes_);
      }
    });
    for (int share = 1; share < shares; ++share)
      add_to(DType::Float32, weight_, partial.of(share), weight_bytes_);
  }

  Part result_;
  const ConvolutionPieces& pieces_;
  int threads_;
  Boxes inputs_;
  Boxes outputs_;
  std::byte* weight_;
  int64_t weight_bytes_;
  int64_t run_bytes_;  // Of the weight, for one run of groups.
  std::shared_ptr<const Plan> plan_;
  ThreadScratch input_scratch_;
  ThreadScratch output_scratch_;
};

bool is_all_finite(const RawTensor& tensor) {
  const auto* numbers = reinterpret_cast<const float*>(tensor.data);
  return std::all_of(numbers, numbers + numel(tensor.type.sizes).value(),
                     [](float number) { return std::isfinite(number); });
}

}  // namespace
}  // namespace onednn_convolution

void convolve_with_onednn(ConvolutionPart result, const ConvolutionSpec& convolution,
                          const RawTensor& input, const RawTensor& weight, const RawTensor& output,
                          int threads) {
  using enum ConvolutionPieces::Images;
  for (const auto images : {Cut, Whole}) {
    const ConvolutionPieces pieces(result, convolution, input.type.sizes, weight.type.sizes,
                                   output.type.sizes, threads, images);
    onednn_convolution::PiecewiseCall(result, pieces, input, weight, output, threads).run();
    // The zeros that fill a piece are multiplied only by the weight, or into it.
    if (!pieces.has_cut_images || onednn_convolution::is_all_finite(weight)) return;
  }
}

}  // namespace taper::detail::cpu
