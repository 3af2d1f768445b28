-- Each case is a batch, then its first result. `error:` gives words of the message.
-- The set-up script is meanings-setup.sql. test_against_server.py runs the same cases on a real server.
select 7/2, -7/2, 7%-2, 2+3*4%5  =>  3, -3, 1, 4
select 7/2.0, 1.0/3  =>  3.500000, 0.333333
select 'a'+'b', '1'+2, 'a'+null, 1+'2'+'3'  =>  'ab', 3, NULL, 6
select 1/0  =>  error: ivide by zero
select 1e0/0  =>  error: ivide by zero
select 2147483647+1  =>  error: verflow
select 'a'+1  =>  error: onversion failed
select len('ab  '), len(' a'), len(12.50), len(null)  =>  2, 2, 5, NULL
select datalength(N'ab '), datalength('é')  =>  6, 1
select isnull(cast(null as varchar(2)), 'abc'), coalesce(cast(null as varchar(2)), 'abc'), isnull(cast(null as int), 1.9)  =>  'ab', 'abc', 1
select avg(id), sum(id), avg(price), count(name), count(distinct name) from items  =>  2, 10, 4.166666, 3, 2
select top 2 id from items order by name, id  =>  4; 1
select id from items order by price desc, id  =>  2; 1; 3; 4
select id from items where name = 'APPLE' order by id  =>  1; 3
select id from items where name in ('pear   ', 'x')  =>  2
select count(*) from (select distinct name from items) d  =>  3
select count(*) from items group by name order by 1 desc  =>  2; 1; 1
select upper(rtrim(name)), max(id) from items where name is not null group by name having count(*) > 1  =>  'APPLE', 3
select id/2, count(*) from items group by id/2 order by id/2  =>  0, 1; 1, 2; 2, 1
select count(*) from (select 'a' x union select 'A ' union select 'b') u  =>  2
select 'a' except select 'A' union all select 'b'  =>  'b'
select id from items intersect select 2  =>  2
select 1 a union select 2.5 order by a desc  =>  2.5; 1.0
select iif('abc' like 'A_C',1,0), iif('b' like '[a-c]',1,0), iif('b' like '[^a-c]',1,0), iif('a.c' like 'a[.]c',1,0), iif('abc' like 'a.c',1,0)  =>  1, 1, 0, 1, 0
select iif('5%' like '_!%' escape '!',1,0), iif('a ' like 'a',1,0), iif('a' like 'a ',1,0), iif('a' not like 'b%',1,0)  =>  1, 1, 0, 1
select iif('a' = 'A' collate Latin1_General_CS_AS,1,0), iif('a' < 'B',1,0), iif(N'é' = 'e',1,0), iif(N'é' < 'f',1,0)  =>  0, 1, 0, 1
select cast(2.9 as int), cast(-2.9e0 as int), cast(2.555 as decimal(4,2))  =>  2, -2, 2.56
select cast('abcdef' as varchar(3)), cast('a' as char(3)) + '|', len(cast(replicate('x',40) as varchar))  =>  'abc', 'a  |', 30
select cast('1.5' as int)  =>  error: onversion failed
select try_cast('x' as int), try_convert(date, 'x'), try_cast(' 12 ' as int), cast('' as int), try_cast(300 as tinyint)  =>  NULL, NULL, 12, 0, NULL
select cast('true' as bit), cast(5 as bit), cast(cast(1 as bit) as varchar), cast(0.5 as varchar)  =>  True, True, '1', '0.5'
select cast(cast(2.5 as money) as int), cast(cast(1.5 as money) as varchar)  =>  3, '1.50'
select id from items where active = 1 and active = 'True' order by id  =>  1; 3
select cast(1 as decimal(10,2))/3, cast(1.25 as decimal(5,2))*cast(1.5 as decimal(3,1)), cast(10 as money)/3  =>  0.333333, 1.875, 3.3333
select round(2.5,0), round(1234,-2), round(2.567,2,1), ceiling(1.2), floor(-1.2), abs(-3), power(2,10), sqrt(4)  =>  3.0, 1200, 2.560, 2, -2, 3, 1024, 2.0
select 6&3, 6|3, 6^3, ~1, -(-1)  =>  2, 7, 5, -2, 1
select substring('abcdef',0,3), substring('abc',2,9), left('abc',2), right('abc',2), left(123,1), substring(cast(null as varchar),1,1)  =>  'ab', 'bc', 'ab', 'bc', '1', NULL
select left('a',-1)  =>  error: length
select charindex('B','abcb'), charindex('b','abcb',3), charindex('x','a'), patindex('%[0-9]%','ab12'), patindex('a%','ba')  =>  2, 4, 0, 3, 0
select replace('aAb','a','$1'), replace('a.b','.',''), replace('ab','','x'), stuff('abcd',2,2,'X'), reverse('ab')  =>  '$1$1b', 'ab', 'ab', 'aXd', 'ba'
select concat('a',null,1,2.5), concat_ws('-','a',null,'b'), replicate('ab',2), '['+space(2)+']', quotename('a]b')  =>  'a12.5', 'a-b', 'abab', '[  ]', '[a]]b]'
select ltrim('  a ')+'|', rtrim(' a  ')+'|', trim(' a '), ascii('A'), char(65), unicode(N'é'), str(2.5,5,1)  =>  'a |', ' a|', 'a', 65, 'A', 233, '  2.5'
select string_agg(cast(id as varchar), ',') within group (order by id desc) from items  =>  '4,3,2,1'
select value from string_split('a,b', ',') order by 1  =>  'a'; 'b'
select convert(char(32), hashbytes('MD5','abc'), 2), convert(varchar(10), hashbytes('SHA1',N'a'), 1)  =>  '900150983CD24FB0D6963F7D28E17F72', '0x0A04B971'
select json_value('{"a":{"b":1}}','$.a.b'), json_value('{"a":{}}','$.a'), isjson('{}'), isjson('x')  =>  '1', NULL, 1, 0
select nullif('a','A'), choose(2,'a','b'), case 'a' when 'A' then 1 else 2 end, case when 1=0 then 1 end, isnumeric('1.5'), isnumeric('x')  =>  NULL, 'b', 1, NULL, 1, 0
select datediff(year,'2023-12-31','2024-01-01'), datediff(month,'2024-01-31','2024-02-01'), datediff(day,'2024-01-01 23:59','2024-01-02'), datediff(hh,'2024-01-01 10:59','2024-01-01 11:00')  =>  1, 1, 1, 1
select datediff(week,'2024-01-06','2024-01-07'), datediff(week,'2024-01-07','2024-01-13'), datediff(day,0,'1900-01-03'), datediff(s,'2024-01-01 00:01','2024-01-01')  =>  1, 0, 2, -60
select dateadd(month,1,'2024-01-31'), dateadd(day,-1,cast('2024-03-01' as date)), dateadd(day,datediff(day,0,'2024-05-06 07:08'),0)  =>  2024-02-29 00:00:00, 2024-02-29, 2024-05-06 00:00:00
select datepart(weekday,d), datepart(week,d), datepart(iso_week,d), datename(month,d), year(d), datepart(hour,d) from (select cast('2024-01-07T05:00:00' as datetime2) d) s  =>  1, 2, 1, 'January', 2024, 5
select eomonth('2024-02-10'), datefromparts(2024,2,3), cast('20240203' as date), cast('2/3/2024' as date), convert(date,'03/02/2024',103)  =>  2024-02-29, 2024-02-03, 2024-02-03, 2024-02-03, 2024-02-03
select convert(varchar, at, 112), convert(varchar(10), at, 120), convert(varchar, at, 126), convert(varchar, at, 103), convert(varchar, at, 121) from items where id = 1  =>  '20240102', '2024-01-02', '2024-01-02T03:04:05.123', '02/01/2024', '2024-01-02 03:04:05.123'
select cast(at as varchar), format(at, 'yyyy/MM/dd HH:mm'), format(7, '000') from items where id = 1  =>  'Jan  2 2024  3:04AM', '2024/01/02 03:04', '007'
select id from items where at > '2024-01-02T03:04:05.123Z' order by id  =>  2
select id from items where at >= '2024-01-02T03:04:05.123' and at < '2024-01-03'  =>  1
select cast('2024-01-01T23:59:59.999' as datetime), cast('2024-01-01T00:00:00.002' as datetime), cast('2024-01-01T00:00:00.6' as datetime2(0))  =>  2024-01-02 00:00:00, 2024-01-01 00:00:00.003000, 2024-01-01 00:00:01
select cast('2024-01-01T00:00:00.1234567Z' as datetime)  =>  error: onversion failed
select cast('2024-01-01T01:02:03.1234560Z' as datetime2), cast('2024-01-01' as datetime) + 1  =>  2024-01-01 01:02:03.123456, 2024-01-02 00:00:00
select cast(cast('2024-01-01T01:00:00+02:00' as datetimeoffset) as date), iif(cast('2024-01-01T01:00:00+02:00' as datetimeoffset) = '2023-12-31T23:00:00Z',1,0)  =>  2024-01-01, 1
select cast(cast('2024-07-01T10:00:00' as datetime2) at time zone 'UTC' at time zone 'Central European Standard Time' as datetime2)  =>  2024-07-01 12:00:00
select iif(getdate() > '2020-01-01' and datediff(minute, getutcdate(), sysutcdatetime()) < 2, 1, 0), len(newid())  =>  1, 36
select cast(cast('0a0b0c0d-0000-0000-0000-00000000000e' as uniqueidentifier) as varchar(36))  =>  '0A0B0C0D-0000-0000-0000-00000000000E'
select id, row_number() over (partition by name order by id desc), sum(id) over (order by id rows between 1 preceding and current row), lag(id) over (order by id) from items order by id  =>  1, 2, 1, NULL; 2, 1, 3, 1; 3, 1, 5, 2; 4, 1, 7, 3
select min(name), upper(max(name)) from items where id < 3  =>  'Apple', 'PEAR'
select id from items order by id offset 1 rows fetch next 2 rows only  =>  2; 3
select top 1 with ties id from items where name is not null order by name  =>  1; 3
select x = i.id, 'y' = 2 from [dbo].[items] as i with (nolock) where exists (select 1 from items j where j.id = i.id + 3)  =>  1, 2
select (select id from items)  =>  error: ore than one
select i.id, n.id from items i outer apply (select top 1 id from items where id > i.id order by id) n where i.id > 2 order by 1  =>  3, 4; 4, NULL
select i.id, v.b from items i left join (values (1,'x'),(9,'y')) v(a,b) on v.a = i.id where i.id < 3 order by 1  =>  1, 'x'; 2, NULL
select id from items where id not in (select id from items where price > 2) order by id  =>  3; 4
with n(i) as (select 1 union all select i+1 from n where i < 5) select sum(i) from n  =>  15
with n(i) as (select 1 union all select i+1 from n) select sum(i) from n  =>  error: recursion
select total from priced  =>  12.50
select dbo.twice(id) from dbo.above(3)  =>  8
select nope from items  =>  error: nope
select id from items a, items b  =>  error: mbiguous
declare @a int = 1, @s varchar(3) = 'abcdef' set @a += 2 select @a, @s  =>  3, 'abc'
declare @a int = 9 select @a = id from items where id > 10 select @a, @@rowcount  =>  9, 0
declare @a int select @a = id from items order by id select @a  =>  4
declare @i int = 0, @n int = 0 while 1=1 begin set @i += 1 if @i = 2 continue if @i > 3 break set @n += @i end select @n  =>  4
if exists (select * from information_schema.tables where table_name = N'ITEMS' and table_schema = 'dbo') select 1 else select 2  =>  1
if object_id('dbo.nope', 'U') is not null drop table dbo.nope; if object_id(N'[dbo].[items]') is not null select 'yes'  =>  'yes'
select count(*) from sys.objects where object_id = object_id(N'[dbo].[items]') and type in (N'U')  =>  1
select column_name, data_type, character_maximum_length from information_schema.columns where table_name = 'items' and ordinal_position = 2  =>  'name', 'varchar', 10
select column_name, ordinal_position, (select column_id from sys.columns where name = N'Name' and object_id = object_id('ITEMS')) from information_schema.columns where table_name = 'items' and column_name = 'NAME'  =>  'name', 2, 2
if not exists (select * from sys.schemas where name = 'stg') begin exec('create schema stg') end create table stg.t (a int) select count(*) from stg.t  =>  0
create table #t (id int identity(10,5) primary key, a varchar(3) not null default 'x') insert #t default values insert into #t values ('b'), (default) select id, a, scope_identity() from #t order by id  =>  10, 'x', 20; 15, 'b', 20; 20, 'x', 20
create table #t (a varchar(3)) insert #t values ('abcd')  =>  error: truncated
create table #t (a varchar(3), b char(3), c int) insert #t values ('abc  ', 'a', 2.9) select a + b + '|', c from #t  =>  'abca  |', 2
create table #t (a varchar(3) primary key) insert #t values ('a'), ('A ')  =>  error: duplicate key
create table #t (a int not null) insert #t values (null)  =>  error: NULL
create table #t (a int check (a > 0)) insert #t values (null), (0)  =>  error: CHECK
create table #t (a int identity, b int) insert #t (a, b) values (1, 1)  =>  error: IDENTITY_INSERT
create table t (a int identity, b int) set identity_insert t on insert t (a, b) values (7, 1) set identity_insert t off insert t values (2) select max(a) from t  =>  8
create table t (a int identity, b int) insert t values (1) truncate table t insert t values (1) select a from t  =>  1
create table t (RowId int, b as RowId * 2) insert t values (5), (5) update top (1) t set RowId = 1 select * from t order by 1  =>  1, 2; 5, 10
create table t (a int references items (id)) insert t values (9)  =>  error: FOREIGN KEY
create table t (a int references items (id)) insert t values (1) delete items where id = 1  =>  error: FOREIGN KEY
create table t (a int) insert t values (1) alter table t add b int not null default 5, c int default 6 exec('select * from t')  =>  1, 5, NULL
select id, name into #t from items where id < 3 if object_id('tempdb..#t') is not null select count(*) from #t  =>  2
update i set price = i.price + v.p, name += '!' from items i join (values (1, 1), (9, 1)) v(id, p) on v.id = i.id select @@rowcount, name, price from items where id = 1  =>  1, 'Apple!', 3.50
update items set price = v.p from (values (2, 1)) v(id, p) where v.id = items.id select price from items where id = 2  =>  1.00
delete i from items i left join (values (1), (2)) v(id) on v.id = i.id where v.id is null select count(*) from items  =>  2
declare @o table (old money, new money) update items set price *= 2 output deleted.price, inserted.price into @o where id = 1 select * from @o  =>  2.5000, 5.0000
delete from items output deleted.id where id = 4  =>  4
merge items t using (values (1, 'one'), (5, 'five')) s(id, name) on t.id = s.id when matched then update set name = s.name when not matched then insert (id, name) values (id, name) when not matched by source and t.id > 2 then delete; select id, name from items order by id  =>  1, 'one'; 2, 'pear'; 5, 'five'
merge into items as t using (select 5 id) s on t.id = s.id when not matched by target then insert (id) values (s.id) output $action, inserted.id;  =>  'INSERT', 5
merge items t using (values (1), (1)) s(id) on t.id = s.id when matched then delete;  =>  error: more than once
declare @t int, @r int exec @r = dbo.adds 2, @total = @t output select @t, @r  =>  12, 7
exec adds @b = 1  =>  error: @a
declare @t table (n int) insert @t exec counts select n from @t  =>  4
counts  =>  4
declare @n int exec sp_executesql N'select @n = count(*) from items where id > @low', N'@low int, @n int output', @low = 1, @n = @n output select @n  =>  3
begin try throw 50001, 'bad', 2 end try begin catch select error_number(), error_message(), error_state() end catch  =>  50001, 'bad', 2
begin try raiserror('%s is %d', 16, 1, 'a', 1) end try begin catch select error_message() end catch  =>  'a is 1'
begin try begin tran delete items declare @x int = 1/0 commit end try begin catch if @@trancount > 0 rollback end catch select count(*) from items  =>  4
select 1 raiserror('late', 16, 1)  =>  error: late
raiserror('note', 10, 1) with nowait print 'x' select 1  =>  1
declare @i int, @n int = 0 declare c cursor local for select id from items open c fetch next from c into @i while @@fetch_status = 0 begin set @n += @i fetch next from c into @i end close c deallocate c select @n  =>  10
if 1=0 begin declare @x int = 5 end select @x  =>  NULL
select stuff((select ',' + name + '&' from items where id < 3 order by id desc for xml path('')), 1, 1, '')  =>  'pear&amp;,Apple&amp;'
select (select name + '&' from items i where id < 3 order by i.id for xml path(''), type).value('.', 'nvarchar(max)')  =>  'Apple&pear&'
select (select id, name, price, active, at from items where id in (1, 4) order by id for json path)  =>  '[{"id":1,"name":"Apple","price":2.50,"active":true,"at":"2024-01-02T03:04:05.123"},{"id":4}]'
select [key], value, type from openjson('{"a":1,"b":"x","c":[1],"d":null}') order by 1  =>  'a', '1', 2; 'b', 'x', 1; 'c', '[1]', 4; 'd', NULL, 0
select j.a, j.b from (select '[{"a":1,"n":{"b":"x"}},{"a":2}]' t) s cross apply openjson(s.t) with (a int, b varchar(5) '$.n.b') j order by 1  =>  1, 'x'; 2, NULL
with d as (select id, row_number() over (partition by name order by id) n from items) delete from d where n > 1; select id from items order by id  =>  1; 2; 4
with d as (select id, price from items where id < 3) update d set price = id; select sum(price) from items  =>  4.00
select distinct null, 1, 'a' from items order by 1  =>  NULL, 1, 'a'
select null union all select 1 order by 1  =>  NULL; 1
select row_number() over (order by (select null)) from items where id = 1  =>  1
select i.id, j.id from items i join (items j join items k on k.id = j.id) on j.id = i.id + 3  =>  1, 4
select upper(rtrim(i.name)), (select count(*) from items j where j.name = i.name), rank() over (order by count(*) desc) from items i where id < 4 group by i.name order by 3  =>  'APPLE', 2, 1; 'PEAR', 1, 2
select year(at), convert(varchar(6), at, 112), count(*) from items where at is not null group by year(at), convert(varchar(6), at, 112)  =>  2024, '202401', 2
select i.id from items i where id > all (select 1) and id = 2  =>  2
select count(*) from items full join (select 9 n) s on s.n = items.id where 1 = 1  =>  5
select sum(case when active = 1 then price else 0 end) / count(*), cast(avg(id * 1.0) as decimal(5,2)) from items  =>  0.875000, 2.50
select cast(cast('10:30:15.5' as time) as varchar(8)), cast(cast('2024-01-01 10:30' as datetime) as time), cast(0x0102 as int), cast(258 as binary(3))  =>  '10:30:15', 10:30:00, 258, b'\x00\x01\x02'
select iif(col_length('dbo.items', 'name') is null, 0, 1), schema_name(), object_name(object_id('items')), iif(schema_id('nope') is null, 0, 1)  =>  1, 'dbo', 'items', 0
create table t (a uniqueidentifier default newid() not null, b datetime default (getdate()), c nvarchar(max) null, constraint pk primary key clustered (a asc)) on [primary] insert t (c) values ('x'), ('y') select count(distinct a), count(b) from t  =>  2, 2
select replace('a','a','\1')  =>  '\1'
-- Names and spellings
declare @1st int = 5, @a$b int = 2; select case when @1st = 5 then 'y' end, @a$b, $1.5, iif(1 !< 0, 1, 0)  =>  'y', 2, 1.5000, 1
select id into #few from items where id = 2; select #few.id from items (nolock) join #few on #few.id = items.id option (recompile, maxdop 1)  =>  2
select id, rank() over (order by cast(d as date)), row_number() over (partition by cast(d as date) order by id) from (values (1, '2024-01-02'), (2, '2024-01-01'), (3, '2024-01-02')) v(id, d) order by id  =>  1, 2, 1; 2, 1, 1; 3, 2, 2
-- Triggers
create table t (id int, v int); create table u (id int, was int, now int); insert t values (1, 0), (2, 0); exec('create trigger g on t after update as insert u select i.id, d.v, i.v from inserted i join deleted d on d.id = i.id'); update t set v = 5 where id = 2; select * from u  =>  2, 0, 5
create table t (id int, v int); create table u (n int); exec('create trigger g on t for insert, delete as insert u select (select count(*) from inserted) - (select count(*) from deleted)'); insert t values (1, 0), (2, 0); delete t where id = 9; delete t where id = 1; select n from u order by n  =>  -1; 0; 2
create table t (id int, v int, n int); insert t values (1, 0, 0); exec('create trigger g on t after update as if update(v) update t set n = n + 1, v = v where id in (select id from inserted)'); update t set v = 1; update t set id = 1; select n from t  =>  1
create table t (id int); exec('create trigger g on t instead of insert as insert t select id * 2 from inserted'); insert t values (4); select id from t  =>  8
create table t (id int); exec('create trigger g on t after insert as begin raiserror(''not here'', 16, 1); rollback end'); insert t values (4); select id from t  =>  error: not here
create table t (id int); exec('create trigger g on t after insert as delete t'); alter table t disable trigger g; insert t values (4); enable trigger g on t; drop trigger g; insert t values (5); select count(*) from t  =>  2
create table t (id int identity); create table u (id int identity(50, 1), n int); exec('create trigger g on t after insert as insert u values (1), (2)'); insert t default values; select @@rowcount, scope_identity(), @@identity  =>  1, 1, 51
-- System-versioned tables
create table t (id int primary key, v int, a datetime2 generated always as row start hidden, b datetime2 generated always as row end hidden, period for system_time (a, b)) with (system_versioning = on (history_table = dbo.u)); insert t values (1, 1), (2, 1); declare @at datetime2 = sysutcdatetime(); update t set v = 2 where id = 1; delete t where id = 2; select *, (select count(*) from u), (select sum(v) from t for system_time all), (select sum(v) from t for system_time as of @at), iif(b = '9999-12-31 23:59:59.9999999', 1, 0) from t  =>  1, 2, 2, 4, 2, 1
create table t (id int primary key, a datetime2(0) generated always as row start, b datetime2(0) generated always as row end, period for system_time (a, b)) with (system_versioning = on (history_table = dbo.u)); insert t (id) values (1); alter table t add c int not null default 3; update t set c = 4; alter table t set (system_versioning = off); update t set c = 5; select c, (select b from t) from u  =>  3, 9999-12-31 23:59:59
-- Changes
create table t (k int, v int, live bit); insert t values (1, 1, 1); insert t select k, v, 1 from (merge t using (values (1, 2), (2, 2)) s(k, v) on t.k = s.k when matched then update set live = 0 when not matched then insert values (s.k, s.v, 1) output $action, s.k, s.v) c(act, k, v) where act = 'UPDATE'; select * from t order by k, v  =>  1, 1, False; 1, 2, True; 2, 2, True
create table t (id int primary key); create table u (id int references t on delete cascade, o int references t on delete no action); insert t values (1), (2); insert u values (1, 2), (2, 2); delete t where id = 1; select id from u  =>  2
create table t (id int primary key); create table u (id int references t on delete set null); insert t values (1); insert u values (1); delete t; select id from u  =>  NULL
declare @n int, @was int; create table t (n int); insert t values (4); update t set @n = n = n + 1; select @n, n from t  =>  5, 5
create table t (n int constraint positive check (n > 0)); alter table t nocheck constraint positive; insert t values (0); select n from t  =>  0
create table t (id int identity, g uniqueidentifier default (newid()) rowguidcol not null); dbcc checkident (t, reseed, 10); insert t default values; dbcc checkident ('dbo.t', reseed, 20) with no_infomsgs; insert t default values; select id from t order by id  =>  10; 21
create table t (id int identity primary key); insert t default values; dbcc checkident (t, reseed, 0); insert t default values  =>  error: duplicate key
create sequence s as int start with 8 increment by 2 minvalue 1 maxvalue 10 cycle; create table t (id int default next value for s, n int); insert t (n) values (1); insert t (n) values (2); select next value for s, sum(id) from t  =>  1, 18
create type y from varchar(3) not null; exec('declare @v y = ''abcdef''; create table t (v y); insert t values (@v)'); select v from t  =>  'abc'
create table t with (distribution = round_robin, heap) as select id from items where id < 3; rename object t to u; select count(*) from u  =>  2
select identity(int, 5, 5) as n, id into t from items where id = 2; select * from t  =>  5, 2
create table t (a int); insert t values (1); exec sp_rename 't.a', 'b', 'COLUMN'; exec sp_rename 't', 'u'; exec('select b from u')  =>  1
exec('create procedure #p @n int as select @n + 1'); exec #p 1; drop procedure #p  =>  2
exec('select 1, ''2''') with result sets ((a varchar(3), b int))  =>  '1', 2
create user x without login; create role r; alter role r add member x; grant select, update on items to r with grant option; alter role r drop member x; drop user x; drop role r; select 1  =>  1
-- Functions that a script defines
exec('create function f(@s varchar(20)) returns varchar(20) as begin while patindex(''%[aeiou]%'', @s) > 0 set @s = stuff(@s, patindex(''%[aeiou]%'', @s), 1, ''''); return @s end'); select dbo.f(name), (select max(dbo.f(o.name + i.name)) from items i where i.id = 2) from items o where dbo.f(name) is null or id < 3 order by id  =>  'ppl', 'pplpr'; 'pr', 'prpr'; NULL, NULL
exec('create function f(@n int) returns int as begin declare @r int; select @r = count(*) from items where id <= @n; return @r end'); begin tran; delete items where id = 1; update items set price = dbo.f(id); commit; select dbo.f(count(*)), sum(price), sum(dbo.f(id)) from items  =>  2, 6.00, 6
exec('create function f(@n int) returns int as begin if @n < 2 return 1; return @n * dbo.f(@n - 1) end'); select a.id, b.id from items a join items b on dbo.f(a.id) = b.id order by 1  =>  1, 1; 2, 2
exec('create function f(@n int) returns int as begin declare @r int = 6 / (@n - 1); return @r end'); select sum(case when id > 1 then dbo.f(id) end) from items  =>  11
exec('create function f(@n int) returns int as begin declare @r int = 6 / (@n - 1); return @r end'); select dbo.f(id) from items  =>  error: ivide by zero
exec('create function f(@n int = 2) returns @r table (i int identity, d date) as begin while @n > 0 begin insert @r values (datefromparts(2024, 1, @n)); set @n -= 1 end return end'); select id, i, d, (select count(*) from dbo.f(default)) from items cross apply dbo.f(id) where id < 3 order by 1, 2  =>  1, 1, 2024-01-01, 2; 2, 1, 2024-01-02, 2; 2, 2, 2024-01-01, 2
-- Totals and turned tables
select * from (select active, name, price from items where id < 4) s pivot (sum(price) for name in ([APPLE], [pear])) p order by active  =>  False, NULL, 9.00; True, 3.50, NULL
select id, k, v from (select id, id * 2 as a, nullif(id, 1) as b from items where id < 3) s unpivot (v for k in (a, b)) u order by 1, 2  =>  1, 'a', 2; 2, 'a', 4; 2, 'b', 2
select lower(rtrim(name)), grouping(name), count(*) from items group by rollup (name) order by 2, 1  =>  NULL, 0, 1; 'apple', 0, 2; 'pear', 0, 1; NULL, 1, 4
select active, id, grouping_id(active, id) from items where id = 1 group by grouping sets ((active), (id), ()) order by 3  =>  True, NULL, 1; NULL, 1, 2; NULL, NULL, 3
select active, count(*) from items where id < 3 group by active with rollup order by 1  =>  NULL, 2; False, 1; True, 1
select top 30 percent id from items order by id desc  =>  4; 3
select distinct percentile_cont(0.5) within group (order by id) over (), percentile_disc(0.5) within group (order by id desc) over () from items  =>  2.5, 3
-- JSON and XML
select (select id as [a.id], name as [a.b.name], json_query('[1]') as j, (select 1 as n for json path) as s from items where id in (2, 4) order by id for json path, root('r'))  =>  '{"r":[{"a":{"id":2,"b":{"name":"pear"}},"j":[1],"s":[{"n":1}]},{"a":{"id":4},"j":[1],"s":[{"n":1}]}]}'
select (select id from items where id = 1 for json auto), json_object('a': 1, 'b': null), json_array(1, 'x')  =>  '[{"id":1}]', '{"a":1,"b":null}', '[1,"x"]'
select json_modify('{"a":1,"b":[2]}', '$.a', 'x'), json_modify('{"a":1,"b":[2]}', '$.a', null), json_modify('{"a":1,"b":[2]}', 'append $.b', 3), json_modify('{}', '$.c', json_query('{"d":1}'))  =>  '{"a":"x","b":[2]}', '{"b":[2]}', '{"a":1,"b":[2,3]}', '{"c":{"d":1}}'
select (select id as [@id], name as [n/v], 'a&b' as t from items where id in (2, 4) order by id for xml path('i'), root('r'))  =>  '<r><i id="2"><n><v>pear</v></n><t>a&amp;b</t></i><i id="4"><t>a&amp;b</t></i></r>'
select (select id, name from items where id = 2 for xml raw), (select id as [data()] from items order by id for xml path(''))  =>  '<row id="2" name="pear"/>', '1 2 3 4'
declare @x xml = '<r><i n="1">a&amp;b</i><i n="2"/></r>', @n int = 2; select @x.value('(/r/i)[1]', 'varchar(9)'), @x.value('count(//i)', 'int'), @x.exist('/r/i[@n = sql:variable("@n")]'), @x.exist('/q'), cast(@x.query('/r/i[2]') as varchar(20))  =>  'a&b', 2, True, False, '<i n="2"/>'
declare @x xml = '<r k="7"><i n="1"/><i n="2"/></r>'; select c.value('@n', 'int'), x.c.value('../@k', 'int') from @x.nodes('/r/i') x(c) order by 1  =>  1, 7; 2, 7
select id, p.value('.', 'varchar(9)') from (select id, cast('<p>' + replace(name, 'e', '</p><p>') + '</p>' as xml) as x from items where id = 2) s cross apply x.nodes('/p') n(p) order by 2  =>  2, 'ar'; 2, 'p'
declare @x xml = '<a b="1"><c/></a>', @v varchar(3) = '<'; set @x.modify('replace value of (/a/@b)[1] with sql:variable("@v")'); set @x.modify('insert <d>1</d> as last into (/a)[1]'); set @x.modify('delete /a/c'); select cast(@x as nvarchar(50))  =>  '<a b="&lt;"><d>1</d></a>'
-- More built-in functions
select translate('[a]A', '[]a', '()x'), parsename('[a.b].c', 2), parsename('a.b', 3), formatmessage('%s has %03d', 'x', 7)  =>  '(x)x', 'a.b', NULL, 'x has 007'
set datefirst 1; select datepart(weekday, '2024-01-01'), datepart(week, '2024-01-07'), datepart(week, '2024-01-08'), @@datefirst  =>  1, 1, 2, 1
exec('set datefirst 1'); select datepart(weekday, '2024-01-01'), datepart(week, '2024-01-07')  =>  2, 2
select format(price, 'N1'), format(1234.5, '#,##0.00'), format(cast('2024-03-05' as date), 'd', 'en-GB') from items where id = 1  =>  '2.5', '1,234.50', '05/03/2024'
select convert(varchar(30), switchoffset(cast('2024-01-01 00:30 +01:00' as datetimeoffset(0)), '-05:30')), datepart(tz, todatetimeoffset(cast('2024-01-01' as datetime2), 90)), timefromparts(1, 2, 3, 5, 1)  =>  '2023-12-31 18:00:00 -05:30', 90, 01:02:03.500000
select left(convert(varchar(128), hashbytes('SHA2_512', 'abc'), 2), 8), cast(decompress(compress(N'é')) as nvarchar(9)), iif(checksum('a', 1) = checksum('A', 1), 1, 0)  =>  'DDAF35A1', 'é', 1
declare @b varbinary(99) = encryptbypassphrase('key', N'é'); select cast(decryptbypassphrase(N'key', @b) as nvarchar(9)), decryptbypassphrase('Key', @b), encryptbypassphrase('key', null)  =>  'é', NULL, NULL
-- The catalog
exec sp_addextendedproperty 'note', 'x', 'SCHEMA', 'dbo', 'TABLE', 'items', 'COLUMN', 'name'; exec sp_updateextendedproperty 'note', 'y', 'SCHEMA', 'dbo', 'TABLE', 'items', 'COLUMN', 'name'; select class, minor_id, cast(value as varchar(9)), (select objname from fn_listextendedproperty(null, 'schema', 'dbo', 'table', 'items', 'column', default)) from sys.extended_properties where major_id = object_id('items')  =>  1, 2, 'y', 'name'
select c.name, y.name, c.max_length, c.precision, c.scale from sys.columns c join sys.types y on y.user_type_id = c.user_type_id where object_id = object_id('items') and column_id in (2, 5) order by column_id  =>  'name', 'varchar', 10, 0, 0; 'at', 'datetime', 8, 23, 3
select col_name(i.object_id, column_id), columnproperty(i.object_id, 'name', 'AllowsNull'), objectproperty(i.object_id, 'TableHasIdentity') from sys.indexes i join sys.index_columns c on c.object_id = i.object_id and c.index_id = i.index_id where is_primary_key = 1 and i.object_id = object_id('items')  =>  'id', 1, 0
select column_name from information_schema.constraint_column_usage where table_name = 'items'  =>  'id'
select name, parameter_id, is_output, type_name(user_type_id) from sys.parameters where object_id = object_id('adds') and parameter_id = 3  =>  '@total', 3, True, 'int'
select rank() over (order by cast(name as int)) from items  =>  error: ^Conversion failed when converting the varchar value '\w+ ?' to int.$
-- Changes through views, WITH queries and subqueries
create table t (a int, b int, c int default 9); exec('create view v as select a as x, b from t where b > 0'); insert v values (1, 1), (2, 0), (3, 1); update v set x += 10; delete v where x = 13; select * from t order by a  =>  2, 0, 9; 11, 1, 9
with c as (select top 1 * from items order by id desc) update c set name = 'z' output inserted.id, deleted.name, inserted.name  =>  4, NULL, 'z'
delete x from (select *, row_number() over (partition by name order by id) n from items) x where n > 1; select id from items order by id  =>  1; 2; 4
with c(k, n) as (select id, name from items where id < 3) update c set n = i.name from items i join c on i.id = c.k + 1; select name from items where id < 4 order by id  =>  'pear'; 'apple '; 'apple '
with c as (select a.id, b.price as p, a.price from items a join items b on b.id = a.id + 1) update c set price = p where id = 1; select price from items where id < 3 order by id  =>  9.00; 9.00
with c as (select id, name from items where id < 3) merge c using (values (1), (7)) s(id) on c.id = s.id when matched then update set name = 'm' when not matched then insert (id) values (s.id) when not matched by source then delete; select id, name from items order by id  =>  1, 'm'; 3, 'apple '; 4, NULL; 7, NULL
create table t (n int); create table u (was int); insert t values (1); exec('create trigger g on t after update as insert u select n from deleted'); with c as (select n from t) update c set n = 2; select was from u  =>  1
-- Keys
create table t (id int identity, a varchar(3) primary key with (ignore_dup_key = on), n int); insert t values ('a', 1); insert t values ('A', 2), ('b', 3), ('b ', 4); select @@rowcount, sum(n) from t  =>  1, 4
create table t (a varchar(3) unique); insert t values ('a'), (null); insert t values ('b'); insert t values ('A ')  =>  error: duplicate key
create table t (a int, b int, unique (a, b)); insert t values (1, null); insert t values (1, null)  =>  error: duplicate key
create table t (a int); create table u (a int); insert t values (1); alter table t switch to u; select (select count(*) from t), a from u  =>  0, 1
-- Settings
set dateformat dmy; select cast('01/02/2020' as date), cast('2020-01-02' as date), cast('2020-01-02T00:00:00' as datetime), convert(date, '01/02/2020', 101)  =>  2020-02-01, 2020-01-02, 2020-01-02 00:00:00, 2020-01-02
set language british; select cast('2020-01-02' as datetime), @@datefirst  =>  2020-02-01 00:00:00, 1
exec('set dateformat dmy'); select cast('01/02/2020' as date)  =>  2020-01-02
create table t (a varchar(2)); set ansi_warnings off; insert t values ('abc'); select a from t  =>  'ab'
declare @n int = 1; if @n = 1 set noexec on; set @n = 2; set noexec off; select @n  =>  1
set nocount, xact_abort on; select @@options & 512, @@options & 16384  =>  512, 16384
-- Spellings that other dialects read otherwise
select 'a' 'b', 'c'' ''d'  =>  'a', 'c' 'd'
create table t (limit int, interval int, true int, lock int); insert t values (1, 2, 3, 4); select limit, interval div, true, t.lock from t where interval = 2 order by limit  =>  1, 2, 3, 4
declare @pages table (n int); insert @pages values (1); with pages as (select n from @pages) select n from pages  =>  1
declare @a int = 1, @b int; select top 1 @b = id, @a += id from items order by id desc; select @a, @b  =>  5, 4
select id from items where name like 'a%' collate Latin1_General_CS_AS  =>  3
select 'a' || 1, substring('abc', 2), sys.fn_varbintohexstr(0x0A), datalength(crypt_gen_random(3)), convert(varchar(30), 1.5e0, 1)  =>  'a1', 'bc', '0x0a', 3, '1.5000000e+000'
select last_value(name) ignore nulls over (order by id) from items where id in (2, 4)  =>  'pear'; 'pear'
select count(*), max(number) from master..spt_values where type = 'P' and number > 0  =>  2047, 2047
select databasepropertyex(db_name(), 'Status'), count(*) from sys.dm_exec_sessions where session_id = @@spid and login_time is not null  =>  'ONLINE', 1
select parse('1.234,5' as decimal(6, 1) using 'de-DE'), try_parse('1.5' as int), try_parse('300' as tinyint), try_parse(name as float), parse('1,000' as int) from items where id = 1  =>  1234.5, NULL, NULL, NULL, 1000
select parse('01/02/2020' as date using 'en-GB'), parse('2020-01-02T03:00:00+01:00' as datetime), try_parse('soon' as date), parse('March 5, 2024' as date)  =>  2020-02-01, 2020-01-02 02:00:00, NULL, 2024-03-05
exec('create function f(@s varchar(3)) returns int as begin declare @r int = ascii(@s); return @r end'); select dbo.f('a'), dbo.f('A'), dbo.f('a')  =>  97, 65, 97
exec sp_addmessage 50001, 14, 'No %s', @replace = 'replace'; begin try raiserror(50001, -1, 1, 'rows') end try begin catch select error_number(), error_severity(), error_message(), formatmessage(50001, 'x') end catch  =>  50001, 14, 'No rows', 'No x'
select count(*) from (select count(*) as n from items where 1 = 0 group by rollup (name)) s  =>  0
select cast('99991231 23:59:59.9999999' as datetime2), cast('01/02/2020 03:04:05.5' as datetime2)  =>  9999-12-31 23:59:59.999999, 2020-01-02 03:04:05.500000
create table t (id int); exec('create trigger g on t after insert as delete t'); delete items output deleted.id into t  =>  error: enabled triggers
select count(distinct table_name) from information_schema.columns where 1 = 1 and table_name = N'ITEMS'  =>  1
create table dbo.t (a int) select count(distinct table_name) from information_schema.columns where table_name = 'items' or table_name = 't'  =>  2
create table dbo.t (a int) select count(*) from information_schema.columns a, information_schema.columns b where a.table_name = 'items' and a.ordinal_position = 1 and b.table_name = 't'  =>  1
create table dbo.t (a int) select name from sys.columns where object_id = object_id(N'[dbo].[t]')  =>  'a'
-- A few changed rows are checked by themselves.
create table t (k varchar(5) primary key); insert t values ('a'), ('b'); update t set k = 'A ' where k = 'b'  =>  error: duplicate key
create table t (id int, n int check (n > 0)); insert t values (1, 1), (2, 2); update t set n = 0 where id = 2  =>  error: CHECK
create table t (a int references items (id)); insert t values (1), (2); update t set a = 9 where a = 2  =>  error: FOREIGN KEY
create table t (id int primary key); create table u (id int references t); insert t values (1), (2); insert u values (1); update t set id = 3 where id = 1  =>  error: FOREIGN KEY
create table t (id int primary key); create table u (id int references t); insert t values (1), (2); insert u values (1); update t set id = 3 - id; delete t where id = 2; select id from t  =>  1
create table t (id int primary key); begin tran; insert t values (1); insert t values (2); update t set id = 2 where id = 1  =>  error: duplicate key
create table t (id int, n int); insert t values (1, 0), (2, 0); update t set n = n + 1 from t join (values (1), (1), (2), (1)) v(id) on v.id = t.id; select @@rowcount, sum(n) from t  =>  2, 2
create table t (id int); insert t values (1), (2); delete t from t join (values (1), (1)) v(id) on v.id = t.id; select @@rowcount, sum(id) from t  =>  1, 2
create table t (s varchar(9)); create table u (s nvarchar(2)); insert t values ('éé'), ('a    '); insert u select s from t; select s + '|' from u order by 1  =>  'a |'; 'éé|'
select cast(N'a b' as varbinary), cast(N'é' as varbinary), cast('a~' as varbinary), cast('é€' as varbinary), datalength(cast(N'' as varbinary))  =>  b'a\x00 \x00b\x00', b'\xe9\x00', b'a~', b'\xe9\x80', 0
select format(price * 0 - 1234567.125, 'N2'), format(price * 0 - 0.004, '0.00'), format(id - 1001, 'N0'), format(price, 'F0'), format(price / 10, '#,##0.000'), format(cast(null as money), 'N') from items where id = 1  =>  '-1,234,567.13', '0.00', '-1,000', '3', '0.250', NULL
declare @@own int = 2; set @@own += 1; select @@own, @@trancount  =>  3, 0
create table t (a int, b nchar(1), c varchar(1)) select character_set_name from information_schema.columns where table_name = 't' order by ordinal_position  =>  NULL; 'UNICODE'; 'iso_1'
create table t (id int not null); insert t values (1), (2), (2), (3); alter table t add primary key (id)  =>  error: duplicate key
