"""SAP's CAP server, which serves one model in OData 4 and, through its adapter, in OData 2."""

import json
import os
from contextlib import contextmanager

from tests.servers import TOOLS, free_port, program, serving, slow

BOOKS = 2500
MODEL = """
@path: '/shop' @cds.query.limit: 1000 service Shop {
  entity Authors { key ID: Integer; name: String; books: Association to many Books on books.author = $self; }
  entity Books { key ID: Integer; title: String; author: Association to Authors; }
  entity TeamTasks {
    key ID: Integer; big: Int64; price: Decimal(12, 3); ratio: Double; done: Boolean; code: UUID;
    day: Date; time: Time; seen: Timestamp; note: String;
  }
}
"""
DATA = {
    "Authors": "ID,name\n1,Ada\n2,Bo\n",
    "Books": "ID,title,author_ID\n" + "".join(f"{n},Book #{n},{1 if n < 3 else 2}\n" for n in range(BOOKS)),
    "TeamTasks": "ID,big,price,ratio,done,code,day,time,seen,note\n"
    "1,4503599627370497,12.345,0.25,true,0f8fad5b-d9cb-469f-a165-70867728950e,1969-07-20,13:20:05,"
    "2024-01-31T10:00:00.123Z,é & #\n2,,,,,,,,,\n",
}
# `/sites/team/_vti_bin/listdata.svc` is where SharePoint has its OData 2 service.
SERVER = """
const cds = require('@sap/cds'), app = require('express')(), port = Number(process.env.PORT);
(async () => {
  const model = cds.model = cds.compile.for.nodejs(await cds.load('srv'));
  await cds.deploy('srv').to(await cds.connect.to('db'));
  app.use((request, _, next) => {
    request.url = request.originalUrl = request.url.replace('/sites/team/_vti_bin/listdata.svc', '/odata/v2/shop');
    next();
  });
  app.use(require('@cap-js-community/odata-v2-adapter')({target: `http://127.0.0.1:${port}`}));
  await cds.serve('all').from(model).in(app);
  await cds.emit('served', cds.services);
  const server = app.listen(port, '127.0.0.1', () => cds.emit('listening', {server, url: `http://127.0.0.1:${port}`}));
})().catch(error => { console.error(error); process.exit(1); });
"""


@contextmanager
def cds(folder):
    """Yields the server's URL."""
    slow()
    (folder / "srv/data").mkdir(parents=True)
    (folder / "node_modules").symlink_to(TOOLS / "cds/node_modules")
    database = {"kind": "sqlite", "impl": "@cap-js/sqlite", "driver": "sql.js", "credentials": {"url": ":memory:"}}
    (folder / "package.json").write_text(json.dumps({"cds": {"requires": {"db": database, "auth": "dummy"}}}))
    (folder / "srv/shop.cds").write_text(MODEL)
    (folder / "server.js").write_text(SERVER)
    for name, rows in DATA.items():
        (folder / f"srv/data/Shop-{name}.csv").write_text(rows)
    port = free_port()
    with serving(
        [program("node"), "server.js"], [port], folder / "log", cwd=folder, env=os.environ | {"PORT": str(port)}
    ):
        yield f"http://127.0.0.1:{port}"
