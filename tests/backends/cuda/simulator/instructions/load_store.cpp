// Loads, stores and fences.

#include <algorithm>
#include <cstring>

#include "tests/backends/cuda/simulator/instructions/instruction.h"

namespace simulator {
namespace {

// What a load or a store moves.
struct Transfer {
  Address address;
  Type element;
  std::vector<Value> registers;
  Request request;
};

Transfer decode_transfer(Instruction& in, bool stores) {
  bool strong = in.take_ordering();
  in.take_cache_hints();
  Space space = in.take_space();
  if (!stores && space == Space::Global) in.take("nc");
  if (stores && space == Space::Constant) refuse("constant memory is read-only");
  int count = in.take_vector_length();
  Type type = in.take_type();
  if (type == pred) refuse("a predicate cannot be in memory");
  int bytes = count * type.bytes();
  Address address = in.address(stores ? 0 : 1, space, bytes);
  Use use =
      stores ? (strong ? Use::StrongWrite : Use::Write) : (strong ? Use::StrongRead : Use::Read);
  auto role = stores ? Instruction::Role::Source : Instruction::Role::Target;
  return {address,
          type.bits == 128 ? b64 : type,
          in.vector(stores ? 1 : 0, type, count, role, Instruction::Fit::AtLeast),
          {address.space, bytes, use}};
}

template <typename Element>
Element element_at(const std::byte* data, size_t index) {
  Element value;
  std::memcpy(&value, data + index * sizeof value, sizeof value);
  return value;
}

template <typename Element>
void run_load(const Transfer& load, Warp& warp, Mask lanes) {
  // Each lane finds the same place if the address is a name, as a parameter's mostly is.
  bool is_uniform = load.address.base.constant && load.address.space == Space::Parameter;
  Mask locating = is_uniform ? lane_bit(first_lane(lanes)) : lanes;
  PerLane<std::byte*> data = locate(warp, locating, load.address.evaluate(warp), load.request);
  for (size_t i = 0; i < load.registers.size(); ++i) {
    auto fill = [&](auto* result) {
      if (is_uniform && lanes == all_lanes) {
        std::fill_n(result, warp_size, element_at<Element>(data[0], i));
      } else {
        int first = first_lane(lanes);
        for_each_lane(lanes, [&](int lane) {
          // NOLINTNEXTLINE(bugprone-signed-char-misuse): a signed load extends the sign.
          result[lane] = element_at<Element>(data[is_uniform ? first : lane], i);
        });
      }
    };
    Value target = load.registers[i];
    target.wide ? fill(warp.write<uint64_t>(target)) : fill(warp.write<uint32_t>(target));
  }
}

template <typename Element>
void run_store(const Transfer& store, Warp& warp, Mask lanes) {
  PerLane<Chunk> chunks;
  for (size_t i = 0; i < store.registers.size(); ++i) {
    for (int lane = 0; lane < warp_size; ++lane) {
      auto value = static_cast<Element>(warp.get(store.registers[i], lane));
      std::memcpy(&chunks[lane][i * sizeof value], &value, sizeof value);
    }
  }
  Request request = store.request;
  request.stored = &chunks;
  PerLane<std::byte*> data = locate(warp, lanes, store.address.evaluate(warp), request);
  for (size_t i = 0; i < store.registers.size(); ++i) {
    size_t at = i * sizeof(Element);
    for_each_lane(
        lanes, [&](int lane) { std::memcpy(data[lane] + at, &chunks[lane][at], sizeof(Element)); });
  }
}

using TransferRunner = void (*)(const Transfer&, Warp&, Mask);

void append_transfer(Instruction& in, Transfer transfer, TransferRunner run) {
  in.builder.append({[transfer = std::move(transfer), run](Warp& warp, const Step&, Mask lanes) {
    run(transfer, warp, lanes);
  }});
}

void load(Instruction& in) {
  Transfer transfer = decode_transfer(in, false);
  bool is_signed = transfer.element.is_signed();
  TransferRunner run = run_load<uint64_t>;
  if (transfer.element.bits == 8) run = is_signed ? run_load<int8_t> : run_load<uint8_t>;
  if (transfer.element.bits == 16) run = is_signed ? run_load<int16_t> : run_load<uint16_t>;
  if (transfer.element.bits == 32) run = is_signed ? run_load<int32_t> : run_load<uint32_t>;
  append_transfer(in, std::move(transfer), run);
}

void store(Instruction& in) {
  Transfer transfer = decode_transfer(in, true);
  TransferRunner run = run_store<uint64_t>;
  if (transfer.element.bits == 8) run = run_store<uint8_t>;
  if (transfer.element.bits == 16) run = run_store<uint16_t>;
  if (transfer.element.bits == 32) run = run_store<uint32_t>;
  append_transfer(in, std::move(transfer), run);
}

// Every access is seen at once here, so a fence matters only to the search for races.
void fence(Instruction& in) {
  in.take_any({"sc", "acq_rel", "acquire", "release"});
  in.builder.kernel().has_fence |= in.require({"gpu", "gl", "sys", "cta"}) != "cta";
}

void prefetch(Instruction& in) {
  in.require({"L1", "L2", "L2::evict_last", "L2::evict_normal"});
  in.address(0, in.take_space(), sizeof(Chunk));
}

void sleep_briefly(Instruction& in) { in.source(0, in.take_type()); }

}  // namespace

Rules load_store_rules() {
  return {{"ld", load},     {"ldu", load},          {"st", store},
          {"fence", fence}, {"prefetch", prefetch}, {"nanosleep", sleep_briefly},
          {"membar", fence}};
}

}  // namespace simulator
