add_subdirectory(program)

waferloom_room(ir
  SOURCES
    context.cpp
    graph/expr.cpp graph/location.cpp graph/ops.cpp
    grid/attributes.cpp grid/export.cpp grid/ops.cpp
    pe/export.cpp pe/import.cpp pe/ops.cpp pe/syntax.cpp
  USES program
  LIBRARIES MLIR LLVM
  HEADERS_FROM mlir llvm)
target_include_directories(waferloom_ir SYSTEM PUBLIC ${MLIR_INCLUDE_DIRS} ${LLVM_INCLUDE_DIRS})

waferloom_tablegen(waferloom_ir graph/graph.td
  graph_dialect.h.inc -gen-dialect-decls
  graph_dialect.cpp.inc -gen-dialect-defs
  graph_interfaces.h.inc -gen-op-interface-decls
  graph_interfaces.cpp.inc -gen-op-interface-defs
  graph_ops.h.inc -gen-op-decls
  graph_ops.cpp.inc -gen-op-defs)

waferloom_tablegen(waferloom_ir grid/grid.td
  grid_dialect.h.inc -gen-dialect-decls
  grid_dialect.cpp.inc -gen-dialect-defs
  grid_attributes.h.inc -gen-attrdef-decls
  grid_attributes.cpp.inc -gen-attrdef-defs
  grid_types.h.inc -gen-typedef-decls
  grid_types.cpp.inc -gen-typedef-defs
  grid_ops.h.inc -gen-op-decls
  grid_ops.cpp.inc -gen-op-defs)

waferloom_tablegen(waferloom_ir pe/pe.td
  pe_dialect.h.inc -gen-dialect-decls
  pe_dialect.cpp.inc -gen-dialect-defs
  pe_attributes.h.inc -gen-attrdef-decls
  pe_attributes.cpp.inc -gen-attrdef-defs
  pe_ops.h.inc -gen-op-decls
  pe_ops.cpp.inc -gen-op-defs)
