"""All the screen's state. Every open page shows the same."""

from ...protocols.rpc.status import WebSetup
from ..pictures import Feed
from .bench import Bench
from .learning import Learning
from .live import LiveView, Monitor
from .planning import Planning
from .playback import Playbacks
from .review import Exporting, Judging, Review


class AppState:
    def __init__(self, setup: WebSetup) -> None:
        self.bench = Bench(setup)
        self.playbacks = playbacks = Playbacks(self.bench.client)
        self.planning = Planning(self.bench)
        self.live = LiveView(self.bench, self.planning)
        self.monitor = Monitor(self.bench, playbacks)
        self.review = Review(self.bench, playbacks)
        self.judging = Judging(self.bench, self.planning, self.review)
        self.exporting = Exporting(self.bench, self.review)
        self.learning = Learning(self.bench)
        self.feeds = {
            "live": Feed(self.live.state, self.live.draw),
            "band": Feed(self.monitor.state, self.monitor.draw_band),
            "colour": Feed(self.monitor.state, self.monitor.draw_colour),
            "review": Feed(self.review.state, self.review.draw),
        }

    def close(self) -> None:
        """Ends the threads that follow the daemon."""
        self.bench.closed = True
        self.playbacks.close()
