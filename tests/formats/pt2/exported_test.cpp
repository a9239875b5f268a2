#include <fmt/format.h>

#include "taper/taper.h"
#include "tests/formats/io/scratch_folder.h"
#include "tests/formats/pt2/files.h"
#include "tests/support/expect.h"

namespace taper::test {
namespace {

class Exported : public ScratchFolder {
 protected:
  ExportedModule load(bool training = false) const {
    write_bytes(path_, zipped(cubic_model(training)));
    return load_exported(path_);
  }
};

TEST_F(Exported, HasItsNamesAndSampleInputs) {
  const ExportedModule model = load();
  EXPECT_THAT(model.input_names(), ::testing::ElementsAre("x"));
  EXPECT_THAT(model.output_names(), ::testing::ElementsAre("0"));
  expect_values(model(model.order_inputs(model.sample_inputs()))[0], {18});
  expect_error<ValueError>([&] { model(); }, "given 0 inputs, but takes 1: \"x\" float32[n]");
  expect_error<ValueError>([&] { model(Tensor()); }, "\"x\" is an undefined tensor");
}

TEST_F(Exported, ACloneComputesWithItsOwnWeights) {
  const ExportedModule model = load();
  const ExportedModule copy = nn::clone(model);
  nn::init::ones_(copy.attribute("a.w"));
  expect_values(copy(ones({3}))[0], {3});
  expect_values(model(ones({3}))[0], {6});
}

TEST_F(Exported, DifferentiatesToAnyOrderEagerlyAndCompiled) {
  const ExportedModule model = load();
  const std::function<Tensor(const Tensor&)> eager = [&](const Tensor& x) { return model(x)[0]; };
  for (const auto& energy : {eager, decltype(eager)(compile(eager))}) {
    const Tensor x = tensor({1.0, 2.0}).requires_grad_();
    const Tensor first = grad(energy(x), x, {.create_graph = true});
    const Tensor second = grad(first.sum(), x, {.create_graph = true});
    expect_values(first, {6, 24});
    expect_values(second, {12, 24});
    expect_values(grad(second.sum(), *model.attribute("a.w")), {18});
  }
}

TEST_F(Exported, OneProgramServesTheExportedSizesAndNoOthers) {
  const ExportedModule model = load();
  const auto energy =
      compile([&](const Tensor& x) { return model(x)[0]; }, {.dynamic = Dynamic::Always});
  expect_values(energy(ones({3})), {6});
  expect_values(energy(ones({9})), {18});
  EXPECT_EQ(energy.compile_count(), 1);
  expect_error<ShapeError>([&] { energy(ones({10})); }, "assuming n <= 9");
  expect_error<ShapeError>([&] { energy(ones({7})); }, "assuming x.size(0) != 7");
  expect_values(energy(ones({1})), {2});
}

TEST_F(Exported, RunsOnTheLazyDevice) {
  const ExportedModule model = (DefaultDevice(Device::Lazy), load());
  model.to(Device::Lazy);
  const Tensor energy = model(tensor({1.0, 2.0}).to(Device::Lazy))[0];
  EXPECT_EQ(energy.device(), Device::Lazy);
  expect_values(grad(energy, *model.attribute("a.w")), {9});
}

TEST_F(Exported, TrainsAndSavesAsAnyModule) {
  const ExportedModule model = load();
  ASSERT_EQ(model.parameters().size(), 1);
  const optim::SGD optimizer(model.parameters(), {.lr = 0.25});
  const auto step = compile([&](const Tensor& x) {
    optimizer.zero_grad();
    model(x)[0].backward();
    optimizer.step();
  });
  step(ones({2}));
  save_safetensors(folder_ / "weights", model.state_dict());
  const ExportedModule other = load();
  other.load_state_dict(load_safetensors(folder_ / "weights").tensors);
  expect_values(other(ones({2}))[0], {3});

  other.attribute("b.w") = nn::Parameter(full({1}, 5.0));
  expect_values(other(ones({2}))[0], {10});
}

TEST_F(Exported, TakesInputsOfTheDTypeThatItWasConvertedTo) {
  const ExportedModule model = load();
  const Tensor x = ones({2}, DType::Float64);
  expect_error<DTypeError>([&] { model(x); }, "exported for float32");
  model.to(DType::Float64);
  expect_close(model(x)[0], scalar_tensor(4.0, DType::Float64));
}

TEST_F(Exported, ACastTakesTheDTypeThatItWasConvertedTo) {
  const std::string w = tensors_named({"w"});
  const std::string float32 = fmt::format("{{^as_scalar_type^:{}}}", dtype_code(DType::Float32));
  const std::string assertion =
      node("aten._assert_tensor_metadata.default", "", {{"a", w}, {"dtype", float32}});
  const auto converted = [&](const std::string& target, const NodeArguments& arguments) {
    write_bytes(
        path_, zipped(model_of({{"w", ones({1})}},
                               {assertion, node(target, tensors_named({"y"}), arguments)}, {"y"})));
    const ExportedModule model = load_exported(path_);
    model.to(DType::Float64);
    return model()[0];
  };
  expect_close(converted("aten.to.dtype", {{"self", w}, {"dtype", float32}}), ones({1}));
  // Here the export has dropped the cast, so the graph would compute in the wrong dtype.
  expect_error<DTypeError>([&] { converted("aten.neg.default", {{"self", w}}); },
                           "Export the model in that dtype");
}

TEST_F(Exported, ListsAConstantAmongWhatACallMayWrite) {
  ZipEntries entries = model_of({{"w", ones({1}).requires_grad_()}}, {}, {"w"});
  std::string& graph = entries.at("m/models/model.json");
  const std::string parameter = R"("parameter":{"parameter_name")";
  graph.replace(graph.find(parameter), parameter.size(),
                R"("tensor_constant":{"tensor_constant_name")");
  entries["m/data/constants/model_constants_config.json"] =
      entries.at("m/data/weights/model_weights_config.json");
  entries["m/data/constants/w"] = entries.at("m/data/weights/w");
  write_bytes(path_, zipped(entries));
  const ExportedModule model = load_exported(path_);
  const Tensors written = detail::non_parameters_of(model);
  ASSERT_EQ(written.size(), 1);
  EXPECT_TRUE(written[0].is_same(*model.attribute("w")));
  EXPECT_FALSE(written[0].requires_grad());
}

TEST_F(Exported, KeepsTheModeOfItsExport) {
  nn::Module outer;
  const auto evaluating = outer.register_module("inner", load(false));
  EXPECT_FALSE(evaluating->is_training());
  outer.eval();
  expect_error<ValueError>([&] { outer.train(); }, "exported in evaluation mode");
  EXPECT_FALSE(outer.is_training());

  const ExportedModule training = load(true);
  training.train();
  expect_error<ValueError>([&] { training.child("a")->eval(); }, "Call model.eval() in PyTorch");
}

}  // namespace
}  // namespace taper::test
