flashstore_part(support
  SOURCES array.c bell.c bitmap.c clock.c error.c secret.c shared_library.c thread.c workers.c
  LINK ${CMAKE_DL_LIBS})
