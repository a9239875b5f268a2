#include "taper/nn/place.h"

#include "taper/nn/shared_part.h"

namespace taper::detail {

struct Place::Link {
  Link() = default;
  Link(std::string name, std::weak_ptr<Link> owner)
      : name(std::move(name)), owner(std::move(owner)) {}
  /// The owners above a cloned module get counterparts too, but nothing keeps those alive.
  Link(const Link& other) : name(other.name) {
    if (const auto above = other.owner.lock()) owner = part_for_copy(above);
  }
  Link& operator=(const Link&) = default;
  ~Link() = default;

  std::string name;
  std::weak_ptr<Link> owner;
};

Place::Place() : link_(std::make_shared<Link>()) {}

Place::Place(std::string_view name, const Place& owner)
    : link_(std::make_shared<Link>(std::string(name), owner.link_)) {}

Place::Place(const Place& other) : link_(part_for_copy(other.link_)) {}

const std::string& Place::name() const { return link_->name; }

std::string Place::path() const {
  std::string path = link_->name;
  for (auto link = link_->owner.lock(); link != nullptr && !link->owner.expired();
       link = link->owner.lock()) {
    path.insert(0, link->name + '.');
  }
  return path;
}

void Place::settle_at(const Place& other) const {
  if (!link_->owner.expired()) return;
  // A module may be put inside itself, which is reported only when the tree is walked.
  for (auto link = other.link_; link != nullptr; link = link->owner.lock()) {
    if (link == link_) return;
  }
  *link_ = *other.link_;
}

}  // namespace taper::detail
