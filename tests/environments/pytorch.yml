# conda-forge's PyTorch for the CPU is a fraction of the size of PyPI's, which brings CUDA along.
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.12
  - pytorch=2.13.0=cpu_generic*
  - numpy
  - pip
  - pip: [pytest==9.2.0, safetensors==0.8.0, transformers==5.17.0]
