! Calls each procedure of the Fortran module, on the models that test_api.py exports.
program driver
  use, intrinsic :: iso_c_binding
  use taper
  implicit none

  real(c_double), target :: x(2, 3), x_grad(2, 3), picked(2, 1), weights(2, 1), scale, energy
  integer(c_int64_t), target :: picks(1)
  integer(c_int32_t), target :: narrow_picks(1)
  real(c_float), target :: narrow_x(2, 3)
  type(taper_array) :: inputs(3), seeds(3)
  type(taper_result) :: outputs(3), gradients(3)
  type(c_ptr) :: model

  if (taper_load("springs.pt2   ", model) /= TAPER_OK) error stop "load"
  if (taper_set_num_threads(1) /= TAPER_OK) error stop "threads"
  if (taper_set_device(model, TAPER_CPU) /= TAPER_OK) error stop "device"
  if (taper_input_count(model) /= 3 .or. taper_output_count(model) /= 3) error stop "counts"
  if (taper_input_name(model, 1) /= "x" .or. taper_input_name(model, 4) /= "") error stop "inputs"
  if (taper_output_name(model, 2) /= "picked") error stop "outputs"

  x = reshape([1, 2, 3, 4, 5, 6], shape(x))
  scale = 3
  picks = 2
  inputs = [taper_array_of(x), taper_array(c_loc(scale), TAPER_FLOAT64), taper_array_of(picks)]
  outputs(1) = taper_result(c_loc(energy), TAPER_FLOAT64, capacity=1)
  outputs(2) = taper_result_of(taper_array_of(picked))
  if (taper_run(model, inputs, 3, outputs, 3) /= TAPER_OK) error stop "run"
  if (energy /= 441 .or. any(picked(:, 1) /= x(:, 3))) error stop "values"
  if (outputs(2)%rank /= 2 .or. any(outputs(2)%sizes(:2) /= [1, 2])) error stop "sizes"

  weights(:, 1) = [7, 8]
  seeds(2) = taper_array_of(weights)
  gradients(1) = taper_result_of(taper_array_of(x_grad))
  if (taper_grad(model, inputs, 3, outputs, 3, gradients, seeds) /= TAPER_OK) error stop "grad"
  if (any([x_grad] /= [0, 0, 0, 0, 7, 8])) error stop "gradient"

  inputs(3) = taper_array_of(narrow_picks)
  if (taper_run(model, inputs, 3, outputs, 3) /= TAPER_ERROR_DTYPE) error stop "int32"
  if (index(taper_last_error(), '"picks" is int32') == 0) error stop "int32's message"
  inputs(1) = taper_array_of(narrow_x)
  if (taper_run(model, inputs, 3, outputs, 3) /= TAPER_ERROR_DTYPE) error stop "float32"
  if (index(taper_last_error(), '"x" is float32') == 0) error stop "float32's message"

  call taper_free(model)
  print "(a)", "passed"
end program
