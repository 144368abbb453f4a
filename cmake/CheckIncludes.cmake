# Fails if one of FILES includes a header of ours, of MLIR or of PyTorch that lies in none of the ALLOWED folders. One of
# ours does not stand for the folders within it.
list(JOIN ALLOWED "|" allowed)
foreach(file IN LISTS FILES)
  file(STRINGS ${file} includes REGEX "^#include (\"|<(mlir|llvm|torch|ATen|c10)/)")
  list(FILTER includes EXCLUDE REGEX "^#include (<(${allowed})/|\"(${allowed})/[^/]*\")")
  if(includes)
    list(JOIN ALLOWED ", " names)
    message(FATAL_ERROR "${file} has '${includes}', but its room may include only from: ${names}")
  endif()
endforeach()
