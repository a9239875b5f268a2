// Files of tensors: safetensors, the pickles of `torch.save`, and NumPy's arrays.

#include "taper/formats/io/safetensors.h"
#include "taper/formats/pt2/tensor_files.h"
#include "tests/formats/pt2/files.h"
#include "tests/fuzz/targets/exercise.h"
#include "tests/fuzz/targets/targets.h"

namespace taper::test {
namespace {

using namespace std::string_literals;

/// An input that starts with a brace is a header, a line break and the data, so that the header's
/// length may change. Any other is the whole file.
std::string safetensors_file(std::string_view input) {
  if (!input.starts_with('{')) return std::string(input);
  const uint64_t length = std::min(input.find('\n'), input.size() - 1) + 1;
  return std::string(reinterpret_cast<const char*>(&length), sizeof length).append(input);
}

void read_safetensors(std::string_view input) {
  for (const auto& [name, tensor] : load_safetensors(file_with(safetensors_file(input))).tensors)
    touch(tensor);
}

Seeds safetensors_seeds() {
  Seeds seeds = {
      R"({"__metadata__":{"format":"pt","é":"\u00e9\ud83d\ude00"},)"
      R"("b":{"dtype":"BOOL","shape":[2],"data_offsets":[4,6]},)"
      R"("a":{"data_offsets":[0,4],"dtype":"F16","shape":[1,2]}})"
      "\nabcd\1\1",
      R"({"__metadata__":null,"e":{"dtype":"F64","shape":[3,0,2],"data_offsets":[0,0]}})",
      R"({"s":{"note":[{"shape":-1.5},null],"dtype":"I64","shape":[],"data_offsets":[0,8]}})"
      "\n12345678",
  };
  seeds.push_back(safetensors_file(seeds.front()));
  return seeds;
}

/// An input that starts as the old format does is the whole file. Any other is instructions.
void read_pickle(std::string_view input) {
  const std::string file = input.starts_with("L1195") ? std::string(input) : torch_file(input);
  for (const auto& [name, tensor] : load_torch_tensors(file_with(file))) touch(tensor);
}

Seeds pickle_seeds() {
  const std::string vector = pickled_vector(0, 2, 1);
  const size_t arguments = vector.find("((");
  const std::string call = vector.substr(arguments, vector.size() - arguments - 1);
  return {
      pickled_vector(1, 3, 0),
      // A state dict with its `_metadata`, and a tied weight.
      "ccollections\nOrderedDict\nq\1)R(X\1\0\0\0a"s + vector + "r\2\0\0\0\x8c\1bj\2\0\0\0u}b"s,
      "ctorch._utils\n_rebuild_parameter\n" + vector + "\x88}\x87R",
      "\x8c\rtorch._tensor\x94\x8c\x15_rebuild_from_type_v2\x93(" + vector.substr(0, arguments) +
          "ctorch\nTensor\n" + call + "}tR",
      // Numbers, strings and other containers around a tensor.
      "\x95\0\0\0\0\0\0\0\0}K\1](NM\1\1J\xff\xff\xff\xffG?\xf0\0\0\0\0\0\0C\1x\x8f(K\2\x90"s +
          vector + "eq\3s\x88h\3s",
      "]ctorch\nSize\nK\2\x85\x85Rac__builtin__\nset\n]\x85Ra",
      // Instances: one with slots that holds itself, a named tuple of protocol 1, and a module.
      "cm\nBox\n)\x81q\1N}(U\1ah\1U\1b" + vector + "u\x86" + "b",
      "ccopy_reg\n_reconstructor\n(cm\nPair\nc__builtin__\ntuple\n(I01\n" + vector + "ttR",
      "cm\nNet\n)}\x92}(U\13_parameters}U\1w" + vector + "sU\10_modules}ub",
      legacy_torch_file("}U\1w" + vector + "s"),
  };
}

/// An input that starts with a brace is a header, a line break and the elements, which are read
/// alone and from an archive. Any other is the whole file.
void read_npy(std::string_view input) {
  Seeds files = {std::string(input)};
  if (input.starts_with('{')) {
    const size_t end = std::min(input.find('\n'), input.size() - 1);
    const std::string array = npy_file(input.substr(0, end), input.substr(end + 1));
    files = {array, zipped({{"a.npy", array}})};
  }
  for (const std::string& file : files) {
    for (const auto& [name, tensor] : load_tensors(file_with(file))) touch(tensor);
  }
}

Seeds npy_seeds() {
  const std::string array = npy_file("{'descr':'|b1','fortran_order':False,'shape':(2,)}", "\1\1");
  return {
      "{'descr': '<f4', 'fortran_order': False, 'shape': (), }\n1234",
      "{'descr': '>u2', 'fortran_order': True, 'shape': (2L, 2L), }\n12345678",
      "{'shape': (3, 0, 2), 'descr': '>i8', 'fortran_order': True}\n",
      array,
      zipped({{"a.npy", array}, {"b.npy", array}}, Packing::Deflated),
  };
}

}  // namespace

const FuzzTarget safetensors_target = {"safetensors", read_safetensors, safetensors_seeds};
const FuzzTarget npy_target = {"npy", read_npy, npy_seeds};
const FuzzTarget pickle_target = {"pickle", read_pickle, pickle_seeds};

}  // namespace taper::test
