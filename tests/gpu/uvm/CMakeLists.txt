add_library(test_uvm_simulator STATIC rig.c simulated_driver.c simulated_reads.c)
target_link_libraries(test_uvm_simulator PUBLIC test_fixture OpenSSL::Crypto)

foreach(name client ciphertext tracking live)
  flashstore_test(uvm_${name} SOURCES ${name}.c LINK test_uvm_simulator)
endforeach()
