"""How several threads share one fill."""

from dataclasses import dataclass

from strandwise.rna.kernels import bytecode_format as bytecode
from strandwise.rna.kernels.barrier import ThreadAssignment

POLICIES = {
    "hybrid": bytecode.POLICY_HYBRID,
    "code": bytecode.POLICY_CODE,
    "data": bytecode.POLICY_DATA,
}


@dataclass(frozen=True)
class ThreadSchedule:
    """The thread count of one fill, and its policy, which is a key of `POLICIES`."""

    threads: int = 1
    policy: str = "hybrid"

    def assign_threads(self, length: int, chunk_size: int) -> list[ThreadAssignment]:
        """Return each thread's assignment. A second group lags the first by `chunk_size` steps."""
        group_count = 2 if self.policy == "hybrid" and self.threads > 1 else 1
        chunk_size = chunk_size if group_count == 2 else length + 1
        sizes = [len(range(group, self.threads, group_count)) for group in range(group_count)]
        return [
            ThreadAssignment(group, group_count, rank, size, POLICIES[self.policy], chunk_size)
            for group, size in enumerate(sizes)
            for rank in range(size)
        ]
