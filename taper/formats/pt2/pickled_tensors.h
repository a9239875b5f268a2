#pragma once

// How PyTorch pickles a tensor: as a call that would rebuild it from a reference to its storage.

#include "taper/formats/io/file.h"
#include "taper/formats/pt2/storages.h"
#include "taper/formats/pt2/unpickler.h"

namespace taper::detail::pt2 {

/// Replaces each such call by its tensor, or by an unreadable one if Taper has none of that kind.
void rebuild_tensors(PickledObjects& objects, Storages& storages);

/// The storages of a file in the format before PyTorch 1.6. They lie from `offset` on, in the order
/// of the list `keys`, and the references among the objects say how large their elements are.
Storages legacy_storages(const InputFile& file, uint64_t offset, const PickledObjects& objects,
                         size_t keys);

}  // namespace taper::detail::pt2
