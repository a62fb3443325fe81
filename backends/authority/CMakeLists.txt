add_subdirectory(local)
add_subdirectory(secret)
add_subdirectory(vault)
