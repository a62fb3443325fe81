file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
flashstore_part(core SOURCES ${sources})
