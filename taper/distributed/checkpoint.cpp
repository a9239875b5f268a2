// The folder holds safetensors files. Each save has a new number, its generation, and commits by
// renaming the index into place:
//
//   shard-GENERATION-RANK  That rank's pieces, under the names of a checkpoint in one file, and
//                          as "own.NAME" its buffers that differ from the first rank's.
//   index                  "sizes.NAME" of each whole tensor; "pieces.NAME", with a row of (rank,
//                          starts..., sizes...) for each piece; "rng", each rank's generator; and
//                          "own", how many buffers of its own each rank has, if any rank has one.

#include "taper/distributed/checkpoint.h"

#include <algorithm>
#include <regex>
#include <set>

#include "taper/compiler/trace/assume.h"
#include "taper/core/tensor/generator.h"
#include "taper/core/tensor/grad_mode.h"
#include "taper/distributed/dtensor_parts.h"
#include "taper/distributed/layout.h"
#include "taper/formats/io/checkpoint_contents.h"
#include "taper/ops/ops.h"
#include "taper/ops/support.h"

namespace taper::distributed {
namespace {

namespace fs = std::filesystem;
using detail::Block;
using detail::fail;

constexpr uint64_t sharded_format_version = 1;
constexpr const char* sharded_version_key = "taper.sharded_checkpoint_version";
constexpr const char* generation_key = "taper.generation";
constexpr const char* index_name = "index.safetensors";
constexpr std::string_view own_prefix = "own.";

fs::path shard_path(const fs::path& folder, uint64_t generation, int64_t rank) {
  return folder / fmt::format("shard-{}-{}.safetensors", generation, rank);
}

/// The generation of each shard file in the folder.
std::map<fs::path, int64_t> shards_in(const fs::path& folder) {
  static const std::regex name(R"(shard-(\d{1,18})-\d+\.safetensors)");
  std::map<fs::path, int64_t> generations;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const std::string file = entry.path().filename();
    if (std::smatch match; std::regex_match(file, match, name))
      generations[entry.path()] = std::stoll(match[1]);
  }
  return generations;
}

/// Runs `action`, which makes no collective. If it throws on any rank, this throws on all.
void on_all_ranks(const std::function<void()>& action) {
  std::string failure;
  try {
    action();
  } catch (const std::exception& error) {
    failure = error.what();
  }
  const auto lengths = all_gather(tensor({std::ssize(failure)})).to_vector<int64_t>();
  const auto first = std::ranges::find_if(lengths, [](int64_t length) { return length != 0; });
  if (first == lengths.end()) return;
  failure.resize(*first);
  const Tensor text = from_blob(failure.data(), {*first}, DType::UInt8);
  const int64_t culprit = first - lengths.begin();
  text.copy_(broadcast(text, culprit));
  fail<IoError>("rank {}: {}", culprit, failure);
}

Placements placements_to_store(const DTensor& subclass) {
  return detail::without_partial(subclass.placements());
}

Block own_block(const Tensor& x) {
  const auto subclass = detail::dtensor_of(x);
  if (subclass == nullptr) return {Shape(x.sizes().size(), 0), x.sizes()};
  return detail::local_block(x.sizes(), subclass->mesh(), subclass->placements());
}

std::vector<int64_t> numbers_in(const Shape& shape) {
  std::vector<int64_t> numbers;
  for (const SymInt& number : shape) numbers.push_back(number.value());
  return numbers;
}

/// Decides which rank writes which piece. Adds the tables to `index`, and returns this rank's
/// pieces.
StateDict share_out(const StateDict& state, StateDict& index) {
  std::vector<int64_t> own;
  for (const auto& [name, x] : state) {
    const Block block = own_block(x);
    for (const Shape& part : {block.starts, block.sizes})
      std::ranges::copy(numbers_in(part), std::back_inserter(own));
  }
  const auto all = all_gather(tensor(own)).to_vector<int64_t>();

  StateDict pieces;
  int64_t offset = 0;
  for (const auto& [name, x] : state) {
    const auto subclass = detail::dtensor_of(x);
    const Tensor local = subclass == nullptr ? x
                                             : detail::local_under(x, subclass->mesh(),
                                                                   placements_to_store(*subclass));
    std::set<std::vector<int64_t>> seen;
    std::vector<int64_t> rows;
    for (int64_t writer = 0; writer < world_size(); ++writer) {
      const auto first = all.begin() + (writer * std::ssize(own)) + offset;
      if (!seen.emplace(first, first + (2 * x.dim())).second) continue;
      rows.push_back(writer);
      rows.insert(rows.end(), first, first + (2 * x.dim()));
      if (writer == rank()) pieces[name] = local;
    }
    index["sizes." + name] = tensor(numbers_in(x.sizes()));
    index["pieces." + name] = tensor(rows).view({std::ssize(seen), 1 + (2 * x.dim())});
    offset += 2 * x.dim();
  }
  return pieces;
}

/// Buffers such as BatchNorm's statistics follow each rank's own rows. Returns those of this rank
/// that are not the first rank's, and adds their table to `index`.
StateDict own_buffers(const nn::Module& model, StateDict& index) {
  std::set<const void*> parameters;
  for (const Tensor& parameter : model.parameters()) parameters.insert(parameter.handle().get());
  StateDict own;
  for (const auto& [name, x] : model.state_dict()) {
    if (parameters.contains(model.attribute(name)->handle().get()) || detail::dtensor_of(x))
      continue;
    if (any(x != broadcast(x)).item<bool>()) own[fmt::format("{}model.{}", own_prefix, name)] = x;
  }
  const Tensor counts = wait_tensor(all_gather(tensor({std::ssize(own)})));
  if (any(counts != 0).item<bool>()) index["own"] = counts;
  return own;
}

/// Reads this rank's parts of a state, from only those files that have some.
class ShardReader {
 public:
  explicit ShardReader(fs::path folder)
      : folder_(std::move(folder)), index_(load_safetensors(folder_ / index_name)) {
    detail::expect_checkpoint_format(folder_, index_.metadata, sharded_version_key,
                                     sharded_format_version);
  }

  /// Under each stored name, a tensor like the target's, or a fake one if it has none that fits.
  StateDict read(const StateDict& target) const {
    StateDict state;
    std::map<int64_t, std::vector<Overlap>> by_writer;
    for (const auto& [key, stored] : index_.tensors) {
      if (!key.starts_with("sizes.")) continue;
      const std::string name = key.substr(key.find('.') + 1);
      const auto sizes = table(key, 1).to_vector<int64_t>();
      const auto wanted = target.find(name);
      if (wanted == target.end() || numbers_in(wanted->second.sizes()) != sizes) {
        state[name] = detail::make_fake(
            {.sizes = {sizes.begin(), sizes.end()}, .strides = Shape(sizes.size(), 0)});
        continue;
      }
      state[name] = zeros_like(wanted->second);
      find_overlaps(name, state[name], by_writer);
    }
    const uint64_t generation = detail::checkpoint_number(folder_, index_.metadata, generation_key);
    for (const auto& [writer, overlaps] : by_writer) {
      const fs::path path = shard_path(folder_, generation, writer);
      const StateDict pieces = load_safetensors(path).tensors;
      for (const Overlap& overlap : overlaps) {
        const auto piece = pieces.find(overlap.name);
        if (piece == pieces.end() || piece->second.sizes() != overlap.piece_sizes ||
            !can_cast(piece->second.dtype(), overlap.target.dtype()))
          damaged(fmt::format("{} has no fitting piece of {:?}", path.string(), overlap.name));
        overlap.target.copy_(overlap.within_piece.of(piece->second));
      }
    }
    read_own_buffers(generation, state);
    return state;
  }

  RngState rng() const {
    const Tensor states = table("rng", 2);
    if (states.size(0) == 0 || states.size(1) != 2) damaged("it has no generator's state");
    const auto numbers = states[rank() % states.size(0)].to_vector<int64_t>();
    return {static_cast<uint64_t>(numbers[0]), static_cast<uint64_t>(numbers[1])};
  }

  Metadata metadata() const { return detail::user_metadata(index_.metadata); }

 private:
  struct Overlap {
    std::string name;
    Shape piece_sizes;
    Block within_piece;
    Tensor target;
  };

  [[noreturn]] void damaged(std::string_view reason) const {
    fail<IoError>("the checkpoint {} is damaged: {}", folder_.string(), reason);
  }

  const Tensor& table(const std::string& key, int64_t dims) const {
    const auto found = index_.tensors.find(key);
    if (found == index_.tensors.end() || found->second.dim() != dims ||
        found->second.dtype() != DType::Int64)
      damaged(fmt::format("its index has no table {:.200?}", key));
    return found->second;
  }

  /// Under another number of ranks, all start from the first rank's.
  void read_own_buffers(uint64_t generation, StateDict& state) const {
    if (!index_.tensors.contains("own")) return;
    const auto counts = table("own", 1).to_vector<int64_t>();
    if (std::ssize(counts) != world_size() || counts[rank()] == 0) return;
    for (const auto& [key, x] : load_safetensors(shard_path(folder_, generation, rank())).tensors) {
      if (!key.starts_with(own_prefix)) continue;
      const auto first = state.find(key.substr(own_prefix.size()));
      if (first == state.end() || first->second.sizes() != x.sizes())
        damaged(fmt::format("{:.200?} is like no tensor of its index", key));
      if (!detail::is_fake(first->second)) first->second.copy_(x);
    }
  }

  void find_overlaps(const std::string& name, const Tensor& target,
                     std::map<int64_t, std::vector<Overlap>>& by_writer) const {
    const Tensor& pieces = table("pieces." + name, 2);
    const int64_t dims = target.dim();
    if (pieces.size(1) != 1 + (2 * dims)) damaged(fmt::format("{:?} has two ranks", name));
    const Block own = own_block(target);
    const Tensor is_filled = zeros(own.sizes, DType::Bool);
    const auto numbers = pieces.to_vector<int64_t>();
    for (auto row = numbers.begin(); row != numbers.end(); row += 1 + (2 * dims)) {
      const Block piece{{row + 1, row + 1 + dims}, {row + 1 + dims, row + 1 + (2 * dims)}};
      Block in_piece;
      Block in_own;
      for (int64_t d = 0; d < dims; ++d) {
        const SymInt start = max(piece.starts[d], own.starts[d]);
        const SymInt end = min(piece.starts[d] + piece.sizes[d], own.starts[d] + own.sizes[d]);
        in_piece.starts.push_back(start - piece.starts[d]);
        in_own.starts.push_back(start - own.starts[d]);
        in_own.sizes.push_back(max(end - start, 0));
      }
      if (numel(in_own.sizes) == 0) continue;
      in_piece.sizes = in_own.sizes;
      in_own.of(is_filled).fill_(true);
      by_writer[*row].push_back({name, piece.sizes, in_piece, in_own.of(detail::local_of(target))});
    }
    if (!all(is_filled).item<bool>()) damaged(fmt::format("a piece of {:?} is missing", name));
  }

  fs::path folder_;
  Safetensors index_;
};

}  // namespace

void save_sharded_checkpoint(const fs::path& folder, const nn::Module& model,
                             const optim::Optimizer& optimizer, const Metadata& metadata) {
  detail::refuse_while_tracing("writing a file");
  const NoGrad no_grad;
  std::map<fs::path, int64_t> earlier;
  on_all_ranks([&] {
    if (rank() != 0) return;
    fs::create_directories(folder);
    earlier = shards_in(folder);
  });
  int64_t generation = 1;
  for (const auto& [path, number] : earlier) generation = std::max(generation, number + 1);
  generation = broadcast(tensor({generation})).item<int64_t>();

  StateDict index;
  StateDict pieces = share_out(detail::joint_state(model, optimizer), index);
  pieces.merge(own_buffers(model, index));
  const RngState rng = rng_state();
  const std::vector numbers = {static_cast<int64_t>(rng.seed), static_cast<int64_t>(rng.draws)};
  index["rng"] = wait_tensor(all_gather(tensor(numbers).unsqueeze(0)));
  on_all_ranks([&] {
    if (!pieces.empty()) save_safetensors(shard_path(folder, generation, rank()), pieces);
  });
  on_all_ranks([&] {
    if (rank() != 0) return;
    save_safetensors(
        folder / index_name, index,
        detail::with_user_metadata({{sharded_version_key, std::to_string(sharded_format_version)},
                                    {generation_key, std::to_string(generation)}},
                                   metadata));
    std::error_code left_for_next_save;
    for (const auto& [path, number] : earlier) fs::remove(path, left_for_next_save);
  });
}

Metadata load_sharded_checkpoint(const fs::path& folder, const nn::Module& model,
                                 const optim::Optimizer& optimizer) {
  detail::refuse_while_tracing("reading a file");
  const NoGrad no_grad;
  const StateDict target = detail::joint_state(model, optimizer);
  StateDict state;
  RngState rng;
  Metadata metadata;
  on_all_ranks([&] {
    const ShardReader reader(folder);
    state = reader.read(target);
    rng = reader.rng();
    metadata = reader.metadata();
  });
  detail::restore_joint_state(folder, target, state);
  set_rng_state(rng);
  return metadata;
}

}  // namespace taper::distributed
