# The quick checks of .ci/run, with the tools of the `dev` extra: `pre-commit install`.
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: ruff check --fix
        language: system
        types: [python]
      - id: ruff-format
        name: ruff format
        entry: ruff format
        language: system
        types: [python]
      - id: mypy
        name: mypy
        entry: mypy --strict comet_sim
        language: system
        files: ^comet_sim/
        pass_filenames: false
      - id: import-linter
        name: import-linter
        entry: lint-imports
        language: system
        files: ^(comet_sim/|pyproject\.toml)
        pass_filenames: false
