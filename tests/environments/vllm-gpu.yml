# The makers' wheel, with the PyTorch and the CUDA libraries that it asks for.
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.12
  - pip
  - pip: [vllm==0.36.0, pytest==9.2.0]
