from .api.align import align as align
from .api.scan import scan as scan
from .api.search import search as search
from .results import Alignment as Alignment
from .results import Hit as Hit
from .results import Match as Match
