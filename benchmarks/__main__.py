"""Run benchmark modules and print their results as Markdown tables for docs/performance.md."""

import argparse
import importlib
import pkgutil
import sys
import traceback
from pathlib import Path

from benchmarks.harness import RESULTS_DIRECTORY, TABLE_HEADER, format_table_row


def list_modules() -> list[str]:
    """Return the names of all modules in this package."""
    modules = pkgutil.iter_modules([str(Path(__file__).parent)])
    return [module.name for module in modules if module.name != "__main__"]


def print_results(module_name: str) -> None:
    """Print each result of the module's `run_benchmarks` generator as soon as it is measured.

    A module without that function holds shared code, and prints nothing.
    """
    module = importlib.import_module(f"benchmarks.{module_name}")
    if hasattr(module, "run_benchmarks"):
        print(f"\n`{module_name}`\n\n{TABLE_HEADER}", flush=True)
        for result in module.run_benchmarks():
            print(format_table_row(result), flush=True)


def main() -> int:
    """Run the selected modules, continuing after a failure. Return 1 if any module failed."""
    module_names = list_modules()
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "modules", nargs="*", metavar="MODULE", help=f"default: all of {', '.join(module_names)}"
    )
    selected_names = parser.parse_args().modules or module_names
    if unknown_names := sorted(set(selected_names) - set(module_names)):
        parser.error(f"unknown module {', '.join(unknown_names)}; see --help")
    RESULTS_DIRECTORY.mkdir(exist_ok=True)
    exit_status = 0
    for module_name in selected_names:
        try:
            print_results(module_name)
        except Exception:
            traceback.print_exc()
            exit_status = 1
    return exit_status


if __name__ == "__main__":
    sys.exit(main())
