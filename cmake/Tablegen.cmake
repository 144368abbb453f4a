find_program(MLIR_TBLGEN mlir-tblgen HINTS ${LLVM_TOOLS_BINARY_DIR} REQUIRED)

# All the generated headers, which is all that the linters need of the build.
add_custom_target(generated)

# waferloom_tablegen(<target> <file.td> [<output> <flags>]...)
#
# Generates each output where `#include "<folder of file.td>/<output>"` finds it.
function(waferloom_tablegen target source)
  cmake_path(ABSOLUTE_PATH source)
  cmake_path(GET source PARENT_PATH directory)
  file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR} ${directory})
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/generated/${folder})
  list(TRANSFORM MLIR_INCLUDE_DIRS PREPEND -I OUTPUT_VARIABLE include_flags)
  while(ARGN)
    list(POP_FRONT ARGN name flags)
    separate_arguments(flags)
    set(output ${PROJECT_BINARY_DIR}/generated/${folder}/${name})
    add_custom_command(
      OUTPUT ${output}
      COMMAND ${MLIR_TBLGEN} ${flags} ${include_flags} ${source} --write-if-changed -o ${output}
      DEPENDS ${source}
      COMMENT "Generating ${folder}/${name}"
      VERBATIM)
    list(APPEND outputs ${output})
  endwhile()
  cmake_path(GET source STEM stem)
  add_custom_target(${stem}_tablegen DEPENDS ${outputs})
  add_dependencies(${target} ${stem}_tablegen)
  add_dependencies(generated ${stem}_tablegen)
endfunction()
