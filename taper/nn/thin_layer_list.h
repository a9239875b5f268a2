// The layers and losses that only call a function, which is documented, with fixed settings.
//
// thin_layers.h includes this list to declare them, and thin_layers.cpp to define them. A row has
// the class, its constructor's parameters and its result. TAPER_OR gives a default. A TAPER_LAYER
// takes `x`, and a TAPER_LAYER_OF_N takes the first N of `x`, `y`, `z` and `w`.
// NOLINTBEGIN(misc-definitions-in-headers)

// Activations.
TAPER_LAYER(Identity, (), x)
TAPER_LAYER(ReLU, (), relu(x))
TAPER_LAYER(ReLU6, (), relu6(x))
TAPER_LAYER(LeakyReLU, (double negative_slope TAPER_OR(0.01)), leaky_relu(x, negative_slope))
TAPER_LAYER(RReLU, (double lower TAPER_OR(1.0 / 8), double upper TAPER_OR(1.0 / 3)),
            rrelu(x, lower, upper, self.is_training()))
TAPER_LAYER(ELU, (double alpha TAPER_OR(1)), elu(x, alpha))
TAPER_LAYER(CELU, (double alpha TAPER_OR(1)), celu(x, alpha))
TAPER_LAYER(SELU, (), selu(x))
TAPER_LAYER(GELU, (GeluApproximation approximate TAPER_OR({})), gelu(x, approximate))
TAPER_LAYER(SiLU, (), silu(x))
TAPER_LAYER(Mish, (), mish(x))
TAPER_LAYER(Sigmoid, (), sigmoid(x))
TAPER_LAYER(LogSigmoid, (), logsigmoid(x))
TAPER_LAYER(Tanh, (), tanh(x))
TAPER_LAYER(Hardtanh, (double min TAPER_OR(-1), double max TAPER_OR(1)), hardtanh(x, min, max))
TAPER_LAYER(Hardsigmoid, (), hardsigmoid(x))
TAPER_LAYER(Hardswish, (), hardswish(x))
TAPER_LAYER(Hardshrink, (double lambda TAPER_OR(0.5)), hardshrink(x, lambda))
TAPER_LAYER(Softshrink, (double lambda TAPER_OR(0.5)), softshrink(x, lambda))
TAPER_LAYER(Tanhshrink, (), tanhshrink(x))
TAPER_LAYER(Softplus, (double beta TAPER_OR(1), double limit TAPER_OR(20)),
            softplus(x, beta, limit))
TAPER_LAYER(Softsign, (), softsign(x))
TAPER_LAYER(Threshold, (double limit, double value), threshold(x, limit, value))
TAPER_LAYER(GLU, (int64_t dim TAPER_OR(-1)), glu(x, dim))
TAPER_LAYER(Softmax, (int64_t dim), softmax(x, dim))
TAPER_LAYER(Softmin, (int64_t dim), softmin(x, dim))
TAPER_LAYER(LogSoftmax, (int64_t dim), log_softmax(x, dim))
TAPER_LAYER(Softmax2d, (), softmax(x, -3))

// Dropout, which does nothing after `eval()`.
TAPER_LAYER(Dropout1d, (double p TAPER_OR(0.5)), dropout1d(x, p, self.is_training()))
TAPER_LAYER(Dropout2d, (double p TAPER_OR(0.5)), dropout2d(x, p, self.is_training()))
TAPER_LAYER(Dropout3d, (double p TAPER_OR(0.5)), dropout3d(x, p, self.is_training()))
TAPER_LAYER(AlphaDropout, (double p TAPER_OR(0.5)), alpha_dropout(x, p, self.is_training()))
TAPER_LAYER(FeatureAlphaDropout, (double p TAPER_OR(0.5)),
            feature_alpha_dropout(x, p, self.is_training()))

// Shapes and images.
TAPER_LAYER(Flatten, (int64_t start TAPER_OR(1), int64_t end TAPER_OR(-1)), flatten(x, start, end))
TAPER_LAYER(Unflatten, (int64_t dim, const Shape& sizes), unflatten(x, dim, sizes))
TAPER_LAYER(Unfold, (const Dims& kernel_size, const PatchOptions& options TAPER_OR({})),
            im2col(x, kernel_size, options))
TAPER_LAYER(Fold,
            (const Shape& output_size, const Dims& kernel_size,
             const PatchOptions& options TAPER_OR({})),
            fold(x, output_size, kernel_size, options))
TAPER_LAYER(PixelShuffle, (int64_t factor), pixel_shuffle(x, factor))
TAPER_LAYER(PixelUnshuffle, (int64_t factor), pixel_unshuffle(x, factor))
TAPER_LAYER(ChannelShuffle, (int64_t groups), channel_shuffle(x, groups))
TAPER_LAYER(Upsample, (const InterpolateOptions& options), interpolate(x, options))
TAPER_LAYER(LPPool1d,
            (double p, const Dims& kernel_size, const LPPoolOptions& options TAPER_OR({})),
            lp_pool1d(x, p, kernel_size, options))
TAPER_LAYER(LPPool2d,
            (double p, const Dims& kernel_size, const LPPoolOptions& options TAPER_OR({})),
            lp_pool2d(x, p, kernel_size, options))
TAPER_LAYER(LPPool3d,
            (double p, const Dims& kernel_size, const LPPoolOptions& options TAPER_OR({})),
            lp_pool3d(x, p, kernel_size, options))
TAPER_LAYER(FractionalMaxPool2d, (const Dims& kernel_size, const Dims& output_size),
            fractional_max_pool2d(x, kernel_size, output_size))
TAPER_LAYER(FractionalMaxPool3d, (const Dims& kernel_size, const Dims& output_size),
            fractional_max_pool3d(x, kernel_size, output_size))
TAPER_LAYER_OF_2(MaxUnpool1d,
                 (const Dims& kernel_size, const Dims& stride TAPER_OR({}),
                  const Dims& padding TAPER_OR({})),
                 max_unpool1d(x, y, kernel_size, stride, padding))
TAPER_LAYER_OF_2(MaxUnpool2d,
                 (const Dims& kernel_size, const Dims& stride TAPER_OR({}),
                  const Dims& padding TAPER_OR({})),
                 max_unpool2d(x, y, kernel_size, stride, padding))
TAPER_LAYER_OF_2(MaxUnpool3d,
                 (const Dims& kernel_size, const Dims& stride TAPER_OR({}),
                  const Dims& padding TAPER_OR({})),
                 max_unpool3d(x, y, kernel_size, stride, padding))
TAPER_LAYER(LocalResponseNorm,
            (int64_t size, double alpha TAPER_OR(1e-4), double beta TAPER_OR(0.75),
             double k TAPER_OR(1)),
            local_response_norm(x, size, alpha, beta, k))

// Padding, with the widths of `pad` or one width for all sides.
TAPER_LAYER(ZeroPad1d, (const Dims& widths), pad(x, sides(widths, 1)))
TAPER_LAYER(ZeroPad2d, (const Dims& widths), pad(x, sides(widths, 2)))
TAPER_LAYER(ZeroPad3d, (const Dims& widths), pad(x, sides(widths, 3)))
TAPER_LAYER(ConstantPad1d, (const Dims& widths, double value), pad(x, sides(widths, 1), value))
TAPER_LAYER(ConstantPad2d, (const Dims& widths, double value), pad(x, sides(widths, 2), value))
TAPER_LAYER(ConstantPad3d, (const Dims& widths, double value), pad(x, sides(widths, 3), value))
TAPER_LAYER(ReflectionPad1d, (const Dims& widths), pad(x, sides(widths, 1), PadMode::Reflect))
TAPER_LAYER(ReflectionPad2d, (const Dims& widths), pad(x, sides(widths, 2), PadMode::Reflect))
TAPER_LAYER(ReflectionPad3d, (const Dims& widths), pad(x, sides(widths, 3), PadMode::Reflect))
TAPER_LAYER(ReplicationPad1d, (const Dims& widths), pad(x, sides(widths, 1), PadMode::Replicate))
TAPER_LAYER(ReplicationPad2d, (const Dims& widths), pad(x, sides(widths, 2), PadMode::Replicate))
TAPER_LAYER(ReplicationPad3d, (const Dims& widths), pad(x, sides(widths, 3), PadMode::Replicate))
TAPER_LAYER(CircularPad1d, (const Dims& widths), pad(x, sides(widths, 1), PadMode::Circular))
TAPER_LAYER(CircularPad2d, (const Dims& widths), pad(x, sides(widths, 2), PadMode::Circular))
TAPER_LAYER(CircularPad3d, (const Dims& widths), pad(x, sides(widths, 3), PadMode::Circular))

// Distances.
TAPER_LAYER_OF_2(CosineSimilarity, (int64_t dim TAPER_OR(1), double eps TAPER_OR(1e-8)),
                 cosine_similarity(x, y, dim, eps))
TAPER_LAYER_OF_2(PairwiseDistance,
                 (double p TAPER_OR(2), double eps TAPER_OR(1e-6),
                  KeepDim keepdim TAPER_OR(KeepDim::No)),
                 pairwise_distance(x, y, p, eps, keepdim))

// Losses. Those with weights are in losses.h.
#define TAPER_REDUCTION LossReduction reduction TAPER_OR(LossReduction::Mean)
TAPER_LAYER_OF_2(MSELoss, (TAPER_REDUCTION), mse_loss(x, y, reduction))
TAPER_LAYER_OF_2(L1Loss, (TAPER_REDUCTION), l1_loss(x, y, reduction))
TAPER_LAYER_OF_2(SmoothL1Loss, (TAPER_REDUCTION, double beta TAPER_OR(1)),
                 smooth_l1_loss(x, y, reduction, beta))
TAPER_LAYER_OF_2(HuberLoss, (TAPER_REDUCTION, double delta TAPER_OR(1)),
                 huber_loss(x, y, reduction, delta))
TAPER_LAYER_OF_2(KLDivLoss,
                 (KlDivReduction reduction TAPER_OR(KlDivReduction::Mean),
                  bool log_target TAPER_OR(false)),
                 kl_div(x, y, reduction, log_target))
TAPER_LAYER_OF_2(PoissonNLLLoss, (const PoissonNllOptions& options TAPER_OR({})),
                 poisson_nll_loss(x, y, options))
TAPER_LAYER_OF_2(SoftMarginLoss, (TAPER_REDUCTION), soft_margin_loss(x, y, reduction))
TAPER_LAYER_OF_2(HingeEmbeddingLoss, (double margin TAPER_OR(1), TAPER_REDUCTION),
                 hinge_embedding_loss(x, y, margin, reduction))
TAPER_LAYER_OF_2(MultiLabelMarginLoss, (TAPER_REDUCTION), multilabel_margin_loss(x, y, reduction))
TAPER_LAYER_OF_3(GaussianNLLLoss, (const GaussianNllOptions& options TAPER_OR({})),
                 gaussian_nll_loss(x, y, z, options))
TAPER_LAYER_OF_3(MarginRankingLoss, (double margin TAPER_OR(0), TAPER_REDUCTION),
                 margin_ranking_loss(x, y, z, margin, reduction))
TAPER_LAYER_OF_3(CosineEmbeddingLoss, (double margin TAPER_OR(0), TAPER_REDUCTION),
                 cosine_embedding_loss(x, y, z, margin, reduction))
TAPER_LAYER_OF_3(TripletMarginLoss, (const TripletMarginOptions& options TAPER_OR({})),
                 triplet_margin_loss(x, y, z, options))
TAPER_LAYER_OF_3(TripletMarginWithDistanceLoss,
                 (const TripletDistanceOptions& options TAPER_OR({})),
                 triplet_margin_with_distance_loss(x, y, z, options))
TAPER_LAYER_OF_4(CTCLoss,
                 (int64_t blank TAPER_OR(0), TAPER_REDUCTION, bool zero_infinity TAPER_OR(false)),
                 ctc_loss(x, y, z, w, blank, reduction, zero_infinity))

// NOLINTEND(misc-definitions-in-headers)
#undef TAPER_REDUCTION
#undef TAPER_LAYER
#undef TAPER_LAYER_OF_2
#undef TAPER_LAYER_OF_3
#undef TAPER_LAYER_OF_4
#undef TAPER_THIN_LAYER
#undef TAPER_OR
