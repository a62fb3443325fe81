# Not a part of the library: a plug-in's author links it alone, so it sees only public headers.
add_library(flashstore_conformance STATIC
            call.c concurrency_cases.c conformance.c listing_cases.c object_cases.c suite.c)
set_target_properties(flashstore_conformance PROPERTIES OUTPUT_NAME flashstore-conformance)
target_include_directories(flashstore_conformance PUBLIC
                           $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                           $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_compile_definitions(flashstore_conformance PRIVATE FLASHSTORE_NO_WRAPPERS)
target_link_libraries(flashstore_conformance PRIVATE Threads::Threads)
