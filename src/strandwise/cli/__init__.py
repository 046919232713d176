"""The command line. It parses, calls the Python API and prints; engines load only when used."""

from strandwise.cli.app import main

__all__ = ["main"]
