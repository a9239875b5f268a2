#include "taper/backends/cuda/codegen/generator.h"

#include <llvm/IR/Module.h>

#include <algorithm>
#include <bit>
#include <map>
#include <unordered_map>

#include "taper/backends/cuda/codegen/body_emitter.h"
#include "taper/backends/cuda/codegen/kernel_image.h"
#include "taper/backends/cuda/codegen/memory_access.h"
#include "taper/backends/cuda/codegen/ptx_compiler.h"
#include "taper/core/base/fail.h"
#include "taper/core/symbolic/algebra.h"

namespace taper::detail::cuda {
namespace {

// An entry whose one parameter is an array of words.
llvm::Function& declare_entry(llvm::Module& module, int threads, size_t words) {
  llvm::LLVMContext& context = module.getContext();
  llvm::Function& function =
      declare_kernel(module, kernel_entry, llvm::PointerType::getUnqual(context), threads);
  llvm::Type* array = llvm::ArrayType::get(llvm::Type::getInt64Ty(context), HeaderWords + words);
  function.addParamAttr(0, llvm::Attribute::getWithByValType(context, array));
  function.addParamAttr(0, llvm::Attribute::getWithAlignment(context, llvm::Align(sizeof(Word))));
  return function;
}

Value* words_after(GpuBuilder& ir, Value* words, Value* count) {
  return element_address(ir, DType::Int64, words, count);
}

Value* tile_memory(GpuBuilder& ir, llvm::ArrayRef<Variant> bodies) {
  const bool has_tiles =
      std::ranges::any_of(bodies, [](const Variant& body) { return body.mapping.tile_axis >= 0; });
  return has_tiles ? ir.shared_memory(transpose_bytes) : nullptr;
}

void emit_whole(llvm::Module& module, const Variant& variant, size_t record_words) {
  llvm::Function& function = declare_entry(module, variant.mapping.threads, record_words);
  GpuBuilder ir(function);
  Value* header = function.getArg(0);
  emit_body(ir, *variant.nest, variant.mapping,
            {header, words_after(ir, header, ir.int64(HeaderWords)), ir.block_index(),
             tile_memory(ir, variant)});
  ir.CreateRetVoid();
}

// Each block looks up its piece in the directory, and runs that piece's body.
void emit_pieces(llvm::Module& module, const std::vector<Variant>& bodies, uint32_t capacity,
                 uint32_t table_words) {
  llvm::Function& function = declare_entry(module, bodies.front().mapping.threads, table_words);
  GpuBuilder ir(function);
  Value* header = function.getArg(0);
  Value* directory = words_after(ir, header, ir.int64(HeaderWords));
  const auto low_half = [&](Value* word) { return ir.CreateTrunc(word, ir.getInt32Ty()); };
  Value* count = low_half(read_word(ir, header, ir.int64(PieceCountWord)));
  Value* piece = ir.getInt32(0);
  for (uint32_t step = capacity / 2; step > 0; step /= 2) {
    Value* later = ir.CreateAdd(piece, ir.getInt32(step));
    Value* has_begun =
        ir.CreateICmpULE(low_half(read_word(ir, directory, later)), ir.block_index());
    piece = ir.CreateSelect(ir.CreateAnd(ir.CreateICmpULT(later, count), has_begun), later, piece);
  }
  Value* entry = read_word(ir, directory, piece);
  const BodyArguments arguments{header, words_after(ir, header, ir.CreateLShr(entry, RecordBit)),
                                ir.CreateSub(ir.block_index(), low_half(entry)),
                                tile_memory(ir, bodies)};
  Value* body = ir.CreateAnd(low_half(ir.CreateLShr(entry, BodyBit)), 0xffff);
  for (size_t i = 0; i < bodies.size(); ++i) {
    ir.return_if(ir.CreateICmpEQ(body, ir.getInt32(i)),
                 [&] { emit_body(ir, *bodies[i].nest, bodies[i].mapping, arguments); });
  }
  ir.CreateRetVoid();
}

// Describes one group's kernel, all but for its PTX.
class ImageBuilder {
 public:
  ImageBuilder(const schedule::Plan& plan, const LaunchGroup& group)
      : has_pieces_(group.size() > 1) {
    for (size_t piece = 0; piece < group.size(); ++piece) {
      const schedule::Launch& launch = *group[piece];
      LoopNest nest = nest_of(launch, plan);
      if (has_pieces_) generalize(nest);
      for (const Variant& variant : plan_variants(std::move(nest), has_pieces_)) {
        add_variant(piece, variant);
      }
      first_check_ += launch.checks.size();
      first_address_ += launch.buffers.size();
    }
    if (has_pieces_) add_module_of_pieces(group.size());
  }

  const std::vector<PtxSource>& sources() const { return sources_; }

  KernelCode finish(std::span<const std::string> modules) {
    image_.modules.assign(modules.begin(), modules.end());
    kernel_.code = {to_bytes(image_)};
    return std::move(kernel_);
  }

 private:
  using Field = KernelImage::Field;

  uint32_t number(const Scalar& expression) {
    const auto [found, is_new] = numbers_.try_emplace(expression, kernel_.sizes.size());
    if (is_new) kernel_.sizes.push_back(expression);
    return found->second;
  }

  // In the order that body_emitter.h gives.
  void add_fields(const Variant& variant) {
    const LoopNest& nest = *variant.nest;
    const auto add_number = [&](const Scalar& expression, Field::Kind kind = Field::Kind::Number) {
      image_.fields.push_back({.kind = kind, .source = number(expression)});
    };
    for (size_t i = 0; i < nest.kernel.buffers.size(); ++i) {
      if (nest.kernel.buffers[i].is_local) {
        add_number(local_bytes(nest, i));
        continue;
      }
      const int alignment = variant.alignments.empty() ? 1 : variant.alignments[i];
      image_.fields.push_back({Field::Kind::Address, static_cast<uint16_t>(alignment),
                               static_cast<uint32_t>(first_address_ + i)});
    }
    for (const Scalar& argument : nest.arguments) add_number(argument);
    for (const SymInt& divisor : divisors_of(nest.kernel)) {
      add_number(nest.in_plan(divisor), variant.mapping.is_narrow ? Field::Kind::NarrowMultiplier
                                                                  : Field::Kind::WideMultiplier);
    }
    if (has_checks(nest.kernel)) add_number(first_check_);
  }

  void add_variant(size_t piece, const Variant& variant) {
    KernelImage::Variant entry{.piece = static_cast<uint32_t>(piece),
                               .threads = static_cast<uint32_t>(variant.mapping.threads),
                               .passes = variant.nest->conflict == Conflict::LastWins ? 3U : 1U,
                               .first_field = static_cast<uint32_t>(image_.fields.size()),
                               .condition = number(variant.condition),
                               .blocks = number(variant.blocks),
                               .scratch_bytes = number(variant.scratch_bytes)};
    add_fields(variant);
    entry.field_count = image_.fields.size() - entry.first_field;
    ensure(HeaderWords + 1 + entry.field_count <= max_parameter_words,
           "a kernel's parameters fit one launch");
    std::string text = fmt::format("{}\n{}", to_string(variant.mapping), to_string(*variant.nest));
    if (has_pieces_) {
      const auto [found, is_new] = body_numbers_.try_emplace(text, bodies_.size());
      if (is_new) {
        bodies_.push_back(variant);
        bodies_text_ += text;
      }
      entry.body = found->second;
      ensure(entry.body <= 0xffff, "the directory can name each kind of piece");
      if (image_.variants.empty() || image_.variants.back().piece != piece)
        table_words_ += 1 + entry.field_count;
    } else {
      entry.module = sources_.size();
      sources_.push_back(
          {std::move(text), [variant, words = entry.field_count](llvm::Module& module) {
             emit_whole(module, variant, words);
           }});
    }
    image_.variants.push_back(entry);
  }

  // Sizes that are rounded up let lists of about one length share their code.
  void add_module_of_pieces(size_t pieces) {
    const auto words = static_cast<uint32_t>(
        std::min(std::bit_ceil(table_words_), max_parameter_words - HeaderWords));
    const auto capacity = static_cast<uint32_t>(std::bit_ceil(std::min<size_t>(pieces, words / 2)));
    image_.table_words = words;
    sources_.push_back(
        {fmt::format("up to {} pieces in {} words\n{}", capacity, words, bodies_text_),
         [bodies = std::move(bodies_), capacity, words](llvm::Module& module) {
           emit_pieces(module, bodies, capacity, words);
         }});
  }

  bool has_pieces_;
  KernelCode kernel_;
  KernelImage image_;
  std::vector<PtxSource> sources_;
  std::unordered_map<Scalar, uint32_t, Structural, Structural> numbers_;
  // Of the current piece.
  size_t first_address_ = 0;
  size_t first_check_ = 0;
  // The distinct variants of all pieces.
  std::vector<Variant> bodies_;
  std::map<std::string, uint32_t> body_numbers_;
  std::string bodies_text_;
  size_t table_words_ = 0;  // If no piece is empty.
};

}  // namespace

std::vector<KernelCode> generate_kernels(const schedule::Plan& plan,
                                         std::span<const LaunchGroup> groups) {
  std::vector<ImageBuilder> builders;
  std::vector<PtxSource> sources;
  for (const LaunchGroup& group : groups) {
    const std::vector<PtxSource>& own = builders.emplace_back(plan, group).sources();
    sources.insert(sources.end(), own.begin(), own.end());
  }
  const std::vector<std::string> modules = compile_to_ptx(sources);
  std::vector<KernelCode> kernels;
  size_t next = 0;
  for (ImageBuilder& builder : builders) {
    kernels.push_back(builder.finish(std::span(modules).subspan(next, builder.sources().size())));
    next += builder.sources().size();
  }
  return kernels;
}

}  // namespace taper::detail::cuda
