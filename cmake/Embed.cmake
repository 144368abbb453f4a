# Compiles text files in, so that the command needs no files beside it. `include` gets a `{"STEM", "TEXT"},` for each
# that matches one of the globs.
function(waferloom_embed globs include)
  file(GLOB files CONFIGURE_DEPENDS ${globs})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${files})
  foreach(path IN LISTS files)
    cmake_path(GET path STEM name)
    file(READ ${path} text)
    string(APPEND entries "{\"${name}\", R\"embedded(${text})embedded\"},\n")
  endforeach()
  file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/${include} CONTENT "@entries@" @ONLY)
endfunction()
