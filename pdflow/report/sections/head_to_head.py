"""Each player's points against each other player."""

from pdflow.report.charts import heat_maps
from pdflow.report.section import Section

SECTION = Section("head-to-head", "Head to head", heat_maps=heat_maps)
