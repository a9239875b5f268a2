// Taper's and oneDNN's side of bench/suite.py.

#include <fmt/format.h>
#include <omp.h>
#include <taper/taper.h>

#include <map>
#include <oneapi/dnnl/dnnl.hpp>
#include <span>
#include <sstream>

#include "bench/turns.h"
#include "cli/job.h"
#include "examples/gpt/model.h"

namespace {

using taper::Tensor;
using Words = std::span<const std::string>;

/// The step of `taper bench`, with the gradients of the names that follow the folder.
void serve_exported(Words words) {
  const std::filesystem::path folder = words[0];
  const cli::Options options = {.command = cli::Command::Bench,
                                .model = folder / "model.pt2",
                                .inputs = folder / "inputs.safetensors",
                                .wrt = {words.begin() + 1, words.end()}};
  const cli::Status status;
  const bench::Clock::time_point start = bench::Clock::now();
  cli::Job job(options, status);
  bench::serve(
      [&] {
        job.step();
        status.clear();
      },
      start);
}

void serve_additions(Words words) {
  const int count = std::stoi(words[0]);
  const Tensor a = taper::randn({4});
  const Tensor b = taper::randn({4});
  bench::serve([&] {
    for (int i = 0; i < count; ++i) const Tensor sum = a + b;
  });
}

template <bool is_compiled>
void serve_gpt(Words words) {
  const gpt::Gpt model(std::stoi(words[0]));
  const taper::Shape sizes = {std::stoi(words[1]), std::stoi(words[2])};
  const Tensor tokens = taper::randint(gpt::vocabulary, sizes);
  const Tensor targets = taper::randint(gpt::vocabulary, sizes);
  const taper::Tensors parameters = model.parameters();
  const auto gradients = [&](const Tensor& x, const Tensor& y) {
    return taper::grad({model.loss(x, y)}, parameters);
  };
  if constexpr (is_compiled) {
    const auto compiled = taper::compile(gradients);
    bench::serve([&] { compiled(tokens, targets); });
  } else {
    bench::serve([&] { gradients(tokens, targets); });
  }
}

struct Product {
  Tensor left;
  Tensor right;
};

/// Each word is "M K N LEFT RIGHT", where the last two are 1 for a transposed factor. Equal words
/// share their factors.
std::vector<Product> make_products(Words words) {
  const auto factor = [](int64_t rows, int64_t columns, bool is_transposed) {
    return is_transposed ? taper::randn({columns, rows}).transpose(0, 1)
                         : taper::randn({rows, columns});
  };
  std::map<std::string, Product> distinct;
  std::vector<Product> products;
  for (const std::string& word : words) {
    int64_t m = 0;
    int64_t k = 0;
    int64_t n = 0;
    bool left = false;
    bool right = false;
    if (!(std::istringstream(word) >> m >> k >> n >> left >> right)) {
      throw std::invalid_argument(fmt::format("{:?} is not a product", word));
    }
    if (!distinct.contains(word)) distinct[word] = {factor(m, k, left), factor(k, n, right)};
    products.push_back(distinct[word]);
  }
  return products;
}

void serve_products(Words words) {
  const std::vector<Product> products = make_products(words);
  bench::serve([&] {
    for (const Product& product : products) taper::matmul(product.left, product.right);
  });
}

void serve_onednn_products(Words words) {
  omp_set_num_threads(taper::get_num_threads());
  const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
  dnnl::stream stream(engine);
  const auto memory_of = [&](const Tensor& matrix) {
    const dnnl::memory::desc layout({matrix.size(0).value(), matrix.size(1).value()},
                                    dnnl::memory::data_type::f32,
                                    {matrix.stride(0).value(), matrix.stride(1).value()});
    return dnnl::memory(layout, engine, matrix.data_ptr());
  };
  const std::vector<Product> products = make_products(words);
  std::map<std::string, Tensor> results;
  std::vector<bench::Step> calls;
  for (size_t i = 0; i < products.size(); ++i) {
    const auto& [left, right] = products[i];
    Tensor& result = results[words[i]];
    if (!result.defined()) result = taper::empty({left.size(0), right.size(1)});
    const dnnl::memory a = memory_of(left);
    const dnnl::memory b = memory_of(right);
    const dnnl::memory c = memory_of(result);
    const dnnl::matmul product({engine, a.get_desc(), b.get_desc(), c.get_desc()});
    calls.emplace_back([=, &stream] {
      product.execute(stream, {{DNNL_ARG_SRC, a}, {DNNL_ARG_WEIGHTS, b}, {DNNL_ARG_DST, c}});
    });
  }
  bench::serve([&] {
    for (const bench::Step& call : calls) call();
    stream.wait();
  });
}

struct Mode {
  std::string_view name;
  std::string_view usage;
  size_t fewest_words;
  void (*serve)(Words);
};

constexpr std::array<Mode, 6> modes = {{
    {"exported", "FOLDER [NAME...]", 1, serve_exported},
    {"additions", "COUNT", 1, serve_additions},
    {"compiled-gpt", "LAYERS BATCH LENGTH", 3, serve_gpt<true>},
    {"eager-gpt", "LAYERS BATCH LENGTH", 3, serve_gpt<false>},
    {"products", "PRODUCT...", 1, serve_products},
    {"onednn-products", "PRODUCT...", 1, serve_onednn_products},
}};

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> args(argv + 1, argv + argc);
  for (const Mode& mode : modes) {
    if (args.size() < 2 + mode.fewest_words || args[1] != mode.name) continue;
    taper::set_num_threads(std::stoi(args[0]));
    mode.serve(Words(args).subspan(2));
    return 0;
  }
  for (const Mode& mode : modes) {
    fmt::println(stderr, "usage: suite_bench THREADS {} {}", mode.name, mode.usage);
  }
  return 2;
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
