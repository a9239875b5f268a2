#include "tests/formats/pt2/files.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <fstream>

#include "taper/ops/creation/creation.h"

namespace taper::test {
namespace {

using namespace std::string_literals;

template <class T>
std::string bytes_of(std::initializer_list<T> values) {
  return {reinterpret_cast<const char*>(values.begin()), values.size() * sizeof(T)};
}

std::string requoted(std::string text) {
  std::ranges::replace(text, '^', '"');
  for (size_t at = text.find('~'); at != std::string::npos; at = text.find('~')) {
    text.replace(at, 1, "\\\"");
  }
  return text;
}

std::string container(const std::string& children) {
  return "{~type~:~builtins.tuple~,~context~:~null~,~children_spec~:[" + children + "]}";
}

std::string integers_json(const Shape& integers) {
  std::vector<std::string> items;
  for (const SymInt& item : integers) items.push_back(fmt::format("{{^as_int^:{}}}", item.value()));
  return fmt::format("[{}]", fmt::join(items, ","));
}

std::string weight_json(const std::string& entry, const Tensor& like, int offset) {
  return fmt::format(
      "{{^path_name^:^{}^,^use_pickle^:false,^tensor_meta^:{{^dtype^:{},^layout^:7,"
      "^requires_grad^:{},^sizes^:{},^strides^:{},^storage_offset^:{{^as_int^:{}}}}}}}",
      entry, dtype_code(like.dtype()), like.requires_grad(), integers_json(like.sizes()),
      integers_json(like.strides()), offset);
}

/// The graph takes the parameters, then "x" if `takes_x`. `assumptions` are those on its sizes.
ZipEntries archive_of(const std::string& graph, const ZipEntries& parameters, bool takes_x,
                      size_t output_count, const std::string& assumptions) {
  const std::string leaf = "{~type~:null}";
  std::vector<std::string> inputs;
  std::vector<std::string> config;
  for (const auto& [name, weight] : parameters) {
    inputs.push_back("{^parameter^:{^parameter_name^:^" + name + "^}}");
    config.push_back(fmt::format("^{}^:{}", name, weight));
  }
  if (takes_x) inputs.emplace_back("{^user_input^:{}}");
  const auto per_output = [&](const std::string& item) {
    return fmt::to_string(fmt::join(std::vector(output_count, item), ","));
  };
  const std::string program = fmt::format(
      "{{^schema_version^:{{^major^:8}},{},^graph_module^:{{^graph^:{},^signature^:"
      "{{^input_specs^:[{}],^output_specs^:[{}]}},^module_call_graph^:[{{^signature^:"
      "{{^forward_arg_names^:[^x^],^out_spec^:^[1,{}]^,^in_spec^:^[1,{}]^}}}}]}}}}",
      assumptions, graph, fmt::join(inputs, ","), per_output("{^user_output^:{}}"),
      output_count == 1 ? leaf : container(per_output(leaf)),
      container(container(takes_x ? leaf : "") + "," + container("")));
  return {{"m/archive_format", "pt2"},
          {"m/archive_version", "0"},
          {"m/models/model.json", requoted(program)},
          {"m/data/weights/model_weights_config.json",
           requoted(fmt::format("{{^config^:{{{}}}}}", fmt::join(config, ",")))}};
}

/// One final block that holds up to 65,535 bytes as they are.
std::string deflated(const std::string& content) {
  const auto length = static_cast<uint16_t>(content.size());
  return '\1' + bytes_of({length, static_cast<uint16_t>(~length)}) + content;
}

}  // namespace

std::string zipped(const ZipEntries& entries, Packing packing) {
  const bool is_stored = packing == Packing::Stored;
  const auto size_of = [](const std::string& bytes) { return static_cast<uint32_t>(bytes.size()); };
  std::string body;
  std::string directory;
  for (const auto& [name, content] : entries) {
    const std::string packed = is_stored ? content : deflated(content);
    const std::string wide =
        is_stored ? "" : bytes_of<uint16_t>({1, 8}) + bytes_of<uint64_t>({content.size()});
    const std::string fields =
        bytes_of<uint16_t>({0, 0, static_cast<uint16_t>(is_stored ? 0 : 8), 0, 0, 0, 0}) +
        bytes_of({size_of(packed), is_stored ? size_of(content) : UINT32_MAX}) +
        bytes_of({static_cast<uint16_t>(name.size()), static_cast<uint16_t>(wide.size())});
    directory += fmt::format("PK\1\2\3\3{}{}{}{}{}", fields, std::string(10, '\0'),
                             bytes_of({size_of(body)}), name, wide);
    body += fmt::format("PK\3\4{}{}{}{}", fields, name, wide, packed);
  }
  const std::string wide_end =
      "PK\6\6" + bytes_of<uint64_t>({44}) + std::string(12, '\0') +
      bytes_of<uint64_t>({entries.size(), entries.size(), directory.size(), body.size()}) +
      "PK\6\7\0\0\0\0"s + bytes_of<uint64_t>({body.size() + directory.size()}) + "\1\0\0\0"s;
  const auto count = static_cast<uint16_t>(entries.size());
  return body + directory + (is_stored ? "" : wide_end) + "PK\5\6" +
         bytes_of<uint16_t>({0, 0, count, count}) + bytes_of({size_of(directory), size_of(body)}) +
         "\0\0"s;
}

void write_bytes(const std::filesystem::path& path, std::string_view bytes) {
  // Truncating a file in place makes some file systems wait for the disk.
  std::filesystem::remove(path);
  std::ofstream(path, std::ios::binary) << bytes;
}

int dtype_code(DType dtype) {
  constexpr std::array<int, all_dtypes.size()> codes = {12, 1,  2,  3,  4,  5,  6,  13, 7,  8,
                                                        10, 11, 28, 34, 35, 29, 30, 31, 32, 33};
  return codes.at(static_cast<size_t>(dtype));
}

std::string tensors_named(const std::vector<std::string>& names) {
  std::string list;
  for (const std::string& name : names)
    list += fmt::format("{}{{^as_tensor^:{{^name^:^{}^}}}}", list.empty() ? "" : ",", name);
  return list;
}

std::string node(const std::string& target, const std::string& outputs,
                 const NodeArguments& arguments) {
  std::string inputs;
  for (const auto& [name, value] : arguments) {
    inputs += fmt::format("{}{{^name^:^{}^,^arg^:{}}}", inputs.empty() ? "" : ",", name, value);
  }
  return fmt::format("{{^target^:^{}{}^,^inputs^:[{}],^outputs^:[{}],^metadata^:{{{}}}}}",
                     target.starts_with("operator.") ? "_" : "torch.ops.", target, inputs, outputs,
                     R"(^stack_trace^:^File ~m.py~, line 3, in f\n  code^)");
}

std::string graph_json(const std::vector<std::string>& inputs,
                       const std::vector<std::string>& nodes,
                       const std::vector<std::string>& outputs, const std::string& more) {
  return fmt::format("{{^inputs^:[{}],^outputs^:[{}],^nodes^:[{}]{}}}", tensors_named(inputs),
                     tensors_named(outputs), fmt::join(nodes, ","), more);
}

ZipEntries model_of(const StateDict& weights, const std::vector<std::string>& nodes,
                    const std::vector<std::string>& outputs) {
  std::vector<std::string> names;
  ZipEntries parameters;
  ZipEntries storages;
  for (const auto& [name, tensor] : weights) {
    const Tensor dense = tensor.contiguous();
    const std::string bytes(static_cast<const char*>(dense.data_ptr()),
                            dense.numel().value() * itemsize(dense.dtype()));
    names.push_back(name);
    parameters[name] = weight_json(name, dense, 0);
    storages["m/data/weights/" + name] = fmt::format("{0}{0}{0}", bytes);
  }
  storages.merge(archive_of(graph_json(names, nodes, outputs), parameters, /*takes_x=*/false,
                            outputs.size(), "^range_constraints^:{}"));
  return storages;
}

ZipEntries cubic_model(bool training) {
  const auto named = [](const char* name) { return tensors_named({name}); };
  const std::string graph = graph_json(
      {"a", "b", "x"},
      {node("aten.pow.Tensor_Scalar", named("c"),
            {{"self", named("x")}, {"exponent", "{^as_int^:3}"}}),
       node("aten.mul.Tensor", named("m"), {{"self", named("c")}, {"other", named("b")}}),
       node("aten.dropout.default", named("d"),
            {{"input", named("m")},
             {"p", "{^as_float^:0.5}"},
             {"train", fmt::format("{{^as_bool^:{}}}", training)}}),
       node("aten.sum.default", named("s"), {{"self", named("d")}})},
      {"s"},
      ",^tensor_values^:{^x^:{^dtype^:7,^layout^:7,^sizes^:[{^as_expr^:{^expr_str^:"
      "^Symbol('n', positive=True)^}}]}}");
  const std::string weight = weight_json("w", empty({1}).requires_grad_(), 1);
  ZipEntries entries = archive_of(graph, {{"a.w", weight}, {"b.w", weight}}, /*takes_x=*/true, 1,
                                  "^range_constraints^:{^n^:{^min_val^:2,^max_val^:9}},"
                                  "^guards_code^:[^L['x'].size()[0] != 7^]");
  entries["m/data/weights/w"] = bytes_of({1.0F, 2.0F});
  entries["m/data/sample_inputs/model.pt"] = torch_file(pickled_vector(0, 2, 1) + "\x85}\x86");
  return entries;
}

std::string edited_model(const std::string& old, const std::string& text,
                         const std::string& entry) {
  ZipEntries entries = cubic_model(false);
  std::string& content = entries.at(entry);
  content.replace(content.find(old), old.size(), text);
  return zipped(entries);
}

std::string repeated(const std::string& text, int count) {
  std::string all;
  for (int i = 0; i < count; ++i) all += text;
  return all;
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

std::string legacy_torch_file(std::string_view instructions) {
  return fmt::format("L119547037146038801333356L\n.I1001\n.}}.{}.]U\0010a.{}{}", instructions,
                     bytes_of<uint64_t>({2}), bytes_of({1.0F, 2.0F}));
}

std::string npy_file(std::string_view header, std::string_view elements) {
  return fmt::format("\x93NUMPY{}{}\n{}",
                     bytes_of<uint16_t>({1, static_cast<uint16_t>(header.size() + 1)}), header,
                     elements);
}

}  // namespace taper::test
