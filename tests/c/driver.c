// Calls the C API from C, on the models that test_api.py exports into the working directory.
// Runs the case that its argument names, or lists them all. A second argument asks for the GPU.

#include <fenv.h>
#include <malloc.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <taper/c/api.h>

static void check_at(int line, bool holds) {
  if (holds) return;
  fprintf(stderr, "driver.c:%d failed; the last error is: %s\n", line, taper_last_error());
  exit(1);
}

#define CHECK(condition) check_at(__LINE__, condition)
#define CHECK_ERROR(call, status, text) \
  CHECK((call) == (status) && strstr(taper_last_error(), text) != NULL)
#define CHECK_VALUES(array, ...)                                                                \
  do {                                                                                          \
    const double wanted[] = {__VA_ARGS__};                                                      \
    for (size_t k = 0; k < sizeof wanted / sizeof *wanted; ++k) CHECK((array)[k] == wanted[k]); \
  } while (0)

// The model of the running case.
static taper_model* model;

// The arguments of a call to springs.pt2, whose energy is scale * sum([1, 2] * x * x).
struct Springs {
  double x[16], scale, energy, picked[2], x_grad[16], scale_grad;
  int64_t pick;
  taper_array inputs[3];
  taper_result outputs[3], gradients[3];
};

static void set_up(struct Springs* s, int64_t rows) {
  *s = (struct Springs){
      .scale = 3,
      .energy = -1,
      .pick = 1,
      .inputs = {{s->x, TAPER_FLOAT64, 2, {rows, 2}},
                 {&s->scale, TAPER_FLOAT64, 0},
                 {&s->pick, TAPER_INT64, 1, {1}}},
      .outputs = {{&s->energy, TAPER_FLOAT64, 1}, {s->picked, TAPER_FLOAT64, 2}},
      .gradients = {{s->x_grad, TAPER_FLOAT64, 16}, {&s->scale_grad, TAPER_FLOAT64, 1}}};
  for (int i = 0; i < 16; ++i) s->x[i] = i + 1;
}

static taper_status run(struct Springs* s) { return taper_run(model, s->inputs, 3, s->outputs, 3); }

static taper_status grad(struct Springs* s, const taper_array* seeds) {
  return taper_grad(model, s->inputs, 3, s->outputs, 3, s->gradients, seeds);
}

static void names(void) {
  CHECK(taper_input_count(model) == 3 && taper_output_count(model) == 3);
  CHECK(strcmp(taper_input_name(model, 2), "picks") == 0);
  CHECK(strcmp(taper_output_name(model, 0), "energy") == 0);
  CHECK(taper_input_name(model, 3) == NULL && taper_output_name(model, -1) == NULL);
  CHECK(taper_input_count(NULL) == 0 && taper_output_name(NULL, 0) == NULL);
}

static void outputs(void) {
  struct Springs s;
  set_up(&s, 2);
  CHECK(run(&s) == TAPER_OK);
  CHECK(s.energy == 150 && s.outputs[0].rank == 0);
  CHECK_VALUES(s.picked, 3, 4);
  CHECK(s.outputs[1].rank == 2 && s.outputs[1].sizes[0] == 1 && s.outputs[1].sizes[1] == 2);
  CHECK(s.outputs[2].rank == -1);
}

static void gradients(void) {
  struct Springs s;
  set_up(&s, 2);
  CHECK(grad(&s, NULL) == TAPER_OK);
  CHECK(s.energy == 150 && s.scale_grad == 50 && s.gradients[2].rank == -1);
  CHECK_VALUES(s.x_grad, 6, 24, 18, 48, 0);

  set_up(&s, 3);
  s.gradients[0].data = NULL;
  CHECK(grad(&s, NULL) == TAPER_OK);
  CHECK(s.scale_grad == 147 && s.gradients[0].rank == -1);
}

static void seeds(void) {
  struct Springs s;
  set_up(&s, 2);
  double weight = 2, weights[] = {100, 200};
  taper_array seeds[3] = {{&weight, TAPER_FLOAT64}, {weights, TAPER_FLOAT64, 2, {1, 2}}};
  CHECK(grad(&s, seeds) == TAPER_OK);
  CHECK_VALUES(s.x_grad, 12, 48, 136, 296);

  seeds[0].data = NULL;
  s.scale_grad = -1;
  CHECK(grad(&s, seeds) == TAPER_OK && s.scale_grad == 0);
  CHECK_VALUES(s.x_grad, 0, 0, 100, 200);

  seeds[1].sizes[1] = 1;
  CHECK_ERROR(grad(&s, seeds), TAPER_ERROR_SHAPE, "[1, 1]");
  seeds[1].dtype = TAPER_FLOAT32;
  CHECK_ERROR(grad(&s, seeds), TAPER_ERROR_DTYPE, "its seed is float32");
  seeds[1].data = NULL;
  CHECK_ERROR(grad(&s, seeds), TAPER_ERROR_AUTOGRAD, "no output that is differentiated");
  seeds[2] = (taper_array){&weight, TAPER_FLOAT64};
  CHECK_ERROR(grad(&s, seeds), TAPER_ERROR_AUTOGRAD, "\"none\" is not floating");
}

static void* differentiate_all_sizes(void* unused) {
  CHECK(strcmp(taper_last_error(), "") == 0);
  for (int call = 0; call < 200; ++call) {
    struct Springs s;
    const int rows = 2 + call % 7;
    set_up(&s, rows);
    CHECK(grad(&s, NULL) == TAPER_OK && s.gradients[0].sizes[0] == rows);
    CHECK(s.x_grad[2 * rows - 1] == 24 * rows);
  }
  return unused;
}

static void threads(void) {
  CHECK_ERROR(taper_set_num_threads(0), TAPER_ERROR_VALUE, "0");
  CHECK(taper_set_num_threads(2) == TAPER_OK);
  pthread_t threads[4];
  for (int i = 0; i < 4; ++i) {
    CHECK(pthread_create(&threads[i], NULL, differentiate_all_sizes, NULL) == 0);
  }
  for (int i = 0; i < 4; ++i) pthread_join(threads[i], NULL);
}

static void bad_files(void) {
  taper_model* other = model;
  CHECK_ERROR(taper_load("missing.pt2", &other), TAPER_ERROR_IO, "missing.pt2");
  CHECK(other == NULL);
  CHECK_ERROR(taper_load(NULL, &other), TAPER_ERROR_VALUE, "`path`");
  CHECK_ERROR(taper_load("springs.pt2", NULL), TAPER_ERROR_VALUE, "`model`");
  taper_free(NULL);
}

// Each refused call leaves the results alone.
#define CHECK_REFUSED(change, status, text)    \
  do {                                         \
    set_up(&s, 2);                             \
    change;                                    \
    CHECK_ERROR(grad(&s, NULL), status, text); \
    CHECK(s.energy == -1);                     \
  } while (0)

static void bad_arguments(void) {
  struct Springs s;
  CHECK_REFUSED(s.inputs[0].data = NULL, TAPER_ERROR_VALUE, "the input \"x\": ");
  CHECK_REFUSED(s.inputs[0].data = (char*)s.x + 1, TAPER_ERROR_VALUE, "not aligned");
  CHECK_REFUSED(s.inputs[0].dtype = 0, TAPER_ERROR_DTYPE, "\"x\" has the dtype 0");
  CHECK_REFUSED(s.inputs[0].dtype = TAPER_FLOAT32, TAPER_ERROR_DTYPE, "exported for float64");
  CHECK_REFUSED(s.inputs[0].rank = 17, TAPER_ERROR_SHAPE, "the rank 17");
  CHECK_REFUSED(s.inputs[0].rank = -1, TAPER_ERROR_SHAPE, "the rank -1");
  CHECK_REFUSED(s.inputs[0].sizes[0] = -2, TAPER_ERROR_SHAPE, "negative");
  CHECK_REFUSED(s.inputs[0].sizes[0] = INT64_MAX, TAPER_ERROR_VALUE, "overflows");
  CHECK_REFUSED(s.inputs[0].sizes[1] = 3, TAPER_ERROR_SHAPE, "\"x\" has the sizes [2, 3]");
  CHECK_REFUSED(s.pick = 2, TAPER_ERROR_INDEX, "index");
  CHECK_REFUSED(s.outputs[1].dtype = TAPER_INT64, TAPER_ERROR_DTYPE, "\"picked\" is float64");
  CHECK_REFUSED(s.gradients[2].data = s.x, TAPER_ERROR_DTYPE, "\"picks\" is int64");
  CHECK_REFUSED(s.gradients[0].capacity = 3, TAPER_ERROR_SHAPE, "gradient of \"x\" has the sizes");
  CHECK(s.gradients[0].rank == 2 && s.gradients[0].sizes[0] == 2);

  set_up(&s, 2);
  CHECK_ERROR(taper_run(NULL, s.inputs, 3, s.outputs, 3), TAPER_ERROR_VALUE, "`model`");
  CHECK_ERROR(taper_run(model, NULL, 3, s.outputs, 3), TAPER_ERROR_VALUE, "`inputs`");
  CHECK_ERROR(taper_run(model, s.inputs, 3, NULL, 3), TAPER_ERROR_VALUE, "`outputs`");
  CHECK_ERROR(taper_run(model, s.inputs, 2, s.outputs, 3), TAPER_ERROR_VALUE, "x, scale, picks");
  CHECK_ERROR(taper_run(model, s.inputs, 3, s.outputs, -1), TAPER_ERROR_VALUE, "-1 outputs");
  CHECK_ERROR(taper_grad(model, s.inputs, 3, s.outputs, 3, NULL, NULL), TAPER_ERROR_VALUE,
              "`gradients`");
  CHECK(grad(&s, NULL) == TAPER_OK && s.energy == 150);
}

static void results_on_inputs(void) {
  float x[] = {1, 2, 3, 4}, transposed[4], row[2];
  const taper_array input = {x, TAPER_FLOAT32, 2, {2, 2}};
  taper_result results[4] = {
      {x, TAPER_FLOAT32, 4}, {transposed, TAPER_FLOAT32, 4}, {row, TAPER_FLOAT32, 2}};
  CHECK(taper_run(model, &input, 1, results, 4) == TAPER_OK);
  CHECK_VALUES(x, 11, 12, 13, 14);
  CHECK_VALUES(transposed, 1, 3, 2, 4);
  CHECK_VALUES(row, 3, 4);
}

static void sizes_from_data(void) {
  float x[] = {5, 1, 6, 7}, large[4] = {0};
  const taper_array input = {x, TAPER_FLOAT32, 2, {2, 2}};
  taper_result results[4] = {[3] = {large, TAPER_FLOAT32, 4}};
  CHECK(taper_run(model, &input, 1, results, 4) == TAPER_OK);
  CHECK(results[0].rank == 2 && results[3].sizes[0] == 3);
  CHECK_VALUES(large, 5, 6, 7, 0);
  memset(x, 0, sizeof x);
  CHECK(taper_run(model, &input, 1, results, 4) == TAPER_OK && results[3].sizes[0] == 0);
}

static void writes(void) {
  float x[] = {1, 2}, y[2], x_grad[2];
  int64_t calls = 0;
  const taper_array inputs[] = {{x, TAPER_FLOAT32, 1, {2}}, {&calls, TAPER_INT64}};
  taper_result output = {y, TAPER_FLOAT32, 2}, gradients[2] = {{x_grad, TAPER_FLOAT32, 2}};
  CHECK(taper_run(model, inputs, 2, &output, 1) == TAPER_OK);
  size_t warm_bytes = 0;
  for (int call = 2; call < 1000; ++call) {
    if (call == 10) warm_bytes = mallinfo2().uordblks;
    CHECK(taper_grad(model, inputs, 2, &output, 1, gradients, NULL) == TAPER_OK && calls == call);
    CHECK_VALUES(y, call, 4 * call);
    CHECK_VALUES(x_grad, call + 1, 2 * (call + 1));
  }
  CHECK(mallinfo2().uordblks < warm_bytes + 10000);
}

// The gradient of a loop cannot be compiled.
static void loop(void) {
  float x = 3, y = 0, x_grad = 0;
  const taper_array input = {&x, TAPER_FLOAT32, 1, {1}};
  taper_result output = {&y, TAPER_FLOAT32, 1}, gradient = {&x_grad, TAPER_FLOAT32, 1};
  CHECK(taper_grad(model, &input, 1, &output, 1, &gradient, NULL) == TAPER_OK);
  CHECK(y == 81 && x_grad == 108);
}

static void float_traps(void) {
  float x[] = {-1, 0, 4}, y[3];
  const taper_array input = {x, TAPER_FLOAT32, 1, {3}};
  taper_result results[2] = {{y, TAPER_FLOAT32, 3}};
  const int traps = FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW;
  feenableexcept(traps);
  CHECK(taper_run(model, &input, 1, results, 2) == TAPER_OK);
  CHECK_VALUES(y, 0, 0, 0.5);
  CHECK(fegetexcept() == traps && fetestexcept(traps) == 0);
}

static void dtypes(void) {
  enum { Count = TAPER_FLOAT8_E8M0FNU };  // They are numbered from 1.
  const size_t bytes[Count] = {1, 1, 1, 2, 4, 8, 2, 2, 4, 8, 8, 16, 2, 4, 8, 1, 1, 1, 1, 1};
  uint64_t given[2] = {0x0101010101010101, 0x0202020202020202}, copies[Count][2] = {{0}};
  taper_array inputs[Count];
  taper_result results[Count];
  for (int i = 0; i < Count; ++i) {
    inputs[i] = (taper_array){given, i + 1, 1, {1}};
    results[i] = (taper_result){copies[i], i + 1, 1};
  }
  CHECK(taper_run(model, inputs, Count, results, Count) == TAPER_OK);
  for (int i = 0; i < Count; ++i) {
    uint64_t expected[2] = {0};
    memcpy(expected, given, bytes[i]);
    CHECK(memcmp(copies[i], expected, sizeof expected) == 0);
  }
}

static taper_status run_on_one_float(void) {
  float x = 1;
  const taper_array input = {&x, TAPER_FLOAT32, 1, {1}};
  taper_result output = {&x, TAPER_FLOAT32, 1};
  return taper_run(model, &input, 1, &output, 1);
}

static void no_memory(void) { CHECK_ERROR(run_on_one_float(), TAPER_ERROR_OUT_OF_MEMORY, "alloc"); }

static void high_rank(void) { CHECK_ERROR(run_on_one_float(), TAPER_ERROR_SHAPE, "at most 16"); }

static void no_gpu(void) {
  CHECK_ERROR(taper_set_device(model, 2), TAPER_ERROR_VALUE, "no device 2");
  CHECK_ERROR(taper_set_device(NULL, TAPER_CPU), TAPER_ERROR_VALUE, "null");
  setenv("CUDA_VISIBLE_DEVICES", "", 1);
  CHECK_ERROR(taper_set_device(model, TAPER_CUDA), TAPER_ERROR_DEVICE, "CUDA is not available");
  outputs();
}

#define CASE(function, file) {#function, function, file}

static const struct {
  const char* name;
  void (*run)(void);
  const char* file;
} cases[] = {
    CASE(names, "springs.pt2"),           CASE(outputs, "springs.pt2"),
    CASE(gradients, "springs.pt2"),       CASE(seeds, "springs.pt2"),
    CASE(threads, "springs.pt2"),         CASE(bad_files, "springs.pt2"),
    CASE(bad_arguments, "springs.pt2"),   CASE(no_gpu, "springs.pt2"),
    CASE(results_on_inputs, "views.pt2"), CASE(sizes_from_data, "views.pt2"),
    CASE(writes, "writes.pt2"),           CASE(loop, "loop.pt2"),
    CASE(float_traps, "root.pt2"),        CASE(dtypes, "identity.pt2"),
    CASE(no_memory, "huge.pt2"),          CASE(high_rank, "deep.pt2"),
};

int main(int argc, char** argv) {
  for (size_t i = 0; i < sizeof cases / sizeof *cases; ++i) {
    if (argc == 1) {
      puts(cases[i].name);
    } else if (strcmp(argv[1], cases[i].name) == 0) {
      CHECK(taper_load(cases[i].file, &model) == TAPER_OK);
      if (argc > 2) CHECK(taper_set_device(model, TAPER_CUDA) == TAPER_OK);
      cases[i].run();
      taper_free(model);
      puts("passed");
    }
  }
  return 0;
}
