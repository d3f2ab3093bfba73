class FaultyLine:
    """Stands between a served firmware and its port."""

    def __init__(self, firmware):
        self._line, firmware.line = firmware.line, self
        self.later = self._line.later
        self.rewrite = lambda data: data
        self._held = b""

    def hold(self):
        """Keeps the device's output back, to arrive ahead of whatever it says after `release`."""
        self.rewrite = None

    def release(self):
        self.rewrite = lambda data: data

    def send(self, data):
        self._held += data
        if self.rewrite:
            self._line.send(self.rewrite(self._held))
            self._held = b""
