add_subdirectory(storage)
add_subdirectory(authority)
