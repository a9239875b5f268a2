#pragma once

#include <memory>
#include <string>
#include <utility>

#include "taper/compiler/trace/assume.h"
#include "taper/core/base/export.h"
#include "taper/nn/shared_part.h"

TAPER_API_BEGIN

namespace taper::detail {

/// A handle to a variable that compiled code may depend on. A program that read it is valid
/// whenever it again has the value that was read, and a trace cannot change it.
template <class T>
class Guarded {
 public:
  /// `name` is a phrase such as "a module's training flag".
  Guarded(std::string name, T value)
      : cell_(std::make_shared<Cell>(Cell{std::move(name), std::move(value)})) {}
  // Without a move constructor, no handle is ever empty.
  Guarded(const Guarded& other)
      : cell_(part_for_copy(other.cell_)), watchable_(part_for_copy(other.watchable_)) {}
  Guarded& operator=(const Guarded&) = delete;
  ~Guarded() = default;

  const std::string& name() const { return cell_->name; }

  const T& get() const {
    if (is_tracing()) {
      assume(*watchable_, name() + " is as it was traced",
             [cell = cell_, traced = cell_->value] { return cell->value == traced; });
    }
    return cell_->value;
  }

  void set(T value) const {
    if (is_tracing()) refuse_while_tracing("changing " + name());
    cell_->value = std::move(value);
  }

 private:
  struct Cell {
    std::string name;
    T value;
  };

  std::shared_ptr<Cell> cell_;
  /// Programs own the cell too, so this is what tells them that the last handle is gone.
  std::shared_ptr<Watchable> watchable_ = std::make_shared<Watchable>();
};

}  // namespace taper::detail

TAPER_API_END
