#include "examples/gpt/decoder.h"

namespace gpt {

using taper::Dim;

Decoder::Decoder(const Gpt& model)
    : step_(taper::compile(
          [&model, cache = model.empty_cache(1)](const Tensor& tokens, const SymInt& start) {
            return model(tokens.unsqueeze(0), start, cache)[0][-1];
          },
          {.shapes = {{Dim("length", 1, context)}, {Dim("start", 0, context - 1)}},
           .names = {"tokens", "start"}})) {}

Tensor Decoder::read(std::string_view bytes) {
  int64_t start = std::ssize(tokens_);
  for (const char byte : bytes) tokens_.push_back(static_cast<uint8_t>(byte));
  if (std::ssize(tokens_) > context) {
    // Keys depend on their positions, so the cache cannot slide. It is filled again.
    tokens_.erase(tokens_.begin(), tokens_.end() - (context / 2));
    start = 0;
  }
  const taper::NoGrad no_grad;
  return step_(taper::tensor(std::vector(tokens_.begin() + start, tokens_.end())), start);
}

}  // namespace gpt
