"""Sessions: the device that arrays live on, and a mapping of named tensors."""

from __future__ import annotations

import contextlib
import math
import numbers
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping, Sequence
from typing import Any, NoReturn

from tensord._base import errors
from tensord._base.errors import (
    ConflictError,
    DeadlineError,
    InvalidTypeError,
    InvalidValueError,
    NotFoundError,
)
from tensord._base.host import to_host
from tensord._frontend import default, files, text, tracing
from tensord._frontend.array import (
    Array,
    Operand,
    holds_traceable,
    session_of,
    value_of,
    values_for,
)
from tensord._frontend.calls import Caller
from tensord._frontend.device import Base, Device
from tensord._frontend.programs import Programs, checked_name
from tensord._frontend.tables import Table
from tensord._lazy import steps
from tensord._lazy.descriptions import ProgramInfo
from tensord._lazy.graph import TEMPORARY_PREFIX, Value
from tensord._lazy.schemas import KEY, split
from tensord._lazy.symbols import frozen
from tensord._rpc import wire
from tensord._rpc.connection import Connection
from tensord._rpc.settings import ChannelOptions, Path, Settings, Tls
from tensord.v1 import service_pb2, tensor_pb2

_APPEND = wire.Op("append", append={})
_LAST_LOOK = 1.0


def connect(
    address: str | None = None,
    session: str | None = None,
    *,
    durable: bool | None = None,
    read_only: bool = False,
    ttl: float | None = None,
    timeout: float | None = None,
    token: str | None = None,
    tls: bool | None = None,
    tls_ca: Path | None = None,
    tls_cert: Path | None = None,
    tls_key: Path | None = None,
    peers: str | Iterable[str] | None = None,
    allow_plaintext_tokens: bool | None = None,
    channel_options: ChannelOptions = (),
    interceptors: Iterable[object] = (),
) -> Session:
    """Opens a session, and creates it if need be.

    Args:
        address: "HOST:PORT" or "unix:PATH". By default TENSORD_ADDRESS, else 127.0.0.1:7070.
        session: The name that other clients can open it by. None makes a private session, which
            ends when it is closed.
        durable: By default a new named session outlives restarts if the server has a data
            directory. True refuses a session that would not; False creates one in memory only.
        read_only: Refuse writes to the session's names. Computing is still allowed.
        ttl: For how many seconds a named session that this call creates stays once nobody has it
            open. By default it stays until it is deleted.
        timeout: For how many seconds a call is retried while the server is out of reach or
            overloaded; 0 turns that off. By default TENSORD_RETRY_SECONDS, else 120, or 30 until a
            server has answered.
        token: The bearer token. By default TENSORD_TOKEN.
        tls: Whether to use TLS, which any of its files also turns on. By default TENSORD_TLS.
        tls_ca: A PEM file of the authorities to trust. By default TENSORD_TLS_CA, else the
            system's.
        tls_cert: This client's certificate, for mutual TLS. By default TENSORD_TLS_CERT.
        tls_key: Its private key. By default TENSORD_TLS_KEY.
        peers: Where else the token may go, besides subdomains of `address`, so that calls can go
            straight to the session's server in a cluster: patterns such as `*.example.com:7070`.
            By default TENSORD_PEERS.
        allow_plaintext_tokens: Send the token to other machines even without TLS, as behind a
            service mesh. By default TENSORD_ALLOW_PLAINTEXT_TOKENS.
        channel_options: gRPC's channel arguments, which override the client's own.
        interceptors: gRPC's client interceptors, the outermost first. They see every attempt.
    """
    name = "" if session is None else wire.text("a session's name", session)
    request = service_pb2.OpenSessionRequest(name=name, read_only=read_only)
    if durable is not None:
        request.durable, request.in_memory = bool(durable), not durable
    if ttl is not None and (seconds := _seconds("ttl", ttl)) != math.inf:
        # The server explains a time that is too long, if the message can hold it.
        request.session_ttl.seconds, request.session_ttl.nanos = divmod(
            int(min(max(seconds, 0), 1e18) * 1e9), 10**9
        )
    files = Tls(tls_ca, tls_cert, tls_key)
    settings = Settings.resolve(
        address,
        token,
        tls,
        files,
        peers,
        allow_plaintext_tokens,
        None if timeout is None else _seconds("timeout", timeout),
        channel_options,
        interceptors,
    )
    opened = Session(Connection(settings, request), name or None)
    default.opened(opened)
    return opened


default.Above.connect = connect


def evaluate(*arrays: Array) -> None:
    """Computes the arrays and waits for them, without downloading. Raises if one has failed."""
    by_session: dict[Device, list[Array]] = {} if arrays else {session_of(()): []}
    for array in arrays:
        if not isinstance(array, Array):
            raise InvalidTypeError(f"evaluate takes tensord arrays, not {type(array).__name__}")
        by_session.setdefault(array._session, []).append(array)
    for session, group in by_session.items():
        session._connection.check_open()
        with session._scheduler.lock:
            session._scheduler.evaluate([array._read() for array in group])


class Session(Device, MutableMapping[str, Array]):
    """An open session, from `connect`. In a `with` block it is where new arrays go.

    It acts as a dict of arrays that copies what it is given, with `[]`, `del`, `in`, `len`, `keys`,
    `items` and `update`. `session[name]` sees changes in place and what others store, until this
    thread assigns to the name or deletes it.

    Threads may share it; their programs then take turns. Sessions compare by identity.
    """

    def __init__(self, connection: Connection, name: str | None) -> None:
        super().__init__(connection, name)
        self._caller = Caller()
        weakref.finalize(self, connection.close_soon).atexit = False

    @property
    def name(self) -> str | None:
        """The session's name; None if it is private."""
        return self._name

    @property
    def address(self) -> str:
        """The server's address."""
        return self._connection.address

    @property
    def closed(self) -> bool:
        """Whether the session has been closed or lost."""
        return self._connection.ended is not None

    @property
    def programs(self) -> Programs:
        """The stored programs: a mapping from names to descriptions, with `del`."""
        return Programs(self._scheduler)

    def close(self) -> None:
        """Frees the arrays that have no name. A private session ends."""
        self._connection.close()

    def info(self) -> service_pb2.SessionInfo:
        """Returns the server's account of the session: `used_bytes`, `tensor_count` and more."""
        return self._connection.session_info()

    def version(self, name: str) -> int:
        """Returns the number of the commit that last wrote a name."""
        self._refuse_in_trace("look at a version")
        return self._connection.tensor_info(_checked(name)).version

    def wait(self, name: str, *, newer_than: int = 0, timeout: float | None = None) -> Array:
        """Returns `self[name]` once it exists at a version above `newer_than`.

        Raises:
            TimeoutError: That did not happen within `timeout` seconds.
        """
        self._refuse_in_trace("wait")
        name, newer_than = _checked(name), _version(newer_than)
        if timeout is not None:
            timeout = _seconds("timeout", timeout)
        with self._locked():
            if self._scheduler.staged is None:
                self._scheduler.pin()  # What came before must not see the awaited write.
        try:
            info = self._connection.tensor_info(name, newer_than=newer_than, timeout=timeout)
        except DeadlineError as error:
            latest = None
            if timeout is not None and timeout < _LAST_LOOK:
                # The time may have passed before the server had even looked.
                with contextlib.suppress(DeadlineError):
                    latest = self._committed(name, _LAST_LOOK)
            if latest is None or latest.version <= newer_than:
                goal = f"newer than version {newer_than}" if newer_than else "there"
                message = f"{name!r} was not {goal} after {timeout} s"
                if "cause" in error.metadata:
                    message += f": {error.metadata['cause']}"
                raise errors.reworded(error, message) from None
            info = latest
        with self._scheduler.lock:
            value = self._scheduler.shared(name)
            value.take_type(info)
            return self._reference(value)

    def append(self, name: str, rows: Operand) -> None:
        """Adds one row or several to a stored tensor, at a cost that does not grow with it.

        The rows take the tensor's dtype. If that changes more than a float's rounding, it raises.
        """
        scheduler = self._scheduler

        def append() -> None:
            target = scheduler.look_up(_checked(name))
            count = (scheduler.trace.shape_of(target) if scheduler.trace else target.shape)[:1]
            added = values_for(self, rows, target.dtype)
            if scheduler.staged is None:
                # It is sent at once, so the server's own check comes in time.
                result = steps.record_typed(_APPEND, (target, added), target.dtype, target.shape)
            else:
                [result] = steps.record(scheduler, _APPEND, (target, added))
            scheduler.write(name, result)
            for base in scheduler.references.to(scheduler.shared(name)):
                scheduler.on_rollback(base.keep_views_to(*count))

        with self._locked():
            scheduler.resending(append)

    def table(self, name: str) -> Table:
        """Returns the table of this name. It asks the server nothing: an upsert creates a table."""
        if wire.text("a table's name", name)[:1] in ("", "$"):
            raise InvalidValueError(f"a table's name may not be empty or begin with '$': {name!r}")
        return Table(self, name)

    def tables(self) -> list[str]:
        """Returns the names of the tables, in order."""
        with self._locked():
            self._refuse_in_trace("list the tables")
            staged = {k: KEY in s.columns for k, s in self._scheduler.tables.schemas.items()}
        stored = {split(info.name)[0] for info in self._connection.tensors() if info.table_key}
        return [name for name in sorted({*stored, *staged}) if staged.get(name, True)]

    def import_file(self, path: Path, *, prefix: str = "") -> list[str]:
        """Stores every tensor of a safetensors or .npz file in one commit, and returns the names.

        The file is checked first and then streamed. `prefix` goes before each of its names. FP8
        becomes float16, which is exact. A warning names any tensor that is left out because
        tensord has no dtype for it. What `export_file` has saved of a table becomes a table.
        """
        return self._scheduler.resending(lambda: files.import_file(self._scheduler, path, prefix))

    def export_file(
        self, path: Path, names: Iterable[str] | None = None, *, prefix: str = ""
    ) -> list[str]:
        """Streams one snapshot of tensors into a file, which appears whole or not at all.

        Args:
            path: Ends in ".safetensors" or ".npz". In the latter, bfloat16 becomes float32. Only it
                can hold strings, and none that ends in NUL.
            names: The tensors, without `prefix`. By default all that have it.
            prefix: The part of the stored names that the file leaves out.

        Returns:
            The names in the file.
        """
        if names is not None:
            names = [_checked(name) for name in ([names] if isinstance(names, str) else names)]
        return files.export_file(self._scheduler, path, names, prefix)

    def eval(self, source: str, /, **inputs: Operand) -> Any:
        """Runs a program that is written as text, as one commit.

        A name in the text is one of the inputs, else a stored tensor. An assignment stores, and
        each bare expression is a result: `best, ids = s.eval("top_k(docs @ q, 5)", q=query)`.
        Arrays from `self[name]` show what the text stores, as after `call`. An error's `metadata`
        has its "line" and "column". It cannot be used in a transaction or a traced function.

        Args:
            source: Statements, separated by lines or semicolons.
            **inputs: Arrays or lists of any size, passed by value; Python numbers, which are weak;
                or a str, which is an array of rank 0.

        Returns:
            None, an array, or a tuple of arrays, for no result, one or several. They are
            downloaded; to leave a large one on the server, assign it to a name.
        """
        with self._locked():
            return text.evaluate(self, source, inputs)

    def define(
        self,
        name: str,
        function: Callable[..., Any] | str,
        /,
        *examples: Operand,
        signature: str = "",
        shapes: Mapping[str, tracing.Extents] | None = None,
        results: Sequence[str] | None = None,
        description: str | None = None,
    ) -> ProgramInfo:
        """Stores a program, from a Python function or from text as for `eval`.

        A function is traced to record its steps. It runs twice, and is refused if the two runs
        differ: a program would repeat for ever the first run's draws from `np.random`, or its
        value of a Python counter.

        The program reads stored tensors anew at each call, and makes the function's writes as one
        commit. Other arrays that the function uses are saved with it. Nothing is written now.

        In a transaction the program is part of the commit, and sees the tensors as the commit
        will leave them. Its description then has the version 0.

        Args:
            name: What any client can call it by. It replaces a program of that name.
            function: Returns nothing, an array, or a tuple or dict of arrays. It cannot branch on
                their elements. Or text, whose bare expressions are the results.
            *examples: An array, a number or a str for each parameter, which gives its dtype and
                rank. A call may use other extents.
            signature: For text, its parameters, such as "q: f32[n, 384], k".
            shapes: For some parameters, what each extent must be: a number, a name that stands for
                one number throughout a call, or None for any.
            results: The results' names. By default the keys of a dict or the fields of a named
                tuple, else "result", or "result0", "result1" and so on. Those of text are named
                after its variables.
            description: What it does. By default the first paragraph of the docstring.
        """
        with self._locked():
            self._caller.forget(checked_name(name))
            if isinstance(function, str):
                if examples or shapes:
                    raise InvalidTypeError("define: text takes signature=, not examples or shapes=")
                text.define(self._scheduler, name, function, signature, results, description)
            elif signature:
                raise InvalidTypeError("define: a function takes examples, not signature=")
            else:
                tracing.define(
                    self,
                    name,
                    function,
                    examples,
                    shapes=shapes or {},
                    results=results,
                    description=description,
                )
            return self._caller.learn(self, name)

    def call(self, name: str, /, *args: Operand, **kwargs: Operand) -> Any:
        """Runs a stored program, and returns None, an array, or a tuple of named arrays.

        What it writes has been committed on return. Inside a transaction or a traced function it
        is a step like any other. Python numbers and lists take their parameter's dtype.
        """
        with self._locked():
            return self._caller.call(self, name, args, kwargs)[0]

    def call_with_version(
        self, name: str, /, *args: Operand, **kwargs: Operand
    ) -> tuple[Any, int | None]:
        """Returns what `call` does, and the version of the program that answered."""
        with self._locked():
            self._scheduler.refuse_unless_idle("learn which version answers")
            return self._caller.call(self, name, args, kwargs)

    @contextlib.contextmanager
    def transaction(self, *, require: Mapping[str, int] | None = None) -> Iterator[None]:
        """Makes the block's reads and writes one program, which commits whole or not at all.

        The block sees its own writes but cannot download. It may define and delete programs.
        Other threads that use this session wait for it to end.

        Args:
            require: The version that each of these names must be at, or 0 if it must not exist.
                Otherwise the commit raises `ConflictError`.
        """
        required = {_checked(name): _version(n) for name, n in (require or {}).items()}
        with self._locked(), self._scheduler.transaction(required):
            yield

    def __getitem__(self, name: str) -> Array:
        with self._locked():
            shared = self._scheduler.shared(_checked(name))
            self._scheduler.look_up(name)
            return self._reference(shared)

    def __setitem__(self, name: str, source: Operand) -> None:
        scheduler = self._scheduler
        with self._locked():
            target = scheduler.shared(_checked(name))
            if not holds_traceable(source):
                scheduler.upload(name, to_host(source))
            # `s["x"] += 1` ends by assigning the name's own array to it.
            elif not (isinstance(source, Array) and source._is(target)):
                # The copy keeps what a transaction stages apart from later writes to `source`.
                scheduler.resending(
                    lambda: scheduler.assign(name, steps.copy(value_of(self, source)))
                )

    def __delitem__(self, name: str) -> None:
        scheduler = self._scheduler
        with self._locked():
            if scheduler.staged is not None:
                scheduler.look_up(_checked(name))
            scheduler.assign(_checked(name), None)
            staged = scheduler.staged or {}
            if name not in staged or scheduler.is_stored_outside(name):
                return
            if self._committed(name) is None:  # It has lived only in this transaction.
                del staged[name]

    def get(self, name: str, default: Any = None) -> Any:
        """Returns `self[name]`, or the default if there is no such name."""
        with self._locked(), contextlib.suppress(NotFoundError):
            if self._scheduler.trace is None or name in self:
                return self[name]
        return default

    def setdefault(self, name: str, default: Operand) -> Array:
        """Returns `self[name]`, after storing the default unless any client has stored one."""
        with self._locked():
            if name not in self:
                with contextlib.suppress(ConflictError), self.transaction(require={name: 0}):
                    self[name] = default
            return self[name]

    def pop(self, name: str, *default: Any) -> Any:
        """Deletes a name, and returns what it held."""
        try:
            with self.transaction():
                last = self[name]
                del self[name]
        except NotFoundError:
            if not default:
                raise
            return default[0]
        return last

    def popitem(self) -> tuple[str, Array]:
        """Deletes the first name, and returns it with what it held."""
        for name in self:
            return name, self.pop(name)
        raise NotFoundError("the session is empty", "TENSOR_NOT_FOUND", errors.Code.NOT_FOUND)

    def clear(self) -> None:
        """Drops every table, and deletes every other tensor. Stored programs stay."""
        for name in self.tables():
            self.table(name).drop()
        super().clear()

    def __contains__(self, name: object) -> bool:
        if not isinstance(name, str) or not name:
            return False
        with self._locked():
            staged = self._scheduler.presence()
            if self._scheduler.trace is not None:
                return self._scheduler.guard_presence(name)
        return staged[name] if name in staged else self._committed(name) is not None

    def __iter__(self) -> Iterator[str]:
        staged = self._staged()
        names = (info.name for info in self._connection.tensors())
        if not staged:
            return names
        return (name for name in sorted({*names, *staged}) if staged.get(name, True))

    def __len__(self) -> int:
        return sum(1 for _ in self) if self._staged() else self.info().tensor_count

    def __bool__(self) -> bool:
        return True  # As a device, an empty session is as good as any.

    def __eq__(self, other: object) -> bool:
        return self is other

    def __hash__(self) -> int:
        return id(self)

    def __deepcopy__(self, memo: object) -> Session:
        return self

    def __reduce__(self) -> NoReturn:
        raise InvalidTypeError("a session cannot be pickled; connect in the other process")

    def __enter__(self) -> Session:
        default.enter(self)
        return self

    def __exit__(self, *exception: object) -> None:
        default.leave(self)
        self.close()

    def __repr__(self) -> str:
        name = f"{self._name!r}" if self._name else f"(private, {id(self):#x})"
        return f"<tensord session {name} at {self.address}{', closed' if self.closed else ''}>"

    def _locked(self) -> contextlib.AbstractContextManager[bool]:
        self._connection.check_open()
        return self._scheduler.lock

    def _staged(self) -> dict[str, bool]:
        with self._locked():
            self._refuse_in_trace("list or count the names")
            return self._scheduler.presence()

    def _refuse_in_trace(self, action: str) -> None:
        if self._scheduler.trace is not None:
            with self._locked():
                if self._scheduler.trace is not None:  # Else it was another thread's.
                    raise frozen(f"cannot {action}")

    def _reference(self, shared: Value) -> Array:
        """Returns an array that stands for a name. All those of one thread share their base."""
        references = self._scheduler.references
        if bases := references.to(shared):
            return Array(self, bases[0])
        references.add(base := Base(shared))
        return Array(self, base)

    def _committed(self, name: str, timeout: float | None = None) -> tensor_pb2.TensorInfo | None:
        try:
            return self._connection.tensor_info(name, timeout=timeout)
        except NotFoundError:
            return None


def _checked(name: object) -> str:
    checked = wire.text("a tensor's name", name)
    if checked.startswith(TEMPORARY_PREFIX):
        raise InvalidValueError(f"names that begin with {TEMPORARY_PREFIX!r} are reserved")
    return checked


def _version(number: int) -> int:
    if not 0 <= (version := wire.index(number)) <= wire.UINT64_MAX:
        raise InvalidValueError(f"a version is 0 or the number of a commit, not {number}")
    return version


def _seconds(what: str, number: object) -> float:
    if not isinstance(number, numbers.Real):
        raise InvalidTypeError(f"{what} is a number of seconds, not {type(number).__name__}")
    if math.isnan(number):
        raise InvalidValueError(f"{what} is a number of seconds, not NaN")
    return float(number)
