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
  - Guides:
      - grids.md
      - studies.md
      - meshes.md
      - stepping.md
      - view.md
  - Learn:
      - how-it-works.md
      - Labs: labs.md
  - Data:
      - data.md
      - exports.md
      - boundaries.md
  - Train:
      - training.md
      - defaults.md
      - models.md
      - physics.md
  - Judge:
      - validation.md
      - evaluation.md
      - uncertainty.md
  - Use:
      - prediction.md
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
