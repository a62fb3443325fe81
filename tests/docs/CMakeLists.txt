# The pages' code is built and run as a user would, so without sanitizers.
if(NOT FLASHSTORE_SANITIZE)
  flashstore_pytest(docs .)
endif()
