// The textual form of the pe dialect's attributes.
#include <mlir/IR/DialectImplementation.h>

#include "ir/pe/ops.h"
#include "support/overloaded.h"

namespace waferloom::pe {
namespace {

using Delimiter = mlir::AsmParser::Delimiter;

/// 3, 0:8 or 0:8:2.
mlir::ParseResult parseSpan(mlir::AsmParser& parser, Span& span) {
  if (parser.parseInteger(span.begin)) return mlir::failure();
  span.end = std::min(span.begin, kMostElements) + 1;
  if (failed(parser.parseOptionalColon())) return mlir::success();
  return mlir::failure(parser.parseInteger(span.end) ||
                       (succeeded(parser.parseOptionalColon()) && parser.parseInteger(span.step)));
}

void printSpan(mlir::AsmPrinter& printer, const Span& span) {
  printer << span.begin;
  if (span.end != span.begin + 1 || span.step != 1) printer << ':' << span.end;
  if (span.step != 1) printer << ':' << span.step;
}

mlir::ParseResult parseDirection(mlir::AsmParser& parser, Direction& direction) {
  for (const Direction candidate : kDirections)
    if (succeeded(parser.parseOptionalKeyword(toString(candidate)))) {
      direction = candidate;
      return mlir::success();
    }
  return parser.emitError(parser.getCurrentLocation(), "expected west, east, north, south or ramp");
}

mlir::ParseResult parseStep(mlir::AsmParser& parser, RouteStep& step) {
  if (parseDirection(parser, step.from) || parser.parseArrow()) return mlir::failure();
  do {
    Direction to = Ramp;
    if (parseDirection(parser, to)) return mlir::failure();
    step.to |= bitOf(to);
  } while (succeeded(parser.parseOptionalPlus()));
  return mlir::failure(succeeded(parser.parseOptionalKeyword("for")) && parser.parseInteger(step.wavelets.emplace()));
}

const llvm::fltSemantics& semanticsOf(Scalar scalar) {
  return scalar == Scalar::F16 ? llvm::APFloat::IEEEhalf() : llvm::APFloat::IEEEsingle();
}

std::optional<int> parseOptionalRegister(mlir::AsmParser& parser) {
  for (int number = 0; number < kRegisters; ++number)
    if (succeeded(parser.parseOptionalKeyword("r" + std::to_string(number)))) return number;
  return std::nullopt;
}

/// In an op a buffer is a value; in the attribute by itself it is a number.
using BufferParser = llvm::function_ref<mlir::OptionalParseResult(BufferId&)>;
using BufferPrinter = llvm::function_ref<void(BufferId)>;

mlir::ParseResult parseOperand(mlir::AsmParser& parser, BufferParser parseBuffer, Scalar scalar, Operand& operand) {
  Memory memory;
  if (const mlir::OptionalParseResult buffer = parseBuffer(memory.buffer); buffer.has_value()) {
    if (*buffer || parser.parseCommaSeparatedList(Delimiter::OptionalSquare,
                                                  [&] { return parseSpan(parser, memory.runs.emplace_back()); }))
      return mlir::failure();
    if (succeeded(parser.parseOptionalPlus())) {
      memory.offsetRegister = parseOptionalRegister(parser);
      if (!memory.offsetRegister) return parser.emitError(parser.getCurrentLocation(), "expected r0, r1, r2 or r3");
    }
    operand = std::move(memory);
    return mlir::success();
  }
  if (succeeded(parser.parseOptionalKeyword("color"))) return parser.parseInteger(operand.emplace<Color>().number);
  if (const std::optional<int> number = parseOptionalRegister(parser)) {
    operand = Register{*number};
    return mlir::success();
  }
  const llvm::SMLoc location = parser.getCurrentLocation();
  if (llvm::StringRef word; succeeded(parser.parseOptionalKeyword(&word)))
    return parser.emitError(location, "expected %buffer, `color N`, r0 to r3 or a number such as 1.0, not '")
           << word << "'";
  llvm::APFloat value(semanticsOf(scalar));
  if (parser.parseFloat(semanticsOf(scalar), value)) return mlir::failure();
  bool losesInfo = false;
  value.convert(semanticsOf(scalar), llvm::APFloat::rmNearestTiesToEven, &losesInfo);
  operand = Constant{static_cast<uint32_t>(value.bitcastToAPInt().getZExtValue())};
  return mlir::success();
}

mlir::ParseResult parseLength(mlir::AsmParser& parser, int64_t& length) {
  const llvm::SMLoc location = parser.getCurrentLocation();
  if (parser.parseInteger(length)) return mlir::failure();
  if (length < 1) return parser.emitError(location, "the length must be at least 1");
  return mlir::success();
}

/// A length of 0 is left for the exporter to work out.
mlir::ParseResult parseOperands(mlir::AsmParser& parser, BufferParser parseBuffer, Vector& vector) {
  vector.length = 0;
  const auto* const named = std::ranges::find_if(
      kScalars, [&](Scalar scalar) { return succeeded(parser.parseOptionalKeyword(toString(scalar))); });
  if (named != kScalars.end()) vector.scalar = *named;
  const auto parseSource = [&] {
    return parseOperand(parser, parseBuffer, vector.scalar, vector.sources.emplace_back());
  };
  return mlir::failure(
      parser.parseCommaSeparatedList(parseSource) || parser.parseArrow() ||
      parseOperand(parser, parseBuffer, vector.scalar, vector.destination) ||
      (succeeded(parser.parseOptionalKeyword("length")) && parseLength(parser, vector.length)) ||
      (succeeded(parser.parseOptionalKeyword("async")) && parser.parseInteger(vector.microthread.emplace())));
}

void printOperands(mlir::AsmPrinter& printer, BufferPrinter printBuffer, const Vector& vector) {
  const auto printMemory = [&](const Memory& memory) {
    printBuffer(memory.buffer);
    if (!memory.runs.empty()) {
      printer << '[';
      llvm::interleaveComma(memory.runs, printer, [&](const Span& run) { printSpan(printer, run); });
      printer << ']';
    }
    if (memory.offsetRegister) printer << " + r" << *memory.offsetRegister;
  };
  const auto printConstant = [&](const Constant& constant) {
    const llvm::fltSemantics& semantics = semanticsOf(vector.scalar);
    printer.printFloat({semantics, llvm::APInt(llvm::APFloat::getSizeInBits(semantics), constant.bits)});
  };
  const auto printOperand = [&](const Operand& operand) {
    std::visit(Overloaded{printMemory, printConstant, [&](const Color& color) { printer << "color " << color.number; },
                          [&](const Register& held) { printer << 'r' << held.number; }},
               operand);
  };
  if (vector.scalar != Scalar::F32) printer << ' ' << toString(vector.scalar);
  printer << ' ';
  llvm::interleaveComma(vector.sources, printer, printOperand);
  printer << " -> ";
  printOperand(vector.destination);
  if (vector.length != 0) printer << " length " << vector.length;
  if (vector.microthread) printer << " async " << *vector.microthread;
}

}  // namespace

mlir::Attribute PesAttr::parse(mlir::AsmParser& odsParser, mlir::Type /*odsType*/) {
  PeSet pes;
  const auto parsePatch = [&] {
    auto& [xs, ys] = pes.emplace_back();
    return mlir::failure(odsParser.parseLParen() || parseSpan(odsParser, xs) || odsParser.parseComma() ||
                         parseSpan(odsParser, ys) || odsParser.parseRParen());
  };
  return odsParser.parseCommaSeparatedList(parsePatch) ? PesAttr() : get(odsParser.getContext(), pes);
}

void PesAttr::print(mlir::AsmPrinter& odsPrinter) const {
  llvm::interleaveComma(getValue(), odsPrinter, [&](const Patch& patch) {
    odsPrinter << '(';
    llvm::interleaveComma(patch, odsPrinter, [&](const Span& span) { printSpan(odsPrinter, span); });
    odsPrinter << ')';
  });
}

mlir::Attribute StepsAttr::parse(mlir::AsmParser& odsParser, mlir::Type /*odsType*/) {
  std::vector<RouteStep> steps;
  if (odsParser.parseCommaSeparatedList(Delimiter::Square, [&] { return parseStep(odsParser, steps.emplace_back()); }))
    return {};
  return get(odsParser.getContext(), steps);
}

void StepsAttr::print(mlir::AsmPrinter& odsPrinter) const {
  odsPrinter << '[';
  llvm::interleaveComma(getValue(), odsPrinter, [&](const RouteStep& step) {
    odsPrinter << toString(step.from) << " -> " << describeDirections(step.to);
    if (step.wavelets) odsPrinter << " for " << *step.wavelets;
  });
  odsPrinter << ']';
}

mlir::Attribute VectorAttr::parse(mlir::AsmParser& odsParser, mlir::Type /*odsType*/) {
  const auto parseNumber = [&](BufferId& buffer) -> mlir::OptionalParseResult {
    if (failed(odsParser.parseOptionalKeyword("buffer"))) return std::nullopt;
    return odsParser.parseInteger(buffer);
  };
  Vector vector;
  return parseOperands(odsParser, parseNumber, vector) ? VectorAttr() : get(odsParser.getContext(), vector);
}

void VectorAttr::print(mlir::AsmPrinter& odsPrinter) const {
  printOperands(odsPrinter, [&](BufferId buffer) { odsPrinter << "buffer " << buffer; }, getValue());
}

mlir::ParseResult parseVector(mlir::OpAsmParser& parser,
                              llvm::SmallVectorImpl<mlir::OpAsmParser::UnresolvedOperand>& buffers,
                              llvm::SmallVectorImpl<mlir::Type>& types, VectorAttr& attribute) {
  const auto parseValue = [&](BufferId& buffer) {
    mlir::OpAsmParser::UnresolvedOperand value;
    const mlir::OptionalParseResult result = parser.parseOptionalOperand(value);
    buffer = static_cast<BufferId>(buffers.size());
    if (result.has_value()) buffers.push_back(value);
    return result;
  };
  Vector vector;
  if (parseOperands(parser, parseValue, vector)) return mlir::failure();
  types.assign(buffers.size(), grid::HandleType::get(parser.getContext()));
  attribute = VectorAttr::get(parser.getContext(), vector);
  return mlir::success();
}

void printVector(mlir::OpAsmPrinter& printer, mlir::Operation* /*op*/, mlir::OperandRange buffers,
                 mlir::TypeRange /*types*/, VectorAttr attribute) {
  printOperands(printer, [&](BufferId buffer) { printer << buffers[buffer]; }, attribute.getValue());
}

}  // namespace waferloom::pe
