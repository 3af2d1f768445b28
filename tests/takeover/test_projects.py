"""Database projects in each of their forms."""

import zipfile

from tests.takeover.conftest import places, sqlproj


def test_a_classic_project_deploys_as_visual_studio_would(repository):
    items = r"""<Build Include="Views\v.sql;tables\CHILD.sql"/><Build Include="Tables\parent%20table.sql"/>
    <Build Include="Security.sql"/><PreDeploy Include="Scripts\pre.sql"/><PostDeploy Include="Scripts\post.sql"/>
    <SqlCmdVariable Include="Env"><DefaultValue>dev</DefaultValue><Value>$(SqlCmdVar__1)</Value></SqlCmdVariable>"""
    repository.write(
        {
            "db/db.sqlproj": sqlproj(items, sdk=False),
            "db/Views/v.sql": "CREATE VIEW s.v AS SELECT p.name, c.id FROM s.parent p JOIN s.child c ON c.p = p.id",
            "db/Tables/child.sql": "CREATE TABLE s.child (id int PRIMARY KEY, p int REFERENCES s.parent (id))".encode(
                "utf-16"
            ),
            "db/Tables/parent table.sql": b"-- caf\xe9\r\nCREATE TABLE s.parent (id int PRIMARY KEY, name varchar(9),"
            b" eldest int, CONSTRAINT circle FOREIGN KEY (eldest) REFERENCES s.child (id))",
            "db/Security.sql": "CREATE SCHEMA s\nGO\nCREATE USER u FROM EXTERNAL PROVIDER\nGO\nCREATE ROLE r\nGO\n"
            "ALTER ROLE r ADD MEMBER u\nGO\nGRANT SELECT, INSERT ON SCHEMA::s TO r",
            "db/unlisted.sql": "CREATE TABLE dbo.unlisted (id int)",
            "db/Scripts/pre.sql": "SELECT OBJECT_ID('s.parent') AS id INTO dbo.before",
            "db/Scripts/post.sql": "/*\n:r missing.sql\n*/\n:setvar Id 7\n:r .\\Data\\rows.sql\n",
            "db/Scripts/data/rows.sql": "INSERT s.parent VALUES (1, '$(Env)', NULL)\nINSERT s.child VALUES ($(Id), 1)",
        }
    )
    database = repository.load("db/db.sqlproj")
    assert (database["objects"], database["loaded"], database["gaps"]) == (3, 3, [])
    sql = "SELECT *, (SELECT id FROM dbo.before) AS b, OBJECT_ID('dbo.unlisted') AS u FROM s.v"
    assert repository.rows(sql) == [("dev", 7, None, None)]
    for broken in ("INSERT s.child VALUES (8, 2)", "UPDATE s.parent SET eldest = 9"):
        assert "FOREIGN KEY" in repository.query(broken).json["message"]


def test_an_sdk_project_takes_every_script_and_its_references(repository):
    items = """<Build Remove="old/**"/><PostDeploy Include="post.sql"/>
    <ProjectReference Include="../base/base.sqlproj"/>
    <ProjectReference Include="../stage/stage.sqlproj"><DatabaseSqlCmdVariable>Stage</DatabaseSqlCmdVariable>
    </ProjectReference>"""
    repository.write(
        {
            "dw/dw.sqlproj": sqlproj(items),
            "dw/a/load.sql": "CREATE PROC dbo.fill AS INSERT dbo.fact SELECT id FROM [$(Stage)].dbo.raw",
            "dw/old/x.sql": "nonsense (",
            "dw/bin/x.sql": "nonsense (",
            "dw/post.sql": ":r seed.sql",
            "dw/seed.sql": "INSERT dbo.fact VALUES (1)",
            "base/base.sqlproj": sqlproj(),
            "base/fact.sql": "CREATE TABLE dbo.fact (id int)",
            "stage/stage.sqlproj": sqlproj(),
            "stage/raw.sql": "CREATE TABLE dbo.raw (id int)",
        }
    )
    repository.script("a", "EXEC dbo.fill", "Dw")
    repository.script("b", "SELECT * FROM raw", "Landing")
    [database] = repository.init()["databases"]
    assert (database["loaded"], database["gaps"], database["sharedWith"]) == (3, [], ["Landing"])
    repository.rows("INSERT dbo.raw VALUES (2); SELECT 1 AS a", "Landing")
    assert repository.rows("EXEC dbo.fill; SELECT id FROM dbo.fact ORDER BY id", "Dw") == [(1,), (2,)]


def test_another_databases_table_is_not_taken_for_one_of_the_same_name(repository):
    reference = '<ProjectReference Include="../b/b.sqlproj" DatabaseVariableLiteralValue="Other"/>'
    table = "CREATE TABLE dbo.t (id int)"
    repository.write({"a/a.sqlproj": sqlproj(reference), "a/t.sql": table, "b/b.sqlproj": sqlproj(), "b/t.sql": table})
    repository.write({"a/v.sql": "CREATE VIEW dbo.v AS SELECT id FROM Other.dbo.t"})
    assert places(repository.load("a")) == [("a/v.sql", 1)]
    assert repository.query("SELECT * FROM dbo.v").code == 1


def test_a_folder_runs_in_the_order_that_its_scripts_need(repository):
    repository.write(
        {
            "sql/a_rows/child.sql": "DECLARE @n int = 5\nINSERT dbo.log VALUES (1)\nINSERT app.child VALUES (@n, 1)",
            "sql/a_rows/parent.sql": "INSERT app.parent VALUES (1)",
            "sql/b/child.sql": "USE x\nGO\nDROP TABLE app.child\n"
            "CREATE TABLE app.child (n int, p int REFERENCES app.parent)",
            "sql/b/copy.sql": "CREATE TABLE dbo.log (n int); SELECT * INTO dbo.copy FROM app.parent WHERE 1 = 0",
            "sql/b/parent.sql": "IF OBJECT_ID('app.parent') IS NULL CREATE TABLE app.parent (id int PRIMARY KEY)",
            "sql/scratch.sql": "SELECT * FROM somewhere.else_",
        }
    )
    assert repository.load("sql")["gaps"] == []
    sql = "SELECT n, p, (SELECT COUNT(*) FROM dbo.log) AS a, (SELECT COUNT(*) FROM dbo.copy) AS b FROM app.child"
    assert repository.rows(sql) == [(5, 1, 1, 0)]


def test_migrations_run_by_number(repository):
    repository.write(
        {
            "sql/V1__a.sql": "CREATE TABLE t (n int)\nGO\nCREATE VIEW v AS SELECT 1 AS n",
            "sql/V2__b.sql": "INSERT t VALUES (2)",
            "sql/V10__c.sql": "UPDATE t SET n *= 10\nGO\nALTER VIEW v AS SELECT n FROM t",
        }
    )
    assert repository.load("sql")["objects"] == 2
    assert repository.rows("SELECT n FROM v") == [(20,)]


def test_what_cannot_load_fails_only_what_uses_it(repository):
    repository.write(
        {
            "db/db.sqlproj": sqlproj('<PostDeploy Include="post.sql"/>'),
            "db/tables.sql": "CREATE TABLE good (id int)\n\nCREATE TABLE bad (id int nonsense)\n"
            "CREATE TABLE last (id int)",
            "db/p.sql": "-- A comment\nCREATE PROC p AS\nIF 1 = 0\nBEGIN\n"
            "  SELECT NO_SUCH_FUNCTION(id) FROM good\nEND\n",
            "db/quote.sql": "CREATE PROC q AS\nSELECT 'open",
            "db/post.sql": "IF 1 = 0\nBEGIN\n NONSENSE HERE\n INSERT good VALUES (1)\nEND\n"
            "IF 1 = 1 INSERT good VALUES (2)\nINSERT last VALUES ('$(Unset)')",
        }
    )
    repository.script("uses_bad", "BEGIN TRY SELECT * FROM bad END TRY BEGIN CATCH SELECT 1 AS a END CATCH")
    child = repository.script("uses_p", "EXEC p")
    repository.pipeline("top", [{"name": "C", "type": "ExecutePipeline", "typeProperties": {"pipeline": child}}])
    database = repository.load("db")
    assert (database["objects"], database["loaded"]) == (5, 2)
    assert {(gap["file"], gap["line"]): gap["pipelines"] for gap in database["gaps"]} == {
        ("db/tables.sql", 3): ["uses_bad"],
        ("db/p.sql", 5): ["top", "uses_p"],
        ("db/quote.sql", 2): [],
        ("db/post.sql", 1): ["top", "uses_p"],
        ("db/post.sql", 7): [],
    }
    assert repository.rows("SELECT id FROM good") == [(2,)]
    assert "db/post.sql:7" in str(repository.query("SELECT * FROM last").json["warnings"])
    assert (
        "db/tables.sql:3"
        in repository.query("BEGIN TRY SELECT * FROM bad END TRY BEGIN CATCH END CATCH").json["message"]
    )


def element(kind, name="", **parts):
    """One of a .dacpac's. A text is a property, and a list holds references or elements."""
    inner = ""
    for key, part in parts.items():
        if isinstance(part, str):
            inner += f'<Property Name="{key}"><Value><![CDATA[{part}]]></Value></Property>'
        else:
            entries = (each if each[0] == "<" else f'<References Name="{each}"/>' for each in part)
            inner += (
                f'<Relationship Name="{key}">{"".join(f"<Entry>{each}</Entry>" for each in entries)}</Relationship>'
            )
    return f'<Element Type="Sql{kind}" Name="{name}">{inner}</Element>'


def test_a_dacpac(repository):
    def column(name, kind, sizes=None, **parts):
        specifier = element("TypeSpecifier", Type=[kind], **sizes or {})
        return element("SimpleColumn", f"[s].[t].[{name}]", TypeSpecifier=[specifier], **parts)

    columns = [
        column("id", "[int]", IsNullable="False", IsIdentity="True", IdentitySeed="5"),
        column("price", "[decimal]", {"Precision": "5", "Scale": "2"}),
        element("ComputedColumn", "[s].[t].[twice]", ExpressionScript="[id] * 2"),
    ]
    note = '<Annotation Type="SysCommentsObjectAnnotation"><Property Name="HeaderContents" Value="CREATE PROC s.p AS"/>'
    model = [
        element(
            "DefaultConstraint", DefaultExpressionScript="1.5", DefiningTable=["[s].[t]"], ForColumn=["[s].[t].[price]"]
        ),
        element("Procedure", "[s].[p]", BodyScript="INSERT s.t DEFAULT VALUES").replace(
            "</Element>", f"{note}</Annotation></Element>"
        ),
        element("Table", "[s].[t]", Columns=columns),
        element("Schema", "[s]"),
        element("User", "[u]"),
    ]
    with zipfile.ZipFile("db.dacpac", "w") as archive:
        archive.writestr(
            "model.xml", f'<DataSchemaModel xmlns="urn:x"><Model>{"".join(model)}</Model></DataSchemaModel>'
        )
        archive.writestr("postdeploy.sql", "\ufeffEXEC s.p")
    database = repository.load("db.dacpac")
    assert (database["objects"], database["loaded"], database["gaps"]) == (2, 2, [])
    assert repository.rows("SELECT id, CAST(price AS varchar(9)) AS p, twice FROM s.t") == [(5, "1.50", 10)]


def test_broken_files_are_named(repository):
    items = '<Build Include="gone.sql"/><PostDeploy Include="post.sql"/><ArtifactReference Include="x.dacpac"/>'
    repository.write(
        {"db/db.sqlproj": sqlproj(items, sdk=False), "db/post.sql": ":r post.sql\n:!! dir", "db/x.dacpac": "no"}
    )
    assert sorted(places(repository.load("db"))) == [
        ("db/gone.sql", 1),
        ("db/post.sql", 1),
        ("db/post.sql", 2),
        ("db/x.dacpac", 1),
    ]


def test_a_project_as_visual_studio_and_management_studio_save_it(repository):
    variable = '<SqlCmdVariable Include="Tenant"><DefaultValue>\n      </DefaultValue></SqlCmdVariable>'
    repository.write(
        {
            "db/db.sqlproj": sqlproj(f'{variable}<PostDeploy Include="post.sql"/>'),
            "db/a.sql": "CREATE TABLE a (b int)\nGO\nALTER TABLE a WITH CHECK ADD CONSTRAINT k FOREIGN KEY (b) "
            "REFERENCES b (id)\nGO\nALTER TABLE a NOCHECK CONSTRAINT k",
            "db/b.sql": "CREATE TABLE b (id int PRIMARY KEY, tenant varchar(9))",
            "db/post.sql": "/* $(Example) */\nINSERT a VALUES (1)\nINSERT b VALUES (2, '$(Tenant)')",
        }
    )
    [gap] = repository.load("db")["gaps"]
    assert (gap["line"], gap["blocks"], "Tenant has no value" in gap["message"]) == (3, False, True)
    script = repository.folder / "stand-ins/Db.sql"
    assert "Example" not in script.read_text()
    script.write_text(script.read_text().replace('-- :setvar Tenant ""', ':setvar Tenant "north"'))
    assert repository.init("--rebuild")["databases"][0]["gaps"] == []
    assert repository.rows("SELECT b, tenant FROM a, b") == [(1, "north")]


def test_a_file_in_another_dialect_is_one_gap(repository):
    repository.write(
        {
            "sql/spark.sql": "DROP TABLE IF EXISTS x;\nCREATE TABLE x (`a` string);\nCREATE TABLE y USING DELTA;",
            "sql/t.sql": "CREATE TABLE t (a int)\nGO\nCREATE TABLE slip (`a` int)\nGO\nCREATE TABLE u (a int)",
        }
    )
    database = repository.load("sql")
    assert (database["objects"], database["loaded"]) == (3, 2)
    assert places(database) == [("sql/spark.sql", 1), ("sql/t.sql", 3)]


def test_lines_that_end_in_a_carriage_return(repository):
    post = ":setvar N 2\rINSERT t VALUES ($(N))\r"
    repository.write({"db/db.sqlproj": sqlproj('<PostDeploy Include="post.sql"/>'), "db/post.sql": post})
    repository.write({"db/t.sql": "-- A table\rCREATE TABLE t (id int)\r"})
    repository.load("db")
    assert repository.rows("SELECT id FROM t") == [(2,)]
    repository.write({"db/post.sql": post + "\n"})
    assert "line ending" in repository.init("--rebuild")["databases"][0]["gaps"][0]["message"]


def test_a_loop_that_waits_for_missing_rows_is_a_gap_and_other_loops_finish(repository):
    pick = """CREATE PROC pick AS DECLARE @id int
    WHILE @id IS NULL BEGIN TRY SELECT TOP 1 @id = id FROM t ORDER BY NEWID() END TRY BEGIN CATCH END CATCH"""
    post = """EXEC pick
    DECLARE @i int = 0 WHILE @i < 12 SET @i += 1
    WHILE (SELECT COUNT(*) FROM t) < @i INSERT t VALUES (1)
    DECLARE c CURSOR FOR SELECT id FROM t OPEN c FETCH c INTO @i WHILE @@FETCH_STATUS = 0 FETCH c INTO @i
    EXEC pick"""
    project = sqlproj('<PostDeploy Include="post.sql"/>')
    repository.write(
        {"db/db.sqlproj": project, "db/t.sql": "CREATE TABLE t (id int)", "db/pick.sql": pick, "db/post.sql": post}
    )
    database = repository.load("db")
    assert places(database) == [("db/post.sql", 1)]
    assert "a WHILE that goes round and changes nothing" in database["gaps"][0]["message"]
    assert repository.rows("SELECT COUNT(*) AS n FROM t") == [(12,)]


def test_a_script_waits_for_a_column_that_a_later_one_adds(repository):
    repository.write(
        {
            "sql/1.sql": "INSERT t (a, b) VALUES (1, 2)",
            "sql/2.sql": "INSERT u VALUES (0)\nCREATE TABLE t (a int)\nEXEC('ALTER TABLE t ADD b int')",
            "sql/3.sql": "CREATE TABLE u (n int)",
        }
    )
    assert repository.load("sql")["gaps"] == []
    assert repository.rows("SELECT a, b, n FROM t, u") == [(1, 2, 0)]


def test_inserts_in_a_row_act_as_they_do_one_at_a_time(repository):
    script = """CREATE TABLE t (id int IDENTITY, v varchar(9) UNIQUE)
    CREATE TABLE tree (id int PRIMARY KEY, up int REFERENCES tree)
    CREATE TABLE fired (n int) CREATE TABLE watched (n int)
    GO
    CREATE TRIGGER watch ON watched AFTER INSERT AS INSERT fired SELECT COUNT(*) FROM inserted
    GO
    INSERT t VALUES ('z'), (NULL); INSERT t VALUES ('y'); INSERT fired VALUES (@@ROWCOUNT)
    INSERT t VALUES (1) INSERT t VALUES (2.5) INSERT t VALUES (3.25)
    INSERT t VALUES ('a')
    INSERT t VALUES ('A')
    INSERT t VALUES ('b')
    INSERT tree VALUES (1, 2)
    INSERT tree VALUES (2, NULL)
    INSERT watched VALUES (1) INSERT watched VALUES (2)"""
    repository.write({"sql/1.sql": script})
    assert places(repository.load("sql")) == [("sql/1.sql", 10), ("sql/1.sql", 12)]
    assert repository.rows("SELECT * FROM t ORDER BY id") == [
        *enumerate(["z", None, "y", "1", "2.5", "3.25", "a", "b"], 1)
    ]
    assert repository.rows("SELECT n FROM fired") == [(1,)] * 3
