site_name: induct
site_description: Bayesian reinforcement learning on discrete MDPs
# Pages are plain .html files, so that site/index.html opens without a server.
use_directory_urls: false
exclude_docs: |
  *.py
  __pycache__/

theme:
  name: readthedocs
  navigation_depth: 3

nav:
  - Overview: index.md
  - Learning from a log:
      - logs.md
      - files.md
      - methods.md
      - debiasing.md
      - planning.md
      - priors.md
      - value-priors.md
      - diagnostics.md
  - Learning online:
      - agents.md
      - experiments.md
  - Reference:
      - command-line.md
      - reference.md
      - speed.md
      - glossary.md
  - The code:
      - paper.md
      - architecture.md

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

hooks:
  - docs/mkdocs_hooks.py

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: google
            docstring_section_style: list
            extensions: [docs/griffe_pytree.py]
            filters: ["!^_"]
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_source: false
