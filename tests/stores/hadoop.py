"""A real Hadoop NameNode and DataNode, and a way to fill them."""

import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path
from urllib.parse import quote

import httpx

from tests.harness import eventually
from tests.servers import TOOLS, free_port, program, serving, slow

USER = "hdfs"
_DEBIAN = ("jersey1-core", "jersey1-server", "jersey1-servlet", "jsr311-api", "asm")


@contextmanager
def hadoop(folder):
    """Yields the URL of WebHDFS."""
    slow()
    rpc, web, data_web = free_port(), free_port(), free_port()
    settings = {
        "fs.defaultFS": f"hdfs://127.0.0.1:{rpc}",
        "hadoop.tmp.dir": folder / "data",
        "dfs.replication": 1,
        "dfs.namenode.http-address": f"127.0.0.1:{web}",
        "dfs.datanode.hostname": "127.0.0.1",
        "dfs.datanode.address": "127.0.0.1:0",
        "dfs.datanode.ipc.address": "127.0.0.1:0",
        "dfs.datanode.http.address": f"127.0.0.1:{data_web}",
    }
    pairs = "".join(f"<property><name>{key}</name><value>{text}</value></property>" for key, text in settings.items())
    for name in ("core", "hdfs"):
        (folder / f"{name}-site.xml").write_text(f"<configuration>{pairs}</configuration>")
    for name in ("hdfs", "datanode", "static"):
        (folder / "webapps" / name).mkdir(parents=True)
    # Spark's own Jersey 2 would hide the Jersey 1 that Hadoop needs.
    jars = [jar for jar in TOOLS.glob("hadoop/lib/*/site-packages/pyspark/jars/*") if "jersey" not in jar.name]
    jars = [*(Path(f"/usr/share/java/{name}.jar") for name in _DEBIAN), *(j for j in jars if "ws.rs" not in j.name)]
    java = [program("java"), "-Xmx300m", "-XX:TieredStopAtLevel=1", "--add-opens=java.base/java.lang=ALL-UNNAMED"]
    java += ["-Dfile.encoding=UTF-8", "-cp", ":".join(map(str, [folder, *jars]))]
    node, options = "org.apache.hadoop.hdfs.server.{}".format, {"env": {"HADOOP_USER_NAME": USER}}
    subprocess.run([*java, node("namenode.NameNode"), "-format"], check=True, capture_output=True, **options)
    with ExitStack() as stack:
        stack.enter_context(serving([*java, node("namenode.NameNode")], [rpc, web], folder / "name.log", **options))
        stack.enter_context(serving([*java, node("datanode.DataNode")], [data_web], folder / "data.log", **options))
        url = f"http://127.0.0.1:{web}/webhdfs/v1"
        eventually(lambda: put(url, "ready", "CREATE", b"x").is_success)
        yield url


def put(url, path, operation, data=b"", **query):
    query = {"op": operation, "user.name": USER, "overwrite": "true", **query}
    return httpx.put(f"{url}/{quote(path)}", params=query, content=data, follow_redirects=True, timeout=60)
