// The C++ sample of docs/exported.md. test_programs.py runs it on what the Python sample exports.

#include <taper/taper.h>

using namespace taper;

int main() {
  auto potential = load_exported("potential.pt2");
  auto forces = compile([&](const Tensor& positions) {
    Tensor x = positions.detach().requires_grad_();
    return -grad(potential(x)[0], x);
  });

  StateDict results;
  for (const auto& [name, positions] : load_safetensors("positions.safetensors").tensors)
    results.emplace(name, forces(positions));
  save_safetensors("forces.safetensors", results);
}
