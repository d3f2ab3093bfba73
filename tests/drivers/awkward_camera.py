from pymmcore_plus.experimental.unicore import CameraDevice


class AwkwardCamera(CameraDevice):
    """Has the compiled adapters' bad habits. Each pixel is 100 times the true exposure in ms."""

    def __init__(self, lag=0, bit_depth=None, fault=None):
        super().__init__()
        self._exposures = [10.0] * (lag + 1)
        self._binning, self._roi, self._gain, self._unread, self._fault = 1, None, 1.0, None, fault
        self.set_property_allowed_values("Binning", [1, 2, 4])
        self.register_property("Speed", default_value="20 MHz", allowed_values=[" 5 MHz", "20 MHz"])
        if bit_depth:
            self.register_property("BitDepth", default_value=bit_depth, is_read_only=True)

    def initialize(self):
        if self._fault == "absent":
            raise OSError("no camera on the bus")

    def get_exposure(self):
        return self._exposures[-1]

    def set_exposure(self, exposure):
        if float(exposure) <= 500:
            self._exposures[-1] = round(float(exposure), 2)

    def get_gain(self):
        return self._gain

    def set_gain(self, gain):
        self._gain = min(float(gain), 8.0)

    def get_binning(self):
        return self._binning

    def set_binning(self, binning):
        self._binning, self._roi = int(binning), None

    def get_roi(self):
        return self._roi or (0, 0, 32 // self._binning, 24 // self._binning)

    def set_roi(self, x, y, width, height):
        self._roi = (x - x % 2, y, width, height)

    def clear_roi(self):
        self._roi = None

    def shape(self):
        return self.get_roi()[3], self.get_roi()[2]

    def dtype(self):
        return "uint16"

    def start_sequence(self, n, get_buffer):
        assert self._unread is None, "the last frame was never read"
        if self._exposures[0] == 13:
            raise RuntimeError("transfer timed out")
        if self._exposures[0] == 14:
            return
        buffer = get_buffer(self.shape(), self.dtype())
        buffer[:] = 0
        self._unread = buffer, self._exposures[0]
        self._exposures = self._exposures[1:] + self._exposures[-1:]
        yield {}

    def finish_readout(self):
        if self._unread:
            (buffer, exposure), self._unread = self._unread, None
            buffer[:] = round(exposure * 100)
