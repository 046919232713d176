"""Chemical probing data, and the pseudo-energies that it adds to stacked base pairs."""

import logging
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from strandwise.errors import InputError
from strandwise.rna.model.constraints import normalize_sequence

# Background subtraction leaves real values down to about -3. Lower ones, such as -99 and -999,
# mark missing data.
MIN_REACTIVITY = -5.0
# In kcal/mol, from Hajdin et al. (2013).
DEFAULT_SLOPE_AND_INTERCEPT = {"shape": (1.8, -0.6), "dms": (1.8, -0.6)}


def mask_missing_values(values: np.ndarray) -> np.ndarray:
    """Replace sentinels by NaN: values below `MIN_REACTIVITY`, and -1 if no other is negative."""
    values = np.where(values < MIN_REACTIVITY, np.nan, values)
    is_negative = values < 0
    return np.where(is_negative, np.nan, values) if (values[is_negative] == -1).all() else values


@dataclass(frozen=True)
class ReactivityProfile:
    """The reactivities of one sequence.

    Attributes:
        source: The file or argument to name in messages.
        positions: Ascending 0-based positions. Those that are absent have no data.
        values: The reactivity at each of `positions`, or NaN.
        bases: The base at each of `positions`, or N if the source does not state it.
        is_complete: Whether the source lists every position up to the end of its sequence.
        is_raw: Whether the source states that the values are not normalised.
    """

    source: str
    positions: np.ndarray
    values: np.ndarray
    bases: str
    is_complete: bool = False
    is_raw: bool = False

    @property
    def length(self) -> int:
        """The number of positions up to the last that is listed."""
        return int(self.positions[-1]) + 1

    def get_values(self, sequence: str, start: int = 0, is_whole_record: bool = True) -> np.ndarray:
        """Return one value for each base of `sequence`, with NaN where there are no data.

        `sequence` begins at `start` in the probed record. A profile of exactly its length cannot
        cover a region with `start` > 0, so that profile is numbered along `sequence` itself.

        Raises:
            InputError: The profile's length or bases do not match `sequence`.
        """
        start = 0 if self.length == len(sequence) else start
        if is_whole_record and self.length > len(sequence):
            raise InputError(
                f"{self.source}: position {self.positions[self.positions >= len(sequence)][0] + 1} "
                f"is past the end of the {len(sequence)}-base sequence; give the sequence that "
                "was probed, and select a region of it"
            )
        if self.is_complete and self.length < start + len(sequence):
            raise InputError(
                f"{self.source}: the values end at position {self.length} but the sequence ends "
                f"at {start + len(sequence)}; give -999 for bases without data"
            )
        indices = np.flatnonzero(
            (self.positions >= start) & (self.positions < start + len(sequence))
        )
        offsets = self.positions[indices] - start
        stated_bases, actual_bases = map(normalize_sequence, (self.bases, sequence))
        for index, offset in zip(indices.tolist(), offsets.tolist(), strict=True):
            stated, actual = stated_bases[index], actual_bases[offset]
            if stated != actual and stated in "ACGU" and actual in "ACGU":
                raise InputError(
                    f"{self.source}: position {start + offset + 1} is {stated} in the data but "
                    f"{actual} in the sequence; give the sequence that was probed"
                )
        values = np.full(len(sequence), np.nan)
        values[offsets] = self.values[indices]
        if len(sequence) and np.isnan(values).all():
            message = "%s has no reactivity for any of the %d bases, so it has no effect"
            logging.getLogger("strandwise").warning(message, self.source, len(sequence))
        return values


def compute_box_plot_scale(values: np.ndarray) -> float:
    """Return the divisor of box-plot normalisation (Deigan et al., 2009; Low and Weeks, 2010).

    It is the mean of the highest tenth of `values`, after outliers are removed. Outliers lie more
    than 1.5 interquartile ranges above the third quartile, and are at most a tenth of the values,
    or a twentieth of fewer than 100.
    """
    first_quartile, third_quartile = np.percentile(values, [25, 75])
    threshold = third_quartile + 1.5 * (third_quartile - first_quartile)
    max_outlier_count = len(values) // (10 if len(values) >= 100 else 20)
    outlier_count = min(np.count_nonzero(values > threshold), max_outlier_count)
    descending = np.sort(values)[::-1][outlier_count:]
    return float(descending[: max(1, round(len(values) / 10))].mean())


def _is_plainly_unnormalized(values: np.ndarray) -> bool:
    """Recognise counts and mutation rates. The 90th percentile of normalised data is about 1."""
    percentile_90, percentile_98 = np.percentile(values, [90, 98])
    is_measured = len(values) >= 20 and len(np.unique(values)) >= 10
    return percentile_90 > 20 or (is_measured and (percentile_90 > 4 or percentile_98 < 0.2))


# Returns the profile for a record's name, or None if that record was not probed.
ProfileLookup = Callable[[str], ReactivityProfile | None]


@dataclass(frozen=True)
class ProbingData:
    """The SHAPE and DMS data of a run.

    Attributes:
        shape: The SHAPE profile of each record.
        dms: The DMS profile of each record.
        slope: The slope of the pseudo-energy in kcal/mol, or None for the default.
        intercept: Its intercept in kcal/mol, or None for the default.
        normalize: Whether to apply box-plot normalisation to each profile.
    """

    shape: ProfileLookup | None = None
    dms: ProfileLookup | None = None
    slope: float | None = None
    intercept: float | None = None
    normalize: bool = False

    def get_profiles(self, name: str) -> dict[str, ReactivityProfile]:
        """Return the profiles of the record `name`, under the keys shape and dms."""
        lookups = {"shape": self.shape, "dms": self.dms}
        return {
            probe: profile
            for probe, lookup in lookups.items()
            if lookup and (profile := lookup(name))
        }

    def get_reactivities(
        self, name: str, sequence: str, start: int, is_whole_record: bool
    ) -> dict[str, np.ndarray]:
        """Return each probe's normalised value for each base. DMS reports on A and C only."""
        reactivities = {}
        for probe, profile in self.get_profiles(name).items():
            values = profile.get_values(sequence, start, is_whole_record)
            # The scale comes from the whole profile, so that it is the same for every region.
            all_values = profile.values
            if probe == "dms":
                values = _mask_other_bases(values, sequence, "AC")
                is_covered = start == 0 and profile.length <= len(sequence)
                all_values = (
                    values if is_covered else _mask_other_bases(all_values, profile.bases, "ACN")
                )
            reactivities[probe] = values / self._get_scale(
                profile, all_values[~np.isnan(all_values)]
            )
        return reactivities

    def _get_scale(self, profile: ReactivityProfile, values: np.ndarray) -> float:
        if not len(values):
            return 1.0
        if self.normalize:
            if (scale := compute_box_plot_scale(values)) <= 0:
                raise InputError(f"{profile.source}: too few positive reactivities to normalise")
            return scale
        if profile.is_raw or _is_plainly_unnormalized(values):
            raise InputError(
                f"{profile.source}: the reactivities are not normalised (their 90th percentile is "
                f"{np.percentile(values, 90):.3g}, not about 1); use --normalize"
            )
        return 1.0

    def compute_scores(self, name: str, sequence: str, start: int) -> np.ndarray | None:
        """Return each base's score for each stack that it is in, in units of -0.001 kcal/mol.

        The pseudo-energy is slope * ln(reactivity + 1) + intercept (Deigan et al., 2009), and
        negative reactivities count as 0. None if the record has no profile.
        """
        scores = None
        for probe, values in self.get_reactivities(name, sequence, start, start == 0).items():
            default_slope, default_intercept = DEFAULT_SLOPE_AND_INTERCEPT[probe]
            slope = default_slope if self.slope is None else self.slope
            intercept = default_intercept if self.intercept is None else self.intercept
            energies = slope * np.log1p(np.maximum(values, 0)) + intercept
            probe_scores = np.round(-1000 * np.nan_to_num(energies)).astype(int)
            scores = probe_scores if scores is None else scores + probe_scores
        return scores


def _mask_other_bases(values: np.ndarray, sequence: str, bases: str) -> np.ndarray:
    return np.where([base in bases for base in sequence.upper()], values, np.nan)
