add_library(test_devices STATIC
            reference.c suite/device_suite.c suite/host_subject.c suite/rig.c suite/sample.c)
target_link_libraries(test_devices PUBLIC test_harness OpenSSL::Crypto)

add_subdirectory(math)
add_subdirectory(host)
add_subdirectory(cuda)
add_subdirectory(confidential)
add_subdirectory(uvm)
