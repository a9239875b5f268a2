#pragma once

#include <cstdint>
#include <string_view>
#include <utility>

#include "taper/core/base/export.h"
#include "taper/core/tensor/tensor.h"
#include "taper/nn/guarded.h"
#include "taper/nn/place.h"

TAPER_API_BEGIN

namespace taper::nn {

enum class RequiresGrad : bool { No, Yes };
enum class Persistent : bool { No, Yes };

/// Marks a leaf tensor as one that a module learns. An undefined one, such as an absent bias, is
/// listed nowhere.
struct Parameter {
  explicit Parameter(Tensor tensor, RequiresGrad requires_grad = RequiresGrad::Yes)
      : tensor(std::move(tensor)), requires_grad(requires_grad) {}

  Tensor tensor;
  RequiresGrad requires_grad;
};

/// Marks a tensor as state that a module keeps but does not learn. A persistent one is part of the
/// state dict.
struct Buffer {
  explicit Buffer(Tensor tensor, Persistent persistent = Persistent::Yes)
      : tensor(std::move(tensor)), persistent(persistent) {}

  Tensor tensor;
  Persistent persistent;
};

/// A named place in a module that holds a parameter, a buffer or a plain tensor.
///
/// It acts as a reference: a copy is the same place, and assigning puts another tensor there, so
/// `head->weight = embed->weight` ties two weights. Assigning throws TraceError inside `compile`;
/// change the elements there, as in `count->add_(1)`.
class Attribute {
 public:
  Attribute(const Attribute&) = default;
  ~Attribute() = default;

  const Tensor& operator*() const;
  const Tensor* operator->() const { return &**this; }
  operator const Tensor&() const { return **this; }
  operator Operand() const { return **this; }

  /// Replaces the tensor. The place stays a parameter, or a buffer as persistent as before.
  const Attribute& operator=(const Tensor& tensor) const;
  const Attribute& operator=(const Attribute& other) const;
  const Attribute& operator=(const Parameter& parameter) const;
  /// Throws if the place is a parameter.
  const Attribute& operator=(const Buffer& buffer) const;

 private:
  friend class Module;

  enum class Role : uint8_t { Plain, Parameter, PersistentBuffer, TransientBuffer };

  struct Content {
    Tensor tensor;
    Role role = Role::Plain;

    bool operator==(const Content& other) const {
      return tensor.handle() == other.tensor.handle() && role == other.role;
    }
  };

  explicit Attribute(const detail::Place& place);

  Role role() const { return content_.get().role; }
  void replace(const Tensor& tensor, Role role) const;

  detail::Guarded<Content> content_;
  detail::Place place_;
};

}  // namespace taper::nn

TAPER_API_END
