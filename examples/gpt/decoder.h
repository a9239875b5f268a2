#pragma once

#include <string_view>
#include <vector>

#include "examples/gpt/model.h"

namespace gpt {

/// Reads a text piece by piece, keeping each byte's keys and values for the pieces after it.
/// One compiled program serves every length of a piece at every position.
class Decoder {
 public:
  /// `model` must outlive this.
  explicit Decoder(const Gpt& model);

  /// Appends at least one byte to the text, and returns the logits [vocabulary] of the next.
  /// A text that outgrows the context is cut to its last `context / 2` bytes.
  Tensor read(std::string_view bytes);

  int64_t compile_count() const { return step_.compile_count(); }

 private:
  taper::Compiled<Tensor(const Tensor&, const SymInt&)> step_;
  /// The bytes that the cache holds.
  std::vector<int64_t> tokens_;
};

}  // namespace gpt
