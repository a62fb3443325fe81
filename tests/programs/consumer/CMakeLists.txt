# A user's project, which test_install.py builds outside the tree, beside a copy of examples/host.c.
cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES C)

find_package(flashstore 0.2 REQUIRED COMPONENTS static)

add_executable(shared host.c)
target_link_libraries(shared PRIVATE flashstore::flashstore)

add_executable(static host.c)
target_link_libraries(static PRIVATE flashstore::static)

add_executable(conforms conforms.c)
target_link_libraries(conforms PRIVATE flashstore::conformance flashstore::flashstore)
