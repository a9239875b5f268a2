#include "taper/formats/aten/transforms.h"

#include <map>

#include "taper/autograd/transforms/batch_level.h"
#include "taper/autograd/transforms/dual_level.h"
#include "taper/core/base/fail.h"
#include "taper/core/symbolic/expect.h"
#include "taper/formats/aten/binding.h"

namespace taper::detail::aten {
namespace {

template <class L>
L& open_level() {
  return OpenTransforms::current()->innermost<L>();
}

int64_t dim_from(const Value& value) { return value.number().to_int().value(); }

Value open_vmap(const Values& arguments) {
  static const std::map<std::string_view, Randomness> choices = {
      {"error", Randomness::Error},
      {"same", Randomness::Same},
      {"different", Randomness::Different}};
  const auto randomness = choices.find(arguments[1].text());
  if (randomness == choices.end()) fail<ValueError>("{:?} is no randomness", arguments[1].text());
  const SymInt size = arguments[0].number().to_int();
  check_sizes({size});
  OpenTransforms::current()->open(std::make_shared<BatchLevel>(size, randomness->second));
  return {};
}

Value add_batch_dim(const Values& arguments) {
  const BatchLevel& level = open_level<BatchLevel>();
  const Tensor& x = arguments[0].defined_tensor();
  const int64_t dim = dim_from(arguments[1]);
  if (level.owns(x) || x.dim() == 0 || !expect(x.size(dim) == level.size))
    fail<ShapeError>("{} does not have {} samples along dimension {}", x.sizes(), level.size, dim);
  return {level.outside([&] { return level.enter(x, dim); })};
}

Value remove_batch_dim(const Values& arguments) {
  const BatchLevel& level = open_level<BatchLevel>();
  return {level.outside(
      [&] { return level.leave(arguments[0].defined_tensor(), dim_from(arguments[3])); })};
}

Value open_jvp(const Values& /*arguments*/) {
  OpenTransforms::current()->open(std::make_shared<DualLevel>(DualLevel::UnderNoGrad::Continues));
  return {};
}

Value make_dual(const Values& arguments) {
  const DualLevel& level = open_level<DualLevel>();
  const Tensor primal = level.unwrap(arguments[0].defined_tensor());
  const Tensor tangent = level.unwrap(arguments[1].defined_tensor());
  return {level.outside([&] { return level.enter(primal, tangent, 0); })};
}

Value unpack_dual(const Values& arguments) {
  const DualLevel& level = open_level<DualLevel>();
  const Tensor& dual = arguments[0].defined_tensor();
  return {values_of({level.unwrap(dual), level.outside([&] { return level.tangent_of(dual); })})};
}

/// The zeros that stand for a missing tangent are made inside the level.
Value unwrap_for_grad(const Values& arguments) {
  return {open_level<DualLevel>().unwrap(arguments[0].defined_tensor())};
}

template <class L>
Value close_level(const Values& /*arguments*/) {
  open_level<L>();
  OpenTransforms::current()->close();
  return {};
}

Value do_nothing(const Values& /*arguments*/) { return {}; }

}  // namespace

OpenTransforms::~OpenTransforms() {
  while (!open_.empty()) close();
}

OpenTransforms*& OpenTransforms::current() {
  thread_local OpenTransforms* innermost = nullptr;
  return innermost;
}

void OpenTransforms::open(std::shared_ptr<Level> level) {
  // Each level adds to the depth of every call, and a graph may come from a file.
  constexpr size_t deepest = 16;
  if (open_.size() == deepest) fail<ValueError>("transforms nest more than {} deep", deepest);
  auto scope = std::make_unique<ModeScope>(Slot::Subclass, *level);
  open_.push_back({std::move(level), std::move(scope)});
}

void OpenTransforms::close() { open_.pop_back(); }

void OpenTransforms::check_closed() const {
  if (!open_.empty()) fail<ValueError>("the graph ends inside {}", open_.back().level->name());
}

void OpenTransforms::fail_for_misplaced_call() {
  fail<ValueError>("is outside the vmap or jvp that it belongs to");
}

std::optional<Binding> bind_transform(const Call& call) {
  struct Known {
    size_t argument_count;
    Value (*run)(const Values&);
  };
  static const std::map<std::string_view, Known> known = {
      {"lazy_load_decompositions", {0, do_nothing}},
      {"_vmap_increment_nesting", {2, open_vmap}},
      {"_add_batch_dim", {3, add_batch_dim}},
      {"_remove_batch_dim", {4, remove_batch_dim}},
      {"_vmap_decrement_nesting", {0, close_level<BatchLevel>}},
      {"_jvp_increment_nesting", {0, open_jvp}},
      {"_enter_dual_level", {0, do_nothing}},
      {"_make_dual", {3, make_dual}},
      {"_unpack_dual", {2, unpack_dual}},
      {"_unwrap_for_grad", {2, unwrap_for_grad}},
      {"_exit_dual_level", {1, do_nothing}},
      {"_jvp_decrement_nesting", {0, close_level<DualLevel>}},
  };
  constexpr std::string_view prefix = "torch._functorch.predispatch.";
  std::string_view name = call.target;
  if (name == "aten._make_dual.default") {
    name = "_make_dual";
  } else if (name == "aten._unpack_dual.default") {
    name = "_unpack_dual";
  } else if (name.starts_with(prefix)) {
    name.remove_prefix(prefix.size());
  } else {
    return std::nullopt;
  }
  const auto found = known.find(name);
  if (found == known.end()) return std::nullopt;
  Values arguments = call.arguments;
  for (const auto& [keyword, value] : call.keywords) arguments.push_back(value);
  if (arguments.size() != found->second.argument_count)
    fail<ValueError>("with {} arguments", arguments.size());
  return Binding{
      std::move(arguments),
      [run = found->second.run](const Values& values, const Regions&) { return run(values); }};
}

}  // namespace taper::detail::aten
