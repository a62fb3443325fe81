flashstore_part(gpu_cuda SOURCES without_cuda.c)
