"""Windows' own rules for files: who holds them, what they may be called, and who may read them."""

import ctypes
import errno
import os
import re
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import ParamSpec, TypeVar

from ..protocols.errors import InputError

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

IS_WINDOWS = sys.platform == "win32"
# Virus scanners and indexers let go within a few seconds; a viewer may never do so.
HELD_TIMEOUT_S = 10.0
# Access denied, a sharing or lock violation, a folder whose files are still being deleted, a mapped file.
HELD_CODES = (5, 32, 33, 145, 1224)
LONGEST_FOLDER = 247
FORBIDDEN_NAME = re.compile(r'(con|prn|aux|nul|com\d|lpt\d) *(\..*)?|.*[. ]|.*[<>:"|?*\0-\x1f].*', re.I)


def patiently(
    action: Callable[Arguments, Result], *arguments: Arguments.args, **named: Arguments.kwargs
) -> Result:
    """Calls `action`, and again for a while if another program holds its file open."""
    deadline, pause = time.perf_counter() + HELD_TIMEOUT_S, 0.002
    while True:
        try:
            return action(*arguments, **named)
        except (OSError, ValueError) as error:
            if not (IS_WINDOWS and (name := _held_file(error))):
                raise
            if time.perf_counter() > deadline:
                cause = "Another program holds it open, or access is denied"
                raise PermissionError(errno.EACCES, cause, name) from error
        time.sleep(pause)
        pause = min(2 * pause, 0.1)


def _held_file(error: Exception) -> str | None:
    if isinstance(error, OSError):
        is_held = isinstance(error, PermissionError) or getattr(error, "winerror", None) in HELD_CODES
        return str(error.filename2 or error.filename) if is_held else None
    # tensorstore raises ValueError for everything.
    found = re.search(r"""local file "(.*?)".*os_error_code='(\d+)'""", str(error), re.DOTALL)
    return found[1] if found and int(found[2]) in HELD_CODES else None


def check_name(path: Path) -> None:
    """Refuses a name that Windows would take for a device or a stream, or would silently change."""
    if IS_WINDOWS and path.name != ".." and FORBIDDEN_NAME.fullmatch(path.name):
        raise InputError(f"Windows cannot have a file or folder named '{path.name}': choose another name.")


def check_length(path: Path) -> None:
    """Refuses a path that Windows is set to treat as missing. tensorstore takes no `\\\\?\\` prefix."""
    if paths_are_limited() and (excess := len(str(path.absolute())) - LONGEST_FOLDER) > 0:
        raise InputError(
            f"{path} is {excess} characters too long for Windows: use a shorter folder or name, or turn on "
            "its setting LongPathsEnabled."
        )


@cache
def paths_are_limited() -> bool:
    if sys.platform != "win32":
        return False
    import winreg

    place = r"SYSTEM\CurrentControlSet\Control\FileSystem"
    with suppress(FileNotFoundError), winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, place) as settings:
        return not winreg.QueryValueEx(settings, "LongPathsEnabled")[0]
    return True


def make_private(path: Path) -> None:
    """Leaves a file, or a folder with all in it, to this account and the computer's administrators."""
    if sys.platform != "win32":
        path.chmod(0o700 if path.is_dir() else 0o600)
        return
    security, pointer = ctypes.WinDLL("advapi32", use_last_error=True), ctypes.c_void_p
    free = ctypes.WinDLL("kernel32").LocalFree

    def check(succeeded: int, code: int = 0) -> None:
        if not succeeded:
            code = code or ctypes.get_last_error()
            raise OSError(None, f"It cannot be made private ({ctypes.FormatError(code)})", str(path), code)

    token, user, size, account = pointer(), (pointer * 32)(), ctypes.c_ulong(), ctypes.c_wchar_p()
    this_process, token_query, token_user = pointer(-1), 8, 1
    check(security.OpenProcessToken(this_process, token_query, ctypes.byref(token)))
    check(security.GetTokenInformation(token, token_user, user, ctypes.sizeof(user), ctypes.byref(size)))
    ctypes.WinDLL("kernel32").CloseHandle(token)
    check(security.ConvertSidToStringSidW(pointer(user[0]), ctypes.byref(account)))
    inherited = "OICI" if path.is_dir() else ""
    rules = "D:P" + "".join(f"(A;{inherited};FA;;;{who})" for who in (account.value, "SY", "BA"))
    free(account)

    descriptor, acl, flag = pointer(), pointer(), ctypes.byref(ctypes.c_int())
    parse = security.ConvertStringSecurityDescriptorToSecurityDescriptorW
    check(parse(rules, 1, ctypes.byref(descriptor), None))
    check(security.GetSecurityDescriptorDacl(descriptor, flag, ctypes.byref(acl), flag))
    file_object, protected_dacl = 1, ctypes.c_ulong(0x8000_0004)
    code = security.SetNamedSecurityInfoW(os.fspath(path), file_object, protected_dacl, None, None, acl, None)
    free(descriptor)
    check(code == 0, code)
