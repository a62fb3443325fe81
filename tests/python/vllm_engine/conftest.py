import os

from serving import ENVIRONMENT

# Before anything imports vLLM. A server gets an environment of its own.
os.environ |= ENVIRONMENT | {"VLLM_ENABLE_V1_MULTIPROCESSING": "0", "VLLM_LOGGING_LEVEL": "WARNING"}
# On a GPU, Triton would multiply float32 with too few bits for a comparison with transformers.
os.environ["TRITON_F32_DEFAULT"] = "ieee"
