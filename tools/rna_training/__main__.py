"""Fits the default model, writes its parameter file and prints its accuracy."""

import argparse
import logging
import os
from pathlib import Path

import numpy as np

from strandwise.rna.model.default.grammar import DefaultModel
from tools.rna_training import datasets, evaluation
from tools.rna_training.datasets import Reference
from tools.rna_training.examples import build_examples
from tools.rna_training.fit import fit_parameters
from tools.rna_training.parameters import ParameterSpace

# The examples drawn in each stage: nested terms, all terms, each fold, and all data.
NESTED_DRAWS, BASE_DRAWS, FOLD_DRAWS, FINAL_DRAWS = 960, 1600, 800, 2560
# In kcal/mol. The ensemble has no pseudoknot within another, so the fit cannot learn this cost.
ENCLOSED_PSEUDOKNOT_SURCHARGE = 1.0


def build_model(space: ParameterSpace, values: np.ndarray) -> DefaultModel:
    values = values.copy()
    in_multiloop = values[space.indices["knot.in_multiloop"]]
    values[space.indices["knot.in_knot"]] = in_multiloop + ENCLOSED_PSEUDOKNOT_SURCHARGE
    return DefaultModel(space.format_toml(values))


def fit_models(
    space: ParameterSpace, references: list[Reference], held_out: list[Reference]
) -> list[np.ndarray]:
    """Return a parameter vector without each fold of `held_out`, and then one with all data."""
    examples, gradients = build_examples(references), []
    values = fit_parameters(
        space, examples, space.prior_mean, NESTED_DRAWS, [], has_pseudoknots=False
    )
    values = fit_parameters(space, examples, values, BASE_DRAWS, gradients)
    results = []
    for fold in range(datasets.CROSS_VALIDATION_FOLDS):
        examples = build_examples(references + [each for each in held_out if each.fold != fold])
        results.append(fit_parameters(space, examples, values, FOLD_DRAWS, gradients.copy()))
    examples = build_examples(references + held_out)
    results.append(fit_parameters(space, examples, np.mean(results, 0), FINAL_DRAWS, gradients))
    return results


def print_cross_validation(models: list[DefaultModel], held_out: list[Reference]) -> None:
    for source, max_length in (("pdb", np.inf), ("pseudobase", 65)):
        references, folds, ensembles = [], [], []
        for fold, model in enumerate(models):
            members = [
                each
                for each in held_out
                if (each.source, each.fold) == (source, fold) and len(each.sequence) <= max_length
            ]
            references += members
            folds += evaluation.compute_folds(model, members)
            ensembles += evaluation.compute_ensembles(model, members)
        structures = [each.partners for each in ensembles]
        calibration_error = evaluation.compute_calibration_error(references, ensembles)
        print(
            f"{source}, {len(references)} sequences, cross-validated: "
            f"fold F1 {evaluation.compute_mean_f1(references, folds):.3f}, "
            f"ensemble F1 {evaluation.compute_mean_f1(references, structures):.3f}, "
            f"calibration error {calibration_error:.3f}"
        )


def print_validation(model: DefaultModel, references: list[Reference]) -> None:
    ensembles = evaluation.compute_ensembles(model, references)
    predictions = {
        "ensemble": [each.partners for each in ensembles],
        "fold": evaluation.compute_folds(model, references),
    }
    for method, structures in predictions.items():
        figures = evaluation.summarize_families(references, structures)
        print(
            f"validation, {method}:",
            ", ".join(f"{name} {value:.3f}" for name, value in figures.items()),
        )
    area = evaluation.compute_family_auc(references, ensembles)
    print(f"validation, AUC of knot_probability: {area:.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.rna_training", description=__doc__)
    parser.add_argument("archive", type=Path, help="ArchiveII as a CSV file")
    parser.add_argument("output", type=Path, help="the parameter file to write")
    arguments = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    data_directory, space = Path(os.environ["STRANDWISE_DATA"], "rna"), ParameterSpace()
    references = datasets.read_references(data_directory / "rfam_train.dbn.gz", "rfam")
    held_out = datasets.read_cross_validation_set(data_directory)
    vectors = fit_models(space, references + datasets.read_archive(arguments.archive), held_out)
    *fold_models, model = (build_model(space, each) for each in vectors)
    arguments.output.write_text(model.text, "utf-8")
    print_cross_validation(fold_models, held_out)
    print_validation(model, datasets.read_validation_set(data_directory))


if __name__ == "__main__":
    main()
