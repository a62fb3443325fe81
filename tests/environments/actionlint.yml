# scripts/lint checks .github/workflows with this.
channels: [conda-forge, nodefaults]
dependencies:
  - actionlint=1.7.12
