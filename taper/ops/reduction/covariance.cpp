#include "taper/ops/reduction/covariance.h"

#include "taper/ops/catalog.h"
#include "taper/ops/requirement.h"

namespace taper {
using namespace detail;
namespace {

/// The weights in the dtype of `rows`, or ones.
Tensor observation_weights(const Tensor& weights, std::string_view role, const Tensor& rows) {
  if (!weights.defined()) return ones({rows.size(1)}, rows.dtype());
  check_rank(weights, role, 0, 1);
  if (!expect(weights.numel() == rows.size(1))) {
    fail<ShapeError>("{} {} must have an element for each of the {} observations.", role,
                     weights.sizes(), rows.size(1));
  }
  require(weights >= 0, Requirement::ObservationWeights);
  return to(flatten(weights), rows.dtype());
}

struct Covariance {
  static constexpr std::string_view schema =
      "aten::cov(Tensor self, *, int correction=1, Tensor? fweights=None, Tensor? aweights=None) "
      "-> Tensor";
  static constexpr OperatorTraits traits = {.autocast = CastPolicy::Enter};

  static Tensor body(const Tensor& x, int64_t correction, const Tensor& frequencies,
                     const Tensor& importances) {
    check_rank(x, "the input", 0, 2);
    if (!is_integer(x.dtype())) check_floating(x);
    if (frequencies.defined() && !is_integer(frequencies.dtype())) {
      fail<DTypeError>("fweights is {}, but must hold integers.", frequencies.dtype());
    }
    const Tensor rows = with_rank(widen_to(x, floating_dtype(x)), 2);
    const Tensor shares = observation_weights(importances, "aweights", rows);
    const Tensor weights = observation_weights(frequencies, "fweights", rows) * shares;
    const Tensor total = sum(weights);
    const Tensor freedom = clamp(total - (correction * sum(weights * shares) / total), 0);
    const Tensor centered = rows - (sum(rows * weights, 1, KeepDim::Yes) / total);
    const Tensor products = mm(centered, t(centered * weights));
    const DType dtype = is_narrow(products) ? products.dtype() : floating_dtype(x);
    return squeeze(to(products / freedom, dtype));
  }
};

struct Correlation {
  static constexpr std::string_view schema = "aten::corrcoef(Tensor self) -> Tensor";
  static constexpr OperatorTraits traits = {.autocast = CastPolicy::Enter};

  static Tensor body(const Tensor& x) {
    const Tensor covariances = cov(x);
    if (covariances.dim() == 0) return covariances / covariances;  // NOLINT: NaN for a constant.
    const Tensor deviations = sqrt(widen(diagonal(covariances)));
    return to(clamp(covariances / unsqueeze(deviations, 1) / deviations, -1, 1),
              covariances.dtype());
  }
};

}  // namespace

Tensor cov(const Tensor& x, const CovOptions& options) {
  return call<Covariance>(x, options.correction, options.fweights, options.aweights);
}

Tensor corrcoef(const Tensor& x) { return call<Correlation>(x); }

void detail::register_covariance(Registry& registry) { registry.add<Covariance, Correlation>(); }

}  // namespace taper
