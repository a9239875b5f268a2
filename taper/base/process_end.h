#pragma once

// Other libraries destroy their static objects while the process ends, and the host may still
// compute after that, in a destructor of its own.

namespace taper::detail {

/// Call this after anything that may have made another library construct a static object.
void note_foreign_statics();

/// Whether those may be gone, so that such libraries must not be called.
bool is_process_ending();

}  // namespace taper::detail
