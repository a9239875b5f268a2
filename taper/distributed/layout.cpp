#include "taper/distributed/layout.h"

#include <algorithm>

#include "taper/core/base/join.h"
#include "taper/ops/creation/creation.h"
#include "taper/ops/support.h"
#include "taper/ops/view/rearrange.h"

namespace taper {

std::string distributed::to_string(const Placements& placements) {
  std::vector<std::string> texts;
  for (const Placement& placement : placements) {
    if (const auto* shard = std::get_if<Shard>(&placement)) {
      texts.push_back(fmt::format("Shard({})", shard->dim));
    } else if (const auto* partial = std::get_if<Partial>(&placement)) {
      texts.push_back(fmt::format("Partial({})", to_string(partial->op)));
    } else {
      texts.emplace_back("Replicate");
    }
  }
  return fmt::format("[{}]", detail::join(texts));
}

namespace detail {
namespace {

using namespace distributed;  // NOLINT(google-build-using-namespace)

struct Piece {
  Piece(const SymInt& size, const Group& group)
      : longest(longest_piece(size, group.size())),
        start(min(longest * group.rank(), size)),
        length(min(longest, size - start)) {}

  SymInt longest;
  SymInt start;
  SymInt length;
};

/// Changes placements one dimension of the mesh at a time.
class Rearrangement {
 public:
  Rearrangement(Tensor local, const Shape& sizes, const DeviceMesh& mesh, Placements from,
                const Placements& to)
      : local_(std::move(local)), sizes_(sizes), mesh_(mesh), now_(std::move(from)), to_(to) {}

  // A piece can be joined or cut only while no later dimension of the mesh has cut it further.
  Tensor run() {
    for (size_t m = now_.size(); m-- > 0;) {
      const auto* shard = std::get_if<Shard>(&now_[m]);
      if (shard == nullptr || (now_[m] == to_[m] && !changes_earlier(*shard, m))) continue;
      const auto* wanted = std::get_if<Shard>(&to_[m]);
      if (wanted != nullptr && is_only_at(*shard, m) && is_only_at(*wanted, m)) {
        trade(m, shard->dim, wanted->dim);
      } else {
        gather(m, shard->dim);
      }
    }
    for (size_t m = 0; m < now_.size(); ++m) {
      if (now_[m] != to_[m]) place(m);
    }
    return wait_tensor(local_);
  }

 private:
  bool changes_earlier(const Placement& shard, size_t m) const {
    for (size_t i = 0; i < m; ++i) {
      if ((now_[i] == shard) != (to_[i] == shard)) return true;
      if (now_[i] == shard && changes_earlier(shard, i)) return true;
    }
    return false;
  }

  bool is_only_at(const Placement& shard, size_t m) const {
    for (size_t i = 0; i < now_.size(); ++i) {
      if (i != m && (now_[i] == shard || to_[i] == shard)) return false;
    }
    return true;
  }

  /// What the group along `m` shares of a dimension.
  SymInt shared_size(size_t m, int64_t dim) const {
    return local_block(sizes_, mesh_, now_, m).sizes[dim];
  }

  void gather(size_t m, int64_t dim) {
    const Group& group = mesh_.groups()[m];
    const SymInt size = shared_size(m, dim);
    local_ = all_gather(padded_to(local_, dim, Piece(size, group).longest), dim, group);
    local_ = narrow(local_, dim, 0, size);
    now_[m] = Replicate();
  }

  void trade(size_t m, int64_t from, int64_t to) {
    const Group& group = mesh_.groups()[m];
    const Piece wanted(sizes_[to], group);
    local_ = padded_to(local_, from, Piece(sizes_[from], group).longest);
    local_ = padded_to(local_, to, wanted.longest * group.size());
    const Tensor pieces = movedim(unflatten(local_, to, {group.size(), wanted.longest}), to, 0);
    local_ = flatten(movedim(all_to_all(pieces, group), 0, from), from, from + 1);
    local_ = narrow(narrow(local_, from, 0, sizes_[from]), to, 0, wanted.length);
    now_[m] = to_[m];
  }

  /// From Replicate or Partial.
  void place(size_t m) {
    const Group& group = mesh_.groups()[m];
    const auto* partial = std::get_if<Partial>(&now_[m]);
    if (const auto* shard = std::get_if<Shard>(&to_[m])) {
      const int64_t dim = shard->dim;
      const Piece piece(shared_size(m, dim), group);
      if (partial != nullptr) {
        local_ = reduce_scatter(padded_to(local_, dim, piece.longest * group.size()), partial->op,
                                dim, group);
      }
      local_ = narrow(local_, dim, partial != nullptr ? 0 : piece.start, piece.length);
    } else {
      if (partial != nullptr) local_ = all_reduce(local_, partial->op, group);
      if (to_[m] == Placement(Partial()) && group.rank() != 0) local_ = zeros_like(local_);
    }
    now_[m] = to_[m];
  }

  Tensor local_;
  const Shape& sizes_;
  const DeviceMesh& mesh_;
  Placements now_;
  const Placements& to_;
};

std::optional<ReduceOp> reduction_in(const Placements& placements) {
  for (const Placement& placement : placements) {
    if (const auto* partial = std::get_if<Partial>(&placement)) return partial->op;
  }
  return std::nullopt;
}

}  // namespace

Tensor Block::of(const Tensor& whole) const {
  Tensor part = whole;
  for (int64_t d = 0; d < whole.dim(); ++d) part = narrow(part, d, starts[d], sizes[d]);
  return part;
}

Block local_block(const Shape& sizes, const DeviceMesh& mesh, const Placements& placements,
                  size_t mesh_dims) {
  Block block{Shape(sizes.size(), 0), sizes};
  for (size_t m = 0; m < std::min(placements.size(), mesh_dims); ++m) {
    const auto* shard = std::get_if<Shard>(&placements[m]);
    if (shard == nullptr) continue;
    const Piece piece(block.sizes[shard->dim], mesh.groups()[m]);
    block.starts[shard->dim] += piece.start;
    block.sizes[shard->dim] = piece.length;
  }
  return block;
}

Tensor padded_to(const Tensor& x, int64_t dim, const SymInt& size) {
  if (x.size(dim) == size) return x;
  Shape missing = x.sizes();
  missing[dim] = size - x.size(dim);
  return cat({x, zeros(missing, x.dtype())}, dim);
}

Placements checked_placements(Placements placements, const DeviceMesh& mesh, int64_t rank) {
  if (placements.size() != mesh.groups().size()) {
    fail<ValueError>("a mesh of {} dimensions needs as many placements, not {}",
                     mesh.groups().size(), to_string(placements));
  }
  for (Placement& placement : placements) {
    const auto* partial = std::get_if<Partial>(&placement);
    if (partial != nullptr && partial->op != reduction_in(placements))
      fail<ValueError>("the placements {} mix two reductions", to_string(placements));
    if (auto* shard = std::get_if<Shard>(&placement)) {
      if (rank == 0) fail<IndexError>("a tensor without dimensions cannot be sharded");
      shard->dim = wrap_dim(shard->dim, rank);
    }
  }
  return placements;
}

Placements without_partial(Placements placements) {
  for (Placement& placement : placements) {
    if (std::holds_alternative<Partial>(placement)) placement = Replicate();
  }
  return placements;
}

Tensor rearranged(Tensor local, const Shape& sizes, const DeviceMesh& mesh, const Placements& from,
                  const Placements& to) {
  if (from == to) return local;
  // Two kinds of reduction do not commute, so the old one is finished first.
  const bool changes_kind = reduction_in(to) && reduction_in(from) != reduction_in(to);
  const Placements between = changes_kind ? without_partial(from) : from;
  local = Rearrangement(std::move(local), sizes, mesh, from, between).run();
  return Rearrangement(std::move(local), sizes, mesh, between, to).run();
}

}  // namespace detail
}  // namespace taper
