#pragma once

// What `torch.save` writes. The reader knows tensors, numbers, strings and containers, and refuses
// anything else by name: nothing in a file can make it call code.

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "taper/nn/state_dict.h"
#include "taper/pt2/zip.h"

namespace taper::detail::pt2 {

class Pickle {
 public:
  struct Object {
    enum class Kind : uint8_t { None, Number, Text, Sequence, Dict, Global, Storage, Tensor };

    Kind kind = Kind::None;
    Scalar number;
    /// A string, the module of a global, or the entry of a storage.
    std::string_view text;
    /// Of a global, or of the type of a storage.
    std::string_view name;
    /// Positions of objects, which may thus form cycles. A dict has each key before its value.
    std::vector<size_t> items;
    Tensor tensor;
  };

  /// Throws IoError as Zip does.
  explicit Pickle(Zip archive);

  const Object& root() const { return objects_[root_]; }
  /// The value of a dict under `key`, or the item of a sequence at `position`. Null if it has none.
  const Object* child(const Object& container, std::string_view key, size_t position) const;

  /// All tensors, under their keys and positions joined by dots.
  StateDict tensors() const;

 private:
  class Machine;

  std::string key_text(size_t key) const;

  /// What the objects' strings point into.
  std::unique_ptr<const std::string> program_;
  std::vector<Object> objects_;
  size_t root_ = 0;
};

}  // namespace taper::detail::pt2
