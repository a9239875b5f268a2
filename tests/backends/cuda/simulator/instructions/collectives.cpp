// What the threads of a warp or a block do together.

#include <algorithm>

#include "tests/backends/cuda/simulator/instructions/instruction.h"

namespace simulator {
namespace {

// Appends a step that waits for the lanes of the member mask, which is the last operand. Each lane
// then gets `compute(warp, lane, members)`, and all have it before any is written.
template <typename Compute>
Value among_members(Instruction& in, Compute compute) {
  auto run = [compute](Warp& warp, const Step& step, Mask lanes) {
    const auto* members = warp.read<Mask>(step.sources[0]);
    auto* result = warp.write<uint32_t>(step.result);
    for_each_lane(lanes,
                  [&](int lane) { result[lane] = compute(warp, lane, members[lane] & lanes); });
  };
  Value members = in.source(in.operand_count() - 1, b32), result = in.builder.temporary(false);
  in.builder.append({run, Step::Flow::Gather, result, {members}});
  return result;
}

// Writes the destination `d`, or `d|p` with the predicate that `make_predicate` gives.
template <typename MakePredicate>
void finish_with_predicate(Instruction& in, Value result, MakePredicate make_predicate) {
  const Operand& targets = in.operand(0);
  if (targets.kind != Operand::Kind::Pair) return in.finish(b32, result);
  in.builder.assign(in.target(targets.items[1], pred), make_predicate());
  in.builder.assign(in.target(targets.items[0], b32), result);
}

void shuffle(Instruction& in) {
  in.require({"sync"});
  char mode = in.require({"up", "down", "bfly", "idx"})[0];
  Type type = in.take_type();
  Value a = in.source(1, type), b = in.source(2, b32), c = in.source(3, b32);
  in.operand(4);
  // The lane to read, unless that is out of the segment.
  auto partner = [=](const Warp& warp, int lane) -> std::optional<int> {
    int offset = warp.get(b, lane) & 31, clamp = warp.get(c, lane) & 31;
    int segment = warp.get(c, lane) >> 8 & 31;
    int bound = (lane & segment) | (clamp & ~segment);
    int other = mode == 'u'   ? lane - offset
                : mode == 'd' ? lane + offset
                : mode == 'b' ? lane ^ offset
                              : (lane & segment) | (offset & ~segment);
    return (mode == 'u' ? other >= bound : other <= bound) ? std::optional(other) : std::nullopt;
  };
  Value result = among_members(in, [=](const Warp& warp, int lane, Mask members) -> uint32_t {
    int other = partner(warp, lane).value_or(lane);
    return members & lane_bit(other) ? warp.get(a, other) : poison_word;
  });
  finish_with_predicate(in, result, [&] {
    return among_members(
        in, [=](const Warp& warp, int lane, Mask) { return partner(warp, lane).has_value(); });
  });
}

void vote(Instruction& in) {
  in.require({"sync"});
  std::string_view mode = in.require({"all", "any", "uni", "ballot"});
  Type type = in.take_type();
  Value predicate = in.source(1, pred);
  in.operand(2);
  in.finish(type, among_members(in, [=](const Warp& warp, int, Mask members) -> uint32_t {
              Mask ayes = warp.where(predicate) & members;
              if (mode == "ballot") return ayes;
              if (mode == "any") return ayes != 0;
              return ayes == members || (mode == "uni" && ayes == 0);
            }));
}

void match(Instruction& in) {
  in.require({"sync"});
  bool wants_all = in.require({"any", "all"}) == "all";
  Value a = in.source(1, in.take_type());
  in.operand(2);
  Value result = among_members(in, [=](const Warp& warp, int lane, Mask members) {
    Mask same = 0;
    for_each_lane(members, [&](int other) {
      same |= Mask{warp.get(a, other) == warp.get(a, lane)} << other;
    });
    return wants_all && same != members ? 0 : same;
  });
  finish_with_predicate(in, result, [&] { return in.map([](Mask m) { return m != 0; }, result); });
}

void reduce_in_warp(Instruction& in) {
  in.require({"sync"});
  std::string_view operation = in.require({"add", "min", "max", "and", "or", "xor"});
  Type type = in.take_type();
  if (!type.is_integer() || type.bits != 32) refuse("the opcode does not take this type");
  using Combine = int64_t (*)(int64_t, int64_t);
  static const std::unordered_map<std::string_view, Combine> combiners{
      {"add", [](int64_t x, int64_t y) { return x + y; }},
      {"min", [](int64_t x, int64_t y) { return std::min(x, y); }},
      {"max", [](int64_t x, int64_t y) { return std::max(x, y); }},
      {"and", [](int64_t x, int64_t y) { return x & y; }},
      {"or", [](int64_t x, int64_t y) { return x | y; }},
      {"xor", [](int64_t x, int64_t y) { return x ^ y; }}};
  Combine combine = combiners.at(operation);
  Value a = in.source(1, type);
  in.operand(2);
  in.finish(type, among_members(in, [=](const Warp& warp, int, Mask members) {
              auto value = [&](int lane) -> int64_t {
                return type.is_signed() ? warp.read<int32_t>(a)[lane]
                                        : static_cast<int64_t>(warp.get(a, lane));
              };
              int64_t total = value(first_lane(members));
              for_each_lane(members & (members - 1),
                            [&](int lane) { total = combine(total, value(lane)); });
              return total;
            }));
}

void active_mask(Instruction& in) {
  auto run = [](Warp& warp, const Step& step, Mask lanes) {
    for_each_lane(lanes, [&](int lane) { warp.set(step.result, lane, lanes); });
  };
  in.builder.append({.run = run, .result = in.target(in.operand(0), in.take_type())});
}

// Only barriers for a whole block or within a warp are known, not those with a count of threads.
void barrier(Instruction& in) {
  if (in.take("warp")) {
    in.require({"sync"});
    auto run = [](Warp& warp, const Step&, Mask) {
      warp.block->races.synchronize_warp(warp.index);
    };
    in.builder.append({.run = run, .flow = Step::Flow::Gather, .sources = {in.source(0, b32)}});
    return;
  }
  in.take("cta");
  Step step{.flow = Step::Flow::Barrier, .is_aligned = in.opcode() == "bar" || in.take("aligned")};
  if (in.require({"sync", "red"}) == "sync") {
    step.sources = {in.source(0, b32)};
  } else {
    std::string_view operation = in.require({"popc", "and", "or"});
    step.result = in.target(in.operand(0), in.take_type());
    step.sources = {in.source(1, b32), in.source(2, pred)};
    step.run = [operation](Warp& warp, const Step& self, Mask lane) {
      uint32_t votes = warp.block->votes;
      if (operation != "popc") votes = operation == "or" ? votes > 0 : votes == warp.block->arrived;
      warp.set(self.result, first_lane(lane), votes);
    };
  }
  in.builder.append(std::move(step));
}

}  // namespace

Rules collective_rules() {
  return {{"shfl", shuffle},         {"vote", vote},   {"match", match},
          {"redux", reduce_in_warp}, {"bar", barrier}, {"activemask", active_mask},
          {"barrier", barrier}};
}

}  // namespace simulator
