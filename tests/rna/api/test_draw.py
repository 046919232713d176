import pytest
from matplotlib.colors import to_hex

from strandwise import rna

THREE_LEVELS = rna.Structure("x", "GGAGGAGGACCACCACC", "((.[[.{{.)).]].}}")


@pytest.mark.parametrize("style", ["arc", "circle", "radial"])
def test_every_line_color_is_in_the_legend(style):
    reference = (THREE_LEVELS.sequence, "((.[[....)).]]...")
    shape = [0.1, 0.5, 1.5, None] * 4 + [0]
    figure = rna.draw(THREE_LEVELS, style=style, reference=reference, shape=shape)
    (legend,) = figure.legends
    listed = {to_hex(line.get_color()) for line in legend.get_lines()}
    listed |= {to_hex(patch.get_facecolor()) for patch in legend.get_patches()}
    colors = (color for lines in figure.axes[0].collections for color in lines.get_edgecolor())
    used = {to_hex(color) for color in colors if color[3] > 0}
    assert len(used) >= 3 and used <= listed


def test_structure_displays_as_svg_in_a_notebook():
    assert "<svg" in THREE_LEVELS._repr_svg_()
