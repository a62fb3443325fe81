channels: [conda-forge, nodefaults]
dependencies:
  - python=3.12
  - pytorch=2.13.0=cpu_generic*
  - numpy
  - pip
  - pip: [pytest==9.2.0, safetensors==0.8.0, transformers==5.17.0, accelerate==1.16.0, peft==0.22.0,
          lightning==2.6.6, torchao==0.18.0]
