# The hooks use the tools in .venv, so that they agree with CI. See CONTRIBUTING.md.
repos:
  - repo: local
    hooks:
      - id: check
        name: ruff, mypy and import contracts
        entry: python3 dev.py check
        language: system
        files: \.(pyi?|toml)$
        pass_filenames: false
      - id: docs
        name: API reference
        entry: python3 dev.py docs
        language: system
        files: ^src/.*\.pyi?$
        pass_filenames: false
