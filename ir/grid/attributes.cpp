// The textual form of the grid dialect's attributes.
#include <mlir/IR/DialectImplementation.h>

#include "ir/grid/ops.h"

namespace waferloom::grid {
namespace {

template <typename Integer>
mlir::ParseResult parseNamed(mlir::AsmParser& parser, llvm::StringRef name, Integer& value) {
  return mlir::failure(parser.parseKeyword(name) || parser.parseInteger(value));
}

mlir::ParseResult parseDims(mlir::AsmParser& parser, Dims& dims) {
  return parser.parseCommaSeparatedList(mlir::AsmParser::Delimiter::Square,
                                        [&] { return parser.parseInteger(dims.emplace_back()); });
}

/// What a slice and a window have in common.
mlir::ParseResult parseCut(mlir::AsmParser& parser, int& dim, int64_t& size, Dims& within) {
  return mlir::failure(parseNamed(parser, "dim", dim) || parseNamed(parser, "size", size) ||
                       (succeeded(parser.parseOptionalKeyword("within")) && parseDims(parser, within)));
}

void printCut(mlir::AsmPrinter& printer, const Slice& slice) {
  printer << "dim " << slice.dim << " size " << slice.size;
  if (slice.within.empty()) return;
  printer << " within [";
  llvm::interleaveComma(slice.within, printer);
  printer << ']';
}

mlir::ParseResult parseElement(mlir::AsmParser& parser, BufferType& type) {
  for (const FloatFormat& half : kHalfFormats)
    if (succeeded(parser.parseOptionalKeyword(nameOf(half)))) {
      type.half = half;
      return mlir::success();
    }
  mlir::Type scalar;
  if (parser.parseType(scalar)) return mlir::failure();
  const std::optional<ElementType> element = graph::toElementType(scalar);
  if (!element) return parser.emitError(parser.getCurrentLocation(), "expected f32, bf16, f16, cb16, i32, i64 or i1");
  type.element = *element;
  return mlir::success();
}

mlir::ParseResult parseAxis(mlir::AsmParser& parser, llvm::StringRef name, AxisLayout& axis) {
  if (parser.parseComma() || parser.parseKeyword(name) || parseDims(parser, axis.dims)) return mlir::failure();
  if (succeeded(parser.parseOptionalKeyword("spread")) && parser.parseInteger(axis.spread)) return mlir::failure();
  if (failed(parser.parseOptionalKeyword("partial"))) return mlir::success();
  axis.partial = succeeded(parser.parseOptionalKeyword("max")) ? Combine::Max : Combine::Sum;
  return axis.partial == Combine::Max ? mlir::ParseResult(mlir::success()) : parser.parseKeyword("sum");
}

mlir::ParseResult parseLayout(mlir::AsmParser& parser, Layout& layout) {
  llvm::SmallVector<int64_t> size;
  if (parser.parseDimensionList(size, /*allowDynamic=*/false, /*withTrailingX=*/false)) return mlir::failure();
  if (size.size() != 2) return parser.emitError(parser.getCurrentLocation(), "expected a size such as 7x5");
  layout.rectangle.size = {size[kX], size[kY]};
  auto& [x, y] = layout.rectangle.origin;
  return mlir::failure(parser.parseKeyword("at") || parser.parseLParen() || parser.parseInteger(x) ||
                       parser.parseComma() || parser.parseInteger(y) || parser.parseRParen() ||
                       parseAxis(parser, "x", layout.axes[kX]) || parseAxis(parser, "y", layout.axes[kY]));
}

mlir::ParseResult parseTensor(mlir::AsmParser& parser, BufferType& type) {
  llvm::SmallVector<int64_t> shape;
  if (parser.parseDimensionList(shape, /*allowDynamic=*/false) || parseElement(parser, type)) return mlir::failure();
  type.shape = {shape.begin(), shape.end()};
  if (failed(parser.parseOptionalComma())) return mlir::success();
  if (parseLayout(parser, type.layout.emplace())) return mlir::failure();
  if (failed(parser.parseOptionalComma())) return mlir::success();
  if (succeeded(parser.parseOptionalKeyword("copies"))) return parser.parseInteger(type.copies);
  Window& window = type.window.emplace();
  return mlir::failure(parser.parseKeyword("window") || parseCut(parser, window.dim, window.size, window.within) ||
                       parseNamed(parser, "slots", window.slots));
}

mlir::ParseResult parseSlice(mlir::AsmParser& parser, Slice& slice) {
  return mlir::failure(parseCut(parser, slice.dim, slice.size, slice.within) ||
                       (succeeded(parser.parseOptionalKeyword("ahead")) && parser.parseInteger(slice.ahead)));
}

template <typename Attr, typename Value>
mlir::Attribute parseInBrackets(mlir::AsmParser& parser, mlir::ParseResult (*parse)(mlir::AsmParser&, Value&)) {
  Value value;
  if (parser.parseLess() || parse(parser, value) || parser.parseGreater()) return {};
  return Attr::get(parser.getContext(), value);
}

}  // namespace

mlir::Attribute LayoutAttr::parse(mlir::AsmParser& odsParser, mlir::Type /*odsType*/) {
  return parseInBrackets<LayoutAttr>(odsParser, parseLayout);
}
mlir::Attribute TensorAttr::parse(mlir::AsmParser& odsParser, mlir::Type /*odsType*/) {
  return parseInBrackets<TensorAttr>(odsParser, parseTensor);
}
mlir::Attribute SliceAttr::parse(mlir::AsmParser& odsParser, mlir::Type /*odsType*/) {
  return parseInBrackets<SliceAttr>(odsParser, parseSlice);
}

void LayoutAttr::print(mlir::AsmPrinter& odsPrinter) const { odsPrinter << '<' << toString(getValue()) << '>'; }

void TensorAttr::print(mlir::AsmPrinter& odsPrinter) const {
  const BufferType type = getValue();
  odsPrinter << '<' << describeTensor(type);
  if (type.layout) odsPrinter << ", " << toString(*type.layout);
  if (const std::optional<Window>& window = type.window) {
    odsPrinter << ", window ";
    printCut(odsPrinter, window->slice());
    odsPrinter << " slots " << window->slots;
  }
  if (type.copies != 1) odsPrinter << ", copies " << type.copies;
  odsPrinter << '>';
}

void SliceAttr::print(mlir::AsmPrinter& odsPrinter) const {
  const Slice slice = getValue();
  odsPrinter << '<';
  printCut(odsPrinter, slice);
  if (slice.ahead != 0) odsPrinter << " ahead " << slice.ahead;
  odsPrinter << '>';
}

}  // namespace waferloom::grid
