flashstore_test(page_hasher SOURCES page_hasher.c LINK test_devices)
flashstore_test(host_device SOURCES host_device.c LINK test_devices)
