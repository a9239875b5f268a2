#include "taper/ops/random/random.h"

#include <numbers>

#include "taper/ops/catalog.h"
#include "taper/ops/preconditions.h"
#include "taper/ops/reduction/search.h"
#include "taper/ops/requirement.h"

namespace taper {
using namespace detail;
namespace {

Expr shifted_down(const Expr& bits, int count) {
  return apply(Op::ShiftRightLogical, bits, like(bits, count));
}

/// Output `position` of the SplitMix64 generator that starts from `state`.
Expr split_mix(const Expr& state, const Expr& position) {
  const auto word = [&](uint64_t bits) { return like(state, static_cast<int64_t>(bits)); };
  Expr z = state + (position + word(1)) * word(0x9e3779b97f4a7c15);
  z = (z ^ shifted_down(z, 30)) * word(0xbf58476d1ce4e5b9);
  z = (z ^ shifted_down(z, 27)) * word(0x94d049bb133111eb);
  return z ^ shifted_down(z, 31);
}

/// A fraction in [0, 1) that `dtype` holds exactly, so that no rounding takes it to 1.
Expr fraction(const Expr& bits, DType dtype) {
  const int kept = dtype_traits(dtype).digits;
  const Expr whole = cast(shifted_down(bits, 64 - kept), compute_dtype(dtype));
  return whole * like(whole, 1.0 / static_cast<double>(int64_t{1} << kept));
}

/// The Box-Muller transform.
Expr standard_normal(const Expr& bits, DType dtype) {
  const Expr u = fraction(bits, dtype);
  const Expr radius = apply(Op::Sqrt, like(u, -2) * apply(Op::Log, like(u, 1) - u));
  const Expr turn = fraction(split_mix(bits, like(bits, 0)), dtype);
  return radius * apply(Op::Cos, like(u, 2 * std::numbers::pi) * turn);
}

enum class Distribution : uint8_t { Uniform, Normal, NonNegativeInt64 };

/// A pure function of its key, so that a compiler may compute it again instead of saving it.
struct Random {
  static constexpr std::string_view schema =
      "prims::random(SymInt[] size, int distribution, ScalarType dtype, SymInt seed, "
      "SymInt counter) -> Tensor";
  static constexpr OperatorTraits traits = {.is_random = true, .result_sizes = "size"};
  static constexpr Form form = Form::Map;
  static constexpr bool differentiable = false;

  static TensorType infer(const Shape& sizes, Distribution distribution, DType dtype,
                          const SymInt& /*seed*/, const SymInt& /*counter*/) {
    check_sizes(sizes);
    need_choice(distribution, Distribution::NonNegativeInt64);
    need(distribution != Distribution::NonNegativeInt64 || dtype == DType::Int64, "int64");
    if (distribution != Distribution::NonNegativeInt64 && !is_floating(dtype)) {
      fail<DTypeError>("gives floating tensors, not {}. Use randint for integers.", dtype);
    }
    return contiguous_type(dtype, sizes);
  }

  static Expr lower(Lowering& loop, const Index& at, const Shape& /*sizes*/,
                    Distribution distribution, DType dtype, const SymInt& seed,
                    const SymInt& counter) {
    const Expr state = loop.builder().value(seed, DType::Int64);
    const Expr mixed = split_mix(state, like(state, 0));
    const Expr key = split_mix(mixed, like(state, counter));
    const Expr bits = split_mix(key, like(state, flatten_index(at, loop.result_type().sizes)));
    if (distribution == Distribution::NonNegativeInt64) return shifted_down(bits, 1);
    if (distribution == Distribution::Uniform) return cast(fraction(bits, dtype), dtype);
    return cast(standard_normal(bits, compute_dtype(dtype)), dtype);
  }
};

Tensor draw(const Shape& sizes, Distribution distribution, DType dtype) {
  const Draw key = next_draw();
  return call<Random>(sizes, distribution, dtype, key.seed, key.counter);
}

template <Distribution distribution>
struct Drawn {
  static Tensor body(const Shape& sizes, OptionalDType dtype) {
    return draw(sizes, distribution, dtype.value_or(DType::Float32));
  }
};

struct Rand : Drawn<Distribution::Uniform> {
  static constexpr std::string_view schema =
      "aten::rand(SymInt[] size, *, ScalarType? dtype=None) -> Tensor";
};

struct Randn : Drawn<Distribution::Normal> {
  static constexpr std::string_view schema =
      "aten::randn(SymInt[] size, *, ScalarType? dtype=None) -> Tensor";
};

template <Distribution distribution>
struct DrawnLike {
  static Tensor body(const Tensor& x, OptionalDType dtype) {
    return laid_out_like(draw(x.sizes(), distribution, dtype.value_or(x.dtype())), x);
  }
};

struct RandLike : DrawnLike<Distribution::Uniform> {
  static constexpr std::string_view schema =
      "aten::rand_like(Tensor self, *, ScalarType? dtype=None) -> Tensor";
  static constexpr OperatorTraits traits = {.kind = OpKind::RandomLike};
};

struct RandnLike : DrawnLike<Distribution::Normal> {
  static constexpr std::string_view schema =
      "aten::randn_like(Tensor self, *, ScalarType? dtype=None) -> Tensor";
  static constexpr OperatorTraits traits = {.kind = OpKind::RandomLike};
};

struct Randint {
  static constexpr std::string_view schema =
      "aten::randint.low(SymInt low, SymInt high, SymInt[] size, *, ScalarType? dtype=4) -> Tensor";

  static Tensor body(const SymInt& low, const SymInt& high, const Shape& sizes,
                     OptionalDType requested) {
    const DType dtype = requested.value_or(DType::Int64);
    if (!expect(low < high, Fault::Value))
      fail<ValueError>("the range [{}, {}) is empty.", low, high);
    check_fits(low, dtype);
    check_fits(high - 1, dtype);
    const Tensor bits = draw(sizes, Distribution::NonNegativeInt64, DType::Int64);
    return to(fmod(bits, high - low) + low, dtype);
  }
};

struct RandintLike {
  static constexpr std::string_view schema =
      "aten::randint_like.low_dtype(Tensor self, SymInt low, SymInt high, *, "
      "ScalarType? dtype=None) -> Tensor";
  static constexpr OperatorTraits traits = {.kind = OpKind::RandomLike};
  static Tensor body(const Tensor& x, const SymInt& low, const SymInt& high, OptionalDType dtype) {
    return laid_out_like(randint(low, high, x.sizes(), dtype.value_or(x.dtype())), x);
  }
};

struct Uniform {
  static constexpr std::string_view schema =
      "aten::uniform_(Tensor(a!) self, float from=0., float to=1.) -> Tensor(a!)";

  static Tensor body(const Tensor& x, double low, double high) {
    check_floating(x);
    if (!(low <= high && high - low <= largest_finite(x.dtype()))) {
      fail<ValueError>("[{}, {}) is not a range that {} can span.", low, high, x.dtype());
    }
    const Tensor values =
        to(rand(x.sizes(), compute_dtype(x.dtype())) * (high - low) + low, x.dtype());
    return copy_(x, where(values < high, values, low));  // Rounding may have reached the end.
  }
};

struct Normal {
  static constexpr std::string_view schema =
      "aten::normal_(Tensor(a!) self, float mean=0., float std=1.) -> Tensor(a!)";

  static Tensor body(const Tensor& x, double mean, double deviation) {
    check_floating(x);
    if (!(deviation >= 0)) fail<ValueError>("std is {}, but must not be negative.", deviation);
    return copy_(x, randn(x.sizes(), compute_dtype(x.dtype())) * deviation + mean);
  }
};

struct Bernoulli {
  static constexpr std::string_view schema = "aten::bernoulli(Tensor self) -> Tensor";

  static Tensor body(const Tensor& p) {
    check_floating(p, "the tensor of probabilities");
    require((p >= 0) & (p <= 1), Requirement::Probabilities);
    return to(rand(p.sizes(), compute_dtype(p.dtype())) < p, p.dtype());
  }
  static void vjp(Tape& tape, const Tensor& p) { tape.gradient(p, zero_gradient); }
};

struct BernoulliInPlace {
  static constexpr std::string_view schema =
      "aten::bernoulli_.Tensor(Tensor(a!) self, Tensor p) -> Tensor(a!)";

  static Tensor body(const Tensor& x, const Operand& p) {
    const Tensor chances = p.is_tensor() ? p.tensor() : scalar_tensor(p.scalar(), DType::Float64);
    check_broadcasts_to(chances, "the tensor of probabilities", x.sizes());
    return copy_(x, bernoulli(expand(chances, x.sizes())));
  }
};

struct Multinomial {
  static constexpr std::string_view schema =
      "aten::multinomial(Tensor self, SymInt num_samples, bool replacement=False) -> Tensor";

  /// Each class waits an exponential time at the rate of its weight, and the first to arrive is
  /// drawn. This gives the inverse times, and -1 for a class that never arrives.
  static Tensor race(const Tensor& weights) {
    return where(weights > 0, weights / -log(rand(weights.sizes(), DType::Float64)), -1);
  }

  /// Looks up each draw among the running totals. A race would take all classes for each.
  static Tensor searched(const Tensor& weights, int64_t count) {
    const Tensor totals = cumsum(weights, -1, DType::Float64);
    Shape sizes = weights.sizes();
    sizes.back() = count;
    // In (0, total], so that a class without weight is never the first to reach it.
    const Tensor draws = (1 - rand(sizes, DType::Float64)) * narrow(totals, -1, -1, 1);
    return insertion_points(totals, draws, false);
  }

  static void check(const Tensor& weights, int64_t count, bool replacement) {
    check_floating(weights, "the tensor of weights");
    if (weights.dim() != 1 && weights.dim() != 2) {
      fail<ShapeError>("the weights {} must be a vector or a matrix.", weights.sizes());
    }
    const int64_t needed = replacement ? 1 : count;
    if (count < 1 || !expect(weights.size(-1) >= needed, Fault::Value)) {
      fail<ValueError>("cannot draw {} samples from {} classes {} replacement.", count,
                       weights.size(-1), replacement ? "with" : "without");
    }
    require((weights >= 0) & isfinite(weights), Requirement::Weights);
    require(sum(weights != 0, -1) >= needed, Requirement::EnoughWeights);
  }

  static Tensor body(const Tensor& x, int64_t count, bool replacement) {
    const Tensor weights = detach(x);
    check(weights, count, replacement);
    constexpr int64_t most_raced = 16;  // Unlike a search, a race fuses and exports to StableHLO.
    if (replacement && count > most_raced) return searched(weights, count);
    if (replacement) {
      Shape sizes = weights.sizes();
      sizes.insert(sizes.end() - 1, count);
      return argmax(race(expand(unsqueeze(weights, -2), sizes)), -1);
    }
    Tensor speeds = race(weights);
    Tensors samples = {argmax(speeds, -1, KeepDim::Yes)};
    while (std::ssize(samples) < count) {
      speeds = scatter(speeds, -1, samples.back(), -1);
      samples.push_back(argmax(speeds, -1, KeepDim::Yes));
    }
    return cat(samples, -1);
  }
};

}  // namespace

Tensor rand(const Shape& sizes, DType dtype) { return call<Rand>(sizes, dtype); }
Tensor rand_like(const Tensor& x, OptionalDType dtype) { return call<RandLike>(x, dtype); }
Tensor randn(const Shape& sizes, DType dtype) { return call<Randn>(sizes, dtype); }
Tensor randn_like(const Tensor& x, OptionalDType dtype) { return call<RandnLike>(x, dtype); }
Tensor randint(const SymInt& low, const SymInt& high, const Shape& sizes, DType dtype) {
  return call<Randint>(low, high, sizes, dtype);
}
Tensor randint(const SymInt& high, const Shape& sizes, DType dtype) {
  return randint(0, high, sizes, dtype);
}
Tensor randint_like(const Tensor& x, const SymInt& low, const SymInt& high, OptionalDType dtype) {
  return call<RandintLike>(x, low, high, dtype);
}
Tensor bernoulli(const Tensor& probabilities) { return call<Bernoulli>(probabilities); }
Tensor multinomial(const Tensor& weights, int64_t num_samples, bool replacement) {
  return call<Multinomial>(weights, num_samples, replacement);
}
const Tensor& uniform_(const Tensor& x, double from, double to) {
  call<Uniform>(x, from, to);
  return x;
}

const Tensor& normal_(const Tensor& x, double mean, double std) {
  call<Normal>(x, mean, std);
  return x;
}

const Tensor& bernoulli_(const Tensor& x, const Operand& p) {
  call<BernoulliInPlace>(x, p);
  return x;
}

void detail::register_random(Registry& registry) {
  registry.add<Random, Rand, RandLike, Randn, RandnLike, Randint, RandintLike, Uniform, Normal,
               BernoulliInPlace>();
  registry.add<Bernoulli, Multinomial>();

  Catalog catalog(registry);
  catalog.add("aten::randint(SymInt high, SymInt[] size, *, ScalarType? dtype=4) -> Tensor",
              [](const SymInt& high, const Shape& sizes, OptionalDType dtype) {
                return randint(high, sizes, dtype.value_or(DType::Int64));
              });
  catalog.add("aten::randint_like(Tensor self, SymInt high, *, ScalarType? dtype=None) -> Tensor",
              [](const Tensor& x, const SymInt& high, OptionalDType dtype) {
                return randint_like(x, 0, high, dtype);
              },
              {.kind = OpKind::RandomLike});
  catalog.add("aten::bernoulli.p(Tensor self, float p) -> Tensor",
              [](const Tensor& x, double p) { return bernoulli_(clone(x), p); });
  catalog.add("aten::bernoulli.Tensor(Tensor self, Tensor p) -> Tensor",
              [](const Tensor& x, const Tensor& p) { return bernoulli_(clone(x), p); });
  registry.add_synonym("aten::bernoulli_.float", "aten::bernoulli_.Tensor");
  catalog.add("aten::randperm(SymInt n, *, ScalarType? dtype=4) -> Tensor",
              [](const SymInt& count, OptionalDType dtype) {
                check_fits(count - 1, dtype.value_or(DType::Int64));
                return to(argsort(rand({count}, DType::Float64)), dtype.value_or(DType::Int64));
              });
}

}  // namespace taper
