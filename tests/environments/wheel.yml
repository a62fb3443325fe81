# What scripts/wheel builds with, and the libraries that it bundles. The libraries are not pinned, so
# that each wheel has their latest fixes.
channels: [conda-forge, nodefaults]
dependencies:
  - sysroot_linux-64=2.34
  - gcc_linux-64=12
  - openssl=3
  - libcurl
  - expat
  - jansson
  - liburing
  - xxhash
  - patchelf
  - python=3.12
  - pip
  - pip: [auditwheel, scikit-build-core, wheel]
