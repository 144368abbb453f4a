// Layers go through the compiler as a model's would: it fuses them, chooses their layouts and inserts their
// collectives.
#include <mlir/Dialect/Func/IR/FuncOps.h>

#include <cmath>
#include <numeric>

#include "ir/context.h"
#include "ir/graph/expr.h"
#include "ir/grid/export.h"
#include "passes/grid/conversions.h"
#include "passes/grid/emitter.h"
#include "passes/passes.h"
#include "tools/bench/catalog.h"

namespace waferloom::bench {
namespace {

using graph::Expr;

constexpr double kLayerTolerance = 1e-4;
constexpr double kNormEpsilon = 1e-5;

struct Argument {
  std::string name;
  Shape shape;
};
using Formula = std::function<Expr(const std::vector<Expr>&)>;

/// The result has the first argument's shape. Arguments of that rank are the batch.
void addFunction(mlir::ModuleOp module, const std::vector<Argument>& arguments, const Formula& formula) {
  auto builder = graph::Builder::atBlockEnd(module.getLoc(), module.getBody());
  const auto types = llvm::map_to_vector(arguments, [&](const Argument& argument) -> mlir::Type {
    return mlir::RankedTensorType::get(argument.shape, builder.getF32Type());
  });
  auto function = mlir::func::FuncOp::create(builder, "layer", builder.getFunctionType(types, types.front()));
  builder.setInsertionPointToStart(function.addEntryBlock());
  std::vector<Expr> values;
  for (const auto& [index, argument] : llvm::enumerate(arguments)) {
    function.setArgAttr(index, graph::kNameAttr, builder.getStringAttr(argument.name));
    if (argument.shape.size() == arguments.front().shape.size())
      function.setArgAttr(index, graph::kBatchAttr, builder.getUnitAttr());
    values.emplace_back(builder, function.getArgument(index));
  }
  function.setResultAttr(0, graph::kNameAttr, builder.getStringAttr("y"));
  mlir::func::ReturnOp::create(builder, formula(values).value());
}

/// Moves the streams to the start and the spills, of complete results, to the end, so that they can be left out.
void makeResident(grid::ProgramOp program) {
  mlir::Block& body = *program.getBody();
  for (grid::StreamOp stream : llvm::to_vector(body.getOps<grid::StreamOp>())) {
    stream->moveAfter(stream.getSource().getDefiningOp());
    stream.getDestination().getDefiningOp()->moveBefore(stream);
  }
  for (grid::SpillOp spill : llvm::to_vector(body.getOps<grid::SpillOp>())) {
    if (BufferType type = grid::typeOf(spill.getSource()); type.layout->partial()) {
      type.layout = restingLayout(type, std::nullopt);
      GridEmitter emit(spill.getLoc(), spill);
      const mlir::Value complete = emit.allocate(type);
      emit.move(MovementKind::Reduce, spill.getSource(), complete);
      spill.getSourceMutable().assign(complete);
    }
    spill->moveBefore(&body, body.end());
  }
}

Workload compileLayer(const Request& request, const Wafer& wafer, const std::vector<Argument>& arguments,
                      const Formula& formula) {
  const std::unique_ptr<mlir::MLIRContext> context = makeContext();
  mlir::OwningOpRef module = mlir::ModuleOp::create(mlir::UnknownLoc::get(context.get()));
  addFunction(*module, arguments, formula);
  const CompileOptions options = {wafer, request.grid};
  for (const auto pass : {decompose, refineDims, fuse, chooseLayouts, insertCollectives}) pass(*module, options);
  const grid::ProgramOp program = *module->getOps<grid::ProgramOp>().begin();
  makeResident(program);
  // Whether it fits is for the caller to say, in a benchmark's words.
  grid::ProgramOp(program).setSramBytes(std::numeric_limits<int64_t>::max());
  planSram(*module, options);

  Workload workload;
  workload.grid = grid::exportProgram(program).program;
  std::erase_if(workload.grid.body, [&](const Instruction& instruction) {
    const auto* move = std::get_if<Movement>(&instruction.action);
    if (move == nullptr || (move->kind != MovementKind::Stream && move->kind != MovementKind::Spill)) return false;
    if (move->kind == MovementKind::Spill) workload.outputs.emplace_back("y", move->source);
    if (move->kind == MovementKind::Stream)
      workload.inputs.emplace_back(workload.grid.buffers[move->source].name, move->destination);
    return true;
  });
  workload.tolerance = kLayerTolerance;
  workload.lowerBoundCycles = arithmeticBound(workload.grid, wafer);
  workload.compileAsItIs(wafer);
  return workload;
}

void applySoftmax(std::span<double> row) {
  const double peak = std::ranges::max(row);
  for (double& value : row) value = std::exp(value - peak);
  const double total = std::reduce(row.begin(), row.end());
  for (double& value : row) value /= total;
}

/// "y" is "x" with each row changed.
Values byRows(const Values& inputs, int64_t length, const std::function<void(std::span<double>)>& change) {
  std::vector<double> y(inputs.at("x").begin(), inputs.at("x").end());
  for (int64_t first = 0; first < std::ssize(y); first += length) change(std::span(y).subspan(first, length));
  return {{"y", {y.begin(), y.end()}}};
}

}  // namespace

Workload softmax(const Request& request, const Wafer& wafer) {
  const Shape& shape = request.shape.value();
  Workload workload = compileLayer(request, wafer, {{"x", shape}}, [](const std::vector<Expr>& arguments) {
    return graph::softmax(arguments[0], 1, graph::SoftmaxForm::Plain);
  });
  workload.reference = [length = shape[1]](const Values& inputs) { return byRows(inputs, length, applySoftmax); };
  return workload;
}

Workload layerNorm(const Request& request, const Wafer& wafer) {
  const Shape& shape = request.shape.value();
  const auto formula = [&](const std::vector<Expr>& arguments) {
    const Expr centered = arguments[0] - arguments[0].mean({1}).restore(shape, {1});
    const Expr scale = 1 / sqrt((centered * centered).mean({1}) + kNormEpsilon);
    return centered * scale.restore(shape, {1}) * arguments[1] + arguments[2];
  };
  Workload workload = compileLayer(request, wafer, {{"x", shape}, {"gain", {shape[1]}}, {"bias", {shape[1]}}}, formula);
  workload.reference = [length = shape[1]](const Values& inputs) {
    return byRows(inputs, length, [&](std::span<double> row) {
      const double mean = std::reduce(row.begin(), row.end()) / static_cast<double>(length);
      for (double& value : row) value -= mean;
      const double variance =
          std::inner_product(row.begin(), row.end(), row.begin(), 0.0) / static_cast<double>(length);
      for (int64_t i = 0; i < length; ++i)
        row[i] = row[i] / std::sqrt(variance + kNormEpsilon) * inputs.at("gain")[i] + inputs.at("bias")[i];
    });
  };
  return workload;
}

Workload attention(const Request& request, const Wafer& wafer) {
  const Shape& shape = request.shape.value();
  const int64_t length = shape[1];
  const int64_t width = shape[2];
  const double scale = 1 / std::sqrt(width);
  const auto formula = [&](const std::vector<Expr>& arguments) {
    const Expr scores = graph::product("abd,acd->abc", arguments[0], arguments[1]) * scale;
    return graph::product("abd,adc->abc", graph::softmax(scores, 2, graph::SoftmaxForm::Plain), arguments[2]);
  };
  Workload workload = compileLayer(request, wafer, {{"x", shape}, {"keys", shape}, {"values", shape}}, formula);
  workload.reference = [=](const Values& inputs) {
    int64_t queries = 0;
    return byRows(inputs, width, [&](std::span<double> query) {
      const int64_t head = queries++ / length * length * width;
      const float* keys = &inputs.at("keys")[head];
      const float* values = &inputs.at("values")[head];
      std::vector<double> weights(length);
      for (int64_t key = 0; key < length; ++key)
        weights[key] = scale * std::inner_product(query.begin(), query.end(), keys + key * width, 0.0);
      applySoftmax(weights);
      std::ranges::fill(query, 0);
      for (int64_t key = 0; key < length; ++key)
        for (int64_t i = 0; i < width; ++i) query[i] += weights[key] * values[key * width + i];
    });
  };
  return workload;
}

}  // namespace waferloom::bench
