site_name: fourierop
site_description: Fourier neural operators that turn a slow PDE solver's runs into a fast surrogate.
theme:
  name: material
  font: false
  features: [navigation.sections, content.code.copy]
markdown_extensions:
  - tables
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true}
nav:
  - index.md
  - how-it-works.md
  - Labs: labs.md
  - Using it:
      - Your own data: data.md
      - Solver exports: exports.md
      - Meshes: meshes.md
      - boundaries.md
      - training.md
      - validation.md
      - defaults.md
      - evaluation.md
      - prediction.md
      - stepping.md
      - physics.md
      - models.md
  - Decisions:
      - studies.md
      - uncertainty.md
      - active.md
      - design.md
  - Benchmarks:
      - accuracy.md
      - speed.md
      - scale.md
  - Look up:
      - limits.md
      - commands.md
      - Python: reference.md
      - problems.md
      - formats.md
      - architecture.md
