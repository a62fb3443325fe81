add_subdirectory(local)
add_subdirectory(vault)
