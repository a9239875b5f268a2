#pragma once

// Each throws for a bad file or a failed run.

#include "cli/options.h"

namespace cli {

void run(const Options& options);
void bench(const Options& options);
void train(const Options& options);
void explain(const Options& options);
void export_model(const Options& options);

}  // namespace cli
