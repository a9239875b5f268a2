#include "taper/formats/pt2/archive.h"

#include <algorithm>
#include <charconv>

#include "taper/core/base/fail.h"
#include "taper/core/base/printable.h"
#include "taper/formats/pt2/damaged.h"
#include "taper/formats/pt2/pickle.h"
#include "taper/formats/pt2/storages.h"
#include "taper/ops/creation/creation.h"

namespace taper::detail::pt2 {
namespace {

constexpr std::string_view flat_program = "serialized_exported_program.json";

[[noreturn]] void refuse_other_archive(const Zip& zip) {
  refuse_compiled_model(zip);
  if (zip.folder_of("data.pkl")) {
    fail<IoError>(
        "it is from torch.save, and holds no graph. Save the model with "
        "torch.export.save(torch.export.export(model, inputs), path).");
  }
  fail<IoError>("it is a ZIP archive without an exported model. Write one with torch.export.save.");
}

std::string model_name(const Zip& zip) {
  constexpr std::string_view folder = "models/";
  constexpr std::string_view suffix = ".json";
  if (zip.contains("models/model.json")) return "model";
  const std::vector<std::string> names = zip.find(
      [&](std::string_view name) { return name.starts_with(folder) && name.ends_with(suffix); });
  if (names.empty()) refuse_other_archive(zip);
  if (names.size() > 1) {
    fail<IoError>("it holds {} models. Save each by itself with torch.export.save.", names.size());
  }
  return names[0].substr(folder.size(), names[0].size() - folder.size() - suffix.size());
}

/// For a version such as "7.3". PyTorch 2.7 writes 8.7.
bool is_before_first_schema(std::string_view version) {
  std::pair<int, int> numbers;
  const auto [end, error] = std::from_chars(version.begin(), version.end(), numbers.first);
  if (end != version.end()) std::from_chars(end + 1, version.end(), numbers.second);
  return error == std::errc() && numbers < std::pair(8, 7);
}

/// Makes one tensor of the names that are tied, among some that have the same elements. The archive
/// does not tell those from separate tensors over one storage, but the graph does: it reads a tied
/// tensor only under the last of its names.
void tie(const std::vector<const State*>& parts, StateDict& tensors) {
  const auto last_used =
      std::find_if(parts.rbegin(), parts.rend(), [](const State* part) { return part->is_used; });
  Tensor shared = tensors.at((last_used != parts.rend() ? *last_used : parts.back())->path);
  for (size_t i = parts.size(); i-- > 0;) {
    Tensor& tensor = tensors.at(parts[i]->path);
    if (parts[i]->is_used) shared = tensor;
    tensor = shared;
  }
}

/// A cache of the transformers library is flattened to lists of keys and of values, but it is
/// pickled as a list of layers.
std::vector<Key> path_in_layers(std::vector<Key> path) {
  if (path.size() < 2) return path;
  Key& list = path.end()[-2];
  if (list.name != "key_cache" && list.name != "value_cache") return path;
  const Key field = {list.name == "key_cache" ? "keys" : "values"};
  list.name = "layers";
  path.push_back(field);
  return path;
}

}  // namespace

void refuse_compiled_model(const Zip& zip) {
  const auto is_compiled = [](std::string_view name) {
    return name.find("data/aotinductor/") != std::string_view::npos;
  };
  if (!zip.find(is_compiled).empty()) {
    fail<IoError>(
        "it is an AOTInductor package, which holds machine code and no graph. Save the exported "
        "program itself with torch.export.save.");
  }
  if (zip.folder_of("constants.pkl")) {
    fail<IoError>(
        "it is a TorchScript file. Export the original model with torch.export.export, and save it "
        "with torch.export.save.");
  }
}

Archive::Archive(const std::filesystem::path& path) : zip_(path) {
  const std::optional<std::string> root = zip_.folder_of("archive_format");
  const std::optional<std::string> flat_root = zip_.folder_of(flat_program);
  if (!root && !flat_root) refuse_other_archive(zip_);
  zip_.enter(root ? *root : *flat_root);
  if (!root) return;
  if (const std::string version = zip_.read_text("archive_version"); version != "0") {
    fail<IoError>(
        "it has archive version {:.20?}, which is newer than this Taper reads. Upgrade Taper, or "
        "export the model with PyTorch 2.14.",
        version);
  }
  expect_little_endian(zip_);
  name_ = model_name(zip_);
  if (name_.empty()) damaged("its model has no name");
}

Description Archive::description() const {
  if (!name_.empty()) return parse_description(zip_.read_text("models/" + name_ + ".json"));
  const std::string text = zip_.read_text(flat_program);
  try {
    return parse_description(text);
  } catch (const IoError&) {
    // Older graphs differ in many ways, any of which would look like damage.
    const std::string version = zip_.contains("version") ? zip_.read_text("version") : "";
    if (is_before_first_schema(version)) refuse_old_schema(printable(version.substr(0, 20)));
    throw;
  }
}

StateDict Archive::load_group(std::string_view group, const std::vector<State>& state) const {
  if (state.empty()) return {};
  const std::string folder = fmt::format("data/{}/", group);
  const std::string whole = !name_.empty()       ? folder + name_ + ".pt"
                            : group == "weights" ? "serialized_state_dict.pt"
                                                 : "serialized_constants.pt";
  if (zip_.contains(whole)) return Pickle(zip_.nested(whole)).tensors();

  const std::map<std::string, Payload> payloads =
      parse_payloads(zip_.read_text(fmt::format("{}{}_{}_config.json", folder, name_, group)));
  Storages storages(zip_);
  StateDict tensors;
  std::map<std::tuple<std::string, std::string, bool>, std::vector<const State*>> alike;
  for (const State& part : state) {
    const auto found = payloads.find(part.path);
    if (found == payloads.end()) continue;
    const auto& [entry, type, requires_grad] = found->second;
    Tensor tensor;
    if (type) {
      tensor = storages.view(folder + entry, *type);
      tensor.requires_grad_(requires_grad && is_differentiable(type->dtype));
    } else {
      tensor = Pickle(zip_.nested(folder + entry)).root().tensor;
      if (!tensor.defined()) continue;
    }
    tensors[part.path] = tensor;
    // Empty tensors all have one storage, without being tied.
    if (tensor.numel() != 0)
      alike[{entry, to_string(type_of(tensor)), requires_grad}].push_back(&part);
  }
  for (const auto& [key, parts] : alike) tie(parts, tensors);
  return tensors;
}

Tensors Archive::load_state(const std::vector<State>& state) const {
  std::vector<State> weight_parts;
  std::vector<State> constant_parts;
  for (const State& part : state)
    (part.is_weight() ? weight_parts : constant_parts).push_back(part);
  const StateDict weights = load_group("weights", weight_parts);
  const StateDict constants = load_group("constants", constant_parts);
  std::map<const TensorImpl*, Tensor> unflagged;
  const auto without_flag = [&](const Tensor& tensor) {
    return unflagged.try_emplace(&tensor.impl(), shallow_alias(tensor)).first->second;
  };
  Tensors tensors;
  for (const State& part : state) {
    const StateDict& group = part.is_weight() ? weights : constants;
    const auto found = group.find(part.path);
    if (found == group.end()) damaged(fmt::format("it lacks the tensor {:.200?}", part.path));
    // Tracing a write can leave a buffer requiring a gradient, and as a leaf it would then refuse
    // that write. So PyTorch too loads only parameters with their flag.
    const bool keeps_flag = part.role == State::Role::Parameter || !found->second.requires_grad();
    tensors.push_back(keeps_flag ? found->second : without_flag(found->second));
  }
  return tensors;
}

StateDict Archive::load_sample_inputs(const Signature& signature) const {
  if (signature.inputs.empty()) return {};
  const std::string entry =
      name_.empty() ? "serialized_example_inputs.pt" : "data/sample_inputs/" + name_ + ".pt";
  if (!zip_.contains(entry) || zip_.reserve(entry) == 0) fail<IoError>("it was saved without any.");
  const Pickle pickle(zip_.nested(entry));
  StateDict inputs;
  for (const Input& input : signature.inputs) {
    const auto follow = [&](const std::vector<Key>& path) {
      const Pickle::Object* object = &pickle.root();
      for (const Key& key : path) {
        if (object != nullptr) object = pickle.child(*object, key.name, key.position);
      }
      return object;
    };
    const Pickle::Object* object = follow(input.path);
    if (object == nullptr) object = follow(path_in_layers(input.path));
    if (object != nullptr && object->kind == Pickle::Object::Kind::Number) {
      inputs[input.name] = scalar_tensor(object->number, object->number.dtype());
    } else if (object != nullptr && object->tensor.defined()) {
      inputs[input.name] = shallow_alias(object->tensor);
    } else {
      fail<IoError>("it has none for {:?}.", input.name);
    }
  }
  return inputs;
}

}  // namespace taper::detail::pt2
