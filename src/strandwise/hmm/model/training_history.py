"""The record that training keeps of each cycle."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Cycle:
    """One iteration of Baum-Welch.

    Attributes:
        restart: The index of the restart.
        cycle: The index of the cycle within its restart.
        nodes: The length of the model at the start of the cycle.
        bits: The mean Forward score of the minibatch.
        objective: The minibatch's weighted score plus the log prior, which full-batch EM never
            decreases.
    """

    restart: int
    cycle: int
    nodes: int
    bits: float
    objective: float
