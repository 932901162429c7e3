"""A TCP relay on loopback, which can be cut as a network is."""

import ctypes
import socket
import struct
import threading
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

_ATTACH_FILTER, _DETACH_FILTER = 26, 27  # Linux's socket options.
_DROP_ALL = ctypes.create_string_buffer(struct.pack("HBBI", 6, 0, 0, 0))  # A filter of one instruction: return 0.
_RESET_ON_CLOSE = struct.pack("ii", 1, 0)


class Relay:
    """`url` leads through it to the port of the URL that it is given."""

    def __init__(self, url):
        self._target = ("127.0.0.1", urlsplit(url).port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._open, self._cut, self._lock = {self._listener}, None, threading.Lock()
        self.url = url.replace(f":{self._target[1]}", f":{self._listener.getsockname()[1]}")
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    @contextmanager
    def reset(self):
        """Breaks every connection, and each new one."""
        with self._lock:
            self._cut = _break
            for each in self._open - {self._listener}:
                _break(each)
        try:
            yield
        finally:
            self._cut = None

    @contextmanager
    def silence(self):
        """Drops every packet before TCP sees it, so that neither end gets even an acknowledgement."""
        with self._lock:
            self._cut = _deafen
            for each in self._open:
                _deafen(each)
        try:
            yield
        finally:
            with self._lock:
                self._cut = None
                for each in self._open:
                    each.setsockopt(socket.SOL_SOCKET, _DETACH_FILTER, 0)

    def _accept(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self._connect, args=self._listener.accept()[:1], daemon=True).start()

    def _connect(self, near):
        with suppress(OSError), near, socket.create_connection(self._target) as far:
            with self._lock:
                for each in (near, far):
                    each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    self._open.add(each)
                    if self._cut:
                        self._cut(each)
            (back := threading.Thread(target=_copy, args=(far, near), daemon=True)).start()
            _copy(near, far)
            back.join()
            with self._lock:
                self._open -= {near, far}


def _copy(source, sink):
    with suppress(OSError):
        while data := source.recv(1 << 16):
            sink.sendall(data)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_RD)  # Ends the copying the other way.


def _break(connection):
    with suppress(OSError):
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _RESET_ON_CLOSE)
        connection.shutdown(socket.SHUT_RDWR)


def _deafen(connection):
    connection.setsockopt(socket.SOL_SOCKET, _ATTACH_FILTER, struct.pack("HP", 1, ctypes.addressof(_DROP_ALL)))
