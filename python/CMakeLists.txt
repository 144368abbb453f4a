find_library(TORCH_PYTHON torch_python REQUIRED)

# The package is put together under the build's own `python`, which `./dev run` has on the PYTHONPATH.
set(package ${CMAKE_CURRENT_BINARY_DIR}/waferloom)

pybind11_add_module(waferloom_python NO_EXTRAS
  binding/bridge.cpp binding/command.cpp binding/config.cpp binding/conversions.cpp binding/data_loader.cpp
  binding/device.cpp binding/models.cpp binding/module.cpp binding/optimization.cpp binding/ranks.cpp binding/trainer.cpp)
waferloom_configure(waferloom_python)
target_link_libraries(waferloom_python PRIVATE waferloom::train_commands ${TORCH_PYTHON})
set_target_properties(waferloom_python PROPERTIES OUTPUT_NAME _C LIBRARY_OUTPUT_DIRECTORY ${package})

# Links, so that an edit needs no build.
file(GLOB entries CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/waferloom waferloom/*)
list(REMOVE_ITEM entries __pycache__)
file(MAKE_DIRECTORY ${package})
foreach(entry IN LISTS entries)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/waferloom/${entry} ${package}/${entry} SYMBOLIC)
endforeach()
file(CREATE_LINK ${PROJECT_BINARY_DIR}/share ${package}/share SYMBOLIC)
file(CONFIGURE OUTPUT ${package}/torch_version.txt CONTENT "${WAFERLOOM_TORCH_VERSION}\n")
