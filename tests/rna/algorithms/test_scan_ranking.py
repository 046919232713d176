from strandwise.rna.algorithms.scan.ranking import Hit, select_hits


def build_hit(start, gain, spacer=None):
    return Hit(start, start + 30, -5.0, gain, spacer, "", frozenset({(start, start + 29)}))


def test_weak_overlapping_hit_is_kept_only_after_a_slippery_site():
    best, close, weak, slippery = (
        build_hit(0, 12),
        build_hit(2, 10),
        build_hit(4, 1),
        build_hit(9, 1, 6),
    )
    assert select_hits([weak, slippery, close, best], 3) == [(best, 0), (close, 1), (slippery, 2)]
    assert select_hits([weak, slippery, close, best], 0) == [(best, 0)]
