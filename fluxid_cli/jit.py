"""Decorators that compile functions with Numba, and the disk cache of the compiled kernels.

This module uses private parts of Numba, which is why the dependency has an upper bound.
"""

import hashlib
import pickle
import re
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import numba
from numba.core import event, serialize
from numba.core.caching import FunctionCache

_PACKAGE_DIRECTORY = Path(__file__).parent
# Captures the module of an import from this package: an absolute name, or a relative one.
_IMPORT_PATTERN = re.compile(rb"^ *(?:from|import) (fluxid_cli\b|\.+)([\w.]*)", re.MULTILINE)
_CHECKSUM_BYTES = hashlib.sha256().digest_size

_njit: Any = partial(numba.njit, error_model="numpy", no_cfunc_wrapper=True)


def compile_inline(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile `function` for inlining into the kernels that call it.

    The function cannot be called from Python and must not allocate arrays: it is compiled without
    reference counting, which would dominate its run time.
    """
    dispatcher: Any = _njit(_nrt=False, forceinline=True, no_cpython_wrapper=True)(function)
    get_call_template = dispatcher.get_call_template

    def get_nonliteral_template(arguments: tuple, keywords: dict) -> Any:
        """Drop literal types, or Numba compiles the function again for each constant argument."""
        unliteral = numba.types.unliteral
        keyword_types = {name: unliteral(numba_type) for name, numba_type in keywords.items()}
        return get_call_template(tuple(map(unliteral, arguments)), keyword_types)

    dispatcher.get_call_template = get_nonliteral_template
    return dispatcher


def compile_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile `function` to run without the GIL, and cache the machine code on disk.

    Numba's cache tracks only the kernel itself, not the inlined functions, constants and enums
    that are compiled into it. The name of the cache file therefore includes a hash of every file
    in `find_source_dependencies`, so that an edit to any of them causes a recompilation.
    """
    function.__qualname__ += "_" + _hash_sources(Path(function.__code__.co_filename))
    dispatcher = _njit(nogil=True)(function)
    with suppress(RuntimeError):  # no writable cache directory: compile in every process
        dispatcher._cache = KernelCache(function)
    return dispatcher


@contextmanager
def notify_on_compile(callback: Callable[[], None]) -> Iterator[None]:
    """Call `callback` once if a kernel is compiled in the block, not loaded from the cache."""
    call_once = cache(callback)

    class CompileListener(event.Listener):
        def on_start(self, _: object) -> None:
            call_once()

        def on_end(self, _: object) -> None:
            pass

    with event.install_listener("numba:compile", CompileListener()):
        yield


def find_source_dependencies(source_path: Path) -> set[Path]:
    """Return `source_path` and the files of this package that it imports, directly or not."""
    dependencies: set[Path] = set()
    pending = [source_path]
    while pending:
        path = pending.pop()
        if path not in dependencies and path.is_file():
            dependencies.add(path)
            pending.extend(_find_imported_files(path))
    return dependencies


@cache
def _find_imported_files(path: Path) -> list[Path]:
    """Return the files that `path` imports. An import from a package counts all of its modules."""
    # A regular expression, because parsing the files would slow down every start-up.
    imported_files: list[Path] = []
    for prefix, name in _IMPORT_PATTERN.findall(path.read_bytes()):
        is_relative = prefix.startswith(b".")
        base_directory = path.parents[len(prefix) - 1] if is_relative else _PACKAGE_DIRECTORY
        module_path = base_directory.joinpath(*name.decode().split("."))
        if module_path.is_dir():
            imported_files.extend(module_path.glob("*.py"))
        else:
            imported_files.append(module_path.with_suffix(".py"))
    return imported_files


@cache
def _hash_sources(source_path: Path) -> str:
    paths = sorted({Path(__file__), *find_source_dependencies(source_path)})
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()[:10]


class KernelCache(FunctionCache):
    """A disk cache for which a damaged, full or shared directory costs only a recompilation.

    It keeps one file for each signature and processor type, with no index file. A file starts
    with the SHA-256 checksum of the rest, and is written atomically.
    """

    def _get_path(self, signature: Any, codegen: Any) -> Path:
        key = repr((self._index_key(signature, codegen), numba.__version__))
        key_hash = hashlib.sha256(key.encode()).hexdigest()[:20]
        return Path(self.cache_path, f"{self._impl.filename_base}.{key_hash}.nbc")

    def _load_overload(self, signature: Any, context: Any) -> Any:
        try:
            content = self._get_path(signature, context.codegen()).read_bytes()
        except OSError:
            return None
        checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
        if hashlib.sha256(payload).digest() != checksum:
            return None
        return self._impl.rebuild(context, pickle.loads(payload))

    def _save_overload(self, signature: Any, compile_result: Any) -> None:
        if not self._impl.check_cachable(compile_result):
            return
        payload = serialize.dumps(self._impl.reduce(compile_result))
        path = self._get_path(signature, compile_result.codegen)
        temporary_path = path.with_suffix(f".{uuid.uuid4().hex}")
        with suppress(OSError):
            try:
                self._impl.locator.ensure_cache_path()
                temporary_path.write_bytes(hashlib.sha256(payload).digest() + payload)
                temporary_path.replace(path)
            finally:
                temporary_path.unlink(missing_ok=True)
