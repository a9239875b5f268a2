#include "taper/ops/random/distributions.h"

#include <cmath>
#include <numbers>
#include <random>

#include "taper/ops/catalog.h"
#include "taper/ops/named_call.h"
#include "taper/ops/preconditions.h"
#include "taper/ops/requirement.h"

namespace taper {
using namespace detail;
namespace {

/// Stands for a positional `Generator?`, which is always None.
using NoGenerator = OptionalScalar;

enum class Law : uint8_t { Poisson, Binomial, Gamma };

/// The distributions that take a varying number of draws. Each element has a random seed of its
/// own, so the call is a pure function that a compiler may repeat.
struct SampleByRejection {
  static constexpr std::string_view schema =
      "prims::sample(Tensor first, Tensor second, Tensor seeds, int law) -> Tensor";
  static constexpr Form form = Form::Host;
  static constexpr bool differentiable = false;

  /// Knuth's 64-bit generator, which costs nothing to seed.
  using Engine =
      std::linear_congruential_engine<uint64_t, 6364136223846793005U, 1442695040888963407U, 0>;
  /// From here on the exact samplers lose their precision, and a normal one is as good.
  static constexpr double large_count = 1e12;

  static TensorTypes infer(const Tensor& first, const Tensor& second, const Tensor& seeds,
                           Law law) {
    need_choice(law, Law::Gamma);
    need(seeds.dtype() == DType::Int64, "int64 seeds");
    need_sizes(first, seeds.sizes());
    need_sizes(second, seeds.sizes());
    return {contiguous_type(DType::Float64, seeds.sizes())};
  }

  static double rounded_normal(Engine& engine, double mean, double variance) {
    if (std::isinf(mean)) return mean;
    return std::round(mean + (std::sqrt(variance) * std::normal_distribution()(engine)));
  }

  static double poisson_count(Engine& engine, double rate) {
    if (!(rate >= 0)) fail<ValueError>("a rate is {}, but must not be negative.", rate);
    if (rate > large_count) return rounded_normal(engine, rate, rate);
    return rate == 0 ? 0 : static_cast<double>(std::poisson_distribution<int64_t>(rate)(engine));
  }

  static double binomial_count(Engine& engine, double count, double p) {
    if (count <= 0 || p <= 0) return 0;
    if (p >= 1) return count;
    if (std::isnan(count + p)) return not_a_number;
    if (count <= large_count) {
      return static_cast<double>(
          std::binomial_distribution(static_cast<int64_t>(count), p)(engine));
    }
    // The rarer outcome is Poisson until it is frequent enough to be normal.
    const double rare = count * std::min(p, 1 - p);
    if (rare > std::sqrt(large_count))
      return rounded_normal(engine, count * p, count * p * (1 - p));
    return p < 0.5 ? poisson_count(engine, rare) : count - poisson_count(engine, rare);
  }

  static double gamma_value(Engine& engine, double concentration) {
    if (concentration == 0 || std::isinf(concentration)) return concentration;
    return concentration > 0 ? std::gamma_distribution(concentration)(engine) : not_a_number;
  }

  static void run(const Results& results, const Tensor& first, const Tensor& second,
                  const Tensor& seeds, Law law) {
    const std::vector<double> a = first.to_vector<double>();
    const std::vector<double> b = second.to_vector<double>();
    auto* const out = results.front().data_ptr<double>();
    size_t i = 0;
    for (const int64_t seed : seeds.to_vector<int64_t>()) {
      Engine engine(seed);
      out[i] = law == Law::Poisson    ? poisson_count(engine, a[i])
               : law == Law::Binomial ? binomial_count(engine, a[i], b[i])
                                      : gamma_value(engine, a[i]);
      ++i;
    }
  }
};

/// In float64. A law with one parameter ignores the second.
Tensor sampled(Law law, const Tensor& first, const Tensor& second) {
  check_floating(first);
  check_floating(second);
  const Tensors both = broadcast_tensors({detach(first), detach(second)});
  const Tensor seeds = randint(std::numeric_limits<int64_t>::max(), both[0].sizes());
  return call<SampleByRejection>(both[0], both[1], seeds, law).front();
}

/// How a gamma sample moves with the concentration while its quantile stays.
Tensor gamma_sample_slope(const Tensor& concentration, const Tensor& sample) {
  const Tensor a = to(detach(concentration), DType::Float64);
  const Tensor x = to(detach(sample), DType::Float64);
  // A central difference, of the smaller tail so that it does not cancel.
  const Tensor step = 1e-5 * minimum(a, sqrt(a));
  const auto change = [&](std::string_view tail) {
    return call_aten(tail, {a + step, x})[0] - call_aten(tail, {a - step, x})[0];
  };
  const Tensor density = exp(xlogy(a - 1, x) - x - call_aten("lgamma", {a})[0]);
  const Tensor slope = where(x < a, -change("igamma"), change("igammac")) / (2 * step * density);
  return to(slope, sample.dtype());
}

struct StandardGamma {
  static constexpr std::string_view schema =
      "aten::_standard_gamma(Tensor self, Generator? generator=None) -> Tensor";

  static Tensor body(const Tensor& concentration, const NoGenerator& /*generator*/) {
    // Never zero, so that a sample has a logarithm.
    const DType dtype = concentration.dtype();
    const double least = dtype == DType::Float64   ? std::numeric_limits<double>::min()
                         : dtype == DType::Float16 ? 0x1p-14
                                                   : std::numeric_limits<float>::min();
    return to(clamp(sampled(Law::Gamma, concentration, concentration), least), dtype);
  }

  static Tensor backward(const Tensor& grad, const Tensor& concentration, const Tensor& sample) {
    return grad * call_aten("_standard_gamma_grad", {concentration, sample})[0];
  }

  static void vjp(Tape& tape, const Tensor& concentration, const NoGenerator& /*generator*/) {
    tape.gradient(concentration, backward, concentration, tape.result());
  }
};

struct StandardGammaSlope {
  static constexpr std::string_view schema =
      "aten::_standard_gamma_grad(Tensor self, Tensor output) -> Tensor";

  static Tensor body(const Tensor& concentration, const Tensor& sample) {
    return gamma_sample_slope(concentration, sample);
  }

  static Tensor refuse(const Tensor& /*grad*/) {
    fail<AutogradError>("a second derivative of a gamma sample is unsupported.");
  }

  static void vjp(Tape& tape, const Tensor& concentration, const Tensor& sample) {
    tape.gradient(concentration, refuse);
    tape.gradient(sample, refuse);
  }
};

Tensor sample_dirichlet(const Tensor& concentration, const NoGenerator& /*generator*/) {
  check_floating(concentration);
  const DType dtype = concentration.dtype();
  const Tensor gammas = standard_gamma(to(concentration, DType::Float64));
  // Strictly inside the simplex, as in PyTorch.
  const double least = dtype == DType::Float64 ? std::numeric_limits<double>::min()
                                               : std::numeric_limits<float>::min();
  const double most = 1 - std::ldexp(1.0, -dtype_traits(dtype).digits);
  return to(clamp(gammas / sum(gammas, -1, KeepDim::Yes), least, most), dtype);
}

void check_deviation(const Operand& deviation) {
  if (deviation.is_tensor()) {
    require(deviation.tensor() >= 0, Requirement::Deviations);
  } else if (!expect(deviation.scalar().to_float() >= 0.0, Fault::Value)) {
    fail<ValueError>("std is {}, but must not be negative.", deviation.scalar());
  }
}

Tensor normal_around(const Operand& mean, const Operand& deviation) {
  check_deviation(deviation);
  const DType dtype = mean.is_tensor()        ? mean.dtype()
                      : deviation.is_tensor() ? deviation.dtype()
                                              : DType::Float32;
  const Tensors both = broadcast_tensors({widen_to(mean, dtype), widen_to(deviation, dtype)});
  const Tensor noise = randn(both[0].sizes(), both[0].dtype());
  return to(flat_in(both[0] + both[1], detach(both[0]) + (detach(both[1]) * noise)), dtype);
}

Tensor normal_of_sizes(double mean, double deviation, const Shape& sizes, OptionalDType dtype) {
  return normal_(empty(sizes, dtype.value_or(DType::Float32)), mean, deviation);
}

void check_positive(double value, std::string_view role) {
  if (!(value > 0)) fail<ValueError>("{} is {}, but must be positive.", role, value);
}

/// From float64 fractions, whose steps are too fine for a zero to turn up.
Tensor unit_exponentials(const Tensor& x) { return -log1p(-rand(x.sizes(), DType::Float64)); }

Tensor fill_exponential(const Tensor& x, double rate) {
  check_floating(x);
  check_positive(rate, "lambd");
  return copy_(x, unit_exponentials(x) / rate);
}

Tensor fill_cauchy(const Tensor& x, double median, double sigma) {
  check_floating(x);
  check_positive(sigma, "sigma");
  const Tensor angles = std::numbers::pi * (rand(x.sizes(), DType::Float64) - 0.5);
  return copy_(x, median + (sigma * tan(angles)));
}

Tensor fill_log_normal(const Tensor& x, double mean, double deviation) {
  check_floating(x);
  check_positive(deviation, "std");
  return copy_(x, exp(mean + (deviation * randn(x.sizes(), compute_dtype(x.dtype())))));
}

Tensor fill_geometric(const Tensor& x, double p) {
  if (!(p > 0 && p < 1)) fail<ValueError>("p is {}, but must lie between 0 and 1.", p);
  return copy_(x, floor(unit_exponentials(x) / -std::log1p(-p)) + 1);
}

Tensor fill_integers(const Tensor& x, int64_t low, std::optional<int64_t> high) {
  const int digits = dtype_traits(x.dtype()).digits;
  const int64_t whole = digits >= 63 ? std::numeric_limits<int64_t>::max()
                                     : (int64_t{1} << digits) + (is_floating(x.dtype()) ? 1 : 0);
  return copy_(x, randint(low, high.value_or(whole), x.sizes(), x.dtype()));
}

Tensor randomized_relu(const Tensor& x, const SymFloat& lower, const SymFloat& upper, bool training,
                       const NoGenerator& /*generator*/) {
  check_floating(x);
  if (lower > upper) fail<ValueError>("lower is {}, but must not exceed upper, {}.", lower, upper);
  if (!training) return leaky_relu(x, (lower + upper) / 2.0);
  const Tensor slopes = (rand_like(x, compute_dtype(x.dtype())) * (upper - lower)) + lower;
  return x * to(where(x <= 0, slopes, 1), x.dtype());
}

}  // namespace

Tensor normal(const Operand& mean, const Operand& std) {
  return call_aten("normal.Tensor_Tensor", {mean, std})[0];
}
Tensor poisson(const Tensor& rates) { return call_aten("poisson", {rates, Argument()})[0]; }
Tensor binomial(const Tensor& count, const Tensor& probability) {
  return call_aten("binomial", {count, probability, Argument()})[0];
}
Tensor standard_gamma(const Tensor& concentration) {
  return call<StandardGamma>(concentration, NoGenerator());
}

const Tensor& exponential_(const Tensor& x, double rate) {
  call_aten("exponential_", {x, rate});
  return x;
}
const Tensor& cauchy_(const Tensor& x, double median, double sigma) {
  call_aten("cauchy_", {x, median, sigma});
  return x;
}
const Tensor& log_normal_(const Tensor& x, double mean, double std) {
  call_aten("log_normal_", {x, mean, std});
  return x;
}
const Tensor& geometric_(const Tensor& x, double p) {
  call_aten("geometric_", {x, p});
  return x;
}
const Tensor& random_(const Tensor& x, int64_t from, std::optional<int64_t> to) {
  call_aten("random_.from", {x, from, to});
  return x;
}

Tensor rrelu(const Tensor& x, double lower, double upper, bool training) {
  return call_aten("rrelu", {x, lower, upper, training, Argument()})[0];
}

void detail::register_distributions(Registry& registry) {
  registry.add<SampleByRejection, StandardGamma, StandardGammaSlope>();

  Catalog catalog(registry);
  catalog.add("aten::normal.Tensor_Tensor(Tensor mean, Tensor std) -> Tensor", normal_around);
  catalog.add("aten::normal.Tensor_float(Tensor mean, float std=1.) -> Tensor", normal_around);
  catalog.add("aten::normal.float_Tensor(float mean, Tensor std) -> Tensor", normal_around);
  catalog.add(
      "aten::normal.float_float(float mean, float std, SymInt[] size, *, ScalarType? dtype=None) "
      "-> Tensor",
      normal_of_sizes);
  catalog.add("aten::poisson(Tensor self, Generator? generator=None) -> Tensor",
              [](const Tensor& rates, const NoGenerator&) {
                return flat_in(rates, to(sampled(Law::Poisson, rates, rates), rates.dtype()));
              });
  catalog.add("aten::binomial(Tensor count, Tensor prob, Generator? generator=None) -> Tensor",
              [](const Tensor& count, const Tensor& p, const NoGenerator&) {
                return to(sampled(Law::Binomial, count, p), count.dtype());
              });
  catalog.add("aten::_sample_dirichlet(Tensor self, Generator? generator=None) -> Tensor",
              sample_dirichlet);
  catalog.add(
      "aten::rrelu(Tensor self, Scalar lower=0.125, Scalar upper=0.33333333333333331, "
      "bool training=False, Generator? generator=None) -> Tensor",
      randomized_relu, InPlace::Too);

  const auto add_fill = [&](std::string_view name, std::string_view rest, auto body) {
    catalog.add(fmt::format("aten::{}(Tensor(a!) self{}) -> Tensor(a!)", name, rest), body);
  };
  add_fill("exponential_", ", float lambd=1.", fill_exponential);
  add_fill("cauchy_", ", float median=0., float sigma=1.", fill_cauchy);
  add_fill("log_normal_", ", float mean=1., float std=2.", fill_log_normal);
  add_fill("geometric_", ", float p", fill_geometric);
  add_fill("random_.from", ", int from, int? to", fill_integers);
  add_fill("random_.to", ", int to",
           [](const Tensor& x, int64_t high) { return fill_integers(x, 0, high); });
  add_fill("random_", "", [](const Tensor& x) { return fill_integers(x, 0, {}); });
}

}  // namespace taper
