#include "taper/backends/cpu/library.h"

#include <array>

namespace taper::detail::cpu {

std::shared_ptr<const Allocation> packed_form(const RawTensor& tensor, PackedFor purpose,
                                              const std::function<Allocation()>& pack,
                                              int64_t variant) {
  const auto make = [&] { return std::make_shared<const Allocation>(pack()); };
  if (tensor.packed_forms == nullptr) return make();
  CacheKey form = {static_cast<int64_t>(purpose), variant, reinterpret_cast<intptr_t>(tensor.data)};
  for (int64_t d = 0; d < tensor.type.dim(); ++d) {
    form.push_back(tensor.type.sizes[d].value());
    form.push_back(tensor.type.strides[d].value());
  }
  return tensor.packed_forms->find_or_make(form, make);
}

const Library* find_library(const Operator& op) {
  static constexpr std::array libraries = {&matmul_library,
                                           &attention_library,
                                           &attention_backward_library,
                                           &convolution_input_library,
                                           &convolution_output_library,
                                           &convolution_weight_library};
  return library_among(libraries, op);
}

}  // namespace taper::detail::cpu
