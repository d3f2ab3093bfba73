"""`roi-lda` and `roi-tree`, whose steps are in `analysis/regions/`."""

from ..regions.unit import RegionMethod

REGIONS = RegionMethod()
