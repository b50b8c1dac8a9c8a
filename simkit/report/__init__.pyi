from . import live as live
from . import plots as plots
from . import structure_plots as structure_plots
from . import style as style
from . import threading_figure as threading_figure
from . import writing as writing
from .style import Units as Units
from .writing import write_report as write_report
