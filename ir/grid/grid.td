include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/OpBase.td"
include "mlir/IR/SymbolInterfaces.td"

def Grid_Dialect : Dialect {
  let name = "grid";
  let cppNamespace = "::waferloom::grid";
  let summary = "Kernels on rectangles of processing elements (PEs), and every movement between them";
  let description = [{
    Ops read and write buffers. A buffer stands for a whole tensor; its layout says which part each PE holds.
    The attributes wrap the plain types of ir/program/, where their meaning is documented.
  }];
  let dependentDialects = ["::waferloom::graph::GraphDialect"];
  let useDefaultAttributePrinterParser = 1;
  let useDefaultTypePrinterParser = 1;
}

def Grid_Handle : TypeDef<Grid_Dialect, "Handle"> {
  let mnemonic = "buffer";
  let summary = "A buffer; the op that declares it gives its shape and layout";
}

class Grid_Attr<string name, string attrMnemonic, string plainType> : AttrDef<Grid_Dialect, name> {
  let mnemonic = attrMnemonic;
  let parameters = (ins plainType:$value);
  let hasCustomAssemblyFormat = 1;
}

// <7x5 at (0, 0), x [2], y [0] spread 13 partial sum>
def Grid_LayoutAttr : Grid_Attr<"Layout", "layout", "::waferloom::Layout">;
// <16x30xf32>, or in SRAM <16x30xf32, 7x5 at (0, 0), x [1], y [], window dim 0 size 4 slots 2> or <..., y [], copies 3>
def Grid_TensorAttr : Grid_Attr<"Tensor", "tensor", "::waferloom::BufferType">;
// <dim 1 size 4 within [0] ahead 1>
def Grid_SliceAttr : Grid_Attr<"Slice", "slice", "::waferloom::Slice">;

class Grid_Op<string mnemonic, list<Trait> traits = []> : Op<Grid_Dialect, mnemonic, traits>;

def Grid_ProgramOp : Grid_Op<"program", [IsolatedFromAbove, NoRegionArguments, NoTerminator, SingleBlock, Symbol]> {
  let summary = "An entry point, for PEs with `sram` bytes each, of which the first `code` hold code";
  let description = [{
    Its verifier refuses a program in which a PE reads what it does not hold, something is read before it has arrived,
    live buffers overlap, or SRAM overflows.
  }];
  let arguments = (ins SymbolNameAttr:$sym_name, I64Attr:$sramBytes, DefaultValuedAttr<I64Attr, "0">:$codeBytes);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "$sym_name `sram` $sramBytes (`code` $codeBytes^)? attr-dict-with-keyword $region";
  let hasRegionVerifier = 1;
}

// ---- Buffers ----

def Grid_AllocOp : Grid_Op<"alloc"> {
  let summary = "A buffer in SRAM, at the same address in every PE of its rectangle";
  let arguments = (ins Grid_TensorAttr:$tensor, OptionalAttr<StrAttr>:$name, OptionalAttr<I64Attr>:$address);
  let results = (outs Grid_Handle:$buffer);
  let assemblyFormat = "($name^)? ` ` `` $tensor (`at` $address^)? attr-dict";
}

def Grid_ExternalOp : Grid_Op<"external"> {
  let summary = "A buffer in external memory; with a name it outlives the program, and others can use it";
  let arguments = (ins Grid_TensorAttr:$tensor, OptionalAttr<StrAttr>:$name);
  let results = (outs Grid_Handle:$buffer);
  let assemblyFormat = "($name^)? ` ` `` $tensor attr-dict";
}

def Grid_IotaOp : Grid_Op<"iota"> {
  let summary = "Row-major positions, which any map can read without holding them";
  let arguments = (ins Grid_TensorAttr:$tensor);
  let results = (outs Grid_Handle:$buffer);
  let assemblyFormat = "` ` `` $tensor attr-dict";
}

def Grid_PartOp : Grid_Op<"part"> {
  let summary = "A block of another buffer. It starts at `first`, and moves on in each round of the repeat around it";
  let description = "Movements take parts of any buffer, and maps read parts of an iota. It has its whole's layout.";
  let arguments = (ins Grid_Handle:$whole, Grid_TensorAttr:$tensor, I32Attr:$dim, I64Attr:$first);
  let results = (outs Grid_Handle:$buffer);
  let assemblyFormat = "` ` `` $tensor `of` $whole `dim` $dim `first` $first attr-dict";
}

// ---- Kernels ----
// Each is the graph op of the same name. `on` spreads its iteration space over a rectangle; without it the kernel runs
// beside external memory. With `slice`, an output that lacks the sliced dimension is combined over the loop.

class Grid_KernelOp<string mnemonic, dag own, string ownFormat, string tail = "", list<Trait> traits = []>
    : Grid_Op<mnemonic, traits # [AttrSizedOperandSegments]> {
  let arguments = !con((ins StrAttr:$einsum, Variadic<Grid_Handle>:$inputs, Variadic<Grid_Handle>:$outputs,
                            OptionalAttr<Grid_LayoutAttr>:$placement, OptionalAttr<Grid_SliceAttr>:$slice), own);
  let assemblyFormat = ownFormat # [{
    ` ` `(` $inputs `)` `->` `(` $outputs `)` (`on` ` ` `` $placement^)? (`slice` ` ` `` $slice^)? attr-dict-with-keyword
  }] # tail;
}

def Grid_ProductOp : Grid_KernelOp<"product", (ins), "$einsum">;
def Grid_LookupOp : Grid_KernelOp<"lookup", (ins I32Attr:$dim), "$einsum `dim` $dim">;
def Grid_MapOp : Grid_KernelOp<"map", (ins UnitAttr:$takesMax), "(`max` $takesMax^)? $einsum", "$region",
                               [IsolatedFromAbove, SingleBlock]> {
  let regions = (region SizedRegion<1>:$region);
}

// ---- Movements ----
// With `async` the destination must not be used, nor the source changed, until a `grid.wait` on the destination.
// A `background` stream lets others pass. With a `density`, only that share of the elements takes time to travel.
// Elements go along their source's row and then along columns, or in a `columns_first` reshard the other way round.

class Grid_MovementOp<string mnemonic, string what> : Grid_Op<mnemonic> {
  let summary = what;
  let arguments = (ins Grid_Handle:$source, Grid_Handle:$destination, OptionalAttr<Grid_SliceAttr>:$slice,
                       UnitAttr:$async, UnitAttr:$add, UnitAttr:$background, OptionalAttr<F64Attr>:$density,
                       UnitAttr:$columnsFirst);
  let assemblyFormat = [{
    oilist(`async` $async | `add` $add | `background` $background | `columns_first` $columnsFirst)
    $source `->` $destination (`slice` ` ` `` $slice^)? attr-dict
  }];
}

def Grid_StreamOp : Grid_MovementOp<"stream", "From external memory down the columns; how weights and batches arrive">;
def Grid_SpillOp : Grid_MovementOp<"spill", "Up the columns to external memory, combining partial results on the way">;
def Grid_BroadcastOp : Grid_MovementOp<"broadcast", "Copies tiles to the PEs of a larger rectangle">;
def Grid_GatherOp : Grid_MovementOp<"gather", "Gives each PE the tiles of others in its row or column">;
def Grid_ReduceOp : Grid_MovementOp<"reduce", "Combines partial results, leaving them split or replicated">;
def Grid_ReshardOp : Grid_MovementOp<"reshard", "From any complete layout to any other, on any rectangle">;

def Grid_WaitOp : Grid_Op<"wait"> {
  let summary = "Completes the oldest asynchronous movement into a buffer, or all but the `leaving` latest";
  let arguments = (ins Grid_Handle:$buffer, OptionalAttr<I64Attr>:$leaving);
  let assemblyFormat = "$buffer (`leaving` $leaving^)? attr-dict";
}

// ---- Control ----

def Grid_LoopOp : Grid_Op<"loop", [NoRegionArguments, NoTerminator, SingleBlock]> {
  let summary = "Runs its body once for each of `count` slices; a slice past the last is skipped";
  let arguments = (ins I64Attr:$count);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "$count attr-dict-with-keyword $region";
}

def Grid_RepeatOp : Grid_Op<"repeat", [NoRegionArguments, NoTerminator, SingleBlock]> {
  let summary = "Runs its body `count` times, while the parts declared in it move on; with `samples`, as micro-batches";
  let arguments = (ins I64Attr:$count, OptionalAttr<I64Attr>:$samples);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "$count (`samples` $samples^)? attr-dict-with-keyword $region";
}

def Grid_PhaseOp : Grid_Op<"phase"> {
  let summary = "Makes the rounds of a repeat overlap: what follows, up to the next phase, runs `lag` ticks late";
  let description = [{
    In tick t, each phase runs its round t - lag, in the order of the turns. A phase waits only for earlier ones that
    need its PEs or links, and those of one turn share none. The results are those of running the rounds one by one.
    So a buffer that passes from one phase to another needs a copy for each round that begins meanwhile.

    A `draft` has no effect. It tells wl-route-stages where a phase is to begin.
  }];
  let arguments = (ins I64Attr:$lag, I64Attr:$turn, UnitAttr:$draft);
  let assemblyFormat = "(`draft` $draft^)? `lag` $lag `turn` $turn attr-dict";
  let extraClassDeclaration = [{
    Phase phase() { return {static_cast<int64_t>(getLag()), static_cast<int64_t>(getTurn())}; }
  }];
}

def Grid_ParallelOp : Grid_Op<"parallel", [NoRegionArguments, NoTerminator, SingleBlock]> {
  let summary = "Runs its regions at the same time, on disjoint rectangles";
  let regions = (region VariadicRegion<SizedRegion<1>>:$branches);
  let assemblyFormat = "attr-dict-with-keyword $branches";
}
