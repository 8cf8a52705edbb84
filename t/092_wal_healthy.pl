# Following the WAL finds nothing on a healthy server, however that is set up.
use strict;
use warnings;

use Bgverify;
use File::Temp qw(tempdir);
use Test::More;

# Each step ends in a checkpoint, so each kind of record is some page's last.
my @steps = split /^--\n/m, <<'SQL';
CREATE TABLE t (i int, p point, a int[], s text, n serial);
CREATE INDEX ON t (i); CREATE INDEX ON t USING hash ((i % 7)); CREATE INDEX ON t USING hash (i);
CREATE INDEX ON t USING gist (p); CREATE INDEX ON t USING spgist (p); CREATE INDEX ON t USING spgist (s);
CREATE INDEX ON t USING gin (a); CREATE INDEX ON t USING gin (a) WITH (fastupdate = off);
CREATE INDEX ON t USING brin (i) WITH (pages_per_range = 1);
INSERT INTO t SELECT i, point(i, i % 97), ARRAY[i % 3, i], md5(i::text) FROM generate_series(1, 9000) i;
CREATE UNLOGGED TABLE unlogged (i serial PRIMARY KEY, p point);
CREATE INDEX ON unlogged USING spgist (p);
--
VACUUM t;
--
DELETE FROM t WHERE i > 2000 OR i % 3 = 0; VACUUM t;
--
INSERT INTO t SELECT i, point(i, 1), ARRAY[i], 'again' FROM generate_series(1, 2000) i;
VACUUM (FREEZE) t; SELECT count(*) FROM t;
--
REINDEX TABLE t; CREATE INDEX CONCURRENTLY ON t USING gist (p);
--
CREATE TABLE cut AS SELECT generate_series(1, 9000) i; CHECKPOINT;
DELETE FROM cut; VACUUM cut; INSERT INTO cut VALUES (1);
BEGIN; CREATE TABLE own (i int PRIMARY KEY); INSERT INTO own SELECT generate_series(1, 3000);
CHECKPOINT; TRUNCATE own; COMMIT;
BEGIN; CREATE TABLE never AS SELECT generate_series(1, 3000) i; CHECKPOINT; ROLLBACK;
--
VACUUM FULL t; ALTER TABLE unlogged SET LOGGED; TRUNCATE cut;
--
DROP TABLE t, unlogged, cut, own;
SQL

sub churn
{
	my ($primary, $standby) = @_;
	my %outcomes;

	for my $step (@steps)
	{
		$primary->sql("$step CHECKPOINT");
		$outcomes{ $primary->verify }++;
		next if !$standby;
		$primary->wait_for_catchup($standby);
		$standby->sql('CHECKPOINT');
		$outcomes{ $standby->verify }++;
	}
	return join ' ', keys %outcomes;
}

sub is_followed
{
	my ($node, $what) = @_;

	is( $node->sql('SELECT wal_verified_ratio, fresh_pages_verified_total > 200 FROM bgverify.metrics'),
		'1|t', "all was followed $what");
	is(join("\n", $node->log_text =~ /^.*bgverify finding \d+ opened.*/mg), '', "nothing was found $what");
	return;
}

my $primary = Bgverify->launch('primary', conf => 'wal_level = logical');
$primary->enable_archiving;
$primary->restart;
my $standby = $primary->launch_standby('standby');
is(churn($primary, $standby), 'clean', 'with checksums, logical WAL and a standby');
is_followed($primary, 'on the primary');
is_followed($standby, 'on the standby');

# The new timeline forks within a segment.
$primary->create_table('kept');
$primary->wait_for_catchup($standby);
$standby->restart;
my $cascaded = $standby->launch_standby('cascaded');
$primary->sql(q{SELECT pg_create_restore_point('before the fork'); CREATE TABLE later ()});
$primary->wait_for_catchup($standby);
$standby->promote;
is(churn($standby, $cascaded), 'clean', 'after a promotion');
is_followed($standby, 'across the promotion');
is_followed($cascaded, 'across the change of timeline');

my $file = $cascaded->file_of('kept');
my $old = Bgverify::read_page($file, 3);
$standby->sql(q{DELETE FROM kept WHERE ctid = '(3,1)'; CHECKPOINT});
$standby->wait_for_catchup($cascaded);
$cascaded->while_stopped(sub { Bgverify::write_page($file, 3, $old) });
$cascaded->verify;
is($cascaded->findings, 'error|lost_write|public.kept|3|3', 'but a standby finds its own lost write');
my $last = $standby->sql('SELECT pg_walfile_name(pg_switch_wal())');
$standby->wait_for_sql("SELECT last_archived_wal >= '$last' FROM pg_stat_archiver");
$_->stop for $cascaded, $standby;

# Recovery stops in the old timeline, in a segment that it has from the new one.
my $restored = bless PostgreSQL::Test::Cluster->new('restored'), 'Bgverify';
$restored->init_from_backup($primary, 'standby', has_restoring => 1, standby => 0);
$restored->append_conf('postgresql.conf', "recovery_target_name = 'before the fork'\narchive_mode = off");
$restored->start;
$restored->wait_for_sql(q{SELECT pg_get_wal_replay_pause_state() = 'paused'});
is($restored->verify, 'clean', 'in archive recovery');
$restored->sql('SELECT pg_wal_replay_resume()');
$restored->wait_for_sql('SELECT NOT pg_is_in_recovery()');
$restored->sql('CHECKPOINT');
is($restored->verify, 'clean', 'and after it');
is_followed($restored, 'through archive recovery');
$_->stop for $restored, $primary;

my $elsewhere = tempdir(DIR => -w '/dev/shm' ? '/dev/shm' : undef, CLEANUP => 1);
my $odd = Bgverify->launch('odd', checksums => 0,
	initdb => [ '--wal-segsize=1', "--waldir=$elsewhere/wal" ], conf => <<'CONF');
wal_level = minimal
max_wal_senders = 0
wal_skip_threshold = 64kB
wal_compression = on
full_page_writes = off
CONF
is(churn($odd), 'clean', 'without checksums, with minimal and compressed WAL in small segments elsewhere');
is_followed($odd, 'with those settings');

# A crash leaves a record unfinished, and the next start writes over its end.
my $segment = $odd->sql(q{SELECT pg_walfile_name(pg_logical_emit_message(false, 'test', repeat('x', 1500000)))});
$odd->sql('CREATE TABLE flushed ()');
$odd->stop('immediate');
unlink grep { m{/([0-9A-F]{24})$} && $1 ge $segment } glob "$elsewhere/wal/*";
$odd->start;
is($odd->verify, 'clean', 'after an unfinished record');

# What the WAL said of a table before a gap is void, as it may have shrunk there.
$odd->configure(wal_keep_size => 0, wal_recycle => 'off');
$odd->sql('CREATE TABLE shrunk AS SELECT generate_series(1, 9000) i');
$odd->verify;
$odd->sql('SELECT pg_switch_wal(); DELETE FROM shrunk; VACUUM shrunk; SELECT pg_switch_wal(); CHECKPOINT');
is($odd->verify, 'clean', 'when WAL is removed before it is read');
is($odd->sql('SELECT health, wal_verified_ratio < 1, wal_lag_bytes < 100000 FROM bgverify.metrics'),
	'0|t|t', 'following skips ahead, and says so');

$odd->sql('CREATE TABLE reset AS SELECT generate_series(1, 9000) i');
$odd->verify;
$odd->while_stopped(sub { PostgreSQL::Test::Utils::system_or_bail('pg_resetwal', $odd->data_dir) });
is($odd->verify, 'clean', 'after pg_resetwal');

$odd->while_stopped(sub { Bgverify::write_bytes($odd->data_dir . '/bgverify/fresh', 0, Bgverify::noise(64)) });
is($odd->verify, 'clean', 'with a damaged map');

done_testing();
