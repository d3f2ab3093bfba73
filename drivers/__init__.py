"""Device drivers, behind one small interface for each kind of device."""
