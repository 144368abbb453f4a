# Compiles a folder's YAML files in, so that the command needs no files beside it. `include` gets a `{"NAME", "TEXT"},`
# for each.
function(waferloom_embed_yaml folder include)
  file(GLOB files CONFIGURE_DEPENDS ${folder}/*.yaml)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${files})
  foreach(path IN LISTS files)
    cmake_path(GET path STEM name)
    file(READ ${path} text)
    string(APPEND entries "{\"${name}\", R\"yaml(${text})yaml\"},\n")
  endforeach()
  file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/${include} CONTENT "@entries@" @ONLY)
endfunction()
