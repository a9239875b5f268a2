// The layers and losses.

#include "tests/oracle/names/table.h"

namespace oracle {
namespace {

using nn::AttentionWeights;
using nn::RNNNonlinearity;

struct LayerRows {
  Table& table;
  Tensor x = table.input("x", {3, 4}, true);
  Tensor y = table.input("y", {3, 4}, true);
  Tensor z = table.input("z", {3, 4}, true);
  Tensor line = table.input("line", {2, 4, 6}, true);
  Tensor other = table.input("other", {2, 3, 6}, true);
  Tensor image = table.input("image", {2, 4, 4, 6}, true);
  Tensor volume = table.input("volume", {2, 4, 3, 4, 3}, true);
  Tensor p = table.input("p", y.detach().sigmoid());
  Tensor signs = table.input("signs", y.detach().sign());
  Tensor factors = table.input("factors", p[0]);
  Tensor classes = table.input("classes", tensor({2, 0, 3}));
  // For the queries of `line` and the keys of `other`, with the batch first.
  Tensor hidden = table.input("hidden", eye(4, 3, DType::Bool));
  Tensor padding =
      table.input("padding", tensor({false, false, true, false, false, false}, {2, 3}));
  Tensor causal = table.input("causal", ones({4, 4}, DType::Bool).triu(1));

  void activations() const {
    SAME(nn::Identity()(x));
    SAME(nn::ReLU()(x));
    SAME(nn::LeakyReLU()(x));
    SAME(nn::ELU()(x));
    SAME(nn::CELU()(x));
    SAME(nn::SELU()(x));
    SAME(nn::GELU()(x));
    SAME(nn::SiLU()(x));
    SAME(nn::Mish()(x));
    SAME(nn::Sigmoid()(x));
    SAME(nn::LogSigmoid()(x));
    SAME(nn::Tanh()(x));
    SAME(nn::Hardtanh()(x));
    SAME(nn::Hardsigmoid()(x));
    SAME(nn::Hardswish()(x));
    SAME(nn::Hardshrink()(x));
    SAME(nn::Softshrink()(x));
    SAME(nn::Tanhshrink()(x));
    SAME(nn::Softplus()(x));
    SAME(nn::Softsign()(x));
    SAME(nn::GLU()(x));
    SAME(nn::ReLU6()(x * 5));
    SAME(nn::LeakyReLU(0.3)(x));
    SAME(nn::ELU(0.5)(x));
    SAME(nn::CELU(0.5)(x));
    SAME(nn::GELU(GeluApproximation::Tanh)(x));
    SAME(nn::Hardtanh(-0.5, 2)(x));
    SAME(nn::Softplus(2, 1)(x));
    SAME(nn::Threshold(0.5, 2)(x));
    SAME(nn::Softmax(0)(x));
    SAME(nn::Softmin(1)(x));
    SAME(nn::LogSoftmax(1)(x));
    SAME(nn::Softmax2d()(image));
    ALIKE(nn::RReLU()(-ones({2000})));
    ALIKE(nn::Dropout1d(0.25)(ones({50, 40, 2})).sum(2));
    ALIKE(nn::Dropout2d()(ones({50, 40, 2, 1})).sum({2, 3}));
    ALIKE(nn::Dropout3d(0.25)(ones({50, 40, 2, 1, 1})).sum({2, 3, 4}));
    ALIKE(nn::AlphaDropout(0.25)(ones({2000})).mul(100).round());
    ALIKE(nn::FeatureAlphaDropout(0.25)(ones({50, 40, 2})).sum(2).mul(100).round());
  }

  void shapes_and_images() const {
    SAME(nn::Flatten()(image));
    SAME(nn::Unflatten(1, {2, 2})(x));
    SAME(nn::Unfold({2, 3}, {.dilation = {2, 1}, .padding = 1, .stride = {1, 2}})(image));
    SAME(nn::Fold({4, 5}, 2,
                  {.dilation = {2, 1}, .stride = {1, 1}})(line.repeat({1, 1, 2}).narrow(2, 0, 8)));
    SAME(nn::PixelShuffle(2)(image));
    SAME(nn::PixelUnshuffle(2)(image));
    SAME(nn::ChannelShuffle(2)(image));
    SAME(nn::Upsample({.scale_factor = {2, 1.5}, .mode = Interpolation::Bilinear})(image));
    SAME(nn::LPPool1d(2, 3, {.stride = 2, .ceil_mode = true})(line));
    SAME(nn::LPPool2d(2, {2, 1})(image.relu()));
    SAME(nn::LPPool3d(4, 2)(volume));
    const Tensor ramps =
        table.input("ramps", arange(49, DType::Float64).view({7, 7}).repeat({9, 60, 1, 1}));
    table.alike("nn.FractionalMaxPool2d(2, (4, 5))(ramps)",
                nn::FractionalMaxPool2d(2, {4, 5})(ramps));
    ALIKE(
        nn::FractionalMaxPool3d({1, 2, 2}, {1, 4, 3})(ramps.unsqueeze(2).repeat({1, 1, 2, 1, 1})));
    const Tensor places = table.input("places", arange(24).view({4, 6}).expand({2, 4, 4, 6}) * 2);
    SAME(nn::MaxUnpool1d(2)(line, places.select(2, 0)));
    SAME(nn::MaxUnpool2d(3, 2, 1)(image, places));
    SAME(nn::MaxUnpool3d(2)(image.unsqueeze(2), places.unsqueeze(2)));
    SAME(nn::LocalResponseNorm(2, 0.5)(image));
    SAME(nn::LocalResponseNorm(3, 0.5, 0.6, 2)(line));
    table.same("nn.MaxPool2d(2, return_indices=True)(image)", nn::MaxPool2d(2).with_indices(image));
    SAME(nn::ZeroPad1d({1, 2})(line));
    SAME(nn::ZeroPad2d(2)(image));
    SAME(nn::ZeroPad3d({1, 0, 2, 1, 0, 1})(volume));
    SAME(nn::ReflectionPad1d({1, 2})(line));
    SAME(nn::ReflectionPad2d(2)(image));
    SAME(nn::ReflectionPad3d({1, 0, 2, 1, 0, 1})(volume));
    SAME(nn::ReplicationPad1d({1, 2})(line));
    SAME(nn::ReplicationPad2d(2)(image));
    SAME(nn::ReplicationPad3d({1, 0, 2, 1, 0, 1})(volume));
    SAME(nn::CircularPad1d({1, 2})(line));
    SAME(nn::CircularPad2d(2)(image));
    SAME(nn::CircularPad3d({1, 0, 2, 1, 0, 1})(volume));
    SAME(nn::ConstantPad1d({1, 2}, 0.5)(line));
    SAME(nn::ConstantPad2d(2, 0.5)(image));
    SAME(nn::ConstantPad3d({1, 0, 2, 1, 0, 1}, 0.5)(volume));
  }

  void losses() const {
    SAME(nn::CosineSimilarity()(x, y));
    SAME(nn::PairwiseDistance()(x, y));
    SAME(nn::PairwiseDistance(1, 0.1, KeepDim::Yes)(x, y));
    SAME(nn::MSELoss()(x, y));
    SAME(nn::L1Loss()(x, y));
    SAME(nn::SmoothL1Loss()(x, y));
    SAME(nn::HuberLoss(LossReduction::Sum, 0.5)(x, y));
    SAME(nn::KLDivLoss()(x, p));
    SAME(nn::PoissonNLLLoss()(x, p));
    SAME(nn::PoissonNLLLoss(
        {.log_input = false, .full = true, .eps = 0.1, .reduction = LossReduction::None})(x.exp(),
                                                                                          p * 4));
    SAME(nn::SoftMarginLoss()(x, signs));
    SAME(nn::HingeEmbeddingLoss(0.5)(x, signs));
    SAME(nn::GaussianNLLLoss()(x, y, z.exp()));
    SAME(nn::GaussianNLLLoss({.full = true, .eps = 1, .reduction = LossReduction::Sum})(
        x, y, z.sum(1).exp()));
    SAME(nn::MarginRankingLoss(0.5)(x, y, signs));
    SAME(nn::CosineEmbeddingLoss()(x, y, signs.select(1, 0)));
    SAME(nn::TripletMarginLoss()(x, y, z));
    SAME(nn::TripletMarginLoss({.margin = 2, .p = 1, .eps = 0.1, .swap = true})(x, y, z));
    SAME(nn::TripletMarginWithDistanceLoss()(x, y, z));
    SAME(nn::TripletMarginWithDistanceLoss(
        {.distance_function = nn::CosineSimilarity(), .margin = 2, .swap = true})(x, y, z));
    table.same("nn.L1Loss(reduction='none')(x, y)", nn::L1Loss(LossReduction::None)(x, y));
    table.same("nn.SmoothL1Loss(reduction='sum', beta=2)(x, y)",
               nn::SmoothL1Loss(LossReduction::Sum, 2)(x, y));
    table.same("kl_div(x, y, reduction='batchmean', log_target=True)",
               nn::KLDivLoss(KlDivReduction::BatchMean, true)(x, y));
    SAME(nn::MultiLabelMarginLoss()(x[0], tensor({3, 0, -1, 1})));
    SAME(nn::CTCLoss()(line.transpose(0, 1).log_softmax(2), tensor({1, 5, 2}), tensor({4, 3}),
                       tensor({2, 1})));
    SAME(nn::CTCLoss(3, LossReduction::Sum, true)(
        line.transpose(0, 1).log_softmax(2), tensor({1, 1, 2}), tensor({2, 3}), tensor({2, 1})));
    SAME(nn::CrossEntropyLoss()(x, classes));
    SAME(nn::BCEWithLogitsLoss()(x, p));
    SAME(nn::MultiMarginLoss()(x, classes));
    LAYER(nn::CrossEntropyLoss({.weight = factors, .ignore_index = 0, .label_smoothing = 0.1}),
          m(x, classes));
    LAYER(nn::NLLLoss({.weight = factors, .reduction = LossReduction::Sum}), m(x, classes));
    LAYER(nn::BCELoss({.weight = factors}), m(x.sigmoid(), p));
    LAYER(nn::BCEWithLogitsLoss({.weight = factors, .pos_weight = factors + 1}), m(x, p));
    LAYER(nn::MultiMarginLoss({.p = 2, .margin = 0.5, .weight = factors}), m(x, classes));
    LAYER(nn::MultiLabelSoftMarginLoss({.weight = factors}), m(x, p.round()));
    LAYER(nn::AdaptiveLogSoftmaxWithLoss(4, 9, {2, 4, 6}, {.div_value = 1.5, .head_bias = true}),
          m(x, classes * 2 + 1));
    LAYER(nn::AdaptiveLogSoftmaxWithLoss(4, 9, {2}), m.log_prob(x) + m.predict(x).unsqueeze(1));
  }

  void with_state() const {
    LAYER(nn::PReLU(), m(x));
    LAYER(nn::PReLU(4, 0.1), m(line));
    LAYER(nn::Bilinear(4, 2, 5), m(x, y.narrow(1, 0, 2)));
    LAYER(nn::EmbeddingBag(5, 3), m(stack({classes, classes + 1})));
    LAYER(nn::EmbeddingBag(5, 3, {.mode = EmbeddingBagMode::Max, .padding_idx = -2}),
          m(classes, tensor({0, 1})));
    LAYER(nn::EmbeddingBag(5, 3, {.mode = EmbeddingBagMode::Sum, .include_last_offset = true}),
          m(classes, tensor({0, 2, 3}), x.sum(1)));
    LAYER(nn::InstanceNorm1d(4), m(line[0]));
    LAYER(nn::InstanceNorm2d(4, {.momentum = 0.3, .affine = true, .track_running_stats = true}),
          m(image));
    LAYER(nn::InstanceNorm3d(4, {.eps = 0.1, .affine = true, .bias = false}), m(volume));
    LAYER(nn::Conv1d(4, 2, 3, {.padding = 2, .padding_mode = PadMode::Circular}), m(line));
    LAYER(nn::Conv2d(4, 2, 3, {.stride = 2, .padding = {1, 2}, .padding_mode = PadMode::Reflect}),
          m(image));
    LAYER_AS(
        "nn.Conv2d(4, 2, 2, padding='same', dilation=(1, 3), padding_mode='replicate')",
        nn::Conv2d(4, 2, 2,
                   {.dilation = {1, 3}, .same_padding = true, .padding_mode = PadMode::Replicate}),
        "m(image)", m(image));
    LAYER(nn::ParameterList({ones({4}), zeros({3, 4})}), x * m[0] + m[1]);
  }

  void recurrent() const {
    const Tensor h = table.input("h", {4, 4, 3}, true);
    const Tensor c = table.input("c", {4, 4, 5}, true);
    LAYER(nn::RNN(6, 3), m(line));
    LAYER(nn::RNN(6, 3, {.num_layers = 4, .nonlinearity = RNNNonlinearity::ReLU, .bias = false}),
          m(line, h));
    LAYER(nn::GRU(6, 3, {.num_layers = 2, .batch_first = true, .bidirectional = true}),
          m(line, h.narrow(1, 0, 2)));
    LAYER(nn::GRU(4, 3, {.batch_first = true}), m(x, h[0].narrow(0, 0, 1)));
    LAYER(nn::LSTM(6, 5), m(line));
    LAYER(nn::LSTM(6, 5, {.num_layers = 2, .bidirectional = true, .proj_size = 3}),
          m(line, {h, c}));
    LAYER(nn::LSTM(4, 5, {.bias = false, .proj_size = 2}), m(x));
    LAYER(nn::RNNCell(6, 3), m(line[0], h[0]));
    LAYER(nn::RNNCell(4, 3, {.bias = false, .nonlinearity = RNNNonlinearity::ReLU}), m(x[0]));
    LAYER(nn::GRUCell(6, 3), m(line[0], h[0]));
    LAYER(nn::LSTMCell(6, 5), m(line[0], {c[0], c[1]}));
    LAYER(nn::LSTMCell(4, 5), m(x[0]));
  }

  void attention() const {
    const Tensor scores = table.input("scores", {4, 4, 3}, true);
    LAYER(nn::MultiheadAttention(6, 2), m(line, line, line));
    LAYER(nn::MultiheadAttention(4, 2, {.bias = false}),
          m(x, y, z, {.key_padding_mask = padding[0]}));
    LAYER(nn::MultiheadAttention(6, 2,
                                 {.add_bias_kv = true, .add_zero_attn = true, .batch_first = true}),
          m(line, other, other, {.attn_mask = hidden, .key_padding_mask = padding}));
    LAYER_AS(
        "nn.MultiheadAttention(6, 2, kdim=3, vdim=5, batch_first=True)",
        nn::MultiheadAttention(6, 2, {.kdim = 3, .vdim = 5, .batch_first = true}),
        "m(line, other[..., :3], other[..., :5], attn_mask=scores, average_attn_weights=False)",
        m(line, other.narrow(2, 0, 3), other.narrow(2, 0, 5), {.attn_mask = scores},
          AttentionWeights::PerHead));
    LAYER_AS("nn.MultiheadAttention(6, 3, batch_first=True)",
             nn::MultiheadAttention(6, 3, {.batch_first = true}),
             "m(line, line, line, attn_mask=causal)", m(line, line, line, {.is_causal = true}));
  }

  void transformers() const {
    const nn::TransformerOptions first = {.dim_feedforward = 8, .dropout = 0};
    const nn::TransformerOptions second = {.dim_feedforward = 5,
                                           .dropout = 0,
                                           .activation = nn::GELU(),
                                           .layer_norm_eps = 0.1,
                                           .batch_first = true,
                                           .norm_first = true,
                                           .bias = false};
    const std::string second_in_python =
        "5, 0, 'gelu', layer_norm_eps=0.1, batch_first=True, norm_first=True, bias=False)";
    LAYER_AS("nn.TransformerEncoderLayer(6, 2, 8, 0)", nn::TransformerEncoderLayer(6, 2, first),
             "m(line)", m(line));
    LAYER_AS("nn.TransformerDecoderLayer(6, 2, 8, 0)", nn::TransformerDecoderLayer(6, 2, first),
             "m(line[0], other[0], causal, hidden)",
             m(line[0], other[0], {.is_causal = true}, {hidden}));
    LAYER_AS("nn.TransformerEncoder(nn.TransformerEncoderLayer(6, 2, " + second_in_python + ", 2)",
             nn::TransformerEncoder({6, 2, second}, 2), "m(other, None, padding)",
             m(other, {.key_padding_mask = padding}));
    LAYER_AS("nn.TransformerDecoder(nn.TransformerDecoderLayer(6, 2, 8, 0), 2, nn.LayerNorm(6))",
             nn::TransformerDecoder({6, 2, first}, 2, nn::LayerNorm(6)), "m(line, 2 * line)",
             m(line, 2 * line));
    LAYER_AS("nn.Transformer(6, 2, 1, 2, " + second_in_python, nn::Transformer(6, 2, 1, 2, second),
             "m(other, line, None, causal, hidden, padding, None, padding)",
             m(other, line, {{{}, padding}, {causal, {}, true}, {hidden, padding}}));
    SAME(nn::Transformer::generate_square_subsequent_mask(3));
  }
};

}  // namespace

void layer_rows(Table& table) {
  const LayerRows rows{table};
  rows.activations();
  rows.shapes_and_images();
  rows.losses();
  rows.with_state();
  rows.recurrent();
  rows.attention();
  rows.transformers();
}

}  // namespace oracle
