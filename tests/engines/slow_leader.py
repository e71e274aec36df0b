"""An engine's leader that holds the port, passes requests on to the mock, and takes a second to stop."""

import os
import signal
import socket
import subprocess
import sys
import threading
import time


def copy(source: socket.socket, target: socket.socket) -> None:
    while data := source.recv(65536):
        target.sendall(data)
    target.shutdown(socket.SHUT_WR)


def stop(*_: object) -> None:
    time.sleep(1)
    with open("ran", "a") as ran:
        ran.write("leader\n" if mock.poll() is None else "crash\n")
    os._exit(0)


mock = subprocess.Popen(["mock", "--port", "0"], stdout=subprocess.PIPE)
assert mock.stdout is not None
mock_port = int(mock.stdout.readline())
signal.signal(signal.SIGTERM, stop)
listener = socket.create_server(("127.0.0.1", int(sys.argv[1])))
while True:
    outer, _ = listener.accept()
    inner = socket.create_connection(("127.0.0.1", mock_port))
    for pair in [(outer, inner), (inner, outer)]:
        threading.Thread(target=copy, args=pair, daemon=True).start()
