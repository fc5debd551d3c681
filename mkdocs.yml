site_name: Margrave
site_description: Fast support vector machines for Python, certified in float64
theme:
  name: material
  font: false
nav:
  - Overview: index.md
  - Usage: usage.md
  - Linear models: linear.md
  - Search: search.md
  - Fitting on a cluster: cluster.md
  - Deployment: deployment.md
  - Tutorial: tutorial.md
  - Coming from scikit-learn: scikit-learn.md
  - Guarantees and limits: guarantees.md
  - Mathematics: mathematics.md
  - Projected gradient: projected-gradient.md
  - Performance: performance.md
  - Architecture: architecture.md
  - Building and testing: building.md
  - API reference: api.md
markdown_extensions:
  - pymdownx.superfences
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_options:
              warn_unknown_params: false
            # The estimators' docstrings are put together at import.
            force_inspection: true
            show_root_heading: true
            show_source: false
            show_bases: false
            filters: ["!^_"]
            heading_level: 3
