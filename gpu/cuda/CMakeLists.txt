if(NOT FLASHSTORE_HAVE_CUDA)
  flashstore_part(gpu_cuda SOURCES without_cuda.c)
  return()
endif()

# The kernels are compiled to images that the driver loads. So the library links neither the CUDA
# runtime nor C++'s, and all of its host code is C.
separate_arguments(nvcc_flags UNIX_COMMAND "${CMAKE_CUDA_FLAGS}")
list(APPEND nvcc_flags -fatbin -std=c++17 -I${PROJECT_SOURCE_DIR} -I${PROJECT_SOURCE_DIR}/include
            -Xptxas=--warn-on-spills,--warn-on-local-memory-usage)
if(FLASHSTORE_WERROR)
  list(APPEND nvcc_flags --Werror=all-warnings)
endif()
if(CMAKE_CUDA_HOST_COMPILER)
  list(APPEND nvcc_flags -ccbin=${CMAKE_CUDA_HOST_COMPILER})
endif()
foreach(architecture IN LISTS CMAKE_CUDA_ARCHITECTURES)
  if(NOT architecture MATCHES "^([0-9]+[a-z]?)(-real|-virtual)?$")
    list(APPEND nvcc_flags -arch=${architecture})
    continue()
  endif()
  if(NOT CMAKE_MATCH_2 STREQUAL "-virtual")
    list(APPEND nvcc_flags -gencode=arch=compute_${CMAKE_MATCH_1},code=sm_${CMAKE_MATCH_1})
  endif()
  if(NOT CMAKE_MATCH_2 STREQUAL "-real")
    list(APPEND nvcc_flags -gencode=arch=compute_${CMAKE_MATCH_1},code=compute_${CMAKE_MATCH_1})
  endif()
endforeach()

foreach(kernel blocks checksum cipher coding hash move)
  set(source ${CMAKE_CURRENT_SOURCE_DIR}/kernels/${kernel}.cu)
  set(image ${CMAKE_CURRENT_BINARY_DIR}/${kernel}.fatbin)
  add_custom_command(OUTPUT ${image} DEPENDS ${source} DEPFILE ${image}.d VERBATIM
                     COMMAND ${CMAKE_CUDA_COMPILER} ${nvcc_flags} -MD -MF ${image}.d
                             ${source} -o ${image}
                     COMMENT "Building CUDA image ${kernel}.fatbin")
  list(APPEND images ${image})
endforeach()
set_source_files_properties(kernel_images.c PROPERTIES OBJECT_DEPENDS "${images}"
                            COMPILE_DEFINITIONS KERNEL_IMAGE_FOLDER="${CMAKE_CURRENT_BINARY_DIR}")

flashstore_part(gpu_cuda
                SOURCES control.c copies.c cuda_device.c cuda_lane.c describe.c driver.c kernel_images.c
                        launcher.c locate.c pinned_memory.c sequence.c streams.c window.c
                LINK ${CMAKE_DL_LIBS})
target_include_directories(flashstore_gpu_cuda SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
