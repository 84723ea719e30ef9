# On Debian:
#   apt install cmake g++ make pkg-config libgrpc++-dev libprotobuf-dev protobuf-compiler-grpc
#   cmake -S . -B build -DLEXCI_DIR=/path/to/the/lexci/clone && cmake --build build
cmake_minimum_required(VERSION 3.18)
project(lexci_minion C CXX)

set(LEXCI_DIR "${CMAKE_CURRENT_SOURCE_DIR}/../.." CACHE PATH "A clone of lexci")
set(protos "${LEXCI_DIR}/proto")
set(runtime "${LEXCI_DIR}/lexci/export/c_runtime")
if(NOT EXISTS "${protos}/lexci/v1/minion.proto")
  message(FATAL_ERROR "${LEXCI_DIR} is no clone of lexci; name one with -DLEXCI_DIR=PATH")
endif()

set(CMAKE_C_STANDARD 99)
set(CMAKE_CXX_STANDARD 17)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

find_package(Protobuf CONFIG QUIET)
if(NOT Protobuf_FOUND)
  find_package(Protobuf REQUIRED)
endif()
find_package(gRPC CONFIG REQUIRED)

set(generated data.pb.cc minion.pb.cc minion.grpc.pb.cc)
list(TRANSFORM generated PREPEND "${CMAKE_CURRENT_BINARY_DIR}/lexci/v1/")
add_custom_command(
  OUTPUT ${generated}
  COMMAND protobuf::protoc "-I${protos}" --cpp_out=. --grpc_out=.
          "--plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin>"
          lexci/v1/data.proto lexci/v1/minion.proto
  DEPENDS "${protos}/lexci/v1/data.proto" "${protos}/lexci/v1/minion.proto"
  VERBATIM)
# For -DCMAKE_UNITY_BUILD=ON: two generated files would clash, and the target changes often.
set_source_files_properties("${CMAKE_CURRENT_BINARY_DIR}/lexci/v1/data.pb.cc" target.cpp
                            PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

# YOURS: add your driver's sources and libraries.
add_executable(minion
  target.cpp episode.cpp spool.cpp endpoint.cpp session.cpp main.cpp
  "${runtime}/lexci.c" ${generated})
target_compile_definitions(minion PRIVATE LEXCI_RECURRENT=1 LEXCI_TRACKING=1)
target_include_directories(minion PRIVATE "${runtime}")
target_include_directories(minion SYSTEM PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")
target_link_libraries(minion PRIVATE gRPC::grpc++ protobuf::libprotobuf)
