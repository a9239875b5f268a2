#include "tests/backends/cuda/simulator/instructions/builder.h"

namespace simulator {

Value Builder::new_register(bool wide) {
  Value value{kernel_.register_bytes, false, wide};
  kernel_.register_bytes += warp_size * (wide ? 8 : 4);
  return value;
}

Value Builder::temporary(bool wide) {
  std::vector<Value>& pool = temporaries_[wide];
  if (temporaries_in_use_[wide] == pool.size()) pool.push_back(new_register(wide));
  return pool[temporaries_in_use_[wide]++];
}

Value Builder::constant(uint64_t bits, bool wide) {
  std::vector<uint64_t>& pool = kernel_.constants;
  uint64_t word = wide ? bits : (bits & 0xffff'ffff) * 0x1'0000'0001;
  Value next{static_cast<uint32_t>(pool.size() * sizeof(uint64_t)), true, wide};
  auto [entry, is_new] = constants_.try_emplace({word, wide}, next);
  if (is_new) pool.insert(pool.end(), wide ? warp_size : warp_size / 2, word);
  return entry->second;
}

void Builder::begin_instruction(int line) {
  line_ = line;
  is_first_ = true;
  temporaries_in_use_ = {};
  last_mapped_.reset();
}

Step& Builder::append(Step step) {
  step.line = line_;
  step.is_first = std::exchange(is_first_, false);
  last_mapped_.reset();
  return kernel_.steps.emplace_back(std::move(step));
}

Value Builder::append_map(void (*run)(Warp&, const Step&, Mask), bool wide,
                          std::array<Value, 4> sources, std::span<const bool> takes_wide) {
  for (size_t i = 0; i < takes_wide.size(); ++i) {
    if (sources[i].wide != takes_wide[i]) refuse("the opcode does not take a type of this size");
  }
  last_mapped_ = append({.run = run, .result = temporary(wide), .sources = sources}).result;
  return *last_mapped_;
}

void Builder::assign(Value target, Value source) {
  if (target.wide != source.wide) refuse("the opcode does not give a type of this size");
  if (last_mapped_ != source) {
    source.wide ? map([](uint64_t a) { return a; }, source)
                : map([](uint32_t a) { return a; }, source);
  }
  kernel_.steps.back().result = target;
  last_mapped_.reset();
}

}  // namespace simulator
