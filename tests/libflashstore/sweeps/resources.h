/* The linker sends the program's allocations through resources.c, which counts them and lets a
 * planted failure refuse them. So the code under test is the code that ships. */
#ifndef TESTS_LIBFLASHSTORE_SWEEPS_RESOURCES_H
#define TESTS_LIBFLASHSTORE_SWEEPS_RESOURCES_H

typedef struct resources {
    long blocks;
    long mapped_pages;
    long threads; /* that have not been joined */
    long descriptors;
} resources;

resources resources_held(void);

#endif
