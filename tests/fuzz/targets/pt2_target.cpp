// `.pt2` archives, which are loaded and run.

#include <fmt/ranges.h>

#include <set>

#include "taper/compiler/aot/emit.h"
#include "taper/core/tensor/number_list.h"
#include "taper/ops/registry.h"
#include "taper/taper.h"
#include "tests/formats/pt2/files.h"
#include "tests/fuzz/targets/exercise.h"
#include "tests/fuzz/targets/targets.h"
#include "tests/ops/table.h"

namespace taper::test {
namespace {

// An input that starts with this lists entries, each as the mark, a name, a line break and the
// content, so that the archive around them stays whole. Any other input is the whole file.
constexpr std::string_view entry_mark = "\n@entry ";

std::string listed(const ZipEntries& entries) {
  std::string text;
  for (const auto& [name, content] : entries)
    text += fmt::format("{}{}\n{}", entry_mark, name, content);
  return text;
}

std::string archive_from(std::string_view input) {
  if (!input.starts_with(entry_mark)) return std::string(input);
  ZipEntries entries;
  while (!input.empty()) {
    input.remove_prefix(entry_mark.size());
    const std::string_view entry = input.substr(0, input.find(entry_mark));
    input.remove_prefix(entry.size());
    const size_t end = entry.find('\n');
    entries.emplace(entry.substr(0, end), entry.substr(end + 1));
  }
  return zipped(entries);
}

void read_pt2(std::string_view input) {
  const std::filesystem::path path = file_with(archive_from(input));
  exercise(input, [&] {
    const auto model = std::make_shared<ExportedModule>(load_exported(path));
    for (const auto& [name, tensor] : model->state_dict()) touch(tensor);
    return LoadedModel{[model](const Tensors& inputs) { return (*model)(inputs); },
                       model->order_inputs(model->sample_inputs()), model->parameters()};
  });
}

std::string number_json(const Scalar& number) {
  if (number.dtype() == DType::Bool)
    return fmt::format("{{^as_bool^:{}}}", number.to_bool().value());
  if (number.dtype() == DType::Int64)
    return fmt::format("{{^as_int^:{}}}", number.to_int().value());
  const double value = number.to_float().value();
  if (std::isfinite(value)) return fmt::format("{{^as_float^:{}}}", value);
  return fmt::format("{{^as_float^:^{}{}^}}", value < 0 ? "-" : "",
                     std::isnan(value) ? "NaN" : "Infinity");
}

/// While it lives, makes a model of the first call of each operator, with the tensors as weights.
class CallRecorder final : public detail::Interceptor {
 public:
  explicit CallRecorder(Seeds& seeds) : seeds_(seeds) {}

  bool keeps(const detail::Operator& /*op*/, detail::Arguments /*arguments*/) const override {
    return true;
  }

  detail::Results intercept(const detail::Operator& op, detail::Arguments arguments) override {
    const Schema& schema = op.schema;
    const bool is_named = detail::Registry::instance().find(schema.qualified_name()) != nullptr;
    if (schema.name_space != "aten" || !is_named || !seen_.insert(&op).second)
      return dispatch(op, arguments);
    weights_.clear();
    NodeArguments given;
    for (size_t i = 0; i < arguments.size(); ++i)
      given.emplace_back(schema.parameters[i].name,
                         json_of(arguments[i], detail::item_dtype(schema, i)));
    for (const auto& [name, weight] : weights_)
      weight.requires_grad_(is_floating(weight.dtype()) && !op.writes_arguments());
    const detail::Results results = dispatch(op, arguments);

    std::vector<std::string> names;
    for (size_t i = 0; i < results.size(); ++i) names.push_back(fmt::format("r{}", i));
    const bool is_list = !schema.result_count();
    const std::string target = fmt::format("aten.{}.{}", schema.name,
                                           schema.overload.empty() ? "default" : schema.overload);
    const std::string outputs =
        is_list ? "{^as_optional_tensors^:[" + tensors_named(names) + "]}" : tensors_named(names);
    seeds_.push_back(listed(model_of(weights_, {node(target, outputs, given)}, names)));
    return results;
  }

 private:
  std::string json_of(const detail::Argument& argument, DType of_list) {
    std::vector<std::string> items;
    if (const auto* tensor = argument.get_if<Tensor>(); tensor != nullptr && tensor->defined()) {
      const std::string name = fmt::format("w{}", weights_.size());
      weights_[name] = tensor->detach().clone();
      return tensors_named({name});
    }
    if (const auto* tensors = argument.get_if<Tensors>()) {
      for (const Tensor& item : *tensors) items.push_back(json_of(item, of_list));
    } else if (const auto numbers = detail::unbox_numbers(argument, of_list)) {
      for (const Scalar& item : *numbers) items.push_back(number_json(item));
    } else if (const auto* number = argument.get_if<Scalar>()) {
      return number_json(*number);
    } else if (const auto* dtype = argument.get_if<DType>()) {
      return fmt::format("{{^as_scalar_type^:{}}}", dtype_code(*dtype));
    } else if (const auto* text = argument.get_if<std::string>()) {
      return fmt::format("{{^as_string^:^{}^}}", *text);
    } else {
      return "{^as_none^:true}";
    }
    return fmt::format("{{^as_sym_ints^:[{}]}}", fmt::join(items, ","));
  }

  Seeds& seeds_;
  StateDict weights_;
  std::set<const detail::Operator*> seen_;
  detail::ModeScope scope_{detail::Slot::Override, *this};
};

std::string subgraph(const std::vector<std::string>& inputs, const std::string& node) {
  return fmt::format("{{^as_graph^:{{^graph^:{}}}}}", graph_json(inputs, {node}, {"r"}));
}

/// Subgraphs, Python's functions, and sizes that come from data.
void add_flow_seeds(Seeds& seeds) {
  const std::string x = tensors_named({"x"});
  const std::string r = tensors_named({"r"});
  const std::string just_x = "{^as_tensors^:[{^name^:^x^}]}";
  const std::string nothing = "{^as_tensors^:[]}";
  const std::string yes = "{^as_bool^:true}";
  const std::string doubling = subgraph({"x"}, node("aten.add.Tensor", r, {{"", x}, {"", x}}));
  const auto add = [&](const std::vector<std::string>& nodes) {
    const StateDict weights = {{"x", tensor({1.0, 0.0, 2.0, 3.0}, {2, 2}).requires_grad_()},
                               {"i", scalar_tensor(1)}};
    seeds.push_back(listed(model_of(weights, nodes, {"r"})));
  };
  const auto add_call = [&](const std::string& name, const std::vector<std::string>& arguments) {
    NodeArguments unnamed;
    for (const std::string& argument : arguments) unnamed.emplace_back("", argument);
    add({node("higher_order." + name, r, unnamed)});
  };
  const std::string i = tensors_named({"i"});
  const std::string just_i = "{^as_tensors^:[{^name^:^i^}]}";
  add_call("cond", {yes, doubling, doubling, just_x});
  add_call("while_loop",
           {subgraph({"x"}, node("aten.lt.Scalar", r, {{"", x}, {"", "{^as_int^:9}"}})), doubling,
            just_i, nothing});
  add_call("map_impl", {doubling, just_x, nothing});
  add_call("scan", {doubling, nothing, just_x, nothing});
  add_call("tag_activation_checkpoint", {doubling, x});
  add_call("wrap_with_set_grad_enabled", {yes, doubling, x});
  add_call("wrap_with_autocast",
           {"{^as_string^:^cpu^}", "{^as_scalar_type^:13}", yes, yes, doubling, x});

  const std::string n = "{^as_sym_int^:{^as_name^:^n^}}";
  const std::string pair = "{^as_sym_ints^:[{^as_name^:^n^},{^as_int^:1}]}";
  for (const std::string function : {"add", "floordiv", "mod", "pow", "lshift", "max"}) {
    add({node("aten.item.default", n, {{"self", i}}),
         node("operator." + function, n, {{"", n}, {"", "{^as_int^:1}"}}),
         node("aten.as_strided.default", r,
              {{"self", x},
               {"size", pair},
               {"stride", "{^as_ints^:[1,2]}"},
               {"storage_offset", n}})});
  }
  add({node("aten.nonzero.default", r, {{"self", x}}),
       node("aten.sym_size.int", n, {{"self", r}, {"dim", "{^as_int^:0}"}}),
       node("aten.sym_constrain_range.default", "", {{"size", n}, {"max", "{^as_int^:4}"}}),
       node("aten.resize_.default", r, {{"self", r}, {"size", pair}}),
       node("aten.index_select.default", r, {{"self", x}, {"dim", "{^as_int^:0}"}, {"index", i}})});
}

Seeds pt2_seeds() {
  const detail::ScopedValue engine(detail::current_engine(), detail::Engine::Interpreter);
  Seeds seeds = {listed(cubic_model(false)), listed(cubic_model(true)), zipped(cubic_model(false)),
                 zipped(cubic_model(false), Packing::Deflated)};
  add_flow_seeds(seeds);
  const CallRecorder recorder(seeds);
  for (const Family& family : families()) {
    for (const Row& row : family.rows()) row.function(row.make_inputs());
  }
  return seeds;
}

}  // namespace

const FuzzTarget pt2_target = {"pt2", read_pt2, pt2_seeds};

}  // namespace taper::test
