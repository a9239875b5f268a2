#pragma once

// Which sizes of a compiled function's arguments are symbolic.

#include <map>

#include "taper/compiler/aot/compile.h"
#include "taper/compiler/trace/argument_symbols.h"

namespace taper::detail {

/// What may change in the calls that one program serves. The lists follow those of FlatValues.
struct DynamicSpec {
  std::vector<TensorDynamism> tensors;
  std::vector<ScalarDynamism> scalars;
  /// For each constant, the parameter that it is part of.
  std::vector<std::string> constant_names;

  /// Makes every size, stride and integer a constant. Returns false if nothing was symbolic.
  bool fix();
};

class ShapePolicy {
 public:
  /// Throws ValueError if one name has two ranges.
  explicit ShapePolicy(const CompileOptions& options);

  /// Throws ShapeError if the arguments do not have the declared shapes. Any thread may call this.
  void check(const FlatValues& arguments) const;

  // One thread at a time may call these.

  DynamicSpec spec_for(const FlatValues& arguments) const;
  /// Notes that a program was compiled for these arguments.
  void remember(const FlatValues& arguments);

 private:
  struct Mark {
    size_t parameter = 0;
    size_t dimension = 0;
    Dim dim;
    /// The position of the first mark with the same name.
    size_t first = 0;
  };

  /// The layout that an argument had first, and the fields in which later calls have differed. This
  /// is what PyTorch calls automatic dynamic shapes.
  struct Sightings {
    Shape sizes;
    Shape strides;
    std::vector<bool> size_changed;
    std::vector<bool> stride_changed;
  };

  std::string name_of(size_t parameter) const;
  std::string name_of(const FlatValues& arguments, size_t FlatCounts::* list, size_t item) const;
  Dim mark_of(size_t parameter, size_t dimension) const;
  /// Fills in what `spec` leaves unmarked. A size that `is_loose` need not have changed before.
  void complete(TensorDynamism& spec, const Tensor& tensor,
                const std::vector<bool>& is_loose) const;
  void remember(const std::string& name, const Tensor& tensor);
  Sightings sightings_with(const std::string& name, const TensorType& type) const;

  Dynamic unmarked_;
  std::vector<std::string> names_;
  std::vector<Dims> varying_dims_;
  std::vector<Mark> marks_;
  /// By the argument's name and rank.
  std::map<std::pair<std::string, int64_t>, Sightings> sightings_;
};

}  // namespace taper::detail
