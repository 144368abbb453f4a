# Two layouts. pip's is the Python package, with the programs and share/ inside it. CMake's is the usual prefix, with
# the libraries and their headers. The build folder has a share/ of links, so that all three behave alike.
include(CMakePackageConfigHelpers)

set(shipped examples wafers)
# The demo trains on the project's own code.
set(demo_text frontend ir passes runtime simulator support trainer zoo)

set(share ${PROJECT_BINARY_DIR}/share/waferloom)
file(MAKE_DIRECTORY ${share}/sources)
foreach(folder IN LISTS shipped)
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${folder} ${share}/${folder} SYMBOLIC)
endforeach()
foreach(folder IN LISTS demo_text)
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${folder} ${share}/sources/${folder} SYMBOLIC)
endforeach()

# The libraries are looked for where they were at the build, and then in the environment that holds the installation.
if(SKBUILD)
  set(root waferloom)
  set_target_properties(waferloom waferloom-opt PROPERTIES INSTALL_RPATH "$ORIGIN/../../../..")
  set_target_properties(waferloom_python PROPERTIES INSTALL_RPATH "$ORIGIN/../../..")
  install(TARGETS waferloom_python DESTINATION ${root})
  install(FILES ${PROJECT_BINARY_DIR}/python/waferloom/torch_version.txt DESTINATION ${root})
  install(PROGRAMS python/launcher.py DESTINATION ${SKBUILD_SCRIPTS_DIR} RENAME waferloom)
else()
  set(root .)
  set_target_properties(waferloom waferloom-opt PROPERTIES INSTALL_RPATH "$ORIGIN/../lib")
  get_property(rooms GLOBAL PROPERTY WAFERLOOM_ROOMS)
  install(TARGETS ${rooms} EXPORT waferloomTargets DESTINATION lib)
  install(DIRECTORY ${demo_text} tools ${PROJECT_BINARY_DIR}/generated/ DESTINATION include/waferloom
    FILES_MATCHING PATTERN *.h PATTERN *.h.inc PATTERN page EXCLUDE PATTERN lint EXCLUDE PATTERN __pycache__ EXCLUDE)
  write_basic_package_version_file(waferloomConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
  install(EXPORT waferloomTargets NAMESPACE waferloom:: DESTINATION lib/cmake/waferloom)
  install(FILES cmake/Dependencies.cmake cmake/Torch.cmake cmake/waferloomConfig.cmake
    ${PROJECT_BINARY_DIR}/waferloomConfigVersion.cmake DESTINATION lib/cmake/waferloom)
endif()
install(TARGETS waferloom waferloom-opt DESTINATION ${root}/bin)
install(DIRECTORY ${shipped} DESTINATION ${root}/share/waferloom
  PATTERN __pycache__ EXCLUDE PATTERN model_dir EXCLUDE REGEX "examples/CMakeLists.txt" EXCLUDE)
install(DIRECTORY ${demo_text} DESTINATION ${root}/share/waferloom/sources)
