#include "tests/ops/call_text.h"

#include <algorithm>

#include "taper/autograd/grad.h"
#include "taper/core/base/fail.h"
#include "taper/core/tensor/number_list.h"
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
      const std::string fallback = parameter.default_value ? parameter.default_value->text : "None";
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

  Argument list(const Schema::Type& type) {
    const bool holds_tensors = type.kind == Schema::Kind::Tensor;
    Tensors tensors;
    std::vector<Scalar> numbers;
    for (; !skip(']'); skip(',')) {
      const Argument item = argument({Schema::Kind::Any});
      if (holds_tensors) {
        tensors.push_back(item.tensor());
      } else {
        numbers.push_back(item.scalar());
      }
    }
    return holds_tensors ? tensors : detail::box_numbers(numbers, detail::item_dtype(type));
  }

  Argument argument(const Schema::Type& type) {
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
    if (text == "4" && type.is(Schema::Kind::DType)) return DType::Int64;
    if (text == "True" || text == "False") return text == "True";
    for (const DType dtype : all_dtypes) {
      if (text == to_string(dtype)) return dtype;
    }
    if (type.is_list) return Shape{std::stol(text)};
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
