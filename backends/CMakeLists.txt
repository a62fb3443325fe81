add_subdirectory(folder)
add_subdirectory(storage)
add_subdirectory(authority)
