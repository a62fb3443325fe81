# Shared by the build and by the installed package.

# flashstore_find(<name> [<header>]) defines the target flashstore::<name> if the library is there,
# and its header too if one is named.
function(flashstore_find name)
  find_library(${name}_LIBRARY ${name})
  set(folder "")
  if(ARGN)
    find_path(${name}_INCLUDE_DIR ${ARGN})
    set(folder ${${name}_INCLUDE_DIR})
  endif()
  if(${name}_LIBRARY AND (folder OR NOT ARGN) AND NOT TARGET flashstore::${name})
    add_library(flashstore::${name} UNKNOWN IMPORTED GLOBAL)
    set_target_properties(flashstore::${name} PROPERTIES
                          IMPORTED_LOCATION ${${name}_LIBRARY}
                          INTERFACE_INCLUDE_DIRECTORIES "${folder}")
  endif()
endfunction()
