// Back ends that use only the public interface.

#include <map>

#include "tests/backends/lazy/support.h"

namespace taper::test {
namespace {

using ::testing::HasSubstr;

struct Numbers final : lazy::Buffer {
  Numbers(const fx::Type& type, std::vector<double> values)
      : type(type), values(std::move(values)) {}

  Tensor download() const override { return tensor(values, type.sizes()).to(type.dtype()); }

  fx::Type type;
  std::vector<double> values;
};

/// Adds and multiplies vectors of doubles, and nothing else.
class Abacus final : public lazy::Backend {
 public:
  std::string name() const override { return "abacus"; }
  bool supports(const Schema& op) const override { return op.name == "add" || op.name == "mul"; }

  std::shared_ptr<lazy::Buffer> upload(const Tensor& x) override {
    return std::make_shared<Numbers>(fx::Type::of(x), x.to_vector<double>());
  }

  lazy::Executable compile(const lazy::Program& program) override {
    return [this, program](const lazy::Buffers& inputs) {
      std::map<std::string, std::vector<double>> values;
      for (size_t i = 0; i < inputs.size(); ++i)
        values[program.graph.inputs()[i].name()] = numbers_in(inputs[i]);
      for (const fx::Node& node : program.graph.nodes()) {
        std::vector<double> result = values.at(node.argument("self").value().name());
        const std::vector<double>& other = values.at(node.argument("other").value().name());
        for (size_t i = 0; i < result.size(); ++i) {
          const double term = other[i % other.size()];
          result[i] = node.is("add") ? result[i] + term : result[i] * term;
        }
        values[node.result().name()] = result;
      }
      lazy::Buffers outputs;
      for (const fx::Value& output : program.graph.outputs())
        outputs.push_back(std::make_shared<Numbers>(output.type(), values.at(output.name())));
      for (const auto [input, output] : program.donations) {
        numbers_in(inputs[input]) = numbers_in(outputs[output]);
        outputs[output] = inputs[input];
        ++reused;
      }
      return outputs;
    };
  }

  int reused = 0;

 private:
  static std::vector<double>& numbers_in(const std::shared_ptr<lazy::Buffer>& buffer) {
    return dynamic_cast<Numbers&>(*buffer).values;
  }
};

/// Runs any graph node by node, and keeps the programs that it is given.
class Spy final : public lazy::Backend {
 public:
  std::string name() const override { return "spy"; }
  bool supports(const Schema& /*op*/) const override { return true; }
  std::shared_ptr<lazy::Buffer> upload(const Tensor& x) override {
    return std::make_shared<Held>(x);
  }

  lazy::Executable compile(const lazy::Program& program) override {
    programs.push_back(program);
    return [this, graph = program.graph](const lazy::Buffers& inputs) {
      Tensors tensors;
      for (const auto& input : inputs) tensors.push_back(input->download());
      lazy::Buffers outputs;
      for (const Tensor& output : graph(tensors)) outputs.push_back(upload(output.clone()));
      if (tamper) tamper(outputs);
      return outputs;
    };
  }

  std::vector<lazy::Program> programs;
  std::function<void(lazy::Buffers&)> tamper;

 private:
  struct Held final : lazy::Buffer {
    explicit Held(Tensor x) : x(std::move(x)) {}
    Tensor download() const override { return x; }
    Tensor x;
  };
};

TEST_F(Lazy, F12_a_back_end_from_outside_runs_steps_and_reuses_donated_buffers) {
  const Tensor x = on_lazy({1.0, 2.0});
  const auto abacus = std::make_shared<Abacus>();
  restart({.backend = abacus});
  const Tensor y = on_lazy({10.0, 20.0});
  for (int i = 0; i < 3; ++i) {
    x.add_(y * y);
    lazy::mark_step();
  }
  expect_values(x, {301, 1202});
  EXPECT_EQ(abacus->reused, 3);
  EXPECT_EQ(counted().compilations, 1);
  EXPECT_EQ(counted().fallbacks, 0);
  restart();
  expect_values(x - y, {291, 1182});
}

TEST_F(Lazy, F7_the_back_end_sees_no_views_or_mutation) {
  const auto spy = std::make_shared<Spy>();
  restart({.backend = spy});
  const Tensor x = zeros({4}).to(Device::Lazy);
  x.view({2, 2})[1].add_(1);
  expect_values(x, {0, 0, 1, 1});
  ASSERT_EQ(spy->programs.size(), 1);
  const lazy::Program& program = spy->programs.front();
  program.graph.verify();
  EXPECT_TRUE(program.graph.writes().empty());
  EXPECT_EQ(program.donations.size(), 1);
  for (const fx::Node& node : program.graph.nodes())
    EXPECT_THAT(to_string(node.schema()), ::testing::Not(HasSubstr("Tensor(a")));
  EXPECT_THAT(to_string(program.graph), HasSubstr("view_copy"));
  EXPECT_THAT(lazy::to_stablehlo(program),
              HasSubstr("%arg0: tensor<4xf32> {tf.aliasing_output = 0"));
}

TEST_F(Lazy, a_back_end_gets_numbers_positions_layouts_and_gradients_right) {
  restart({.backend = std::make_shared<Spy>()});
  const Tensor weight = randn({2, 3, 2, 2}).requires_grad_();
  const Tensor images = randn({4, 3, 5, 5}).contiguous(MemoryFormat::ChannelsLast);
  const auto gradient = [&](Device device, int64_t i) {
    weight.set_grad({});
    const Tensor y = conv2d(images.to(device).narrow(0, i, 2), weight.to(device));
    (y[1].transpose(0, 2).flatten() * (0.5 + static_cast<double>(i))).sin().sum().backward();
    return weight.grad();
  };
  for (const int64_t i : {1, 2, 0, 1})
    expect_close(gradient(Device::Lazy, i), gradient(Device::Cpu, i));
  EXPECT_EQ(counted().compilations, 2);
}

TEST_F(Lazy, F8_what_the_back_end_lacks_falls_back_and_is_counted) {
  restart({.backend = std::make_shared<Abacus>()});
  const Tensor x = on_lazy({1.0, 2.0, 3.0});
  const Tensor products = cumprod(x, 0);
  EXPECT_EQ(products.device(), Device::Lazy);
  expect_values(products, {1, 2, 6});
  EXPECT_EQ(counted().fallbacks, 1);

  for (const double term : {1.0, 3.0}) {
    x.mul_(x).sub_(term).add_(products);
    lazy::mark_step();
  }
  expect_values(x, {-1, 24, 199});
  EXPECT_EQ(counted().fallbacks, 3);
  EXPECT_EQ(counted().compilations, 2);
}

TEST_F(Lazy, F9_strict_fallback_refuses_a_view_and_lenient_fallback_warns_and_copies) {
  const auto abacus = std::make_shared<Abacus>();
  restart({.backend = abacus});
  const Tensor x = on_lazy({1.0, 2.0, 3.0, 4.0});
  expect_error<DeviceError>([&] { x.view({2, 2}); },
                            "\"abacus\" lacks the view operator aten::view");
  expect_error<DeviceError>([&] { x.expand({2, 4}); }, "view operator aten::expand");

  restart({.backend = abacus, .fallback = lazy::Fallback::Lenient});
  ::testing::internal::CaptureStderr();
  const Tensor square = x.view({2, 2});
  x.view({4, 1});
  const std::string warnings = ::testing::internal::GetCapturedStderr();
  EXPECT_THAT(warnings, HasSubstr("\"abacus\" lacks the view operator aten::view"));
  EXPECT_EQ(std::ranges::count(warnings, '\n'), 1);
  square.mul_(square);
  expect_values(x, {1, 4, 9, 16});
  EXPECT_GT(counted().fallbacks, 0);
}

TEST_F(Lazy, a_faulty_back_end_gets_an_error_and_loses_no_earlier_values) {
  const auto spy = std::make_shared<Spy>();
  restart({.backend = spy});
  const Tensor x = on_lazy({1.0, 2.0});
  spy->tamper = [](lazy::Buffers& outputs) { outputs.clear(); };
  x.add_(1);
  expect_error<DeviceError>(lazy::mark_step, "\"spy\" did not give a buffer for each of 1 outputs");
  spy->tamper = [&](lazy::Buffers& /*outputs*/) { x + 1; };
  x.add_(1);
  expect_error<DeviceError>(lazy::mark_step, "cannot use the lazy device that runs it");
  spy->tamper = [&](lazy::Buffers& outputs) { outputs[0] = spy->upload(ones({3})); };
  expect_error<DeviceError>([&] { (x * 2).to_vector<float>(); },
                            "float32[3] in place of float32[2]");
  expect_values(x, {1, 2});
}

}  // namespace
}  // namespace taper::test
