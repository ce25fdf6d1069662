cmake_minimum_required(VERSION 4.4)
project(score_circuit LANGUAGES C CXX)

find_package(circuitsweep 0.1 REQUIRED)

add_executable(score_circuit score_circuit.cpp)
target_link_libraries(score_circuit PRIVATE circuitsweep::circuitsweep)
