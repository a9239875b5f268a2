#include <stdio.h>
#include <taper/c/api.h>

int main(void) {
  double positions[2][3] = {{0, 0, 0}, {1.5, 0, 0}}, energy, gradient[2][3];
  taper_array input = {.data = positions, .dtype = TAPER_FLOAT64, .rank = 2, .sizes = {2, 3}};
  taper_result output = {.data = &energy, .dtype = TAPER_FLOAT64, .capacity = 1};
  taper_result by_input = {.data = gradient, .dtype = TAPER_FLOAT64, .capacity = 6};

  taper_model* model;
  if (taper_load("potential.pt2", &model) != TAPER_OK ||
      taper_grad(model, &input, 1, &output, 1, &by_input, NULL) != TAPER_OK) {
    fprintf(stderr, "%s\n", taper_last_error());
    return 1;
  }
  printf("energy %f, force %f\n", energy, -gradient[0][0]);
  taper_free(model);
}
