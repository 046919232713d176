"""The spin-wait with which the threads of a team synchronise inside kernels."""

from strandwise.simd import Buffer, Lanes, device_function

SPINS_BEFORE_YIELDING = 2000


@device_function(inline=False)
def wait_for_count(
    lanes: Lanes, counter: Buffer, minimum: int, cancel_flag: Buffer, abort_flag: Buffer
) -> bool:
    """Spin until `counter[0] >= minimum`. Return False if either flag is set while waiting.

    Pass `buffer + index` for an element other than the first. `cancel_flag` is from
    `get_cancel_flag()`, and `abort_flag` is one that the kernel's own threads set.
    """
    spin_count = 0
    while lanes.atomic_load(counter, 0) < minimum:
        spin_count += 1
        if spin_count > SPINS_BEFORE_YIELDING:
            if lanes.atomic_load(cancel_flag, 0) or lanes.atomic_load(abort_flag, 0):
                return False
            lanes.pause()
    return True
