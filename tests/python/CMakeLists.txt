# Python cannot load a library that was built with sanitizers.
if(FLASHSTORE_SANITIZE OR NOT TARGET flashstore_python)
  return()
endif()

flashstore_pytest(python package)
flashstore_pytest(python_wheel test_wheel.py)
