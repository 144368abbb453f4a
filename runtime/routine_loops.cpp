// A routine gets two loop nests: a vectorised one for operands that are contiguous along the columns, which is the
// usual case, and a scalar one for any strides.
#include "runtime/routine_loops.h"

#include <llvm/IR/IRBuilder.h>

#include "simulator/routine_call.h"

namespace waferloom {
namespace {

class LoopEmitter {
 public:
  LoopEmitter(const Routine& routine, llvm::Function& point, const std::string& name)
      : routine_(routine), point_(point), context_(point.getContext()), builder_(context_) {
    point.setLinkage(llvm::GlobalValue::InternalLinkage);
    point.addFnAttr(llvm::Attribute::AlwaysInline);
    function_ = llvm::Function::Create(llvm::FunctionType::get(builder_.getVoidTy(), {builder_.getPtrTy()}, false),
                                       llvm::GlobalValue::ExternalLinkage, name, point.getParent());
  }

  void emit() {
    builder_.SetInsertPoint(newBlock());
    rows_ = field(offsetof(RoutineCall, rows));
    columns_ = field(offsetof(RoutineCall, columns));
    llvm::Value* contiguous = builder_.getTrue();
    for (const auto [index, declared] : llvm::enumerate(routine_.operands)) {
      const Operand& operand = operands_.emplace_back(
          declared, field(offsetof(RoutineCall, starts), index), field(offsetof(RoutineCall, rowStrides), index),
          field(offsetof(RoutineCall, columnStrides), index), builder_.CreateAlloca(builder_.getFloatTy()));
      if (operand.varies && operand.role != Role::Iota)
        contiguous = builder_.CreateAnd(contiguous, builder_.CreateICmpEQ(operand.columnStride, unitStride(operand)));
    }
    llvm::BasicBlock* fast = newBlock();
    llvm::BasicBlock* general = newBlock();
    builder_.CreateCondBr(contiguous, fast, general);
    for (llvm::BasicBlock* block : {fast, general}) {
      builder_.SetInsertPoint(block);
      emitLoop(rows_, {hint("llvm.loop.unroll.disable")}, [&](llvm::Value* row) { emitRow(row, block == fast); });
      builder_.CreateRetVoid();
    }
  }

 private:
  using Role = Routine::Role;

  struct Operand : Routine::Operand {
    llvm::Value* start;
    llvm::Value* rowStride;
    llvm::Value* columnStride;
    /// Where an output that combines along the columns keeps the row's running value.
    llvm::Value* accumulator;

    bool isInput() const { return role == Role::Input || role == Role::Iota; }
    bool accumulates() const { return role == Role::CombinedOutput && !varies; }
  };

  llvm::BasicBlock* newBlock() { return llvm::BasicBlock::Create(context_, "", function_); }

  llvm::Value* field(size_t offset, size_t index = 0) {
    return builder_.CreateLoad(
        builder_.getInt64Ty(),
        builder_.CreatePtrAdd(function_->getArg(0), builder_.getInt64(offset + index * sizeof(int64_t))));
  }

  llvm::Value* unitStride(const Operand& operand) {
    return operand.role == Role::Iota ? operand.columnStride : builder_.getInt64(byteSize(operand.element));
  }

  /// A boolean takes a byte.
  llvm::Type* storedType(const Operand& operand) {
    if (operand.element == ElementType::Float32) return builder_.getFloatTy();
    return builder_.getIntNTy(8 * byteSize(operand.element));
  }

  llvm::Metadata* hint(llvm::StringRef name, llvm::Metadata* value = nullptr) {
    llvm::SmallVector<llvm::Metadata*> parts = {llvm::MDString::get(context_, name)};
    if (value != nullptr) parts.push_back(value);
    return llvm::MDNode::get(context_, parts);
  }

  /// `count` is at least one.
  void emitLoop(llvm::Value* count, llvm::SmallVector<llvm::Metadata*> hints,
                llvm::function_ref<void(llvm::Value*)> body) {
    llvm::BasicBlock* before = builder_.GetInsertBlock();
    llvm::BasicBlock* loop = newBlock();
    builder_.CreateBr(loop);
    builder_.SetInsertPoint(loop);
    llvm::PHINode* index = builder_.CreatePHI(builder_.getInt64Ty(), 2);
    index->addIncoming(builder_.getInt64(0), before);
    body(index);
    llvm::Value* next = builder_.CreateNSWAdd(index, builder_.getInt64(1));
    index->addIncoming(next, builder_.GetInsertBlock());
    llvm::BasicBlock* after = newBlock();
    hints.insert(hints.begin(), nullptr);
    llvm::MDNode* loopId = llvm::MDNode::getDistinct(context_, hints);
    loopId->replaceOperandWith(0, loopId);
    builder_.CreateCondBr(builder_.CreateICmpSLT(next, count), loop, after)
        ->setMetadata(llvm::LLVMContext::MD_loop, loopId);
    builder_.SetInsertPoint(after);
  }

  /// A pointer, or for an iota the element itself.
  llvm::Value* advance(const Operand& operand, llvm::Value* position, llvm::Value* steps, llvm::Value* stride) {
    llvm::Value* offset = builder_.CreateNSWMul(steps, stride);
    return operand.role == Role::Iota ? builder_.CreateNSWAdd(position, offset)
                                      : builder_.CreateInBoundsPtrAdd(position, offset);
  }

  llvm::Value* load(const Operand& operand, llvm::Value* position, llvm::MDNode* accessGroup) {
    if (operand.role == Role::Iota) return position;
    llvm::LoadInst* value = builder_.CreateLoad(storedType(operand), position);
    value->setMetadata(llvm::LLVMContext::MD_access_group, accessGroup);
    return operand.element == ElementType::Bool ? builder_.CreateIsNotNull(value) : value;
  }

  llvm::Value* combine(llvm::Value* held, llvm::Value* value) {
    if (routine_.combine == Combine::Max) return builder_.CreateMaximum(held, value);
    llvm::FastMathFlags inAnyOrder;
    inAnyOrder.setAllowReassoc();
    return builder_.CreateFAddFMF(held, value, inAnyOrder);
  }

  void store(const Operand& operand, llvm::Value* position, llvm::Value* value, llvm::MDNode* accessGroup) {
    if (operand.role == Role::CombinedOutput) value = combine(load(operand, position, accessGroup), value);
    if (operand.element == ElementType::Bool) value = builder_.CreateZExt(value, storedType(operand));
    builder_.CreateStore(value, position)->setMetadata(llvm::LLVMContext::MD_access_group, accessGroup);
  }

  void emitRow(llvm::Value* row, bool contiguous) {
    llvm::Type* floatType = builder_.getFloatTy();
    llvm::Constant* identity = routine_.combine == Combine::Max ? llvm::ConstantFP::getInfinity(floatType, true)
                                                                : llvm::ConstantFP::getZero(floatType);
    std::vector<llvm::Value*> rowStarts;
    std::vector<llvm::Value*> arguments;
    for (const Operand& operand : operands_) {
      llvm::Value* start =
          operand.role == Role::Iota ? operand.start : builder_.CreateIntToPtr(operand.start, builder_.getPtrTy());
      llvm::Value* rowStart = rowStarts.emplace_back(advance(operand, start, row, operand.rowStride));
      if (operand.isInput()) arguments.push_back(operand.varies ? nullptr : load(operand, rowStart, nullptr));
      if (operand.accumulates()) builder_.CreateStore(identity, operand.accumulator);
    }

    // Columns are independent even where an output is also an input, which a run-time alias check would not see.
    llvm::MDNode* accesses = llvm::MDNode::getDistinct(context_, {});
    const auto count = [&](int value) { return llvm::ConstantAsMetadata::get(builder_.getInt32(value)); };
    llvm::SmallVector<llvm::Metadata*> hints = {hint("llvm.loop.parallel_accesses", accesses),
                                                hint("llvm.loop.unroll.disable")};
    if (!contiguous)
      hints.append({hint("llvm.loop.vectorize.width", count(1)), hint("llvm.loop.interleave.count", count(1))});

    emitLoop(columns_, hints, [&](llvm::Value* column) {
      const auto position = [&](size_t i) {
        const Operand& operand = operands_[i];
        if (operand.accumulates()) return operand.accumulator;
        if (!operand.varies) return rowStarts[i];
        return advance(operand, rowStarts[i], column, contiguous ? unitStride(operand) : operand.columnStride);
      };
      for (size_t i = 0; i < arguments.size(); ++i)
        if (operands_[i].varies) arguments[i] = load(operands_[i], position(i), accesses);
      llvm::Value* results = builder_.CreateCall(&point_, arguments);
      for (size_t i = arguments.size(); i < operands_.size(); ++i)
        store(operands_[i], position(i),
              results->getType()->isStructTy() ? builder_.CreateExtractValue(results, i - arguments.size()) : results,
              accesses);
    });

    for (const auto [operand, rowStart] : llvm::zip(operands_, rowStarts))
      if (operand.accumulates()) store(operand, rowStart, builder_.CreateLoad(floatType, operand.accumulator), nullptr);
  }

  const Routine& routine_;
  llvm::Function& point_;
  llvm::LLVMContext& context_;
  llvm::IRBuilder<> builder_;
  llvm::Function* function_;
  llvm::Value* rows_ = nullptr;
  llvm::Value* columns_ = nullptr;
  std::vector<Operand> operands_;
};

}  // namespace

void emitRoutineLoops(const Routine& routine, llvm::Function& point, const std::string& name) {
  LoopEmitter(routine, point, name).emit();
}

}  // namespace waferloom
