site_name: locallik-pm
nav:
  - Getting started: index.md
  - The method: method.md
  - Families: families.md
  - Your own family: own-family.md
  - Uncertainty: uncertainty.md
  - Choosing the smoothing: smoothing.md
  - Kinds of covariate: covariates.md
  - Formulas: formulas.md
  - Many columns: forests.md
  - Time series and groups: dependent.md
  - Inside a PyMC model: pymc.md
  - Coming from other packages: migrating.md
  - Performance: performance.md
  - Large data: large-data.md
  - Limits: limits.md
  - Architecture: architecture.md
  - API reference: api.md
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
