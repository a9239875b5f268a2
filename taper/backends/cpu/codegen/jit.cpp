#include "taper/backends/cpu/codegen/jit.h"

#include <llvm/ExecutionEngine/Orc/AbsoluteSymbols.h>
#include <llvm/ExecutionEngine/Orc/CompileUtils.h>
#include <llvm/ExecutionEngine/Orc/JITTargetMachineBuilder.h>
#include <llvm/ExecutionEngine/Orc/ObjectLinkingLayer.h>
#include <llvm/ExecutionEngine/Orc/SelfExecutorProcessControl.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/Verifier.h>
#include <llvm/Passes/PassBuilder.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/TargetParser/Host.h>

#include <map>

#include "taper/backends/cpu/codegen/math_library.h"
#include "taper/core/base/fail.h"
#include "taper/core/base/mutex.h"

namespace taper::detail::cpu {
namespace {

namespace orc = llvm::orc;

constexpr std::string_view entry_symbol = "kernel";

// The IR arrives vectorized and with its loops in final form, so cleaning up is all that is left.
constexpr std::string_view pipeline =
    "mem2reg,early-cse,instcombine<no-verify-fixpoint>,simplifycfg,loop-mssa(licm)";

void check(llvm::Error error) {
  if (error) fail<InternalError>("LLVM failed: {}", llvm::toString(std::move(error)));
}

template <class T>
T check(llvm::Expected<T> result) {
  check(result.takeError());
  return std::move(*result);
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

  std::unique_ptr<llvm::TargetMachine> take(Isa isa) {
    const std::scoped_lock lock(mutex_);
    if (auto idle = idle_.extract(isa)) return std::move(idle.mapped());
    constexpr std::array levels = {"x86-64-v2", "x86-64-v3", "x86-64-v4"};
    orc::JITTargetMachineBuilder builder{llvm::Triple(llvm::sys::getProcessTriple())};
    builder.setCPU(levels.at(static_cast<size_t>(isa)))
        .setRelocationModel(llvm::Reloc::PIC_)
        .setCodeModel(llvm::CodeModel::Small);
    // Otherwise LLVM expands each AVX2 gather into a branch per lane.
    if (isa == Isa::Avx2) builder.setFeatures("+fast-gather");
    builder.getOptions().AllowFPOpFusion = llvm::FPOpFusion::Strict;
    return check(builder.createTargetMachine());
  }

  void put_back(Isa isa, std::unique_ptr<llvm::TargetMachine> machine) {
    const std::scoped_lock lock(mutex_);
    idle_.emplace(isa, std::move(machine));
  }

 private:
  MachinePool() {
    llvm::InitializeNativeTarget();
    llvm::InitializeNativeTargetAsmPrinter();
  }

  Mutex mutex_;
  std::multimap<Isa, std::unique_ptr<llvm::TargetMachine>> idle_;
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

// Each kernel is a library of its own, whose resource tracker owns its memory. So all can have
// one entry symbol, and the same kernel can be loaded again while it is being freed.
class Linker {
 public:
  static Linker& instance() {
    static auto* linker = new Linker;  // Leaked, so that static objects may hold kernels.
    return *linker;
  }

  orc::JITDylib& create_library() {
    const std::scoped_lock lock(mutex_);
    orc::JITDylib& library = session_.createBareJITDylib(std::to_string(library_count_++));
    library.addToLinkOrder(externals_);
    return library;
  }

  KernelEntry link(orc::JITDylib& library, std::string_view object) {
    const std::scoped_lock lock(mutex_);
    check(layer_.add(library, llvm::MemoryBuffer::getMemBufferCopy(object)));
    return check(session_.lookup({&library}, entry_symbol)).getAddress().toPtr<KernelEntry>();
  }

  void remove(orc::JITDylib& library) noexcept {
    const std::scoped_lock lock(mutex_);
    llvm::consumeError(session_.removeJITDylib(library));
  }

 private:
  Linker()
      : session_(check(orc::SelfExecutorProcessControl::Create(
            nullptr, std::make_unique<orc::InPlaceTaskDispatcher>()))),
        layer_(session_),
        externals_(session_.createBareJITDylib("externals")) {
    orc::SymbolMap symbols;
    for (const auto& [symbol, address] : external_functions()) {
      symbols[session_.intern(symbol)] = {orc::ExecutorAddr::fromPtr(address),
                                          llvm::JITSymbolFlags::Exported};
    }
    check(externals_.define(orc::absoluteSymbols(std::move(symbols))));
  }

  Mutex mutex_;
  orc::ExecutionSession session_;
  orc::ObjectLinkingLayer layer_;
  orc::JITDylib& externals_;
  int64_t library_count_ = 0;
};

struct LinkedCode : MachineCode {
  LinkedCode() = default;
  LinkedCode(const LinkedCode&) = delete;
  LinkedCode& operator=(const LinkedCode&) = delete;
  ~LinkedCode() { linker.remove(library); }

  Linker& linker = Linker::instance();
  orc::JITDylib& library = linker.create_library();
};

}  // namespace

std::string describe_target(Isa isa) {
  return fmt::format("{} tuned for {}", name_of(isa), std::string_view(host_cpu()));
}

std::string compile_object(const Routine& routine, Isa isa) {
  std::unique_ptr<llvm::TargetMachine> machine = MachinePool::instance().take(isa);
  llvm::LLVMContext context;
  context.setDiscardValueNames(true);
  llvm::Module module("kernel", context);
  module.setTargetTriple(machine->getTargetTriple());
  module.setDataLayout(machine->createDataLayout());

  llvm::Function& function = declare_entry(module);
  routine.emit(function, isa);
  function.addFnAttr("tune-cpu", host_cpu());
  function.addFnAttr("prefer-vector-width", std::to_string(8 * register_bytes(isa)));
  std::string problems;
  if (llvm::raw_string_ostream out(problems); llvm::verifyFunction(function, &out)) {
    fail<InternalError>("generated invalid LLVM IR: {}\n{}", problems, routine.text);
  }
  optimize(function, *machine);
  std::string object = check(orc::SimpleCompiler(*machine)(module))->getBuffer().str();
  MachinePool::instance().put_back(isa, std::move(machine));
  return object;
}

std::shared_ptr<const MachineCode> load_object(std::string_view object) {
  auto code = std::make_shared<LinkedCode>();
  code->object = object;
  code->entry = code->linker.link(code->library, object);
  return code;
}

}  // namespace taper::detail::cpu
