#include "tests/ops/call_text.h"

#include <algorithm>

#include "taper/autograd/grad.h"
#include "taper/core/base/fail.h"
#include "taper/core/tensor/float_list.h"
#include "taper/ops/reduction/reduction.h"
#include "taper/ops/registry.h"

namespace taper::test {
namespace {

using detail::Argument;

class CallReader {
 public:
  CallReader(std::string_view text, const Tensors& inputs) : rest_(text), inputs_(inputs) {}

  Tensors call() {
    std::string name = word();
    if (!name.starts_with("prims::")) name.insert(0, "aten::");
    const detail::Operator* op = detail::Registry::instance().find(name);
    if (op == nullptr || !skip('(')) detail::fail<ValueError>("{} is no operator", name);
    detail::ArgumentList arguments;
    for (const auto& parameter : op->schema.parameters) {
      const std::string fallback = parameter.default_value.value_or("None");
      arguments.push_back(rest_.starts_with(')')
                              ? CallReader(fallback, inputs_).argument(parameter.type)
                              : argument(parameter.type));
      skip(',');
    }
    if (!skip(')')) detail::fail<ValueError>("{} has too many arguments", name);
    const detail::Results results = dispatch(*op, arguments);
    Tensors tensors(results.begin(), results.end());
    std::erase_if(tensors, [](const Tensor& x) { return !x.defined(); });
    return tensors;
  }

 private:
  bool skip(char mark) {
    if (!rest_.starts_with(mark)) return false;
    rest_.remove_prefix(std::min(rest_.find_first_not_of(' ', 1), rest_.size()));
    return true;
  }

  std::string word(std::string_view ends = ",()]") {
    const std::string_view taken = rest_.substr(0, rest_.find_first_of(ends));
    rest_.remove_prefix(taken.size());
    return std::string(taken);
  }

  Argument list(std::string_view type) {
    Tensors tensors;
    Shape integers;
    for (; !skip(']'); skip(',')) {
      const Argument item = argument("");
      if (type.starts_with("Tensor")) {
        tensors.push_back(item.tensor());
      } else if (type.starts_with("float")) {
        integers.push_back(detail::to_float_list_item(item.scalar().to_float().value()));
      } else {
        integers.push_back(item.scalar().to_int());
      }
    }
    return type.starts_with("Tensor") ? Argument(tensors) : Argument(integers);
  }

  Argument argument(std::string_view type) {
    if (skip('#')) return inputs_.at(std::stoul(word()));
    if (skip('[')) return list(type);
    if (skip('\'') || skip('"')) {
      const std::string text = word("'\"");
      rest_.remove_prefix(1);
      return std::string_view(text);
    }
    const std::string_view start = rest_;
    const std::string text = word();
    if (rest_.starts_with('(')) {
      rest_ = start;
      return call().front();
    }
    if (text == "None") return {};
    if (text == "4" && type.starts_with("ScalarType")) return DType::Int64;
    if (text == "True" || text == "False") return text == "True";
    for (const DType dtype : all_dtypes) {
      if (text == to_string(dtype)) return dtype;
    }
    if (type.find('[') != std::string_view::npos) return Shape{std::stol(text)};
    return text.find_first_of(".ein") == std::string::npos ? Argument(std::stol(text))
                                                           : Argument(std::stod(text));
  }

  std::string_view rest_;
  const Tensors& inputs_;
};

}  // namespace

Tensors run_call_text(std::string_view text, const Tensors& inputs) {
  return CallReader(text, inputs).call();
}

Tensor called(std::string_view text, const Tensors& inputs) {
  return run_call_text(text, inputs).front();
}

Tensor slope_of(std::string_view text, const Tensors& inputs) {
  inputs.front().requires_grad_();
  return grad(sum(called(text, inputs)), inputs.front());
}

}  // namespace taper::test
