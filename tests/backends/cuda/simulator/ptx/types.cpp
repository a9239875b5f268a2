#include "tests/backends/cuda/simulator/ptx/types.h"

#include <unordered_map>

namespace simulator {

std::optional<Type> type_named(std::string_view name) {
  using enum Type::Kind;
  static const std::unordered_map<std::string_view, Type> types{{"b8", {Bits, 8}},
                                                                {"b16", {Bits, 16}},
                                                                {"b32", b32},
                                                                {"b64", b64},
                                                                {"u8", {Unsigned, 8}},
                                                                {"u16", {Unsigned, 16}},
                                                                {"u32", {Unsigned, 32}},
                                                                {"u64", {Unsigned, 64}},
                                                                {"s8", {Signed, 8}},
                                                                {"s16", {Signed, 16}},
                                                                {"s32", {Signed, 32}},
                                                                {"s64", {Signed, 64}},
                                                                {"f16", f16},
                                                                {"f16x2", {Float, 32, true}},
                                                                {"bf16", bf16},
                                                                {"bf16x2", {BrainFloat, 32, true}},
                                                                {"f32", f32},
                                                                {"f64", f64},
                                                                {"tf32", tf32},
                                                                {"b128", {Bits, 128}},
                                                                {"pred", pred},
                                                                {"u16x2", {Unsigned, 32, true}},
                                                                {"s16x2", {Signed, 32, true}}};
  auto found = types.find(name);
  return found == types.end() ? std::nullopt : std::optional(found->second);
}

std::optional<Space> space_named(std::string_view name) {
  if (name == "reg") return Space::Register;
  if (name == "global") return Space::Global;
  if (name == "const") return Space::Constant;
  if (name == "shared" || name == "shared::cta") return Space::Shared;
  if (name == "local") return Space::Local;
  if (name == "param" || name == "param::entry" || name == "param::func") return Space::Parameter;
  return std::nullopt;
}

}  // namespace simulator
