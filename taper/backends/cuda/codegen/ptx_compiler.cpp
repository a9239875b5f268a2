#include "taper/backends/cuda/codegen/ptx_compiler.h"

#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/Verifier.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Passes/PassBuilder.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Target/TargetMachine.h>
#include <omp.h>

#include <unordered_map>

#include "taper/backends/cpu/codegen/disk_cache.h"
#include "taper/backends/cpu/parallel.h"
#include "taper/backends/cuda/codegen/libdevice.h"
#include "taper/core/base/fail.h"
#include "taper/core/base/float_environment.h"
#include "taper/core/base/mutex.h"

namespace taper::detail::cuda {
namespace {

// The driver optimizes PTX again, so this only has to make it short.
constexpr std::string_view clean_up = "function(sroa,early-cse,simplifycfg)";
constexpr std::string_view inlining = "nvvm-reflect,always-inline,globaldce,";

std::unique_ptr<llvm::TargetMachine> make_ptx_machine() {
  const llvm::Triple triple("nvptx64-nvidia-cuda");
  static const llvm::Target* const target = [&] {
    LLVMInitializeNVPTXTargetInfo();
    LLVMInitializeNVPTXTarget();
    LLVMInitializeNVPTXTargetMC();
    LLVMInitializeNVPTXAsmPrinter();
    std::string ignored;
    return llvm::TargetRegistry::lookupTarget(triple, ignored);
  }();
  ensure(target != nullptr, "LLVM has the NVPTX target");
  llvm::TargetOptions options;
  // Each float instruction then names its rounding, which keeps the driver from fusing it too.
  options.AllowFPOpFusion = llvm::FPOpFusion::Strict;
  return std::unique_ptr<llvm::TargetMachine>(target->createTargetMachine(
      triple, "sm_80", "+ptx81", options, std::nullopt, std::nullopt, llvm::CodeGenOptLevel::Less));
}

void run_passes(llvm::Module& module, llvm::TargetMachine& machine, const std::string& pipeline) {
  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager call_graphs;
  llvm::ModuleAnalysisManager modules;
  llvm::PassBuilder builder(&machine);
  builder.registerLoopAnalyses(loops);
  builder.registerFunctionAnalyses(functions);
  builder.registerCGSCCAnalyses(call_graphs);
  builder.registerModuleAnalyses(modules);
  builder.crossRegisterProxies(loops, functions, call_graphs, modules);
  llvm::ModulePassManager passes;
  if (llvm::Error error = builder.parsePassPipeline(passes, pipeline))
    fail<InternalError>("LLVM failed: {}", llvm::toString(std::move(error)));
  passes.run(module, modules);
}

std::string compile_module(const PtxSource& source) {
  const std::unique_ptr<llvm::TargetMachine> machine = make_ptx_machine();
  llvm::LLVMContext context;
  llvm::Module module("kernel", context);
  module.setTargetTriple(machine->getTargetTriple());
  module.setDataLayout(machine->createDataLayout());
  source.emit(module);
  std::string problems;
  if (llvm::raw_string_ostream out(problems); llvm::verifyModule(module, &out)) {
    fail<InternalError>("generated invalid LLVM IR: {}\n{}", problems, source.text);
  }
  run_passes(module, *machine,
             fmt::format("{}{}", link_libdevice(module) ? inlining : "", clean_up));

  llvm::SmallString<0> ptx;
  llvm::raw_svector_ostream out(ptx);
  llvm::legacy::PassManager passes;
  ensure(!machine->addPassesToEmitFile(passes, out, nullptr, llvm::CodeGenFileType::AssemblyFile),
         "LLVM can write PTX");
  passes.run(module);
  return std::string(ptx);
}

std::string load_or_compile_ptx(const PtxSource& source, const cpu::DiskCache& disk) {
  const std::string key = "PTX\n" + source.text;
  if (std::optional<std::string> ptx = disk.find(key)) return std::move(*ptx);
  std::string ptx = compile_module(source);
  disk.insert(key, ptx);
  return ptx;
}

}  // namespace

std::vector<std::string> compile_to_ptx(std::span<const PtxSource> sources) {
  std::unordered_map<std::string_view, size_t> first_with_text;
  std::vector<size_t> distinct;
  for (size_t i = 0; i < sources.size(); ++i) {
    if (first_with_text.try_emplace(sources[i].text, i).second) distinct.push_back(i);
  }
  std::vector<std::string> results(sources.size());
  const ForkBlocker no_fork;
  const DefaultFloatEnvironment environment;  // LLVM folds constants with the C library.
  const cpu::DiskCache disk(cpu::DiskCache::default_root());
  cpu::for_each_task(omp_get_num_procs(), std::ssize(distinct), [&](int64_t task, int) {
    results[distinct[task]] = load_or_compile_ptx(sources[distinct[task]], disk);
  });
  for (size_t i = 0; i < sources.size(); ++i)
    results[i] = results[first_with_text[sources[i].text]];
  return results;
}

}  // namespace taper::detail::cuda
