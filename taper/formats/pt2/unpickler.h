#pragma once

// Python's pickles as plain data. Where Python would import a name or call it, this only records
// what was asked for, so nothing in a file can make it run code.

#include <string_view>
#include <utility>
#include <vector>

#include "taper/core/tensor/tensor.h"

namespace taper::detail::pt2 {

/// One object of a pickle. Objects refer to each other by position, and may thus form cycles.
struct PickledObject {
  enum class Kind : uint8_t {
    None,
    Number,
    Text,
    Sequence,
    Dict,
    /// A class or a function.
    Global,
    /// The result of calling one, such as a named tuple or a dataclass.
    Instance,
    /// A persistent id, which stands for something that lies outside the pickle.
    Reference,
    // What `rebuild_tensors` makes of some instances.
    Tensor,
    UnreadableTensor,
  };

  Kind kind = Kind::None;
  Scalar number;
  /// A string, the module of a global or of an instance's class, or what an unreadable tensor is.
  std::string_view text;
  /// Of a global, or of an instance's class.
  std::string_view name;
  /// Those of a sequence or a reference. An instance has its arguments, then what was appended.
  std::vector<size_t> items;
  /// The keys and values of a dict. An instance has its attributes here too.
  std::vector<std::pair<size_t, size_t>> entries;
  Tensor tensor;
};

using PickledObjects = std::vector<PickledObject>;

/// Takes one pickle, of protocol 1 to 5, from the front of `program`, adds its objects and returns
/// the position of the root. Their strings point into the program. Throws IoError as Zip does.
size_t unpickle(std::string_view& program, PickledObjects& objects);

/// Throws that the pickle is damaged. `how` continues "its pickle ".
[[noreturn]] void bad_pickle(std::string_view how);
/// The object at `position`, which must be of that kind.
const PickledObject& expect_kind(PickledObject::Kind kind, const PickledObjects& objects,
                                 size_t position);
/// The item at `position`, which `object` must have.
size_t item_of(const PickledObject& object, size_t position);

}  // namespace taper::detail::pt2
