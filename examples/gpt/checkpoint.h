#pragma once

// Makes the place of the checkpoint ready for a run.

#include "examples/gpt/options.h"

namespace gpt {

/// Finds a bad path now, instead of after the training that it would lose.
void prepare_checkpoint(const Options& options);

/// Copies what another run has left there to a numbered name, and says so.
void keep_earlier_checkpoint(const Options& options);

}  // namespace gpt
