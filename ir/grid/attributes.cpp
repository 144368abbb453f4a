// The textual form of the grid dialect's attributes.
#include <mlir/IR/DialectImplementation.h>

#include "ir/grid/ops.h"

namespace waferloom::grid {
namespace {

template <typename Integer>
mlir::ParseResult parseNamed(mlir::AsmParser& parser, llvm::StringRef name, Integer& value) {
  return mlir::failure(parser.parseKeyword(name) || parser.parseInteger(value));
}

mlir::ParseResult parseAxis(mlir::AsmParser& parser, llvm::StringRef name, AxisLayout& axis) {
  if (parser.parseComma() || parser.parseKeyword(name) ||
      parser.parseCommaSeparatedList(mlir::AsmParser::Delimiter::Square,
                                     [&] { return parser.parseInteger(axis.dims.emplace_back()); }))
    return mlir::failure();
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
  mlir::Type scalar;
  if (parser.parseDimensionList(shape, /*allowDynamic=*/false) || parser.parseType(scalar)) return mlir::failure();
  const std::optional<ElementType> element = graph::toElementType(scalar);
  if (!element) return parser.emitError(parser.getCurrentLocation(), "expected f32, i32, i64 or i1");
  type = {.shape = {shape.begin(), shape.end()}, .element = *element};
  if (failed(parser.parseOptionalComma())) return mlir::success();
  if (parseLayout(parser, type.layout.emplace())) return mlir::failure();
  if (failed(parser.parseOptionalComma())) return mlir::success();
  Window& window = type.window.emplace();
  return mlir::failure(parser.parseKeyword("window") || parseNamed(parser, "dim", window.dim) ||
                       parseNamed(parser, "size", window.size) || parseNamed(parser, "slots", window.slots));
}

mlir::ParseResult parseSlice(mlir::AsmParser& parser, Slice& slice) {
  return mlir::failure(parseNamed(parser, "dim", slice.dim) || parseNamed(parser, "size", slice.size) ||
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
  if (const std::optional<Window>& window = type.window)
    odsPrinter << ", window dim " << window->dim << " size " << window->size << " slots " << window->slots;
  odsPrinter << '>';
}

void SliceAttr::print(mlir::AsmPrinter& odsPrinter) const {
  const Slice slice = getValue();
  odsPrinter << "<dim " << slice.dim << " size " << slice.size;
  if (slice.ahead != 0) odsPrinter << " ahead " << slice.ahead;
  odsPrinter << '>';
}

}  // namespace waferloom::grid
