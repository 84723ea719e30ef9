"""A simulated PLC with a sticky valve, as a Modbus TCP server. End it with Ctrl-C.

It listens on this machine only, on the port that is its argument, or else on 5020. A real bench
needs none of this.
"""

import contextlib
import signal
import socketserver
import struct
import sys
import threading

from lexci.targets.examples.live_valve import LiveValve

HEADER = struct.Struct(">HHHB")  # transaction, protocol, length, unit
ILLEGAL_FUNCTION, ILLEGAL_ADDRESS = 1, 2


class Plc:
    def __init__(self) -> None:
        self.valve = LiveValve()
        self.holding = [0, 0]  # the valve in hundredths of a %, and the heartbeat
        self.enable = False  # coil 0

    def answer(self, function: int, data: bytes) -> bytes:
        if function not in (1, 3, 4, 5, 6, 16):
            return bytes([function | 0x80, ILLEGAL_FUNCTION])
        start, number = struct.unpack(">HH", data[:4])  # a count, or the one value to write
        end = start + (1 if function in (5, 6) else number)
        if end > {1: 1, 5: 1, 4: 3}.get(function, len(self.holding)):
            return bytes([function | 0x80, ILLEGAL_ADDRESS])
        if function == 1:
            return bytes([function, 1, self.enable])
        if function in (3, 4):
            table = struct.pack(">2H", *self.holding) if function == 3 else self.inputs()
            return bytes([function, 2 * number]) + table[2 * start : 2 * end]
        if function == 5:
            self.enable = number == 0xFF00
        else:
            words = [number] if function == 6 else struct.unpack(f">{number}H", data[5:])
            self.holding[start:end] = words
        opening, heartbeat = self.holding
        self.valve.write({"valve": opening / 100, "heartbeat": heartbeat, "enable": self.enable})
        return bytes([function]) + data[:4]

    def inputs(self) -> bytes:
        values = self.valve.read()
        return struct.pack(">fH", values["flow"], values["cycles"])


class Session(socketserver.StreamRequestHandler):
    disable_nagle_algorithm = True
    plc, lock = Plc(), threading.Lock()

    def handle(self) -> None:
        with contextlib.suppress(OSError, struct.error, IndexError):  # the client has gone
            while True:
                transaction, _, length, unit = HEADER.unpack(self.rfile.read(HEADER.size))
                request = self.rfile.read(length - 1)
                with self.lock:
                    answer = self.plc.answer(request[0], request[1:])
                self.wfile.write(HEADER.pack(transaction, 0, len(answer) + 1, unit) + answer)


class Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = sys.platform != "win32"  # where it would let two servers share the port
    daemon_threads = True


def main() -> None:
    port = int(sys.argv[1]) if len(sys.argv) > 1 else 5020
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        server = Server(("127.0.0.1", port), Session)
    except OSError as error:
        raise SystemExit(f"cannot listen on port {port}: {error.strerror}") from None
    with server, contextlib.suppress(KeyboardInterrupt):
        print(f"The valve is on Modbus TCP at 127.0.0.1:{server.server_address[1]}", flush=True)
        server.serve_forever()


if __name__ == "__main__":
    main()
