"""Runs a program that cannot make namespaces, as under a container's default seccomp profile:  THIS PROGRAM..."""

import ctypes
import errno
import os
import platform
import struct
import sys

_UNSHARE, _CLONE = {"x86_64": (272, 56), "aarch64": (97, 220)}[platform.machine()]
_CLONE3 = 435
_NEW_NAMESPACES = 0x7E020000
_LOAD, _IF_EQUAL, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x45, 0x06
_FAIL, _ALLOW = 0x00050000, 0x7FFF0000
# The operation, how many lines to skip if true and if false, and the operand.
_FILTER = [
    (_LOAD, 0, 0, 0),  # the call's number
    (_IF_EQUAL, 6, 0, _CLONE3),
    (_IF_EQUAL, 4, 0, _UNSHARE),
    (_IF_EQUAL, 0, 2, _CLONE),
    (_LOAD, 0, 0, 16),  # its first argument
    (_IF_ANY_BIT, 1, 0, _NEW_NAMESPACES),
    (_RETURN, 0, 0, _ALLOW),
    (_RETURN, 0, 0, _FAIL | errno.EPERM),
    (_RETURN, 0, 0, _FAIL | errno.ENOSYS),
]
_NO_NEW_PRIVILEGES, _SECCOMP, _BY_FILTER = 38, 22, 2

if __name__ == "__main__":
    libc = ctypes.CDLL(None)
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *line) for line in _FILTER))
    assert libc.prctl(_NO_NEW_PRIVILEGES, 1, 0, 0, 0) == 0
    assert libc.prctl(_SECCOMP, _BY_FILTER, struct.pack("HP", len(_FILTER), ctypes.addressof(code)), 0, 0) == 0
    os.execvp(sys.argv[1], sys.argv[1:])
