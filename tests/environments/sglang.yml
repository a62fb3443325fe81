# SGLang comes from its makers' wheel, in sglang.txt.
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.11
  - pip
