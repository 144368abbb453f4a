# Our targets, and the rule that says which may use which.

# Settings for everything we compile. Designated initializers may leave fields at their defaults, and sizes are
# compared with signed counts through std::ssize.
function(waferloom_configure target)
  target_compile_options(${target} PRIVATE -Wall -Wextra -Werror -Wno-missing-field-initializers)
  target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>
    $<INSTALL_INTERFACE:include/waferloom>)
  target_include_directories(${target} SYSTEM PUBLIC $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/generated>)
  # MLIR's and PyTorch's headers cost 5 to 25 s a translation unit, so each target parses them once.
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  waferloom_sanitize_if_asked(${target})
endfunction()

# waferloom_room(<name> SOURCES <file>... [USES <room>...] [LIBRARIES <target>...] [HEADERS_FROM <prefix>...])
#
# A static library waferloom::<name>. Every dependency lives in one include directory, so the compiler cannot tell a
# forbidden include from an allowed one. The build therefore checks that the room includes our own headers only from the
# folders of its sources and of the rooms that it uses. Others, such as MLIR's or PyTorch's, need to be listed in
# HEADERS_FROM by it or by one of those rooms.
function(waferloom_room name)
  cmake_parse_arguments(ROOM "" "" "SOURCES;USES;LIBRARIES;HEADERS_FROM" ${ARGN})
  set(target waferloom_${name})
  file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR})
  set(allowed ${ROOM_HEADERS_FROM})
  foreach(source IN LISTS ROOM_SOURCES)
    get_filename_component(directory ${folder}/${source} DIRECTORY)
    list(APPEND allowed ${directory})
  endforeach()
  foreach(used IN LISTS ROOM_USES)
    get_target_property(inherited waferloom_${used} WAFERLOOM_ALLOWED_INCLUDES)
    list(APPEND allowed ${inherited})
    list(APPEND ROOM_LIBRARIES waferloom_${used})
  endforeach()
  list(REMOVE_DUPLICATES allowed)

  set(files ${ROOM_SOURCES})
  foreach(source IN LISTS ROOM_SOURCES)
    cmake_path(GET source PARENT_PATH directory)
    file(GLOB headers CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR}/${directory}/*.h)
    list(APPEND files ${headers})
  endforeach()
  list(REMOVE_DUPLICATES files)
  set(stamp ${CMAKE_CURRENT_BINARY_DIR}/${name}_includes.stamp)
  add_custom_command(
    OUTPUT ${stamp}
    COMMAND ${CMAKE_COMMAND} "-DFILES=${files}" "-DALLOWED=${allowed}" -P ${PROJECT_SOURCE_DIR}/cmake/CheckIncludes.cmake
    COMMAND ${CMAKE_COMMAND} -E touch ${stamp}
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
    DEPENDS ${files} ${PROJECT_SOURCE_DIR}/cmake/CheckIncludes.cmake
    COMMENT "Checking the includes of ${folder}"
    VERBATIM)

  add_library(${target} STATIC ${ROOM_SOURCES} ${stamp})
  add_library(waferloom::${name} ALIAS ${target})
  waferloom_configure(${target})
  target_link_libraries(${target} PUBLIC ${ROOM_LIBRARIES})
  set_target_properties(${target} PROPERTIES WAFERLOOM_ALLOWED_INCLUDES "${allowed}" EXPORT_NAME ${name})
  set_property(GLOBAL APPEND PROPERTY WAFERLOOM_ROOMS ${target})
endfunction()
