include "mlir/IR/OpBase.td"
include "mlir/Interfaces/ControlFlowInterfaces.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Graph_Dialect : Dialect {
  let name = "graph";
  let cppNamespace = "::waferloom::graph";
  let summary = "Whole-tensor ops";
  let description = [{
    A training step is a module of pure `func.func` entry points over statically shaped tensors. Element-wise
    arithmetic is upstream `arith` and `math`. The passes reduce everything to `map`, `product` and `lookup`.

    Every argument and result has a `graph.name`: the external-memory tensor that it is read from or stored to.
    `graph.batch` marks an argument that belongs to the batch, and `graph.add` a result that is added to what is stored.
    A product with a `graph.nonzero` share skips its other weights, and one with a `graph.routed` share its other tokens.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect", "::mlir::func::FuncDialect", "::mlir::math::MathDialect"];
  let hasRegionArgAttrVerify = 1;
  let hasRegionResultAttrVerify = 1;
}

def Graph_Tensor : StaticShapeTensorOf<[F32, I1, I32, I64]>;
def Graph_FloatTensor : StaticShapeTensorOf<[F32]>;
def Graph_IndexTensor : StaticShapeTensorOf<[I64]>;

def Graph_StructuredOp : OpInterface<"StructuredOp"> {
  let cppNamespace = "::waferloom::graph";
  let description = "An op whose dimensions relate by an einsum. These are the ops that become kernels.";
  let methods = [InterfaceMethod<"The einsum as text.", "::llvm::StringRef", "getEinsum">];
  let extraClassDeclaration = [{
    Einsum relation();
    void setRelation(const Einsum& einsum);
    Computation computation();
  }];
}

class Graph_Op<string mnemonic, list<Trait> traits = []> : Op<Graph_Dialect, mnemonic, traits # [Pure]> {
  let hasVerifier = 1;
}

// ---- Structured ops ----

def Graph_MapOp : Graph_Op<"map", [Graph_StructuredOp, IsolatedFromAbove, SingleBlock]> {
  let summary = "Runs a scalar body at every point of an iteration space";
  let description = [{
    A result that lacks a dimension is the sum over it, or with `max` the maximum.
  }];
  let arguments = (ins StrAttr:$einsum, Variadic<Graph_Tensor>:$inputs, UnitAttr:$takesMax);
  let results = (outs Variadic<Graph_Tensor>:$results);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    (`max` $takesMax^)? $einsum ` ` `(` $inputs `)` attr-dict-with-keyword `:` functional-type($inputs, $results) $region
  }];
}

def Graph_YieldOp : Graph_Op<"yield", [Terminator, ReturnLike]> {
  let summary = "Ends a scalar body, or a block, with one value for each result";
  let arguments = (ins Variadic<AnyType>:$values);
  let assemblyFormat = "$values attr-dict `:` type($values)";
  let hasVerifier = 0;
}

def Graph_ProductOp : Graph_Op<"product", [Graph_StructuredOp]> {
  let summary = "Multiplies two tensors and sums over the dimensions that the result lacks";
  let arguments = (ins StrAttr:$einsum, Graph_FloatTensor:$left, Graph_FloatTensor:$right);
  let results = (outs Graph_FloatTensor:$result);
  let assemblyFormat = "$einsum ` ` `(` operands `)` attr-dict `:` functional-type(operands, results)";
}

def Graph_LookupOp : Graph_Op<"lookup", [Graph_StructuredOp]> {
  let summary = "A product whose left side is one-hot along `dim`, and is given by its indices";
  let description = [{
    With `dim` in the values it gathers rows (`"a,cb->ab" dim 2`, an embedding); with `dim` in the result it scatters
    and adds them (`"a,ab->cb" dim 2`, that embedding's gradient).
  }];
  let arguments = (ins StrAttr:$einsum, I32Attr:$dim, Graph_IndexTensor:$indices, Graph_FloatTensor:$values);
  let results = (outs Graph_FloatTensor:$result);
  let assemblyFormat = "$einsum `dim` $dim ` ` `(` operands `)` attr-dict `:` functional-type(operands, results)";
}

def Graph_IotaOp : Graph_Op<"iota"> {
  let summary = "Each element is its own row-major position; it is never stored";
  let results = (outs Graph_IndexTensor:$result);
  let assemblyFormat = "attr-dict `:` type($result)";
  let hasVerifier = 0;
}

// ---- What the passes add to save SRAM ----

def Graph_BlocksOp : Graph_Op<"blocks", [NoRegionArguments, SingleBlock]> {
  let summary = "Works through one dimension in `count` blocks of `size`, and with a second region through the rest";
  let description = [{
    Each result is the `sum` or `max` of what the blocks yield, or those side by side (`join`). With `samples`, the
    blocks are micro-batches: the op has the wafer, and all that is outside it stays beside external memory.
  }];
  let arguments = (ins I64Attr:$count, I64Attr:$size, StrArrayAttr:$merges, UnitAttr:$samples);
  let results = (outs Variadic<Graph_Tensor>:$results);
  let regions = (region VariadicRegion<SizedRegion<1>>:$bodies);
  let assemblyFormat = "$count `of` $size (`samples` $samples^)? $merges attr-dict-with-keyword `:` type($results) $bodies";
  let extraClassDeclaration = [{
    /// Absent for a result that is joined.
    std::optional<Combine> combineOf(unsigned result);
    /// Of a result that is joined.
    int joinedDimOf(unsigned result);
    int64_t roundsOf(::mlir::Region& body) { return body.getRegionNumber() == 0 ? static_cast<int64_t>(getCount()) : 1; }
    int64_t firstOf(::mlir::Region& body) { return body.getRegionNumber() == 0 ? 0 : static_cast<int64_t>(getCount() * getSize()); }
  }];
}

def Graph_TakeOp : Graph_Op<"take", [HasParent<"BlocksOp">, SameOperandsAndResultElementType]> {
  let summary = "The block in hand, of a tensor from outside";
  let arguments = (ins Graph_Tensor:$input, I32Attr:$dim);
  let results = (outs Graph_Tensor:$result);
  let assemblyFormat = "$input `dim` $dim attr-dict `:` type($input) `->` type($result)";
}

def Graph_SpillOp : Graph_Op<"spill", [SameOperandsAndResultType]> {
  let summary = "The same tensor in external memory. It leaves as soon as it exists, and has arrived by this op";
  let description = "With `blockwise` its input is a result of `blocks`, each of which leaves by itself.";
  let arguments = (ins Graph_Tensor:$input, UnitAttr:$blockwise);
  let results = (outs Graph_Tensor:$result);
  let assemblyFormat = "(`blockwise` $blockwise^)? $input attr-dict `:` type($result)";
  let hasVerifier = 0;
}

def Graph_FetchOp : Graph_Op<"fetch", [SameOperandsAndResultType]> {
  let summary = "A spilled tensor back in SRAM, as its `grid.placement` says. It sets off here, and is awaited when used";
  let arguments = (ins Graph_Tensor:$input);
  let results = (outs Graph_Tensor:$result);
  let assemblyFormat = "$input attr-dict `:` type($result)";
  let hasVerifier = 0;
}

// ---- Element-wise ops that upstream lacks ----

def Graph_RoundOp : Graph_Op<"round", ElementwiseMappable.traits # [SameOperandsAndResultType]> {
  let summary = "The nearest value of a narrower format, held in f32; for tensors, and in a scalar body";
  let arguments = (ins AnyTypeOf<[F32, Graph_FloatTensor]>:$input, I32Attr:$exponentBits, I32Attr:$mantissaBits);
  let results = (outs AnyTypeOf<[F32, Graph_FloatTensor]>:$result);
  let assemblyFormat = "$input `exponent` $exponentBits `mantissa` $mantissaBits attr-dict `:` type($result)";
  let extraClassDeclaration = "FloatFormat format();";
}

// ---- Changes of shape ----

def Graph_ReshapeOp : Graph_Op<"reshape", [SameOperandsAndResultElementType]> {
  let summary = "The same elements in the same order, under another shape";
  let arguments = (ins Graph_Tensor:$input);
  let results = (outs Graph_Tensor:$result);
  let assemblyFormat = "$input attr-dict `:` type($input) `->` type($result)";
  let hasFolder = 1;
}

def Graph_BroadcastOp : Graph_Op<"broadcast", [SameOperandsAndResultElementType]> {
  let summary = "Transposes and repeats: input dimension i becomes result dimension `dims[i]`";
  let arguments = (ins Graph_Tensor:$input, DenseI32ArrayAttr:$dims);
  let results = (outs Graph_Tensor:$result);
  let assemblyFormat = "$input $dims attr-dict `:` type($input) `->` type($result)";
}

def Graph_ReduceOp : Graph_Op<"reduce"> {
  let summary = "The sum, or the maximum, over `dims`, which the result lacks";
  let arguments = (ins Graph_FloatTensor:$input, DenseI32ArrayAttr:$dims, UnitAttr:$takesMax);
  let results = (outs Graph_FloatTensor:$result);
  let assemblyFormat = "(`max` $takesMax^)? $input $dims attr-dict `:` type($input) `->` type($result)";
}

// ---- Composite ops, which wl-decompose expands ----

def Graph_SoftmaxOp : Graph_Op<"softmax", [AllTypesMatch<["input", "result"]>]> {
  let summary = "Softmax, or its logarithm, along `dim`; with `safe`, a row of minus infinity gives zeros";
  let arguments = (ins Graph_FloatTensor:$input, I32Attr:$dim, UnitAttr:$log, UnitAttr:$safe);
  let results = (outs Graph_FloatTensor:$result);
  let assemblyFormat = "oilist(`log` $log | `safe` $safe) $input `dim` $dim attr-dict `:` type($result)";
}

def Graph_SoftmaxGradOp : Graph_Op<"softmax_grad", [AllTypesMatch<["gradient", "output", "result"]>]> {
  let summary = "The gradient of a softmax's input, from its output and that output's gradient";
  let arguments = (ins Graph_FloatTensor:$gradient, Graph_FloatTensor:$output, I32Attr:$dim, UnitAttr:$log);
  let results = (outs Graph_FloatTensor:$result);
  let assemblyFormat = "(`log` $log^)? operands `dim` $dim attr-dict `:` type($result)";
}

def Graph_ArgmaxOp : Graph_Op<"argmax"> {
  let summary = "The first position of the maximum along `dim`";
  let arguments = (ins Graph_FloatTensor:$input, I32Attr:$dim);
  let results = (outs Graph_IndexTensor:$result);
  let assemblyFormat = "$input `dim` $dim attr-dict `:` type($input) `->` type($result)";
}

def Graph_RandomOp : Graph_Op<"random"> {
  let summary = "Uniform numbers in (0, 1) that depend only on `key` and each element's position";
  let arguments = (ins 0DTensorOf<[I64]>:$key);
  let results = (outs Graph_FloatTensor:$result);
  let assemblyFormat = "$key attr-dict `:` type($key) `->` type($result)";
  let hasVerifier = 0;
}
