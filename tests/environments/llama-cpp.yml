channels: [conda-forge, nodefaults]
dependencies:
  - llama.cpp=9222=cpu*
  - python=3.12
  - pip
  - pip: [gguf==0.19.0, huggingface_hub==1.33.0, pytest==9.2.0, safetensors==0.8.0]
