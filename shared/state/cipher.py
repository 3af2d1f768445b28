"""Encrypts what may hold a secure value: definitions, histories, the journal and stored outputs."""

import os
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, lru_cache
from hashlib import blake2b, sha256
from pathlib import Path
from typing import TYPE_CHECKING

from shared.errors import UsageError, WrongKey
from shared.state.tables import Row
from shared.syncing import make_folder, sync_folder

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

_PLAIN, _DEFLATED = b"\x01", b"\x02"
_NONCE = 12
_SHORTEST_KEY = 32


class Cipher:
    """AES-256-GCM, with the key in HEADRACE_ENCRYPTION_KEY or else in a private file that is made on first use.

    It also opens what earlier keys encrypted. Those are kept in the state, encrypted with the present one.
    """

    def __init__(
        self,
        home: Path,
        has_state: Callable[[], object] = lambda: None,
        earlier: Callable[[], Row | None] = lambda: None,
    ) -> None:
        """`has_state` says whether anything has been encrypted already. A new key is then never made."""
        self._has_state, self._earlier_row = has_state, earlier
        self._file, self._previous_file = home / "encryption.key", home / "encryption.key.previous"
        self._setting = os.environ.get("HEADRACE_ENCRYPTION_KEY")
        self._previous_setting = os.environ.get("HEADRACE_PREVIOUS_ENCRYPTION_KEY")
        self._file_version = (0, 0)

    def seal(self, data: bytes) -> bytes:
        if not self._setting:
            self._follow_rotation()
        kind, body = (_DEFLATED, zlib.compress(data, 1)) if len(data) > 4096 else (_PLAIN, data)
        nonce = os.urandom(_NONCE)
        return kind + nonce + _aes(self._key).encrypt(nonce, body, kind)

    def open(self, sealed: bytes) -> bytes:
        data = _opened(sealed, [self._key])
        if data is None and (data := _opened(sealed, self._all_keys)) is None:
            self._reload()  # another process may have replaced the key
            data = _opened(sealed, self._all_keys)
        if data is None:
            raise WrongKey(
                "This state was encrypted with another key. Set HEADRACE_ENCRYPTION_KEY to the key that wrote it: "
                "the app setting of that name, or the contents of encryption.key in the home folder that was used."
            )
        return data

    def fingerprint(self, data: bytes) -> str:
        """A keyed hash, so that it cannot be used to guess the secrets in the data. A new key does not change it."""
        return blake2b(data, key=self._all_keys[0], digest_size=16).hexdigest()

    def begin_rotation(self) -> bytes:
        """Makes a new key file, unless the settings give both keys. Returns the value for the row of earlier keys."""
        if self._setting and not self._previous_setting:
            raise UsageError(
                "Set HEADRACE_ENCRYPTION_KEY to the new key and HEADRACE_PREVIOUS_ENCRYPTION_KEY to the old one: "
                "first on every host that shares this state, and then here."
            )
        if not self._setting:
            with suppress(FileExistsError):  # from a rotation that was cut off
                os.link(self._file, self._previous_file)
            if self._file.samefile(self._previous_file):
                new = self._file.with_name("encryption.key.new")
                private_secret(new)
                if new.stat().st_uid != (owner := self._file.stat().st_uid):  # root is acting for the server's user
                    os.chown(new, owner, -1)
                new.replace(self._file)
                sync_folder(self._file.parent)
        self._reload()
        return self.seal(b"".join(self._all_keys[:-1]))

    def resealed(self, value: bytes) -> bytes | None:
        """None unless an earlier key encrypted the value."""
        data = _opened(value, self._all_keys[:-1]) if may_be_sealed(value) else None
        return None if data is None else self.seal(data)

    def end_rotation(self) -> None:
        self._previous_file.unlink(missing_ok=True)

    def _follow_rotation(self) -> None:
        """Takes up the key that another process has rotated to. Any other change to the file is ignored."""
        with suppress(OSError, WrongKey):
            found = self._file.stat()
            if (version := (found.st_ino, found.st_mtime_ns)) != self._file_version:
                fresh = Cipher(self._file.parent, lambda: True, self._earlier_row)
                if fresh._key != self._key and self._key in fresh._all_keys:
                    self._reload()
                self._file_version = version

    def _reload(self) -> None:
        for name in ("_key", "_all_keys"):
            vars(self).pop(name, None)

    @cached_property
    def _key(self) -> bytes:
        return _derived(self._setting or self._from_file(), "HEADRACE_ENCRYPTION_KEY" if self._setting else self._file)

    @cached_property
    def _all_keys(self) -> list[bytes]:
        """Oldest first. The present one is last."""
        given = [self._key]
        if self._previous_setting:
            given.insert(0, _derived(self._previous_setting, "HEADRACE_PREVIOUS_ENCRYPTION_KEY"))
        with suppress(FileNotFoundError):
            given.insert(0, _derived(self._previous_file.read_text(), self._previous_file))
        row = self._earlier_row()
        stored = (_opened(row.value, given) if row else None) or b""
        earlier = [*(stored[start : start + 32] for start in range(0, len(stored), 32)), *given]
        return [*(key for key in dict.fromkeys(earlier) if key != self._key), self._key]

    def _from_file(self) -> str:
        if "WEBSITE_SITE_NAME" in os.environ:
            raise UsageError("A Function app needs the setting HEADRACE_ENCRYPTION_KEY: its instances share no disk.")
        # The file is looked for last, since another process may be making it and the first state right now.
        if not self._file.exists() and self._has_state() and not self._file.exists():
            raise WrongKey(
                f"This state is encrypted, and its key is missing. Put {self._file} back, or set "
                "HEADRACE_ENCRYPTION_KEY. If the key is lost for good, write 32 or more random characters to that "
                "file, and publish again. Earlier runs can still be shown and cancelled."
            )
        return private_secret(self._file)


def may_be_sealed(value: bytes) -> bool:
    return value[:1] in (_PLAIN, _DEFLATED) and len(value) > _NONCE


def _derived(text: str, where: object) -> bytes:
    key = text.strip()
    # Azure leaves a Key Vault reference that it cannot resolve as the setting's value.
    if len(key) < _SHORTEST_KEY or key.startswith("@Microsoft.KeyVault"):
        raise WrongKey(f"{where} must be at least {_SHORTEST_KEY} random characters.")
    return sha256(key.encode()).digest()


@lru_cache(maxsize=8)
def _aes(key: bytes) -> "AESGCM":
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

    return AESGCM(key)


def _opened(sealed: bytes, keys: list[bytes]) -> bytes | None:
    from cryptography.exceptions import InvalidTag

    kind, nonce, body = sealed[:1], sealed[1 : 1 + _NONCE], sealed[1 + _NONCE :]
    for key in keys:
        with suppress(InvalidTag):
            data = _aes(key).decrypt(nonce, body, kind)
            return zlib.decompress(data) if kind == _DEFLATED else data
    return None


def make_home(folder: Path) -> None:
    """A new home is private, and kept out of Git: by default it lies in the factory's repository, and holds the key."""
    if not folder.is_dir():
        make_folder(folder, 0o700)
        (folder / ".gitignore").write_text("*\n")


def private_secret(file: Path) -> str:
    """A random text kept in a file that only its owner can read. Processes that race to make it get the same one."""
    if not file.exists():
        make_home(file.parent)
        draft = file.with_suffix(f".{os.urandom(8).hex()}")
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT, 0o600), "w") as output:
            output.write(os.urandom(32).hex())
            output.flush()
            os.fsync(output.fileno())
        try:
            os.link(draft, file)
        except FileExistsError:
            pass
        finally:
            draft.unlink()
        sync_folder(file.parent)
    return file.read_text().strip()
