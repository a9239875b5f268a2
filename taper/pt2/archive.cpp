#include "taper/pt2/archive.h"

#include "taper/base/fail.h"
#include "taper/ops/creation.h"
#include "taper/pt2/damaged.h"
#include "taper/pt2/pickle.h"
#include "taper/pt2/storages.h"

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
  return parse_description(
      zip_.read_text(name_.empty() ? std::string(flat_program) : "models/" + name_ + ".json"));
}

StateDict Archive::load_group(std::string_view group, const std::vector<std::string>& paths) const {
  if (paths.empty()) return {};
  const std::string folder = fmt::format("data/{}/", group);
  const std::string whole = !name_.empty()       ? folder + name_ + ".pt"
                            : group == "weights" ? "serialized_state_dict.pt"
                                                 : "serialized_constants.pt";
  if (zip_.contains(whole)) return Pickle(zip_.nested(whole)).tensors();

  const std::map<std::string, Payload> payloads =
      parse_payloads(zip_.read_text(fmt::format("{}{}_{}_config.json", folder, name_, group)));
  Storages storages(zip_);
  StateDict tensors;
  std::map<std::tuple<std::string, std::string, bool>, Tensor> distinct;
  for (const std::string& path : paths) {
    const auto found = payloads.find(path);
    if (found == payloads.end()) continue;
    const auto& [entry, type, requires_grad] = found->second;
    Tensor tensor;
    if (type) {
      tensor = storages.view(folder + entry, *type);
      tensor.requires_grad_(requires_grad && is_floating(type->dtype));
    } else {
      tensor = Pickle(zip_.nested(folder + entry)).root().tensor;
      if (!tensor.defined()) continue;
    }
    const std::tuple key(entry, to_string(type_of(tensor)), requires_grad);
    // Empty tensors all have one storage, without being tied.
    tensors[path] = tensor.numel() == 0 ? tensor : distinct.try_emplace(key, tensor).first->second;
  }
  return tensors;
}

Tensors Archive::load_state(const std::vector<State>& state) const {
  std::vector<std::string> weight_paths;
  std::vector<std::string> constant_paths;
  for (const State& part : state) {
    (part.is_weight() ? weight_paths : constant_paths).push_back(part.path);
  }
  const StateDict weights = load_group("weights", weight_paths);
  const StateDict constants = load_group("constants", constant_paths);
  Tensors tensors;
  for (const State& part : state) {
    const StateDict& group = part.is_weight() ? weights : constants;
    const auto found = group.find(part.path);
    if (found == group.end()) damaged(fmt::format("it lacks the tensor {:.200?}", part.path));
    tensors.push_back(found->second);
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
    const Pickle::Object* object = &pickle.root();
    for (const Key& key : input.path) {
      if (object != nullptr) object = pickle.child(*object, key.name, key.position);
    }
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
