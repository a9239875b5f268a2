#pragma once

// What `torch.save` writes: tensors, among objects of any class. No code is run.

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "taper/formats/io/file.h"
#include "taper/formats/pt2/unpickler.h"
#include "taper/formats/pt2/zip.h"
#include "taper/nn/state_dict.h"

namespace taper::detail::pt2 {

/// A tensor as a file holds it.
struct SavedTensor {
  /// The keys, attributes and positions that lead to it, joined by dots.
  std::string name;
  /// Undefined if Taper has no tensor of its kind.
  Tensor tensor;
  /// What it is then, such as "sparse".
  std::string unreadable;
  /// The same for the tensors that one dict, other object or tree of modules holds directly.
  size_t container = 0;

  /// The tensor. Throws IoError if it is unreadable.
  const Tensor& value() const;
};

/// Failures are IoErrors, as in zip.h.
class Pickle {
 public:
  using Object = PickledObject;

  explicit Pickle(Zip archive);
  /// For a file of which `is_legacy` holds.
  explicit Pickle(const InputFile& file);
  /// Whether the file has the format before PyTorch 1.6, which is no archive.
  static bool is_legacy(const InputFile& file);

  // These two throw instead of returning an unreadable tensor.

  const Object& root() const { return readable(root_); }
  /// The value or attribute under `key`, or the item at `position` of what has neither, such as a
  /// list or a named tuple. Null if there is none.
  const Object* child(const Object& container, std::string_view key, size_t position) const;

  /// The tensors within an object, in the order of the file. Those of an `nn.Module` are named as
  /// in its state dict. An instance of another class counts only where it is first met.
  std::vector<SavedTensor> tensors_in(const Object& object) const;
  std::vector<SavedTensor> saved_tensors() const { return tensors_in(objects_[root_]); }
  /// Throws if any is unreadable.
  StateDict tensors() const { return by_name(saved_tensors()); }
  static StateDict by_name(const std::vector<SavedTensor>& saved);

 private:
  const Object& readable(size_t position) const;

  /// What the objects' strings point into.
  std::unique_ptr<const std::string> program_;
  PickledObjects objects_;
  size_t root_ = 0;
};

}  // namespace taper::detail::pt2
