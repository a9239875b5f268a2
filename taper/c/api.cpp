#include "taper/c/api.h"

#include <cxxabi.h>

#include <utility>

#include "taper/backends/cpu/threads.h"
#include "taper/c/arrays.h"
#include "taper/c/device.h"
#include "taper/c/step.h"
#include "taper/core/base/fail.h"
#include "taper/core/base/float_environment.h"
#include "taper/core/base/join.h"
#include "taper/core/base/per_thread.h"

struct taper_model {  // NOLINT(readability-identifier-naming)
  explicit taper_model(const std::filesystem::path& path)
      : module(taper::load_exported(path)),
        run(module, path.filename()),
        grad(module, path.filename()) {
    for (const taper::Tensor& parameter : module.parameters()) parameter.requires_grad_(false);
  }

  taper::ExportedModule module;
  taper::Device device = taper::Device::Cpu;
  // Two, as a model may compile without its gradients and not with them.
  taper::detail::c::Step run;
  taper::detail::c::Step grad;
};

namespace taper::detail::c {
namespace {

using Names = std::vector<std::string>;

thread_local const char* last_error = "";

struct LastError {
  ~LastError() { last_error = ""; }
  std::string text;
};

taper_status report(taper_status status, const char* message) noexcept {
  try {
    last_error = (per_thread<LastError>().text = message).c_str();
  } catch (const std::bad_alloc&) {
    last_error = "out of memory";
  }
  return status;
}

template <class Call>
taper_status status_of(const Call& call) {
  try {
    // Fortran programs report the flags when they stop.
    const DefaultFloatEnvironment environment(DefaultFloatEnvironment::Flags::Kept);
    call();
    return TAPER_OK;
  } catch (const ValueError& error) {
    return report(TAPER_ERROR_VALUE, error.what());
  } catch (const ShapeError& error) {
    return report(TAPER_ERROR_SHAPE, error.what());
  } catch (const DTypeError& error) {
    return report(TAPER_ERROR_DTYPE, error.what());
  } catch (const IndexError& error) {
    return report(TAPER_ERROR_INDEX, error.what());
  } catch (const AutogradError& error) {
    return report(TAPER_ERROR_AUTOGRAD, error.what());
  } catch (const IoError& error) {
    return report(TAPER_ERROR_IO, error.what());
  } catch (const DeviceError& error) {
    return report(TAPER_ERROR_DEVICE, error.what());
  } catch (const OutOfMemoryError& error) {
    return report(TAPER_ERROR_OUT_OF_MEMORY, error.what());
  } catch (const std::bad_alloc&) {
    return report(TAPER_ERROR_OUT_OF_MEMORY, "out of memory");
  } catch (const std::exception& error) {
    return report(TAPER_ERROR_OTHER, error.what());
  } catch (const abi::__forced_unwind&) {
    throw;  // The thread was cancelled, and glibc aborts if that is swallowed.
  } catch (...) {
    return report(TAPER_ERROR_OTHER, "a library threw an exception of an unknown type");
  }
}

void require(const auto* pointer, std::string_view name) {
  if (pointer == nullptr) fail<ValueError>("the argument `{}` is a null pointer.", name);
}

void check_list(const void* list, int32_t count, const Names& names, std::string_view what) {
  if (std::cmp_not_equal(count, names.size())) {
    const std::string known = names.empty() ? "" : ": " + join(names);
    fail<ValueError>("the call has {} {}, but the model has {}{}.", count, what, names.size(),
                     known);
  }
  if (count > 0) require(list, what);
}

const char* name_at(const Names& names, int32_t index) {
  return index >= 0 && index < std::ssize(names) ? names[index].c_str() : nullptr;
}

void check_call(const taper_model* model, const taper_array* inputs, int32_t input_count,
                const taper_result* outputs, int32_t output_count) {
  require(model, "model");
  check_list(inputs, input_count, model->module.input_names(), "inputs");
  check_list(outputs, output_count, model->module.output_names(), "outputs");
}

/// `gradients` is null if none is wanted.
Tensors borrow_inputs(const Names& names, const taper_array* arrays,
                      const taper_result* gradients) {
  Tensors inputs;
  for (size_t i = 0; i < names.size(); ++i) {
    const Tensor& input = inputs.emplace_back(borrow(arrays[i], {"input", names[i]}));
    if (gradients == nullptr || gradients[i].data == nullptr) continue;
    if (!taper::detail::is_differentiable(input.dtype())) {
      fail<DTypeError>("the input {:?} is {}, so it has no gradient. Leave that entry's data null.",
                       names[i], input.dtype());
    }
    input.requires_grad_();
  }
  return inputs;
}

Step::Seeds borrow_seeds(const Names& names, const taper_array* arrays) {
  if (arrays == nullptr) return std::nullopt;
  Tensors seeds(names.size());
  for (size_t i = 0; i < names.size(); ++i) {
    if (arrays[i].data != nullptr) seeds[i] = borrow(arrays[i], {"seed of", names[i]});
  }
  return seeds;
}

void evaluate(const taper_model& model, Step& step, const taper_array* inputs,
              taper_result* outputs, taper_result* gradients, const taper_array* seeds) {
  const Names& input_names = model.module.input_names();
  const Names& output_names = model.module.output_names();
  const Tensors results = run_on(model.device, step, borrow_inputs(input_names, inputs, gradients),
                                 borrow_seeds(output_names, seeds));

  std::vector<Delivery> deliveries;
  deliveries.reserve(results.size());
  auto result = results.begin();
  for (size_t i = 0; i < output_names.size(); ++i) {
    deliveries.push_back({*result++, &outputs[i], {"output", output_names[i]}});
  }
  for (size_t i = 0; gradients != nullptr && i < input_names.size(); ++i) {
    deliveries.push_back({*result++, &gradients[i], {"gradient of", input_names[i]}});
  }
  deliver(deliveries);
}

}  // namespace
}  // namespace taper::detail::c

namespace c = taper::detail::c;

taper_status taper_load(const char* path, taper_model** model) {
  return c::status_of([&] {
    c::require(model, "model");
    *model = nullptr;
    c::require(path, "path");
    *model = new taper_model(path);
  });
}

void taper_free(taper_model* model) { delete model; }

taper_status taper_set_device(taper_model* model, int32_t device) {
  return c::status_of([&] {
    c::require(model, "model");
    const taper::Device target = c::device_from(device);
    c::move_model(model->module, model->device, target);
    model->device = target;
    model->run.find_buffers();
    model->grad.find_buffers();
  });
}

int32_t taper_input_count(const taper_model* model) {
  return model != nullptr ? static_cast<int32_t>(model->module.input_names().size()) : 0;
}

int32_t taper_output_count(const taper_model* model) {
  return model != nullptr ? static_cast<int32_t>(model->module.output_names().size()) : 0;
}

const char* taper_input_name(const taper_model* model, int32_t index) {
  return model != nullptr ? c::name_at(model->module.input_names(), index) : nullptr;
}

const char* taper_output_name(const taper_model* model, int32_t index) {
  return model != nullptr ? c::name_at(model->module.output_names(), index) : nullptr;
}

taper_status taper_run(taper_model* model, const taper_array* inputs, int32_t input_count,
                       taper_result* outputs, int32_t output_count) {
  return c::status_of([&] {
    c::check_call(model, inputs, input_count, outputs, output_count);
    c::evaluate(*model, model->run, inputs, outputs, nullptr, nullptr);
  });
}

taper_status taper_grad(taper_model* model, const taper_array* inputs, int32_t input_count,
                        taper_result* outputs, int32_t output_count, taper_result* gradients,
                        const taper_array* seeds) {
  return c::status_of([&] {
    c::check_call(model, inputs, input_count, outputs, output_count);
    c::require(gradients, "gradients");
    c::evaluate(*model, model->grad, inputs, outputs, gradients, seeds);
  });
}

taper_status taper_set_num_threads(int32_t count) {
  return c::status_of([&] { taper::set_num_threads(count); });
}

const char* taper_last_error() { return c::last_error; }
