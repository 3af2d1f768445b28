"""A local Salesforce org, written from the published REST and Bulk 2.0 APIs. SQLite answers its queries."""

import csv
import io
import re
import sqlite3
from itertools import count

from tests.web.servers import Answer

API, TOKEN = r"/services/data/v\d+\.0", "00D!s3ssion"
FIELDS = {
    "Account": {"Id": "id", "Name": "string", "Since__c": "date", "BillingAddress": "address", "Logo__c": "base64"},
    "Contact": {
        "Id": "id",
        "IsDeleted": "boolean",
        "LastName": "string",
        "Code__c": "string",
        "Worth__c": "currency",
        "Seen__c": "datetime",
        "Birthdate": "date",
        "Keen__c": "boolean",
        "AccountId": "reference",
    },
}
SOAP = '<e:Envelope xmlns:e="http://schemas.xmlsoap.org/soap/envelope/"><e:Body>{}</e:Body></e:Envelope>'


def as_csv(names, rows):
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_ALL, lineterminator="\n").writerows([names, *rows])
    return text.getvalue()


def refusal(status, code, message):
    return Answer(status, [{"errorCode": code, "message": message}])


class Org:
    def __init__(self, server):
        self.server, self.jobs, self._ids = server, {}, count(1)
        self.db = sqlite3.connect(":memory:", check_same_thread=False)
        for name, fields in FIELDS.items():
            self.db.execute(f"CREATE TABLE {name} ({', '.join(fields)})")
        server.on("POST /services/oauth2/token", self.token)
        server.on(r"POST /services/Soap/u/[\d.]+", self.login)
        for route, handler in {
            r"GET /sobjects/(\w+)/describe/?": self.describe,
            "GET /query(All)?/": self.query,
            r"GET /query/(\w+)-(\d+)": self.more,
            "POST /jobs/(query|ingest)": self.create,
            r"GET /jobs/\w+/(\w+)": self.poll,
            r"PATCH /jobs/\w+/(\w+)": self.change,
            r"GET /jobs/query/(\w+)/results": self.results,
            r"PUT /jobs/ingest/(\w+)/batches": self.upload,
            r"GET /jobs/ingest/(\w+)/(successful|failed)Results/?": self.outcomes,
        }.items():
            self._route(route.replace(" ", f" {API}"), handler)

    def _route(self, route, handler):
        def answer(seen):
            if seen.headers["Authorization"] != f"Bearer {TOKEN}":
                return refusal(401, "INVALID_SESSION_ID", "Session expired or invalid")
            try:
                return handler(seen, *re.fullmatch(route, f"{seen.method} {seen.path}").groups())
            except KeyError:
                return refusal(404, "NOT_FOUND", "The requested resource does not exist")
            except sqlite3.Error as error:
                return refusal(400, "INVALID_FIELD", str(error))

        self.server.on(route, answer)

    def first(self, route, *answers):
        """Gives these answers before the org's own. A function is also passed the org's own handler."""
        routes, waiting = list(self.server.routes), list(answers)

        def own(seen):
            return next(each[0] for pattern, each in routes if pattern.fullmatch(f"{seen.method} {seen.path}"))(seen)

        def answer(seen):
            given = waiting.pop(0) if waiting else lambda seen, own: own(seen)
            return given(seen, own) if callable(given) else given

        self.server.on(route.replace(" ", f" {API}"), answer)

    def add(self, name, **values):
        values = {"Id": f"003{next(self._ids):012}AAA"} | ({"IsDeleted": "false"} if name == "Contact" else {}) | values
        marks = ", ".join("?" * len(values))
        self.db.execute(f"INSERT INTO {name} ({', '.join(values)}) VALUES ({marks})", list(values.values()))
        return values["Id"]

    def rows(self, columns):
        return self.db.execute(f"SELECT {columns} FROM Contact WHERE IsDeleted = 'false' ORDER BY 1").fetchall()

    def token(self, seen):
        if dict(seen.form) != {"grant_type": "client_credentials", "client_id": "app", "client_secret": "s3cret"}:
            return Answer(400, {"error": "invalid_client", "error_description": "invalid client credentials"})
        return {"access_token": TOKEN, "instance_url": self.server.url, "token_type": "Bearer"}

    def login(self, seen):
        if b"password>p&lt;ssT0KEN</" not in seen.body:
            return Answer(
                500, SOAP.format("<e:Fault><faultstring>INVALID_LOGIN: Invalid username</faultstring></e:Fault>")
            )
        return SOAP.format(
            f"<serverUrl>{self.server.url}/services/Soap/u/60.0/00D</serverUrl><sessionId>{TOKEN}</sessionId>"
        )

    def describe(self, seen, name):
        link = {"relationshipName": "Account", "referenceTo": ["Account"]}
        fields = FIELDS[name.title()].items()
        return {
            "fields": [{"name": key, "type": kind, **(link if kind == "reference" else {})} for key, kind in fields]
        }

    def _select(self, soql, with_deleted):
        sql = re.sub(r"Account\.(\w+)", r'(SELECT \1 FROM Account a WHERE a.Id = AccountId) AS "Account.\1"', soql)
        sql = re.sub(r"(?<!')\d{4}-\d\d-\d\dT[\d:.]+Z", lambda found: f"'{found[0]}'", sql)
        if not with_deleted:
            sql = re.sub("(?i)FROM Contact", "FROM (SELECT * FROM Contact WHERE IsDeleted = 'false')", sql)
        cursor, unnamed = self.db.execute(sql), count()
        names = [each[0] for each in cursor.description]
        return [f"expr{next(unnamed)}" if "(" in name else name for name in names], cursor.fetchall()

    def query(self, seen, with_deleted):
        names, rows = self._select(seen.query["q"], with_deleted)
        key = f"01g{next(self._ids)}"
        self.jobs[key] = [
            {"attributes": {"type": "AggregateResult"}, **dict(zip(names, row, strict=True))} for row in rows
        ]
        return self.more(seen, key, 0)

    def more(self, seen, key, start):
        records, end = self.jobs[key], int(start) + 2
        link = {"nextRecordsUrl": f"/services/data/v60.0/query/{key}-{end}"} if end < len(records) else {}
        return {"totalSize": len(records), "done": not link, "records": records[int(start) : end], **link}

    def create(self, seen, kind):
        job = seen.json | {"id": f"750{next(self._ids)}", "state": "Open" if kind == "ingest" else "UploadComplete"}
        if kind == "query":
            if re.search(r"(?i)GROUP BY|\w\(|BillingAddress|\*", job["query"].partition("'")[0]):
                return refusal(400, "API_ERROR", "not supported in Bulk Query")
            job["_names"], job["_rows"] = self._select(job["query"], job["operation"] == "queryAll")
        self.jobs[job["id"]] = job
        return self._shown(job)

    def _shown(self, job):
        return {key: value for key, value in job.items() if not key.startswith("_")}

    def poll(self, seen, key):
        job = self.jobs[key]
        if job["state"] == "InProgress":
            done = {"numberRecordsProcessed": len(job["_rows"])} if "query" in job else self._ingest(job)
            job |= {"state": "JobComplete", **done}
        elif job["state"] == "UploadComplete":
            job["state"] = "InProgress"
        return self._shown(job)

    def change(self, seen, key):
        if self.jobs[key]["state"] == "JobComplete":
            return refusal(400, "INVALIDJOBSTATE", "Aborting already Completed Job not allowed")
        self.jobs[key]["state"] = seen.json["state"]
        return self._shown(self.jobs[key])

    def results(self, seen, key):
        job, start = self.jobs[key], int(seen.query.get("locator", "L0")[1:])
        rows = job["_rows"][start : (end := start + int(seen.query["maxRecords"]))]
        headers = {
            "Sforce-Locator": f"L{end}" if end < len(job["_rows"]) else "null",
            "Sforce-NumberOfRecords": len(rows),
        }
        return Answer(200, as_csv(job["_names"], rows), headers)

    def upload(self, seen, key):
        self.jobs[key]["_sent"] = list(csv.DictReader(io.StringIO(seen.body.decode(), newline="")))
        return Answer(201)

    def _ingest(self, job):
        job["_successful"], job["_failed"] = [], []
        for row in job["_sent"]:
            # As Salesforce does, it gives values back in its own spelling.
            values = {name: self._stored(name, text) for name, text in row.items() if text}
            error = self._write(job, values)
            job["_failed" if error else "_successful"].append(["", error or "true", *map(values.get, row)])
        return {"numberRecordsProcessed": len(job["_sent"]), "numberRecordsFailed": len(job["_failed"])}

    def _stored(self, name, text):
        return None if text == "#N/A" else str(float(text)) if name == "Worth__c" else text.strip()

    def _write(self, job, values):
        how, key = job["operation"], job.get("externalIdFieldName", "Id")
        if len(values.get("LastName") or "") > 20:
            return "STRING_TOO_LONG:Last Name: data value too large:LastName --"
        sql = f"SELECT Id FROM Contact WHERE {key} = ?"
        found = how != "insert" and self.db.execute(sql, [values.get(key)]).fetchone()
        if found:
            values = {"IsDeleted": "true"} if how == "delete" else values
            changes = ", ".join(f"{name} = ?" for name in values)
            self.db.execute(f"UPDATE Contact SET {changes} WHERE Id = ?", [*values.values(), *found])
        elif how in ("insert", "upsert"):
            self.add("Contact", **values)
        else:
            return "INVALID_CROSS_REFERENCE_KEY:invalid cross reference id:--"
        return None

    def outcomes(self, seen, key, which):
        job = self.jobs[key]
        names = ["sf__Id", "sf__Error" if which == "failed" else "sf__Created", *job["_sent"][0]]
        return as_csv(names, job[f"_{which}"])
