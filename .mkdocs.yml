site_name: locallik-pm
nav:
  - Start here: index.md
  - Guides:
      - guides/first-density.md
      - guides/pymc.md
      - guides/own-family.md
      - guides/centiles.md
      - guides/dependent.md
      - guides/formulas.md
      - guides/many-covariates.md
  - Reference:
      - results.md
      - method.md
      - families.md
      - own-family.md
      - uncertainty.md
      - smoothing.md
      - covariates.md
      - formulas.md
      - forests.md
      - dependent.md
      - pymc.md
      - large-data.md
      - performance.md
      - limits.md
      - migrating.md
      - architecture.md
      - glossary.md
      - api.md
validation:
  anchors: warn
  omitted_files: warn
theme: readthedocs
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_options:
              warnings: false
            show_root_heading: true
            show_source: false
            members_order: source
