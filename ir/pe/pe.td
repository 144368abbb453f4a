include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/OpBase.td"
include "mlir/IR/SymbolInterfaces.td"

def Pe_Dialect : Dialect {
  let name = "pe";
  let cppNamespace = "::waferloom::pe";
  let summary = "What each processing element (PE) does, and how each router is set";
  let description = [{
    Buffers and kernels are the grid dialect's. The attributes wrap the plain types of ir/program/pe_program.h, and
    docs/pe-dialect.md is the reference.
  }];
  let dependentDialects = ["::waferloom::grid::GridDialect"];
  let useDefaultAttributePrinterParser = 1;
}

class Pe_Attr<string name, string attrMnemonic, string plainType> : AttrDef<Pe_Dialect, name> {
  let mnemonic = attrMnemonic;
  let parameters = (ins plainType:$value);
  let hasCustomAssemblyFormat = 1;
}

// (0:8:2, 0), (3, 1:4)
def Pe_PesAttr : Pe_Attr<"Pes", "pes", "::waferloom::pe::PeSet">;
// [ramp -> west for 64, east -> west + ramp]
def Pe_StepsAttr : Pe_Attr<"Steps", "steps", "::std::vector<::waferloom::pe::RouteStep>">;
// All of a vector instruction but its opcode and task. Its buffers are numbers of the op's operands.
def Pe_VectorAttr : Pe_Attr<"Vector", "vector", "::waferloom::pe::Vector">;

class Pe_Op<string mnemonic, list<Trait> traits = []> : Op<Pe_Dialect, mnemonic, traits>;

class Pe_RegionOp<string mnemonic, list<Trait> traits = []>
    : Pe_Op<mnemonic, traits # [NoRegionArguments, NoTerminator, SingleBlock]> {
  let regions = (region SizedRegion<1>:$region);
}

def Pe_ProgramOp : Pe_RegionOp<"program", [IsolatedFromAbove, Symbol, SymbolTable]> {
  let summary = "Buffers, kernels, routes and code for a rectangle of PEs, whose first `code` bytes of SRAM hold code";
  let description = [{
    Its verifier checks only what stands where. The rest depends on a wafer, and is checked by `wl-verify-pe`.
  }];
  let arguments = (ins SymbolNameAttr:$sym_name, ConfinedAttr<DenseI64ArrayAttr, [DenseArrayCount<2>]>:$size,
                       DefaultValuedAttr<I64Attr, "0">:$codeBytes);
  let assemblyFormat = "$sym_name `on` custom<DimensionList>($size) (`code` $codeBytes^)? attr-dict-with-keyword $region";
  let hasRegionVerifier = 1;
}

def Pe_KernelOp : Pe_RegionOp<"kernel", [Symbol]> {
  let summary = "Names one grid.map, grid.product or grid.lookup, for code to call";
  let arguments = (ins SymbolNameAttr:$sym_name);
  let assemblyFormat = "$sym_name attr-dict-with-keyword $region";
}

def Pe_RouteOp : Pe_Op<"route"> {
  let summary = "Where the routers of some PEs take a colour from, and where they send it";
  let arguments = (ins I32Attr:$color, Pe_PesAttr:$pes, Pe_StepsAttr:$steps);
  let assemblyFormat = "`color` $color `on` ` ` `` $pes ` ` `` $steps attr-dict";
}

def Pe_CodeOp : Pe_RegionOp<"code", [SymbolTable]> {
  let summary = "The tasks of some PEs; the first starts by itself";
  let arguments = (ins Pe_PesAttr:$pes);
  let assemblyFormat = "`on` ` ` `` $pes attr-dict-with-keyword $region";
}

def Pe_TaskOp : Pe_RegionOp<"task", [Symbol]> {
  let summary = "Instructions that run in order, with no other task in between";
  let arguments = (ins SymbolNameAttr:$sym_name);
  let assemblyFormat = "$sym_name attr-dict-with-keyword $region";
}

// ---- Instructions ----

// pe.add color 1, %x[0:64] -> color 0 async 2 then @done
class Pe_VectorOp<string name, string what> : Pe_Op<name> {
  let summary = what;
  let arguments = (ins Variadic<AnyType>:$buffers, Pe_VectorAttr:$vector, OptionalAttr<FlatSymbolRefAttr>:$then);
  let assemblyFormat = "`` custom<Vector>($buffers, type($buffers), $vector) (`then` $then^)? attr-dict";
}

def Pe_CopyOp : Pe_VectorOp<"copy", "a; with a colour, it sends or receives">;
def Pe_AddOp : Pe_VectorOp<"add", "a + b">;
def Pe_MulOp : Pe_VectorOp<"mul", "a b">;
def Pe_MaxOp : Pe_VectorOp<"max", "The greater of a and b">;
def Pe_FmaOp : Pe_VectorOp<"fma", "a b + c">;

def Pe_CallOp : Pe_Op<"call"> {
  let summary = "Runs this PE's share of a kernel, or of one slice of it";
  let arguments = (ins FlatSymbolRefAttr:$kernel, DefaultValuedAttr<I64Attr, "0">:$slice);
  let assemblyFormat = "$kernel (`slice` $slice^)? attr-dict";
}

def Pe_WaitOp : Pe_Op<"wait"> {
  let summary = "Holds the task until a microthread is idle";
  let arguments = (ins I32Attr:$microthread);
  let assemblyFormat = "$microthread attr-dict";
}

def Pe_ActivateOp : Pe_Op<"activate"> {
  let summary = "Lets a later task run once this one has ended";
  let arguments = (ins FlatSymbolRefAttr:$then);
  let assemblyFormat = "$then attr-dict";
}

def Pe_BarrierOp : Pe_Op<"barrier"> {
  let summary = "Holds a port until every port with code has reached one";
  let assemblyFormat = "attr-dict";
}

def Pe_RepeatOp : Pe_RegionOp<"repeat"> {
  let summary = "Runs its body `count` times";
  let arguments = (ins I64Attr:$count);
  let assemblyFormat = "$count attr-dict-with-keyword $region";
}
