"""An Arrow Flight server that holds one table. It prints its port, and runs until it is ended."""

from typing import Any

from pyarrow import flight


class OneTable(flight.FlightServerBase):
    """Each put replaces the table, and each get sends it."""

    def do_put(self, context: Any, descriptor: Any, reader: Any, writer: Any) -> None:
        self.table = reader.read_all()

    def do_get(self, context: Any, ticket: Any) -> Any:
        return flight.RecordBatchStream(self.table)


if __name__ == "__main__":
    server = OneTable("grpc://127.0.0.1:0")
    print(server.port, flush=True)
    server.serve()
