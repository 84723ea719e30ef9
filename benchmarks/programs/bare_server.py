"""The floor for durable ingest: python -m benchmarks.programs.bare_server FILE

It appends each request's bytes to the file, syncs, and answers. It prints its address.
"""

import os
import sys
from concurrent.futures import ThreadPoolExecutor

from lexci.wire.transport import grpc
from lexci.wire.v1 import minion_pb2 as pb


def main(path: str) -> None:
    file = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    answer = pb.StoreResponse(verdict=pb.VERDICT_STORED).SerializeToString()

    def store(request: bytes, context: grpc.ServicerContext) -> bytes:
        os.write(file, request)
        os.fdatasync(file)
        return answer

    handler: grpc.RpcMethodHandler[bytes, bytes] = grpc.unary_unary_rpc_method_handler(store)
    service = grpc.method_handlers_generic_handler("lexci.v1.MinionService", {"Store": handler})
    server = grpc.server(ThreadPoolExecutor(1), [service])
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    print(f"127.0.0.1:{port}", flush=True)
    server.wait_for_termination()


if __name__ == "__main__":
    main(sys.argv[1])
