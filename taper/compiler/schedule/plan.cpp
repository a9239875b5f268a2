#include "taper/compiler/schedule/plan.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <unordered_map>

#include "taper/core/base/fail.h"

namespace taper::detail::schedule {
namespace {

template <class List>
void add_once(List& list, BufferId buffer) {
  if (std::ranges::find(list, buffer) == list.end()) list.push_back(buffer);
}

Accesses launch_accesses(const Launch& launch) {
  Accesses accesses;
  for (const loop::Instruction& instruction : launch.kernel.code) {
    if (instruction.op == loop::Op::Store) {
      add_once(accesses.writes, launch.buffers[instruction.buffer]);
    } else if (instruction.op == loop::Op::Load) {
      const BufferId buffer = launch.buffers[instruction.buffer];
      const bool is_own = std::ranges::find(accesses.writes, buffer) != accesses.writes.end();
      if (!is_own) add_once(accesses.reads, buffer);
    }
  }
  return accesses;
}

BufferId buffer_of_piece(const Step& step, const Plan& plan) {
  const auto* launch = std::get_if<Launch>(&step);
  if (launch == nullptr || launch->coverage != Coverage::Piece) return no_buffer;
  const Accesses accesses = launch_accesses(*launch);
  if (accesses.writes.size() != 1) return no_buffer;
  const BufferId target = accesses.writes.front();
  const bool is_in_place = std::ranges::any_of(accesses.reads, [&](BufferId source) {
    return plan.buffers[source].owner == plan.buffers[target].owner;
  });
  return is_in_place ? no_buffer : target;
}

std::string describe_place(const Buffer& buffer, BufferId id) {
  if (buffer.owner != id) return fmt::format("in place of b{}", buffer.owner);
  switch (buffer.kind) {
    case BufferKind::Input: return fmt::format("input {}", buffer.position);
    case BufferKind::Output: return fmt::format("output {}", buffer.position);
    case BufferKind::Arena: return fmt::format("arena + {}", buffer.arena_offset);
    case BufferKind::Block: return fmt::format("block + {}", buffer.arena_offset);
    case BufferKind::Local: break;
  }
  return "local";
}

std::string describe(const std::vector<Location>& locations) {
  std::vector<std::string> texts;
  texts.reserve(locations.size());
  for (const Location& location : locations) {
    texts.push_back(fmt::format("b{} as {}", location.buffer, detail::to_string(location.type)));
  }
  return fmt::format("{}", fmt::join(texts, ", "));
}

/// Numbers the distinct kernels, so that each is printed once.
class KernelListing {
 public:
  size_t number_of(const loop::Kernel& kernel) {
    const auto [found, is_new] = numbers_.try_emplace(loop::to_string(kernel), numbers_.size());
    if (is_new) text_ += fmt::format("\nk{} = {}", found->second, found->first);
    return found->second;
  }

  const std::string& text() const { return text_; }

 private:
  std::unordered_map<std::string, size_t> numbers_;
  std::string text_;
};

std::string describe(const Step& step, KernelListing& kernels) {
  if (const auto* launch = std::get_if<Launch>(&step)) {
    const char* first = launch->blocking ? "for each block of rows\n  launch" : "launch";
    const char* joined = launch->blocking ? "  then" : "  with";
    return fmt::format("{} k{}(b{}{}{})  # {}", launch->joins_previous ? joined : first,
                       kernels.number_of(launch->kernel), fmt::join(launch->buffers, ", b"),
                       launch->arguments.empty() ? "" : "; ", fmt::join(launch->arguments, ", "),
                       name_of(launch->label) + (launch->sparse ? "; may skip zeros" : ""));
  }
  if (const auto* call = std::get_if<Call>(&step)) {
    return fmt::format("call {}({}) -> {}", call->op->schema.qualified_name(),
                       describe(call->operands), describe(call->results));
  }
  if (const auto* wait = std::get_if<Wait>(&step))
    return fmt::format("wait for b{}", wait->buffers.back());
  const auto& elided = std::get<ElidedCopy>(step);
  return fmt::format("b{} becomes b{}", elided.from, elided.to);
}

}  // namespace

bool is_same_loop(const std::optional<Blocking>& a, const std::optional<Blocking>& b) {
  return a && b ? identical(a->blocks.symbol, b->blocks.symbol) : !a && !b;
}

Location add_buffer(Plan& plan, const TensorType& type, BufferKind kind) {
  const auto id = static_cast<BufferId>(plan.buffers.size());
  plan.buffers.push_back(
      {.type = {type.dtype, type.sizes, type.strides}, .owner = id, .kind = kind});
  return {id, plan.buffers.back().type};
}

Accesses accesses_of(const Step& step) {
  if (const auto* launch = std::get_if<Launch>(&step)) return launch_accesses(*launch);
  if (const auto* elided = std::get_if<ElidedCopy>(&step)) {
    return {{elided->from}, {elided->to}};
  }
  Accesses accesses;
  if (const auto* wait = std::get_if<Wait>(&step)) {
    for (const BufferId buffer : wait->buffers) add_once(accesses.reads, buffer);
    return accesses;
  }
  const auto& call = std::get<Call>(step);
  for (const Location& operand : call.operands) add_once(accesses.reads, operand.buffer);
  for (const Location& result : call.results) add_once(accesses.writes, result.buffer);
  return accesses;
}

bool are_pieces_of_one_buffer(const Step& a, const Step& b, const Plan& plan) {
  const BufferId buffer = buffer_of_piece(a, plan);
  return buffer != no_buffer && buffer == buffer_of_piece(b, plan);
}

const StepLabel* label_of(const Step& step) {
  if (const auto* launch = std::get_if<Launch>(&step)) return &launch->label;
  if (const auto* wait = std::get_if<Wait>(&step)) return &wait->label;
  const auto* call = std::get_if<Call>(&step);
  return call != nullptr ? &call->label : nullptr;
}

std::string to_string(const Plan& plan) {
  std::vector<bool> is_used(plan.buffers.size());
  KernelListing kernels;
  std::string steps;
  for (const Step& step : plan.steps) {
    const Accesses accesses = accesses_of(step);
    for (const BufferId buffer : accesses.reads) is_used[buffer] = true;
    for (const BufferId buffer : accesses.writes) is_used[buffer] = true;
    steps += fmt::format("  {}\n", describe(step, kernels));
  }

  std::string text = fmt::format("plan with an arena of {} bytes\n", plan.arena_bytes);
  for (BufferId id = 0; id < std::ssize(plan.buffers); ++id) {
    if (!is_used[id]) continue;
    const Buffer& buffer = plan.buffers[id];
    text += fmt::format("  b{}: {}, {}\n", id, detail::to_string(buffer.type),
                        describe_place(buffer, id));
  }
  return text + steps + kernels.text();
}

}  // namespace taper::detail::schedule
