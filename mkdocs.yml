site_name: kriglet
site_description: Spatial regression and kriging
use_directory_urls: false  # so that the built pages also open from disk
strict: true

theme:
  name: readthedocs
  highlightjs: false  # it would be fetched from the web; Pygments colours the code instead

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight:
      noclasses: true
  - pymdownx.superfences
  - toc:
      permalink: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            members_order: source
            filters: ["!^_"]
            docstring_options:
              warn_missing_types: false

nav:
  - Tutorial: index.md
  - Gallery:
      - gallery/soil.md
      - gallery/disease-map.md
      - gallery/survey-index.md
      - gallery/climate-stations.md
      - gallery/drill-holes.md
  - Guides:
      - coming-from.md
      - Fitting:
          - fitting.md
          - input.md
          - formulas.md
          - families.md
          - effects.md
          - cokriging.md
      - Coefficients:
          - coefficients.md
          - smoothers.md
          - simulation.md
      - Space and time:
          - covariances.md
          - three-dimensions.md
          - domains.md
      - Results:
          - prediction.md
          - rasters.md
          - validation.md
          - report.md
      - Many sites:
          - large-data.md
          - sparse.md
  - Reference:
      - Interfaces and files:
          - api.md
          - command-line.md
          - scikit-learn.md
          - output.md
          - saved-models.md
      - Methods:
          - methods.md
          - theory.md
          - paper.md
          - references.md
      - Measurements:
          - calibration.md
          - accuracy.md
          - benchmarks.md
          - speed-by-feature.md
      - architecture.md
