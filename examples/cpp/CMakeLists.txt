cmake_minimum_required(VERSION 3.20)
project(run_context CXX)

find_package(npuc 0.1 REQUIRED)
add_executable(run_context main.cpp)
target_link_libraries(run_context PRIVATE npuc::runtime)
