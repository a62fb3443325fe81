# Python cannot load a library that was built with sanitizers.
if(FLASHSTORE_SANITIZE OR NOT TARGET flashstore_python)
  return()
endif()

flashstore_pytest(python package)
flashstore_pytest(python_wheel test_wheel.py)

# flashstore_pytest_in(<environment> <name> <file or folder> NEEDS <module> [LABELS <label>...])
# Runs in the Python that scripts/setup installs from tests/environments/<environment>.yml. With the
# label gpu it runs the tests marked gpu instead, in the machine's own Python. An engine's tests are
# the same on a GPU, and have an environment of their own there.
function(flashstore_pytest_in environment name path)
  cmake_parse_arguments(test "" "NEEDS" "LABELS" ${ARGN})
  set(python ${PROJECT_BINARY_DIR}/environments/${environment}/bin/python)
  set(marks "not gpu")
  if(gpu IN_LIST test_LABELS AND test_LABELS MATCHES "engine:")
    if(NOT EXISTS ${python})
      set(python ${FLASHSTORE_GPU_PYTHON})
    endif()
    set(python $<TARGET_FILE:with_gpu> ${python})
  elseif(gpu IN_LIST test_LABELS)
    set(python $<TARGET_FILE:with_gpu> ${FLASHSTORE_GPU_PYTHON})
    set(marks gpu)
  elseif(NOT EXISTS ${python})
    set(python ${FLASHSTORE_PYTHON})
  endif()
  add_test(NAME ${name} COMMAND ${python} ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/with_module.py
                                ${test_NEEDS} pytest -q -rs -p no:cacheprovider -m ${marks}
                                ${CMAKE_CURRENT_SOURCE_DIR}/${path})
  set_tests_properties(${name} PROPERTIES TIMEOUT 1800 SKIP_RETURN_CODE 77 LABELS "${test_LABELS}"
                       ENVIRONMENT FLASHSTORE_BUILD=${PROJECT_BINARY_DIR})
  if(NOT test_LABELS) # other tests need the cores that PyTorch's idle threads would spin on
    set_property(TEST ${name} APPEND PROPERTY ENVIRONMENT OMP_WAIT_POLICY=passive)
  endif()
endfunction()

find_program(FLASHSTORE_GPU_PYTHON python3 DOC "A Python whose PyTorch was built for CUDA")
flashstore_pytest_in(pytorch pytorch pytorch NEEDS torch)
flashstore_pytest_in(pytorch pytorch_on_gpu pytorch NEEDS torch LABELS gpu)
flashstore_pytest_in(llama-cpp llama_cpp llama_cpp NEEDS gguf LABELS engine:llama-cpp)
foreach(part adapters hugging_face lightning)
  flashstore_pytest_in(trainers trainers_${part} trainers/test_${part}.py NEEDS lightning
                       LABELS engine:trainers)
  # torchao would compile each optimizer's step.
  set_property(TEST trainers_${part} APPEND PROPERTY ENVIRONMENT
               HF_HUB_OFFLINE=1 HF_HUB_DISABLE_TELEMETRY=1 TORCHDYNAMO_DISABLE=1)
endforeach()
flashstore_pytest_in(trainers trainers_on_gpu trainers NEEDS lightning LABELS gpu)
flashstore_pytest_in(pytorch vllm_transfer vllm_transfer NEEDS torch)
flashstore_pytest_in(pytorch vllm_transfer_on_gpu vllm_transfer NEEDS torch LABELS gpu)
# A process for each, since an engine leaves settings behind in vLLM's globals.
foreach(part benchmark company example identity kinds layouts loader operations outages pressure scheduling
        server sleep updates weights)
  set(file vllm_engine/test_${part}.py)
  flashstore_pytest_in(vllm vllm_${part} ${file} NEEDS vllm LABELS engine:vllm)
  flashstore_pytest_in(vllm-gpu vllm_${part}_on_gpu ${file} NEEDS vllm LABELS engine:vllm gpu)
endforeach()
flashstore_pytest_in(vllm vllm_tracker vllm_engine/test_tracker.py NEEDS vllm LABELS engine:vllm)
flashstore_pytest_in(vllm vllm_run vllm_engine/test_run.py NEEDS vllm LABELS engine:vllm)
flashstore_pytest_in(pytorch sglang_transfer hicache/test_transfer.py NEEDS torch)
flashstore_pytest_in(pytorch sglang_transfer_on_gpu hicache/test_transfer.py NEEDS torch LABELS gpu)
foreach(part benchmark classes kinds server)
  flashstore_pytest_in(sglang sglang_${part} hicache/test_${part}.py NEEDS sglang LABELS engine:sglang)
endforeach()
