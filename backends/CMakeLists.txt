add_subdirectory(folder)
add_subdirectory(http)
add_subdirectory(storage)
add_subdirectory(authority)
