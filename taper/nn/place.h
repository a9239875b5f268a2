#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "taper/core/base/export.h"

TAPER_API_BEGIN

namespace taper::detail {

/// Where something lies in a tree of modules, so that a trace can name it. Copies are the same
/// place.
class Place {
 public:
  /// The place of a root module.
  Place();
  Place(std::string_view name, const Place& owner);
  // Without a move constructor, no handle is ever empty.
  Place(const Place& other);
  Place& operator=(const Place&) = delete;
  ~Place() = default;

  const std::string& name() const;
  /// From the outermost module, as in "blocks.0.qkv".
  std::string path() const;

  /// Takes the name and owner of `other`, unless it has an owner: what is shared keeps its first
  /// name.
  void settle_at(const Place& other) const;

 private:
  struct Link;
  std::shared_ptr<Link> link_;
};

}  // namespace taper::detail

TAPER_API_END
