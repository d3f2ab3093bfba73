"""Who may read a file, on each platform."""

import ctypes
import re
import sys


def others_can_read(path):
    if sys.platform != "win32":
        return bool(path.stat().st_mode & 0o044)
    security, descriptor, text = ctypes.windll.advapi32, ctypes.create_string_buffer(4096), ctypes.c_wchar_p()
    assert security.GetFileSecurityW(str(path), 4, descriptor, 4096, ctypes.byref(ctypes.c_ulong()))
    describe = security.ConvertSecurityDescriptorToStringSecurityDescriptorW
    assert describe(descriptor, 1, 4, ctypes.byref(text), None)
    everyone_or_users = r"\(A;[^)]*;(WD|BU|AU|IU)\)"
    return bool(re.search(everyone_or_users, text.value))
