#include "taper/compiler/trace/draw_stream.h"

namespace taper::detail {

// Symbolic integers must not overflow, which rules out the usual hashes. These seeds need only
// differ, since the random operator mixes them.
SymInt stream_seed(const Draw& key) {
  const auto digest = [&](int64_t inner_prime, int64_t outer_prime) {
    const SymInt seed = key.seed % inner_prime;
    const SymInt counter = key.counter % inner_prime;
    return ((seed * 742'938'285) + (counter * 950'706'376) + 630'360'016) % outer_prime;
  };
  const SymInt high = digest(2'147'483'647, 2'147'483'629);
  return (high * (int64_t{1} << 31)) + digest(2'147'483'587, 2'147'483'579);
}

}  // namespace taper::detail
