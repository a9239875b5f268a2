// Convolutions and their gradients. oneDNN runs those with too few channels for tiles.

#include "taper/ops/correlation.h"

#include <algorithm>
#include <cstring>
#include <unordered_map>

#include "taper/base/shared_cache.h"
#include "taper/cpu/library.h"
#include "taper/cpu/onednn.h"
#include "taper/cpu/parallel.h"
#include "taper/cpu/taps.h"
#include "taper/cpu/tiled_correlation.h"
#include "taper/cpu/winograd.h"
#include "taper/symbolic/algebra.h"

namespace taper::detail::cpu {
namespace convolution {
namespace {

using dnnl::memory;
using Part = CorrelationPart;

constexpr size_t max_cached_plans = 512;
constexpr double work_per_multiply_add = 0.25;
// oneDNN computes offsets from these in 32 bits.
constexpr int64_t max_step = 1 << 12;

/// Something for each of input, weight and output.
template <class T>
struct Parts {
  std::array<T, 3> values;

  const T& operator[](Part part) const { return values[static_cast<size_t>(part)]; }
};

bool can_read(const TensorType& type) {
  return has_format(type, MemoryFormat::Contiguous) ||
         has_format(type, channels_last_format(type.dim()));
}

/// Whether each group has enough channels and filters, for all values of the symbols.
bool fills_tiles(const Shape& weight, int64_t groups) {
  return weight.size() >= 2 && always(weight[1] >= fewest_tiled_channels) &&
         always(weight[0] >= SymInt(fewest_tiled_channels) * groups);
}

/// This is asked before the shape rule has checked the arguments.
template <Part result>
bool takes(Arguments arguments) {
  if (arguments[0].tensor().dtype() == DType::Float64) {
    return fills_tiles(
        result == Part::Weight ? unbox<Shape>(arguments[2]) : arguments[1].tensor().sizes(),
        Correlation::of(arguments).groups);
  }
  const Sliding sliding = Correlation::of(arguments).sliding;
  const auto is_small = [](const Dims& steps) {
    return std::ranges::all_of(steps, [](int64_t step) { return step <= max_step; });
  };
  return arguments[0].tensor().dtype() == DType::Float32 && is_small(sliding.stride) &&
         is_small(sliding.before) && is_small(sliding.after) && is_small(sliding.dilation);
}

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

/// A primitive's own scratch memory would keep threads from running it at once.
dnnl::primitive_attr shareable() {
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  return attributes;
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

/// A primitive that any number of threads may run at once.
class Step {
 public:
  using Bindings = std::unordered_map<int, memory>;

  explicit Step(const dnnl::primitive_desc_base& description)
      : primitive_(description.get()), scratch_(description.scratchpad_desc()) {}

  void run(dnnl::stream& stream, Bindings bindings) const {
    Allocation scratch;
    if (scratch_.get_size() > 0) {
      scratch = Allocation(scratch_.get_size());
      bindings.emplace(DNNL_ARG_SCRATCHPAD, memory(scratch_, engine(), scratch.data()));
    }
    primitive_.execute(stream, bindings);
    stream.wait();
  }

 private:
  dnnl::primitive primitive_;
  memory::desc scratch_;
};

/// A convolution for one set of sizes and layouts, with the copies into and out of its own.
class Plan {
 public:
  Plan(Part result, const Sliding& sliding, const Parts<memory::desc>& layouts)
      : Plan(result, describe(result, sliding, layouts), layouts) {}

  void run(const Parts<const RawTensor*>& tensors) const {
    dnnl::stream stream(engine());
    Step::Bindings bindings;
    std::vector<Allocation> copies;
    for (const Port& port : ports_) {
      const memory given(port.given, engine(), tensors[port.part]->data);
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
      const memory given(port.given, engine(), tensors[result_]->data);
      port.reorder->run(stream, {{DNNL_ARG_FROM, bindings.at(port.role)}, {DNNL_ARG_TO, given}});
    }
  }

 private:
  struct Port {
    Part part;
    int role;
    memory::desc given;
    memory::desc wanted;
    std::optional<Step> reorder;  // Where the two layouts differ.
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
  Step convolution_;
  std::vector<Port> ports_;
};

CacheKey key_of(Part result, const Correlation& correlation, const Parts<const RawTensor*>& tensors,
                int threads) {
  CacheKey key = {static_cast<int64_t>(result), correlation.groups, threads};
  const auto& [stride, before, after, dilation] = correlation.sliding;
  for (const Dims* list : {&stride, &before, &after, &dilation}) {
    for (const int64_t value : *list) key.push_back(value);
  }
  for (const RawTensor* tensor : tensors.values) {
    key.push_back(has_format(tensor->type, MemoryFormat::Contiguous) ? 1 : 0);
    for (const SymInt& size : tensor->type.sizes) key.push_back(size.value());
  }
  return key;
}

int64_t count_of(const RawTensor* tensor) { return numel(tensor->type.sizes).value(); }

void correlate(Part result, const Correlation& correlation,
               const Parts<const RawTensor*>& tensors) {
  if (count_of(tensors[result]) == 0) return;
  if (std::ranges::count(tensors.values, 0, count_of) != 0) {
    std::memset(tensors[result]->data, 0,
                count_of(tensors[result]) * itemsize(tensors[result]->type.dtype));
    return;
  }
  const TensorType& weight = tensors[Part::Weight]->type;
  const int64_t taps = count_of(tensors[Part::Weight]) / weight.sizes[0].value();
  const int threads = threads_for(static_cast<double>(count_of(tensors[Part::Output])) *
                                  static_cast<double>(taps) * work_per_multiply_add);
  if (fills_tiles(weight.sizes, correlation.groups)) {
    const auto& [input, filters, output] = tensors.values;
    if (try_winograd(result, correlation, *input, *filters, *output, threads)) return;
    return correlate_on_tiles(Tiles::of(weight.dtype),
                              ListedTiles::of(weight.dtype, listed_for(result)), result,
                              correlation, *input, *filters, *output, threads);
  }

  static auto* const cache = new SharedCache<Plan>(max_cached_plans);
  const auto make = [&] {
    const Parts<memory::desc> layouts = {{layout_of(tensors[Part::Input]->type, 1),
                                          layout_of(weight, correlation.groups),
                                          layout_of(tensors[Part::Output]->type, 1)}};
    return std::make_shared<const Plan>(result, correlation.sliding, layouts);
  };
  const ThreadLimit limit(threads);
  translating_errors([&] {
    cache->find_or_make(key_of(result, correlation, tensors, threads), make)->run(tensors);
  });
}

template <Part result>
void run(const RawTensors& operands, const RawTensors& results, Arguments arguments) {
  const RawTensor* a = &operands.front();
  const RawTensor* b = &operands.back();
  const RawTensor* computed = &results.front();
  const Correlation correlation = Correlation::of(arguments);
  switch (result) {
    case Part::Input: return correlate(result, correlation, {{computed, b, a}});
    case Part::Weight: return correlate(result, correlation, {{a, computed, b}});
    case Part::Output: return correlate(result, correlation, {{a, b, computed}});
  }
}

template <Part result>
constexpr Library library_for() noexcept {
  return {.op = &correlation_operator<result>,
          .takes = &takes<result>,
          .can_read = &can_read,
          .run = &run<result>};
}

}  // namespace
}  // namespace convolution

const Library correlation_input_library = convolution::library_for<CorrelationPart::Input>();
const Library correlation_output_library = convolution::library_for<CorrelationPart::Output>();
const Library correlation_weight_library = convolution::library_for<CorrelationPart::Weight>();

}  // namespace taper::detail::cpu
