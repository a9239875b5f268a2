#pragma once

// PyTorch's dtypes depend on settings that no call names: the default dtype, and autocast. Taper's
// operators read no default dtype, so that a kernel, a graph or a gradient rule means the same
// whenever it runs. Instead, a call is given the arguments that make its dtypes explicit.

#include "taper/formats/aten/binding.h"

namespace taper::detail::aten {

/// Fills in the default dtype and the autocast of a graph whose names have their dtypes.
void infer_settings(Graph& graph);

/// Makes a call of an operator compute in the dtype that PyTorch did under `settings`.
void follow_recorded_dtype(Binding& binding, const Call& call, const Settings& settings);

/// For a call under a GPU's autocast, whose policy differs from the CPU's.
void follow_gpu_autocast(Binding& binding, const Call& call);

/// The recorded dtypes of all the names in a call's arguments.
std::vector<DType> argument_dtypes(const Call& call);
/// The recorded dtype of its first result.
std::optional<DType> result_dtype(const Call& call);

/// Throws ValueError if the call has a dtype for which `op` has no rule, such as a complex one.
void refuse_dtypes_without_rules(const Operator& op, const Call& call);

}  // namespace taper::detail::aten
