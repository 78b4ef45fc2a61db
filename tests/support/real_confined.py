"""Runs a program in a network of its own, with only some ports of 127.0.0.1 joined to this machine's.

    python real_confined.py SERVED_PORT DIALLED_PORT,... PROGRAM [ARGUMENT ...]

controller-runtime's webhook server listens on every address, and Cluster API has no flag to narrow that.
A socket stays in the network in which it was made, so each side listens on sockets that the other made.
"""

import ctypes
import fcntl
import os
import shutil
import socket
import struct
import subprocess
import sys
import threading
from contextlib import suppress

_NEW_USER, _NEW_NETWORK = 0x10000000, 0x40000000
_SET_FLAGS, _UP = 0x8914, 1


def _in_background(work, *arguments):
    thread = threading.Thread(target=work, args=arguments, daemon=True)
    thread.start()
    return thread


def _copy(source, target):
    with suppress(OSError):
        target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        while data := source.recv(shutil.COPY_BUFSIZE):
            target.sendall(data)
    with suppress(OSError):
        target.shutdown(socket.SHUT_RDWR)


def _join(caller):
    with caller, suppress(ConnectionError), socket.create_connection(caller.getsockname()) as called:
        answers = _in_background(_copy, called, caller)
        _copy(caller, called)
        answers.join()


def _forward(listener):
    """To the same address in this process's network."""
    while True:
        _in_background(_join, listener.accept()[0])


def _leave_the_network():
    if ctypes.CDLL(None, use_errno=True).unshare(_NEW_USER | _NEW_NETWORK):
        sys.exit(f"cannot make a user and network namespace: {os.strerror(ctypes.get_errno())}")
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, _SET_FLAGS, struct.pack("16sH22x", b"lo", _UP))


def main(served, dialled, *command):
    ports = [int(port) for port in dialled.split(",")]
    outside, inside = socket.socketpair()
    if os.fork():
        inside.close()
        for descriptor in socket.recv_fds(outside, 1, len(ports))[1]:
            _in_background(_forward, socket.socket(fileno=descriptor))
        return os.waitstatus_to_exitcode(os.wait()[1])
    entrance = socket.create_server(("127.0.0.1", int(served)))
    _leave_the_network()
    exits = [socket.create_server(("127.0.0.1", port)) for port in ports]
    socket.send_fds(inside, [b"."], [each.fileno() for each in exits])
    _in_background(_forward, entrance)
    return subprocess.run(command).returncode


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
