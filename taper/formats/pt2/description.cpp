#include "taper/formats/pt2/description.h"

#include <algorithm>
#include <set>

#include "taper/core/base/fail.h"
#include "taper/core/base/printable.h"
#include "taper/formats/aten/recorded_dtypes.h"
#include "taper/formats/io/limits.h"
#include "taper/formats/pt2/damaged.h"
#include "taper/formats/pt2/guard_sources.h"
#include "taper/formats/pt2/json_graph.h"

namespace taper::detail::pt2 {
namespace {

constexpr int64_t schema_major = 8;

using Path = std::vector<Key>;

template <class Read>
auto reading_json(std::string_view text, const Read& read) {
  try {
    return read(parse_json(text));
  } catch (const Json::exception& error) {
    damaged(fmt::format("its JSON is malformed ({})", reason_of(error)));
  }
}

void check_schema_version(const Json& program) {
  const Json& version = program.at("schema_version");
  const int64_t major = integer_of(version.is_object() ? version.at("major") : version);
  if (major > schema_major) {
    fail<IoError>(
        "it has schema version {}, which is newer than the {} that this Taper reads. Upgrade "
        "Taper, or export the model with PyTorch 2.14.",
        major, schema_major);
  }
  if (major < schema_major) refuse_old_schema(std::to_string(major));
}

/// The names of a container's children. They are positions unless its context lists them.
std::vector<std::string> child_names(const Json& spec, const Json& module) {
  const std::string& type = text_of(spec.at("type"));
  const Json& context = spec.at("context");
  Json parsed;
  const Json* names = &context;
  if (type == "collections.namedtuple") {
    const auto known = module.find("treespec_namedtuple_fields");
    if (known != module.end() && context.is_string() && known->contains(text_of(context))) {
      names = &known->at(text_of(context)).at("field_names");
    }
  } else if (context.contains("dict_context")) {
    names = &context.at("dict_context");  // That of a defaultdict.
  } else if (context.is_string() && Json::accept(text_of(context))) {
    parsed = parse_json(text_of(context));
    names = &parsed;
  }
  // A dataclass lists the fields that it has, and then those that are None.
  if (names->is_array() && names->size() == 2 && names->front().is_array()) names = &names->front();

  const size_t count = items_of(spec.at("children_spec")).size();
  const bool is_listed = names->is_array() && names->size() == count;
  std::vector<std::string> found;
  for (size_t i = 0; i < count; ++i) {
    if (is_listed && names->at(i).is_string()) {
      found.push_back(text_of(names->at(i)));
    } else {
      const bool is_number = is_listed && names->at(i).is_number_integer();
      found.push_back(
          std::to_string(is_number ? integer_of(names->at(i)) : static_cast<int64_t>(i)));
    }
  }
  return found;
}

/// The paths to the leaves of one of PyTorch's "tree specs", of which the graph has `count`.
std::vector<Path> leaves_of(const Json& text, const Json& module, size_t count) {
  std::vector<Path> leaves;
  Path path;
  const std::function<void(const Json&, size_t)> visit = [&](const Json& spec, size_t bytes) {
    limits::nesting.check(path.size());
    limits::name_bytes.check(bytes);
    if (spec.at("type").is_null()) {
      if (leaves.size() == count) damaged("its signature lists more values than its graph has");
      return leaves.push_back(path);
    }
    const std::vector<std::string> names = child_names(spec, module);
    for (size_t i = 0; i < names.size(); ++i) {
      path.push_back({names[i], i});
      visit(spec.at("children_spec").at(i), bytes + names[i].size());
      path.pop_back();
    }
  };
  visit(parse_json(text_of(text)).at(1), 0);
  if (leaves.size() != count) damaged("its signature lists fewer values than its graph has");
  return leaves;
}

std::string dotted(const Path& path, size_t first) {
  std::string name;
  for (size_t i = first; i < path.size(); ++i) name += (i > first ? "." : "") + path[i].name;
  return name;
}

/// A path starts by choosing between `args` and `kwargs`.
Path named_path(Path path, const Json& call) {
  if (path.size() < 2) damaged("its signature has no arguments");
  const auto names = call.find("forward_arg_names");
  if (path[0].position == 0 && names != call.end() && path[1].position < names->size()) {
    path[1].name = text_of(names->at(path[1].position));
    limits::name_bytes.check(path[1].name.size());
  }
  return path;
}

DType plain_dtype(const Json& meta, std::string_view name) {
  const aten::Value dtype = dtype_from(meta.at("dtype"));
  const auto* foreign = dtype.get_if<aten::Foreign>();
  if (foreign != nullptr || integer_of(meta.at("layout")) != 7) {
    fail<IoError>("{:.200?} has {}, which is unsupported. Convert it to a dense float32 tensor.",
                  name, foreign != nullptr ? foreign->description : "a sparse layout");
  }
  return dtype.dtype();
}

const Json::array_t& per_dimension(const Json& list) {
  limits::rank.check(items_of(list).size());
  return items_of(list);
}

/// The graph is valid only where all its formulas hold, so none can be left out.
[[noreturn]] void refuse_formula(std::string_view text) {
  fail<IoError>(
      "it was exported assuming `{}`, which Taper cannot check. Export it with those sizes fixed.",
      printable(text.substr(0, 300)));
}

Formula size_formula(std::string_view text) {
  std::optional<Formula> formula = Formula::parse(text);
  if (!formula) refuse_formula(text);
  return std::move(*formula);
}

Formula formula_from(const Json& size) {
  const auto [kind, content] = union_of(size);
  if (kind == "as_int") return Formula(integer_of(content));
  return size_formula(text_of(content.at("expr_str")));
}

void note_names(const aten::Value& value, std::set<std::string>& names) {
  if (const auto* name = value.get_if<aten::Name>()) names.insert(name->text);
  if (const auto* list = value.get_if<aten::Values>()) {
    for (const aten::Value& item : *list) note_names(item, names);
  }
}

class DescriptionReader {
 public:
  explicit DescriptionReader(const Json& program)
      : program_(program),
        module_(program.at("graph_module")),
        call_(module_.at("module_call_graph").at(0).at("signature")) {}

  Description read() {
    result_.graph = graphs_.whole(module_.at("graph"));
    aten::infer_settings(result_.graph);
    result_.is_training = graphs_.is_training();
    read_inputs();
    read_outputs();
    read_assumptions();
    note_used_state();
    return std::move(result_);
  }

 private:
  /// Each spec with the position of its input or output in the graph.
  const Json::array_t& specs(const char* list, size_t count) const {
    const Json::array_t& found = items_of(module_.at("signature").at(list));
    if (found.size() != count) damaged("its signature does not fit its graph");
    return found;
  }

  static std::optional<State> state_from(const std::string& kind, const Json& spec) {
    using enum State::Role;
    if (kind == "parameter") return State{text_of(spec.at("parameter_name")), Parameter};
    if (kind == "tensor_constant") return State{text_of(spec.at("tensor_constant_name")), Constant};
    if (kind != "buffer") return std::nullopt;
    return State{text_of(spec.at("buffer_name")),
                 spec.at("persistent").get<bool>() ? Buffer : TransientBuffer};
  }

  void read_inputs() {
    const std::vector<std::string> names = std::exchange(result_.graph.inputs, {});
    const Json::array_t& all = specs("input_specs", names.size());
    std::vector<size_t> given;
    for (size_t i = 0; i < all.size(); ++i) {
      const auto [kind, spec] = union_of(all[i]);
      if (const std::optional<State> state = state_from(kind, spec)) {
        result_.state.push_back(*state);
        result_.graph.inputs.push_back(names[i]);
        state_names_[state->path] = names[i];
      } else if (kind == "user_input" || kind == "constant_input") {
        given.push_back(i);
      } else if (kind == "token") {
        const aten::Call empty = {.target = "aten.zeros.default",
                                  .arguments = {{aten::Values{{Scalar(0)}}}},
                                  .result = {aten::Name{names[i]}}};
        result_.graph.calls.insert(result_.graph.calls.begin(), empty);
      }
    }
    const std::vector<Path> paths = leaves_of(call_.at("in_spec"), module_, given.size());
    std::set<std::string> taken;
    for (size_t i = 0; i < given.size(); ++i) {
      const std::string& name = names[given[i]];
      const Json& argument = module_.at("graph").at("inputs").at(given[i]);
      const Path path = named_path(paths[i], call_);
      GuardSources::Leaf leaf{paths[i], path[1].name, name};
      if (name.empty()) {  // The export has fixed its value.
        const aten::Value value = graphs_.argument(argument);
        if (const auto* number = value.get_if<Scalar>()) leaf.number = *number;
        sources_.add(leaf);
        continue;
      }
      leaf.input = result_.signature.inputs.size();
      sources_.add(leaf);
      Input input{.name = dotted(path, 1), .path = paths[i]};
      if (!taken.insert(input.name).second) {
        fail<IoError>("two of its inputs would be named {:?}. Rename one.", input.name);
      }
      read_type(union_of(argument).first, name, input);
      result_.signature.inputs.push_back(std::move(input));
      result_.graph.inputs.push_back(name);
    }
  }

  void read_type(const std::string& kind, const std::string& name, Input& input) const {
    const Json& graph = module_.at("graph");
    input.is_number = kind != "as_tensor";
    if (kind == "as_sym_int") {
      input.dtype = DType::Int64;
      input.number = formula_from(graph.at("sym_int_values").at(name));
    } else if (input.is_number) {
      input.dtype = kind == "as_sym_bool" ? DType::Bool : DType::Float64;
    } else {
      const Json& meta = graph.at("tensor_values").at(name);
      input.dtype = plain_dtype(meta, input.name);
      for (const Json& size : per_dimension(meta.at("sizes")))
        input.sizes.push_back(formula_from(size));
    }
  }

  /// A Core ATen graph returns the new values of what the model changes.
  void read_outputs() {
    aten::Graph& graph = result_.graph;
    const aten::Values values = std::exchange(graph.outputs, {});
    const Json::array_t& all = specs("output_specs", values.size());
    std::vector<aten::Call> state_updates;
    const auto update = [](const std::string& target, const aten::Value& value) {
      return aten::Call{"aten.copy_.default", {{aten::Name{target}}, value}};
    };
    for (size_t i = 0; i < all.size(); ++i) {
      const auto [kind, spec] = union_of(all[i]);
      if (kind == "user_output" || kind == "loss_output") {
        graph.outputs.push_back(values[i]);
      } else if (kind == "user_input_mutation") {
        graph.calls.push_back(update(text_of(spec.at("user_input_name")), values[i]));
      } else if (kind == "buffer_mutation" || kind == "parameter_mutation") {
        const Json& path = spec.at(kind == "buffer_mutation" ? "buffer_name" : "parameter_name");
        state_updates.push_back(update(state_names_[text_of(path)], values[i]));
      } else if (kind != "token") {
        fail<IoError>(
            "it has an output of the unsupported kind {:.200?}. Export only the forward pass.",
            kind);
      }
    }
    if (!state_updates.empty())
      graph.calls.push_back({"torch._set_grad_enabled", {{Scalar(false)}}});
    std::ranges::move(state_updates, std::back_inserter(graph.calls));

    for (const Path& path : leaves_of(call_.at("out_spec"), module_, graph.outputs.size())) {
      result_.output_names.push_back(path.empty() ? "0" : dotted(path, 0));
    }
  }

  void read_assumptions() {
    Signature& signature = result_.signature;
    for (const auto& [text, bounds] : program_.at("range_constraints").items()) {
      Range range;
      if (!bounds.at("min_val").is_null()) range.lower = integer_of(bounds.at("min_val"));
      const Json& most = bounds.at("max_val");
      if (!most.is_null() && !exceeds_int64(most)) range.upper = integer_of(most);
      signature.ranges.emplace_back(size_formula(text), range);
    }
    if (!program_.contains("guards_code")) return;
    for (const Json& text : items_of(program_.at("guards_code"))) read_guard(text_of(text));
    require_gaps();
  }

  void read_guard(const std::string& text) {
    Signature& signature = result_.signature;
    std::optional<Formula> guard = Formula::parse(
        text, [&](const Source& source) { return sources_.resolve(source, signature); });
    const auto is_measure = [&](const std::string& name) {
      return signature.measures.contains(name);
    };
    if (!guard || !std::ranges::all_of(guard->names(), is_measure)) refuse_formula(text);
    signature.guards.push_back(std::move(*guard));
  }

  /// Guards on the tensor of which an example was a slice are about the example's gaps. The file
  /// does not say how that tensor's dimensions relate to the input's, so the gaps are required too.
  void require_gaps() {
    Signature& signature = result_.signature;
    std::set<size_t> slices;
    for (const auto& [name, measure] : signature.measures) {
      if (measure.is_of_base) slices.insert(measure.input);
    }
    for (const size_t input : slices) {
      const std::string& name = result_.graph.inputs[result_.state.size() + input];
      const std::optional<TensorType> example =
          example_layout_of(module_.at("graph").at("tensor_values").at(name));
      if (!example) damaged("it lacks the strides of an example");
      const Dims order = memory_order(*example);
      for (size_t i = 1; i < order.size(); ++i) {
        const int64_t outer = order[i - 1];
        const int64_t inner = order[i];
        if (example->sizes[outer] < 2 ||
            example->strides[outer] <= example->strides[inner] * example->sizes[inner])
          continue;
        read_guard(fmt::format("{0}.stride()[{1}] > {0}.stride()[{2}] * {0}.size()[{2}]",
                               sources_.spelling_of(input), outer, inner));
      }
    }
  }

  void note_used_state() {
    std::set<std::string> used;
    for (const aten::Call& call : result_.graph.calls) {
      for (const aten::Value& argument : call.arguments) note_names(argument, used);
      for (const auto& [name, value] : call.keywords) note_names(value, used);
    }
    for (const aten::Value& output : result_.graph.outputs) note_names(output, used);
    for (State& state : result_.state) state.is_used = used.contains(state_names_[state.path]);
  }

  const Json& program_;
  const Json& module_;
  const Json& call_;
  GraphReader graphs_;
  GuardSources sources_;
  Description result_;
  /// The graph's name for each path.
  std::map<std::string, std::string> state_names_;
};

Shape fixed_sizes(const Json& list) {
  Shape sizes;
  for (const Json& size : per_dimension(list)) sizes.push_back(integer_of(size.at("as_int")));
  return sizes;
}

}  // namespace

void refuse_old_schema(std::string_view version) {
  fail<IoError>(
      "it has the old schema version {}, from a PyTorch before 2.7. Export the model with PyTorch "
      "2.7 or later.",
      version);
}

Description parse_description(std::string_view text) {
  return reading_json(text, [](const Json& program) {
    check_schema_version(program);
    return DescriptionReader(program).read();
  });
}

std::map<std::string, Payload> parse_payloads(std::string_view text) {
  return reading_json(text, [](const Json& json) {
    std::map<std::string, Payload> payloads;
    for (const auto& [name, fields] : json.at("config").items()) {
      Payload& payload = payloads[name];
      payload.entry = text_of(fields.at("path_name"));
      if (fields.at("use_pickle").get<bool>()) continue;
      const Json& meta = fields.at("tensor_meta");
      payload.type = {plain_dtype(meta, name), fixed_sizes(meta.at("sizes")),
                      fixed_sizes(meta.at("strides")),
                      integer_of(meta.at("storage_offset").at("as_int"))};
      payload.requires_grad = meta.at("requires_grad").get<bool>();
    }
    return payloads;
  });
}

}  // namespace taper::detail::pt2
