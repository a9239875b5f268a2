#include "taper/taper.h"
#include "tests/formats/io/scratch_folder.h"
#include "tests/support/expect.h"

namespace taper {
namespace {

using Int8File = test::ScratchFolder;

nn::Linear quantized_layer(DType dtype = DType::Float32) {
  nn::Linear layer(16, 8);
  layer.to(dtype);
  layer.weight = nn::Parameter(quantize_int8(layer.weight), nn::RequiresGrad::No);
  return layer;
}

TEST_F(Int8File, gives_back_the_same_bytes_and_scales) {
  for (const DType dtype : {DType::Float32, DType::BFloat16}) {
    const nn::Linear saved = quantized_layer(dtype);
    save_safetensors(path_, saved.state_dict());
    const StateDict state = load_safetensors(path_).tensors;
    test::expect_close(state.at("weight"), dequantize_int8(saved.weight), test::Tolerance{});

    const nn::Linear loaded = quantized_layer(dtype);
    loaded.load_state_dict(state);
    for (const size_t part : {0, 1}) {
      test::expect_close(inner_tensors(loaded.weight)[part], inner_tensors(saved.weight)[part],
                         test::Tolerance{});
    }
  }
}

TEST_F(Int8File, a_compiled_function_sees_the_loaded_weights) {
  const nn::Linear saved = quantized_layer();
  const nn::Linear loaded = quantized_layer();
  const NoGrad no_grad;
  const auto compiled = compile([&](const Tensor& x) { return loaded(x); }, {.freeze = true});
  const Tensor x = randn({8, 16});
  compiled(x);
  loaded.load_state_dict(saved.state_dict());
  test::expect_close(compiled(x), saved(x));
}

TEST_F(Int8File, what_cannot_be_quantized_changes_nothing) {
  const nn::Linear layer = quantized_layer();
  const Tensor bias = layer.bias->detach().clone();
  test::expect_error<Error>(
      [&] { layer.load_state_dict({{"bias", ones({8})}, {"weight", full({8, 16}, test::nan)}}); },
      "NaN");
  test::expect_close(layer.bias, bias);

  layer.weight = nn::Parameter(layer.weight->slice(1, 0, 4), nn::RequiresGrad::No);
  test::expect_error<ValueError>([&] { layer.load_state_dict(layer.state_dict()); },
                                 "shares its scales");
}

}  // namespace
}  // namespace taper
