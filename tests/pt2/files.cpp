#include "tests/pt2/files.h"

#include <fmt/format.h>

#include <algorithm>
#include <fstream>

namespace taper::test {
namespace {

using namespace std::string_literals;

template <class T>
std::string bytes_of(std::initializer_list<T> values) {
  return {reinterpret_cast<const char*>(values.begin()), values.size() * sizeof(T)};
}

/// JSON is easier to write with other quotes: ^ for ", and ~ for a " inside a string.
std::string requoted(std::string text) {
  std::ranges::replace(text, '^', '"');
  for (size_t at = text.find('~'); at != std::string::npos; at = text.find('~')) {
    text.replace(at, 1, "\\\"");
  }
  return text;
}

std::string tensor_named(const std::string& name) {
  return "{^as_tensor^:{^name^:^" + name + "^}}";
}

std::string node(const std::string& target, const std::string& result,
                 const ZipEntries& arguments) {
  std::string inputs;
  for (const auto& [name, value] : arguments) {
    inputs += fmt::format("{}{{^name^:^{}^,^arg^:{}}}", inputs.empty() ? "" : ",", name, value);
  }
  return fmt::format(
      "{{^target^:^torch.ops.aten.{}^,^inputs^:[{}],^outputs^:[{}],^metadata^:{{{}}}}}", target,
      inputs, tensor_named(result), R"(^stack_trace^:^File ~m.py~, line 3, in f\n  code^)");
}

std::string container(const std::string& children) {
  return "{~type~:~builtins.tuple~,~context~:~null~,~children_spec~:[" + children + "]}";
}

}  // namespace

std::string zipped(const ZipEntries& entries) {
  std::string body;
  std::string directory;
  for (const auto& [name, content] : entries) {
    const auto size = static_cast<uint32_t>(content.size());
    const std::string fields = std::string(14, '\0') + bytes_of({size, size}) +
                               bytes_of({static_cast<uint32_t>(name.size())});
    directory += fmt::format("PK\1\2\3\3{}{}{}{}", fields, std::string(10, '\0'),
                             bytes_of({static_cast<uint32_t>(body.size())}), name);
    body += fmt::format("PK\3\4{}{}{}", fields, name, content);
  }
  const auto count = static_cast<uint16_t>(entries.size());
  return body + directory + "PK\5\6" + bytes_of<uint16_t>({0, 0, count, count}) +
         bytes_of({static_cast<uint32_t>(directory.size()), static_cast<uint32_t>(body.size())}) +
         "\0\0"s;
}

void write_bytes(const std::filesystem::path& path, std::string_view bytes) {
  // Truncating a file in place makes some file systems wait for the disk.
  std::filesystem::remove(path);
  std::ofstream(path, std::ios::binary) << bytes;
}

ZipEntries cubic_model(bool training) {
  const std::string leaf = "{~type~:null}";
  const std::string nodes =
      node("pow.Tensor_Scalar", "c", {{"self", tensor_named("x")}, {"exponent", "{^as_int^:3}"}}) +
      "," + node("mul.Tensor", "m", {{"self", tensor_named("c")}, {"other", tensor_named("b")}}) +
      "," +
      node("dropout.default", "d",
           {{"input", tensor_named("m")},
            {"p", "{^as_float^:0.5}"},
            {"train", fmt::format("{{^as_bool^:{}}}", training)}}) +
      "," + node("sum.default", "s", {{"self", tensor_named("d")}});
  const std::string program =
      "{^schema_version^:{^major^:8},^range_constraints^:{^n^:{^min_val^:2,^max_val^:9}},"
      "^guards_code^:[^L['x'].size()[0] != 7^],^graph_module^:{^graph^:{^inputs^:[" +
      tensor_named("a") + "," + tensor_named("b") + "," + tensor_named("x") + "],^outputs^:[" +
      tensor_named("s") + "],^nodes^:[" + nodes +
      "],^tensor_values^:{^x^:{^dtype^:7,^layout^:7,^sizes^:[{^as_expr^:{^expr_str^:"
      "^Symbol('n', positive=True)^}}]}}},^signature^:{^input_specs^:["
      "{^parameter^:{^parameter_name^:^a.w^}},{^parameter^:{^parameter_name^:^b.w^}},"
      "{^user_input^:{}}],^output_specs^:[{^user_output^:{}}]},^module_call_graph^:[{^signature^:"
      "{^forward_arg_names^:[^x^],^out_spec^:^[1," +
      leaf + "]^,^in_spec^:^[1," + container(container(leaf) + "," + container("")) + "]^}}]}}";
  const std::string weight =
      "{^path_name^:^w^,^use_pickle^:false,^tensor_meta^:{^dtype^:7,^layout^:7,^requires_grad^:"
      "true,"
      "^sizes^:[{^as_int^:1}],^strides^:[{^as_int^:1}],^storage_offset^:{^as_int^:1}}}";
  return {
      {"m/archive_format", "pt2"},
      {"m/archive_version", "0"},
      {"m/models/model.json", requoted(program)},
      {"m/data/weights/model_weights_config.json",
       requoted("{^config^:{^a.w^:" + weight + ",^b.w^:" + weight + "}}")},
      {"m/data/weights/w", bytes_of({1.0F, 2.0F})},
      {"m/data/sample_inputs/model.pt", torch_file(pickled_vector(0, 2, 1) + "\x85}\x86")},
  };
}

std::string pickled_vector(char offset, char size, char stride) {
  return fmt::format(
      "ctorch._utils\n_rebuild_tensor_v2\n((U\7storagectorch\nFloatStorage\nU\0010U\3cpuK\2tQ"
      "\x8a\1{}\x8a\1{}\x85\x8a\1{}\x85\x89}}tR",
      offset, size, stride);
}

std::string torch_file(std::string_view instructions) {
  return zipped({{"t/data.pkl", fmt::format("\x80\2{}.", instructions)},
                 {"t/data/0", bytes_of({1.0F, 2.0F})}});
}

}  // namespace taper::test
