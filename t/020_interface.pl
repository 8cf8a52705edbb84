# The SQL interface: its results, its errors, its privileges and its history.
use strict;
use warnings;

use Bgverify;
use Test::More;

my $node = Bgverify->launch('interface', extension => 0, conf => <<'CONF');
bgverify.database = 'history'
bgverify.node_name = 'db1'
CONF

# The worker needs neither the extension nor its database.
my $table = $node->create_table('t', 2000);
Bgverify::flip_bit($table, 3);
$node->configure('bgverify.enabled' => 'on');
Bgverify::wait_until('the finding',
	sub { $node->log_text =~ /WARNING:  bgverify finding 1 opened \(error\): .* public\.t, block 3/ });
Bgverify::wait_until('the complaint',
	sub { $node->log_text =~ /cannot store history in database "history": the database does not exist/ });
$node->sql('CREATE DATABASE history');
$node->sql(<<'SQL', 'history');
CREATE ROLE mallory LOGIN;
CREATE SCHEMA bgverify AUTHORIZATION mallory;
CREATE TABLE bgverify.finding_history (id bigint);
SQL
Bgverify::wait_until('the next complaint', sub { $node->log_text =~ /has not been created there/ });
like($node->sql_error('CREATE EXTENSION bgverify', 'history'),
	qr/not owned by a superuser/, q{a user's schema is refused});
is($node->sql('SELECT count(*) FROM bgverify.finding_history', 'history'), 0, 'and not written to');
$node->sql('DROP SCHEMA bgverify CASCADE; CREATE EXTENSION bgverify', 'history');
ok($node->wait_for_sql('SELECT node, relation, first_block FROM bgverify.finding_history', 'db1|public.t|3', 'history'),
	'history is stored once it has a place');
ok($node->wait_for_sql('SELECT outcome FROM bgverify.pass_history', 'findings', 'history'), 'passes too');

$node->sql('CREATE EXTENSION bgverify');
is( $node->sql(q{SELECT node, role, health, state, checksums, open_errors,
		next_pass_at > now() + '50 min', heartbeat > now() - interval '1 min' FROM bgverify.status}),
	'db1|primary|corrupt|waiting|t|1|t|t', 'status, in another database');
is( $node->sql(q{SELECT string_agg(backend_type || ':' || coalesce(datname, ''), ',' ORDER BY backend_type)
		FROM pg_stat_activity WHERE backend_type ~ '^bgverify (sweeper|reporter)'}),
	'bgverify reporter:,bgverify sweeper:', 'the workers show, connected to no database');
ok($node->wait_for_sql(q{SELECT wait_event_type FROM pg_stat_activity WHERE backend_type = 'bgverify sweeper'}, 'Extension'),
	'with a wait event');

# verify_relation() takes in all that belongs to a relation.
$node->sql(<<'SQL');
CREATE TABLE parted (id int PRIMARY KEY, body text) PARTITION BY RANGE (id);
CREATE TABLE part PARTITION OF parted FOR VALUES FROM (0) TO (10);
ALTER TABLE part ALTER body SET STORAGE EXTERNAL;
INSERT INTO parted VALUES (1, repeat('x', 20000));
CREATE VIEW v AS SELECT 1;
CREATE FOREIGN DATA WRAPPER w;
CREATE SERVER s FOREIGN DATA WRAPPER w;
CREATE FOREIGN TABLE f () SERVER s;
CHECKPOINT;
SQL
my $check = q{SELECT coalesce(table_name, relation), count(*) FROM bgverify.verify_relation('parted') GROUP BY 1};
is($node->sql($check), '', 'a healthy partitioned table');
my $toast = $node->sql(q{SELECT reltoastrelid::regclass FROM pg_class WHERE relname = 'part'});
my @files = map { $node->file_of($_) } 'part', 'part_pkey', $toast, "${toast}_index";
Bgverify::flip_bit($_, 0) for @files;
is($node->sql($check), 'public.part|4', 'partition, index, TOAST and its index');
is($node->sql('SELECT count(*) FROM bgverify.finding_history', 'history'), 5, 'are recorded');
Bgverify::flip_bit($_, 0) for @files;
is($node->sql($check) . $node->findings('relation'), 'public.t', 'and closed');

my %errors = (
	q{SELECT bgverify.verify_relation('v')} => 'a view has no pages',
	q{SELECT bgverify.verify_relation('f')} => 'a foreign table has no pages',
	q{CREATE TEMP TABLE x (); SELECT bgverify.verify_relation('x')} => 'temporary relation',
	q{SELECT bgverify.verify_relation(NULL)} => '"relation" must not be null',
	q{SELECT bgverify.verify_relation(42::oid)} => 'does not exist',
	q{SELECT bgverify.verify_cluster(NULL)} => '"throttle" must not be null',
	q{SELECT bgverify.acknowledge(999)} => 'no open finding',
	q{ALTER SYSTEM SET "bgverify.window" = '25:00-3'} => 'invalid value',
	q{ALTER SYSTEM SET bgverify.read_mode = 'fast'} => 'invalid value',
	q{ALTER SYSTEM SET bgverify.exclude_databases = 'a b'} => 'invalid value');
like($node->sql_error($_), qr/\Q$errors{$_}\E.*HINT/s, $_) for sort keys %errors;

$node->sql('CREATE ROLE watcher LOGIN IN ROLE pg_monitor');
for my $view (qw(status progress findings metrics endpoints relations finding_history pass_history))
{
	is($node->sql_error("SET ROLE watcher; SELECT * FROM bgverify.$view"), '', "pg_monitor reads $view");
	like($node->sql_error("SET ROLE mallory; SELECT * FROM bgverify.$view"), qr/permission denied/, 'others do not');
}
my %peer_calls = (
	get_greeting => '',
	get_pages => '1, 1, 1, 1, 0, 0, 1',
	get_unstored => '0',
	mark_stored => '0, 1, 1',
	resend => q{'base/1/1259'});
is( $node->sql(q{SELECT string_agg(proname, ' ' ORDER BY proname) FROM pg_proc WHERE pronamespace = 'bgverify'::regnamespace
		AND (has_function_privilege('mallory', oid, 'EXECUTE')
			OR has_function_privilege('watcher', oid, 'EXECUTE') AND obj_description(oid) !~ '^internal')}),
	join(' ', sort keys %peer_calls), 'functions that act are revoked, but for those of peers');
like($node->sql_error("SET ROLE watcher; SELECT bgverify.$_($peer_calls{$_})"), qr/REPLICATION attribute/, "$_ checks its caller")
  for sort keys %peer_calls;
is( $node->sql(q{GRANT EXECUTE ON FUNCTION bgverify.verify_relation TO mallory;
		SET ROLE mallory; SELECT first_block FROM bgverify.verify_relation('t')}),
	3, 'and can be granted');
is( $node->sql(q{SELECT string_agg(pg_describe_object(classid, objid, 0), ', ') FROM pg_depend
		WHERE refobjid = (SELECT oid FROM pg_extension WHERE extname = 'bgverify') AND deptype = 'e'
			AND classid <> 'pg_type'::regclass
			AND obj_description(objid, classid::regclass::name) IS NULL}),
	'', 'every object has a comment');

$node->sql(q{UPDATE bgverify.pass_history SET finished_at = now() - interval '3 days';
	UPDATE bgverify.finding_history SET first_seen = '2020-01-01', last_seen = '2020-01-01',
		closed_at = closed_at - interval '3 days'}, 'history');
$node->verify;
my $counts = 'SELECT (SELECT count(*) FROM bgverify.finding_history), count(*) FROM bgverify.pass_history';
is($node->sql($counts, 'history'), '5|2', 'history stays within its retention');
$node->configure('bgverify.history_retention' => '2d');
ok($node->wait_for_sql($counts, '1|1', 'history'), 'and then goes, except for open findings');

# Names stay text across encodings.
$node->sql(q{CREATE DATABASE latin ENCODING 'LATIN1' LOCALE 'C' TEMPLATE template0});
$node->sql(q{CREATE TABLE U&"caf\00E9" AS SELECT 1; CHECKPOINT}, 'latin');
Bgverify::flip_bit($node->data_dir . '/' . $node->sql(q{SELECT pg_relation_filepath(U&'"caf\00E9"')}, 'latin'), 0);
$node->verify;
is($node->sql(q{SELECT relation FROM bgverify.findings WHERE datname = 'latin'}),
	qq{public."caf\xc3\xa9"}, 'a name from another encoding');

$node->append_conf('postgresql.conf', q{shared_preload_libraries = ''});
$node->restart;
like($node->sql_error($_), qr/not preloaded.*HINT.*shared_preload_libraries/s, "without the preload: $_")
  for 'SELECT * FROM bgverify.status', 'SELECT bgverify.pause()', 'SELECT bgverify.verify_cluster()';
like($node->sql_error('CREATE EXTENSION bgverify', 'latin'), qr/WARNING: .*preloaded\nHINT/, 'creating the extension warns of it');

done_testing();
