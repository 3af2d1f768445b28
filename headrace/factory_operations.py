"""The part of `Factory` that operates a deployment: triggers, watermarks, keys, alerts and backups."""

from contextlib import AbstractContextManager
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from api.queries import Page
from headrace.client import Api, matching, open_api
from headrace.factory_files import FactoryFiles, StrPath
from shared.errors import UsageError
from shared.runs.callers import Change, Role

if TYPE_CHECKING:
    from api.keys import Key
    from api.publication import Published
    from api.watermarks import Watermark
    from headrace.backups import Backup, Restored
    from monitor.alerts.watching import Receiver
    from triggers.operations import TriggerStatus
    from triggers.records import TriggerRun


class FactoryOperations(FactoryFiles):
    def deploy(self, *, force: bool = False) -> "Published":
        """Publishes the definitions for the API and triggers, in place of those published before.

        Without `force`, a file that cannot be read, or what looks like the wrong folder, raises UsageError.
        """
        definitions = self.definitions()
        with self.open_api() as api:
            return api.publish(definitions, self._required_path(), force=force)

    def alerts(self) -> list["Receiver"]:
        """The receivers of alerts, and what each has not been sent."""
        from monitor.alerts.watching import Receiver

        return self._list(Receiver, "GET", "alerts")

    def send_test_alert(self) -> list["Receiver"]:
        """A receiver that did not take it has an `error`."""
        from monitor.alerts.watching import Receiver

        return self._list(Receiver, "POST", "alerts", "test")

    def triggers(self) -> list["TriggerStatus"]:
        """The published triggers."""
        from triggers.operations import TriggerStatus

        return self._list(TriggerStatus, "GET", "triggerStatuses")

    def start_trigger(self, name: str) -> None:
        """`headrace serve` or the Function app then fires it."""
        self._post("triggers", name, "start")

    def stop_trigger(self, name: str) -> None:
        self._post("triggers", name, "stop")

    def trigger_runs(self, name: str | None = None, *, limit: int = 50) -> list["TriggerRun"]:
        """Trigger runs and windows, newest first."""
        from triggers.records import TriggerRun

        with self.open_api() as api:
            listed = api.query("queryTriggerRuns", item=TriggerRun, body=matching(TriggerName=name))
            return list(islice(listed, max(0, limit)))

    def rerun_trigger_run(self, name: str, trigger_run_id: str) -> None:
        """`headrace serve` or the Function app carries it out."""
        self._post("triggers", name, "triggerRuns", trigger_run_id, "rerun")

    def cancel_trigger_run(self, name: str, trigger_run_id: str) -> None:
        """Cancels a tumbling window. `headrace serve` or the Function app carries it out."""
        self._post("triggers", name, "triggerRuns", trigger_run_id, "cancel")

    def watermarks(self) -> list["Watermark"]:
        from api.watermarks import Watermark

        return self._list(Watermark, "GET", "watermarks")

    def set_watermark(self, name: str, value: str) -> "Watermark":
        """The next incremental copy starts at this value."""
        from api.watermarks import Setting, Watermark

        watermark: Watermark = self._post("watermarks", "set", body=Setting(name, value), answer=Watermark)
        return watermark

    def reset_watermark(self, name: str) -> None:
        """The next incremental copy starts from the beginning."""
        from api.watermarks import Reset

        self._post("watermarks", "reset", body=Reset(name))

    def confirm_watermark(self, name: str | None) -> None:
        """After a restore: the sink has had no load since the backup. None says so of every watermark."""
        from api.watermarks import Confirmation

        self._post("watermarks", "confirm", body=Confirmation(name))

    def add_key(self, name: str, role: Role) -> str:
        """Returns the key, which cannot be read again."""
        key: str = self._post("keys", body={"name": name, "role": role})["key"]
        return key

    def keys(self) -> list["Key"]:
        from api.keys import Key

        return self._list(Key, "GET", "keys")

    def remove_key(self, name: str) -> None:
        with self.open_api() as api:
            api.call("DELETE", "keys", name)

    def audit(self, *, limit: int = 100) -> list[Change]:
        """The changes to definitions, triggers, watermarks and keys, newest first."""
        return self._list(Change, "GET", "audit", limit=str(limit))

    def backup(self, file: StrPath) -> "Backup":
        """Copies the state to a file, without the encryption key. The state may be in use."""
        from headrace.backups import back_up

        self._refuse_url("backup")
        return back_up(self.environment, Path(file))

    def restore(self, file: StrPath, *, force: bool = False) -> "Restored":
        """Without `force`, a home or storage account that holds state raises UsageError."""
        from headrace.backups import restore

        self._refuse_url("restore")
        return restore(self.environment, Path(file), force)

    def rotate_key(self) -> int:
        """Replaces the encryption key. Returns how many values were encrypted again."""
        from headrace.rotating import rotate_key

        self._refuse_url("rotate-key")
        return rotate_key(self.environment)

    def open_api(self) -> AbstractContextManager[Api]:
        """A client for any route of the REST API, on the server or in this process."""
        if self.url and self._given_local:
            raise UsageError(
                f"--local cannot apply to the server that {self._url_source} names. Give it to `headrace serve`."
            )
        return open_api(self.environment, self.url)

    def _list(self, item: Any, *request: str, **query: Any) -> list[Any]:
        with self.open_api() as api:
            return list(api.call(*request, answer=Page[item], **query).value)

    def _post(self, *path: str, body: object = None, answer: Any = Any) -> Any:
        with self.open_api() as api:
            return api.call("POST", *path, body=body, answer=answer)

    def _refuse_url(self, method: str) -> None:
        if self.url:
            raise UsageError(f"`{method}` connects from this process, so it cannot act on the server at {self.url}.")
