# A project outside waferloom's tree. check.sh gives it examples/custom_model.cpp.
cmake_minimum_required(VERSION 3.29)
project(consumer LANGUAGES CXX)

find_package(waferloom 0.1 REQUIRED)
add_executable(custom-model custom_model.cpp)
target_link_libraries(custom-model PRIVATE waferloom::trainer)
