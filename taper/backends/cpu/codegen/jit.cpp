#include "taper/backends/cpu/codegen/jit.h"

#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/Verifier.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Passes/PassBuilder.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/TargetParser/Host.h>

#include <map>

#include "taper/core/base/fail.h"
#include "taper/core/base/mutex.h"

namespace taper::detail::cpu {
namespace {

constexpr std::string_view entry_symbol = "kernel";

// The IR arrives vectorized and with its loops in final form, so cleaning up is all that is left.
constexpr std::string_view pipeline =
    "mem2reg,early-cse,instcombine<no-verify-fixpoint>,simplifycfg,loop-mssa(licm)";

void check(llvm::Error error) {
  if (error) fail<InternalError>("LLVM failed: {}", llvm::toString(std::move(error)));
}

// Asking the CPU takes a trip to the hypervisor in a virtual machine.
llvm::StringRef host_cpu() {
  static const llvm::StringRef name = llvm::sys::getHostCPUName();
  return name;
}

// A target machine serves one thread at a time, and is slow to set up.
class MachinePool {
 public:
  static MachinePool& instance() {
    static MachinePool pool;
    return pool;
  }

  std::unique_ptr<llvm::TargetMachine> take(const Isa& isa) {
    const std::scoped_lock lock(mutex_);
    if (auto idle = idle_.extract(isa.name)) return std::move(idle.mapped());
    const llvm::Triple triple(llvm::sys::getProcessTriple());
    std::string problem;
    const llvm::Target* target = llvm::TargetRegistry::lookupTarget(triple, problem);
    if (target == nullptr) fail<InternalError>("LLVM failed: {}", problem);
    llvm::TargetOptions options;
    options.AllowFPOpFusion = llvm::FPOpFusion::Strict;
    return std::unique_ptr<llvm::TargetMachine>(
        target->createTargetMachine(triple, isa.llvm_cpu, isa.llvm_features, options,
                                    llvm::Reloc::PIC_, llvm::CodeModel::Small));
  }

  void put_back(const Isa& isa, std::unique_ptr<llvm::TargetMachine> machine) {
    const std::scoped_lock lock(mutex_);
    idle_.emplace(isa.name, std::move(machine));
  }

 private:
  MachinePool() {
    llvm::InitializeNativeTarget();
    llvm::InitializeNativeTargetAsmPrinter();
  }

  Mutex mutex_;
  std::multimap<std::string_view, std::unique_ptr<llvm::TargetMachine>> idle_;
};

llvm::Function& declare_entry(llvm::Module& module) {
  llvm::LLVMContext& context = module.getContext();
  llvm::Type* pointer = llvm::PointerType::getUnqual(context);
  llvm::Type* word = llvm::Type::getInt64Ty(context);
  llvm::FunctionType* type = llvm::FunctionType::get(
      llvm::Type::getVoidTy(context), {pointer, pointer, word, word, pointer}, false);
  llvm::Function* function =
      llvm::Function::Create(type, llvm::Function::ExternalLinkage, entry_symbol, module);
  function->setDoesNotThrow();
  return *function;
}

void optimize(llvm::Function& function, llvm::TargetMachine& machine) {
  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager call_graphs;
  llvm::ModuleAnalysisManager modules;
  llvm::PassBuilder builder(&machine);
  builder.registerLoopAnalyses(loops);
  builder.registerFunctionAnalyses(functions);
  builder.registerModuleAnalyses(modules);
  builder.crossRegisterProxies(loops, functions, call_graphs, modules);
  llvm::FunctionPassManager passes;
  check(builder.parsePassPipeline(passes, pipeline));
  passes.run(function, functions);
}

std::string emit_object(llvm::Module& module, llvm::TargetMachine& machine) {
  llvm::SmallString<0> object;
  llvm::raw_svector_ostream out(object);
  llvm::legacy::PassManager passes;
  llvm::MCContext* context = nullptr;
  ensure(!machine.addPassesToEmitMC(passes, context, out), "LLVM can emit objects for the host");
  passes.run(module);
  return std::string(object);
}

}  // namespace

std::string describe_target(const Isa& isa) {
  return fmt::format("{} tuned for {}", isa.name, std::string_view(host_cpu()));
}

std::string compile_object(const Routine& routine, const Isa& isa) {
  std::unique_ptr<llvm::TargetMachine> machine = MachinePool::instance().take(isa);
  llvm::LLVMContext context;
  context.setDiscardValueNames(true);
  llvm::Module module("kernel", context);
  module.setTargetTriple(machine->getTargetTriple());
  module.setDataLayout(machine->createDataLayout());

  llvm::Function& function = declare_entry(module);
  routine.emit(function, isa);
  function.addFnAttr("tune-cpu", host_cpu());
  function.addFnAttr("prefer-vector-width", std::to_string(8 * isa.register_bytes));
  std::string problems;
  if (llvm::raw_string_ostream out(problems); llvm::verifyFunction(function, &out)) {
    fail<InternalError>("generated invalid LLVM IR: {}\n{}", problems, routine.text);
  }
  optimize(function, *machine);
  std::string object = emit_object(module, *machine);
  MachinePool::instance().put_back(isa, std::move(machine));
  return object;
}

}  // namespace taper::detail::cpu
