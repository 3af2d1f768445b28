"""Loads rows by ingest jobs. Salesforce commits them a few at a time, and undoes nothing.

So every row is read and checked before the first is sent, and each job's id is stored before the job gets its rows.
A retry asks those jobs which rows they inserted, and leaves these out.
"""

from contextlib import closing
from itertools import chain

import pyarrow as pa
import pyarrow.compute as pc

from activities.call import Call
from activities.copy.incremental.copied_rows import hashes
from activities.endpoints import Batches, Skip, Written
from shared.connections.resolver import Dataset
from shared.counts import Counts
from shared.databases.writing import How
from shared.definitions.databases.objects import ObjectDataset
from shared.definitions.salesforce import SalesforceSink
from shared.definitions.settings import at
from shared.errors import ActivityError, Stopped, did_you_mean
from shared.formats.batches import closing_batches
from shared.http.messages import HttpError
from shared.mapping import Mapping
from shared.salesforce.encoding import as_texts, comparable, csv_lines, uploads
from shared.salesforce.fields import Field, Objects, read_csv
from shared.salesforce.session import Job, Session, open_session
from shared.spool import Spool

_JOB_ROWS, _JOB_BYTES = 100_000, 16 << 20
# Deleting a record again, as a retry does, is no failure.
_ALREADY_DELETED = "ENTITY_IS_DELETED"


class ObjectSink:
    def __init__(self, call: Call, dataset: Dataset, how: How, key: str, settings: SalesforceSink) -> None:
        self._call, self._service, self._how, self._key, self._settings = call, dataset.service, how, key, settings
        self._object = dataset.settings(ObjectDataset).table
        self._checkpoint = f"salesforce {how} "
        self._rows = self._bytes = 0
        if settings.write_batch_size is not None and settings.write_batch_size < 1:
            raise ActivityError("sink.writeBatchSize must be at least 1.")

    def write(self, batches: Batches, skip: Skip = None) -> Written:
        with (
            closing_batches(batches),
            open_session(self._service) as session,
            closing(Spool[pa.RecordBatch]()) as spool,
        ):
            first = next(batches)
            fields = self._fields(Objects(session), first.schema.names)
            mapping = Mapping(at(self._call.properties, "translator"))
            keeps_nulls = not self._settings.ignore_null_values
            for texts in (
                as_texts(chain([first], batches), fields, self._key, keeps_nulls, mapping, skip) if fields else ()
            ):
                spool.add(texts)
            written = list(fields.values())
            if self._how == "upsert" and self._key == "Id" and written[1:]:
                self._upsert_by_id(session, spool, written, skip)
            else:
                self._load_all(session, spool, written, skip)
        return Written(self._rows, self._bytes)

    def _upsert_by_id(self, session: Session, spool: Spool[pa.RecordBatch], fields: list[Field], skip: Skip) -> None:
        """A row without an Id makes a new record each time that it is sent, so it is inserted instead."""
        with closing(Spool[pa.RecordBatch]()) as known, closing(Spool[pa.RecordBatch]()) as new:
            for rows in spool:
                known.add(rows.filter(pc.not_equal(rows["Id"], "")))
                new.add(rows.filter(pc.equal(rows["Id"], "")).drop_columns(["Id"]))
            self._load_all(session, known, fields, skip)
            self._how, self._key, self._checkpoint = "insert", "", "salesforce without id "
            self._load_all(session, new, [field for field in fields if field.name != "Id"], skip)

    def _load_all(self, session: Session, spool: Spool[pa.RecordBatch], fields: list[Field], skip: Skip) -> None:
        earlier = [self._settled(session, each.decode()) for each in self._recalled()]
        rows: Batches = iter(spool)
        if earlier and self._how == "insert":
            rows = self._not_yet_inserted(session, earlier, spool, fields)
        for count, content in uploads(rows, self._settings.write_batch_size or _JOB_ROWS, _JOB_BYTES):
            self._load(session, count, content, skip)

    def _recalled(self) -> list[bytes]:
        return self._call.recall(self._checkpoint, across_attempts=True)

    def _fields(self, objects: Objects, names: list[str]) -> dict[str, Field]:
        fields = {}
        for name in names:
            if not (field := objects.find(self._object, name)):
                known = [each.name for each in objects.fields(self._object)]
                raise ActivityError(f"'{self._object}' has no field '{name}'.{did_you_mean(name, known)}")
            fields[name] = field
        if self._key and names:
            keys = [field.name for field in fields.values() if field.name.lower() == self._key.lower()]
            if not keys:
                raise ActivityError(f"The key '{self._key}' is not among the columns that are written.")
            self._key = keys[0]
        return fields

    def _load(self, session: Session, count: int, content: bytes, skip: Skip) -> None:
        order = {"object": self._object, "operation": self._how, "contentType": "CSV", "lineEnding": "LF"}
        job = session.ask("POST", "jobs/ingest", Job, order | ({"externalIdFieldName": self._key} if self._key else {}))
        path = f"jobs/ingest/{job.id}"
        with session.aborting(path):
            self._call.remember(self._checkpoint + job.id, job.id.encode(), across_attempts=True)
            session.upload(f"{path}/batches", content)
            self._call.confirm()
        # After any other failure the job may run to its end, which is when its results are sure to be complete.
        with session.aborting(path, Stopped):
            session.ask("PATCH", path, Job, {"state": "UploadComplete"})
            job = session.ended(path)
        self._bytes += len(content)
        self._rows += (job.number_records_processed or 0) - (job.number_records_failed or 0)
        if job.state != "JobComplete" or job.number_records_processed != count:
            done = f"{job.number_records_processed or 0} of {count} rows"
            raise self._failure(
                f"Salesforce's job {job.id} ended as {job.state}, after {done}. {job.error_message or ''}"
            )
        if job.number_records_failed:
            self._report_refused(session, job, skip)

    def _report_refused(self, session: Session, job: Job, skip: Skip) -> None:
        count = 0
        for rows in _results(session, job, "failedResults"):
            sent = rows.select([name for name in rows.schema.names if not name.startswith("sf__")])
            count += len(rows)
            for row, reason in zip(csv_lines(sent).to_pylist(), rows["sf__Error"].to_pylist(), strict=True):
                if self._how == "delete" and reason.startswith(_ALREADY_DELETED):
                    self._rows += 1
                elif skip:
                    skip(row.rstrip("\n"), reason)
                else:
                    raise self._failure(
                        f"Salesforce refused {job.number_records_failed} row(s) of job {job.id}, such as for {reason}"
                    )
        if count != job.number_records_failed:
            raise self._failure(
                f"Salesforce refused {job.number_records_failed} row(s) of job {job.id}, but named {count}"
            )

    def _failure(self, what: str) -> ActivityError:
        return ActivityError(
            f"{what.rstrip('. ')}. {self._rows} row(s) were written to '{self._object}', and stay. "
            "A retry, or a rerun from the failure, does not add them again."
        )

    def _settled(self, session: Session, job_id: str) -> Job:
        """Lets the job of an earlier try end first."""
        path = f"jobs/ingest/{job_id}"
        try:
            if session.ask("GET", path, Job).state == "Open":
                session.ask("PATCH", path, Job, {"state": "Aborted"})
            return session.ended(path)
        except HttpError as error:
            if error.status != 404:
                raise
            if self._how == "insert":
                raise self._unknown(f"Salesforce no longer has its job {job_id}") from None
            return Job(job_id, "Aborted")

    def _not_yet_inserted(
        self, session: Session, jobs: list[Job], spool: Spool[pa.RecordBatch], fields: list[Field]
    ) -> Batches:
        with closing(Counts()) as inserted, closing(Spool[pa.RecordBatch]()) as remaining:
            for job in jobs:
                expected = inserted.total + (job.number_records_processed or 0) - (job.number_records_failed or 0)
                for rows in _results(session, job, "successfulResults") if expected > inserted.total else ():
                    if not fields or not {field.name for field in fields} <= set(rows.schema.names):
                        raise self._unknown("its rows had other columns")
                    for key in _keys(rows, fields):
                        inserted.add(key)
                if inserted.total != expected:
                    raise self._unknown(f"Salesforce does not list all the rows of its job {job.id}")
            self._rows += inserted.total
            for rows in spool:
                is_new = [not inserted.take(key) for key in _keys(rows, fields)]
                remaining.add(rows.filter(pa.array(is_new, pa.bool_())))
            if inserted.total:
                raise self._unknown(f"{inserted.total} of its rows are no longer the same in the source")
            yield from remaining

    def _unknown(self, why: str) -> ActivityError:
        return ActivityError(
            f"An earlier try inserted rows into '{self._object}', and {why}. So it is not clear which are missing, "
            "and nothing more was written. Remove its rows and start a new run, or upsert by an external id."
        )


def _keys(rows: pa.RecordBatch, fields: list[Field]) -> list[bytes]:
    return [each.to_bytes(8) for each in hashes(comparable(rows, fields), [field.name for field in fields])]


def _results(session: Session, job: Job, name: str) -> Batches:
    with session.download(f"jobs/ingest/{job.id}/{name}/") as (head, file):
        for rows in read_csv(file):
            if "sf__Id" not in rows.schema.names:
                raise ActivityError(f"{head.request} did not answer as Salesforce does.")
            yield rows
