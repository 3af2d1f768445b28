"""A Databricks cluster's Thrift endpoint, made from the connector's own protocol classes, over a real Spark.

Spark has no Delta here. Tables are Parquet, and this module imitates MERGE, the history and idempotent writes.
"""

import io
import os
import re
import time
from contextlib import contextmanager

import pyarrow as pa
from databricks.sql.thrift_api.TCLIService import TCLIService
from databricks.sql.thrift_api.TCLIService import ttypes as t
from thrift.protocol.TBinaryProtocol import TBinaryProtocol
from thrift.transport.TTransport import TMemoryBuffer

from tests.web.servers import Answer

ROUTE = "POST /sql/protocolv1/o/42/0101-abc"
TOKEN = "dapi-t0ken"
OK = t.TStatus(t.TStatusCode.SUCCESS_STATUS)
STATE, DELTA = t.TOperationState, "spark.databricks.delta."
MERGE = re.compile(r"MERGE INTO (\S+) t USING (\S+) s ON (.*) WHEN MATCHED THEN (DELETE|UPDATE SET (.*))")


@contextmanager
def local_spark(folder):
    from pyspark.sql import SparkSession

    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    settings = {
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1",
        "spark.ui.enabled": "false",
        "spark.sql.ansi.enabled": "false",  # as on a cluster
        "spark.sql.session.timeZone": "Europe/Paris",
        "spark.sql.shuffle.partitions": "1",
        "spark.sql.warehouse.dir": str(folder),
    }
    with SparkSession.builder.master("local[1]").config(map=settings).getOrCreate() as spark:
        yield spark


class Cluster:
    """Results come in pages of `page` rows: inline, or as links if `links` is set."""

    def __init__(self, server, spark):
        self.server, self.spark = server, spark
        self.page, self.links = 1000, False
        self.statements, self.cancelled, self.history = [], [], []
        self.after = lambda statement: None  # may raise, once the statement has had its effect
        self._settings, self._operations, self._files, self._writes = {}, {}, {}, set()
        server.on(ROUTE, self.answer)
        server.on("GET /results/.*", lambda seen: self._files[seen.path])

    def answer(self, seen):
        if seen.headers["Authorization"] not in (f"Bearer {TOKEN}", "Bearer headrace-local-token"):
            return Answer(403, "Invalid access token", {"x-databricks-reason-phrase": "Invalid access token."})
        reply = TMemoryBuffer()
        TCLIService.Processor(self).process(TBinaryProtocol(TMemoryBuffer(seen.body)), TBinaryProtocol(reply))
        return reply.getvalue()

    def run(self, sql):
        if found := re.fullmatch(rf"(?:RE)?SET {DELTA}(\S+)(?: = (.*))?", sql):
            self.spark.sql(sql)
            self._settings[found[1]] = self.spark.conf.get(DELTA + found[1], None)
            return pa.table({"key": [found[1]]})
        if sql.startswith("DESCRIBE HISTORY "):
            notes = [note for table, note in self.history if table == sql.split()[2]]
            return pa.table({"userMetadata": pa.array(notes, pa.string())})
        if found := MERGE.fullmatch(sql):
            self._merge(sql, *found.groups())
            return pa.table({"num_affected_rows": [0]})
        write = self._settings.get("write.txnAppId"), self._settings.get("write.txnVersion")
        if sql.startswith("INSERT") and write[0] and write in self._writes:
            return pa.table({"num_affected_rows": [0]})
        result = self.spark.sql(sql.replace("USING DELTA", "USING PARQUET"))
        if sql.startswith("INSERT"):
            self._writes.add(write)
            self.history.append((sql.split()[2], self._settings.get("commitInfo.userMetadata")))
        if not result.columns:
            return pa.table({"Result": pa.array([], pa.string())})
        cells = [
            f"to_json(`{name}`) AS `{name}`" if "<" in kind else "`{}`".format(name.replace("`", "``"))
            for name, kind in result.dtypes
        ]
        return result.selectExpr(*cells).toArrow()

    def _merge(self, sql, table, stage, match, action, changes):
        self.spark._jsparkSession.sessionState().sqlParser().parsePlan(sql)
        query = f"SELECT t.* FROM {table} t LEFT ANTI JOIN {stage} s ON {match}"
        if changes:
            new = dict(change.split(" = ") for change in changes.split(", "))
            cells = [new.get(f"`{name}`", f"t.`{name}`") for name in self.spark.table(table).columns]
            query += f" UNION ALL SELECT {', '.join(cells)} FROM {table} t JOIN {stage} s ON {match}"
        self.spark.sql(query).localCheckpoint().createOrReplaceTempView("merged")
        self.spark.sql(f"INSERT OVERWRITE {table} SELECT * FROM merged")

    def OpenSession(self, request):
        self._settings = {}
        handle = t.TSessionHandle(t.THandleIdentifier(os.urandom(16), b""))
        return t.TOpenSessionResp(OK, t.TProtocolVersion.SPARK_CLI_SERVICE_PROTOCOL_V7, handle)

    def ExecuteStatement(self, request):
        sql, key = request.statement.strip(), os.urandom(16)
        self.statements.append(sql)
        operation = self._operations[key] = {"sql": sql, "sent": 0, "state": STATE.FINISHED_STATE}
        try:
            if "for ever" in sql:
                operation["state"] = STATE.RUNNING_STATE
            else:
                operation["rows"] = self.run(sql)
                self.after(sql)
        except Exception as error:
            operation |= {"state": STATE.ERROR_STATE, "error": str(error)[:500]}
        return t.TExecuteStatementResp(OK, t.TOperationHandle(t.THandleIdentifier(key, b""), 0, True))

    def _operation(self, request):
        return self._operations[request.operationHandle.operationId.guid]

    def GetOperationStatus(self, request):
        operation = self._operation(request)
        return t.TGetOperationStatusResp(OK, operation["state"], displayMessage=operation.get("error"))

    def CancelOperation(self, request):
        self._operation(request)["state"] = STATE.CANCELED_STATE
        self.cancelled.append(self._operation(request)["sql"])
        return t.TCancelOperationResp(OK)

    def FetchResults(self, request):
        operation = self._operation(request)
        rows, start = operation["rows"], operation["sent"]
        page = rows.slice(start, self.page)
        operation["sent"] += len(page)
        if self.links:
            path, stream = f"/results/{len(self._files)}", io.BytesIO()
            with pa.ipc.new_stream(stream, rows.schema) as writer:
                writer.write_table(page)
            self._files[path] = stream.getvalue()
            link = t.TSparkArrowResultLink(
                self.server.url + path, int(time.time()) + 900, start, len(page), stream.tell()
            )
            kind, results = t.TSparkRowSetType.URL_BASED_SET, t.TRowSet(start, [], resultLinks=[link][: len(page)])
        else:
            batches = [t.TSparkArrowBatch(each.serialize().to_pybytes(), len(each)) for each in page.to_batches()]
            kind, results = t.TSparkRowSetType.ARROW_BASED_SET, t.TRowSet(start, [], arrowBatches=batches)
        # The connector takes the types from the Arrow schema.
        text = t.TTypeDesc([t.TTypeEntry(t.TPrimitiveTypeEntry(t.TTypeId.STRING_TYPE))])
        columns = t.TTableSchema([t.TColumnDesc(name, text, place) for place, name in enumerate(rows.column_names)])
        described = t.TGetResultSetMetadataResp(OK, columns, kind, False, rows.schema.serialize().to_pybytes())
        return t.TFetchResultsResp(OK, operation["sent"] < len(rows), results, described)

    def CloseOperation(self, request):
        return t.TCloseOperationResp(OK)

    def CloseSession(self, request):
        return t.TCloseSessionResp(OK)
