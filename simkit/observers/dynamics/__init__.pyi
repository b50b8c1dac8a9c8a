from .history import HistoryObserver as HistoryObserver
from .sources import recorded_history as recorded_history
from .statistics import analyse_dynamics as analyse_dynamics
from .statistics import threading_dynamics as threading_dynamics
